#pragma once

#include <limits>
#include <string_view>

#include <tenon/core/config.hpp>

namespace TENON_NAMESPACE::detail {

/// A rule for the values in a call. Devices check it as an index into an axis of this length, which
/// is more than any real axis has.
enum class DataRule : Index {
  nonzero_divisor = std::numeric_limits<Index>::max(),
  sequence_length = nonzero_divisor - 1,
  some_samples = nonzero_divisor - 2,
  two_samples = nonzero_divisor - 3,
  root_rank = nonzero_divisor - 4,
};

/// The message for a failed check against `length`, or an empty one if that is a real axis's.
constexpr std::string_view data_fault(Index length) {
  switch (DataRule(length)) {
    case DataRule::nonzero_divisor: return "an integer is divided by zero";
    case DataRule::sequence_length: return "a sequence's length is negative or exceeds the steps";
    case DataRule::some_samples: return "a training step cannot average over nothing";
    case DataRule::two_samples:
      return "batch_norm: training needs more than one value for each channel";
    case DataRule::root_rank: return "broadcast: there is no such rank";
  }
  return "";
}

}  // namespace TENON_NAMESPACE::detail
