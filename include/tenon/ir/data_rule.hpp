#pragma once

#include <limits>
#include <string_view>

#include <tenon/core/config.hpp>

namespace tenon::detail {

/// A rule for the values in a call. Devices check it as an index into an axis of this length, which
/// is more than any real axis has.
enum class DataRule : Index {
  nonzero_divisor = std::numeric_limits<Index>::max(),
  sequence_length = nonzero_divisor - 1,
};

/// The message for a failed check against `length`, or an empty one if that is a real axis's.
constexpr std::string_view data_fault(Index length) {
  switch (DataRule(length)) {
    case DataRule::nonzero_divisor: return "an integer is divided by zero";
    case DataRule::sequence_length: return "a sequence's length is negative or exceeds the steps";
  }
  return "";
}

}  // namespace tenon::detail
