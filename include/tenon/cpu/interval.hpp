#pragma once

#include <algorithm>

#include <tenon/core/config.hpp>

namespace TENON_NAMESPACE::detail::cpu {

struct Interval {
  Index begin;
  Index end;

  constexpr Index size() const { return end - begin; }

  /// The first `step` of the indices from `first` up to `limit`.
  static constexpr Interval from(Index first, Index step, Index limit) {
    return {first, (std::min)(first + step, limit)};
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
