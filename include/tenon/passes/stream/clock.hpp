#pragma once

#include <numeric>

#include <tenon/core/extent.hpp>

namespace TENON_NAMESPACE::detail {

/// How many samples of a signal are known once a stream has taken `n` of its own:
///
///   floor((n * up + offset) / down)
///
/// A negative count means that the signal has yet to start. `up / down` is in lowest terms.
struct Clock {
  Index up = 1;
  Index down = 1;
  Index offset = 0;

  constexpr Index at_start() const { return floor_divide(offset, down); }

  constexpr Extent at(const Extent& n) const {
    return (n * up + (offset - at_start() * down)) / down + at_start();
  }

  constexpr bool has_rate_of(const Clock& other) const {
    return up == other.up && down == other.down;
  }

  /// This count plus `samples`.
  constexpr Clock shifted(Index samples) const { return {up, down, offset + samples * down}; }

  /// This count over `stride`, rounded down.
  constexpr Clock strided(Index stride) const { return reduced(up, down * stride, offset); }

  /// The earliest clock that never passes this count times `factor`.
  constexpr Clock stretched(Index factor) const {
    return reduced(up * factor, down, offset * factor - (factor - 1) * (down - 1));
  }

  /// Held back, if need be, so that no sample is due before the stream has taken `n` of its own, or
  /// before its first call.
  constexpr Clock startable(Index n = 1) const {
    const Index most = down - 1 - (n > 1 ? n - 1 : 0) * up;
    return {up, down, offset < most ? offset : most};
  }

  /// The least `n` at which `count` samples are known.
  constexpr Index reaching(Index count) const { return -floor_divide(offset - count * down, up); }

 private:
  static constexpr Clock reduced(Index up, Index down, Index offset) {
    const Index common = std::gcd(up, down);
    return {up / common, down / common, floor_divide(offset, common)};
  }
};

}  // namespace TENON_NAMESPACE::detail
