#pragma once

// What the Fourier op and its kernel agree on: the kinds of transform, and the memory they need.

#include <bit>
#include <cstdint>

#include <tenon/core/config.hpp>

namespace TENON_NAMESPACE::detail {

/// Real transforms keep the frequencies from 0 to n / 2, of which the others are conjugates.
enum class FourierKind : std::uint8_t { forward, inverse, from_real, to_real };

constexpr bool is_real(FourierKind kind) { return kind >= FourierKind::from_real; }

/// The lengths behind a transform of n points.
struct FourierLengths {
  /// A pass of odd radix r takes r operations for each element, so larger primes are not radices.
  static constexpr int largest_radix = 31;
  static constexpr Index most_lanes = 16;

  Index complex;  // an even number of reals is transformed as half as many complex numbers
  Index padded;   // that, or if it has a large prime factor, the length of Bluestein's convolution

  static constexpr FourierLengths of(FourierKind kind, Index n) {
    const Index count = is_real(kind) && n % 2 == 0 ? n / 2 : n;
    Index rest = count;
    for (Index radix = 2; radix <= largest_radix && rest > 1; ++radix) {
      while (rest % radix == 0) rest /= radix;
    }
    return rest > 1 ? up_to(count) : FourierLengths{count, count};
  }

  /// The largest for any n up to `bound`. The convolution's is 4, 5, 6 or 7 times a power of two.
  static constexpr FourierLengths up_to(Index bound) {
    const auto unit = Index(std::bit_ceil(std::uint64_t(bound + 3) / 4));
    return {bound, round_up(2 * bound, unit)};
  }

  /// `padded` is the product of two factors of which neither is larger than this.
  constexpr Index longest_side() const {
    return Index{6} << (std::bit_width(std::uint64_t(padded - 1)) + 1) / 2;
  }

  /// Upper bounds for any instruction set, in real numbers.
  constexpr Index table_size() const {
    return 2 * (matrix_size() + 2 * longest_side() + 2 * complex + padded + 16 * most_lanes);
  }
  constexpr Index work_size() const {
    return 2 * (matrix_size() + 2 * longest_side() * most_lanes + padded + 16 * most_lanes);
  }

 private:
  /// With both sides rounded up to whole vectors. The shorter is at most a sixth of the longest.
  constexpr Index matrix_size() const {
    return padded + most_lanes * (longest_side() * 7 / 6 + most_lanes);
  }
};

}  // namespace TENON_NAMESPACE::detail
