#pragma once

#include <tenon/core/config.hpp>
#include <tenon/cpu/math/basics.hpp>

#include <cmath>
#include <type_traits>

// Where there is no instruction for rounding, xsimd's substitutes lose the sign of a zero.
namespace TENON_NAMESPACE::detail::cpu::vector_math {

template <RealBatch B>
TENON_INLINE B round_to_even(B x) {
  if constexpr (is_avx<B> || is_avx512<B>) {
    return xsimd::nearbyint(x);
  } else {
    const B size = absolute(x);
    const B threshold(integer_threshold<B>);
    const B whole = opaque(opaque(size + threshold) - threshold);
    return xsimd::select(size < threshold, flip_sign(whole, x), x);
  }
}

template <RealBatch B>
TENON_INLINE B round_down(B x) {
  if constexpr (is_avx<B> || is_avx512<B>) {
    return xsimd::floor(x);
  } else {
    const B nearest = round_to_even(x);
    return xsimd::select(nearest > x, nearest - B(1), nearest);
  }
}

/// Exact. A rounded quotient that is small enough is right or one too large, and what either leaves
/// over is a number that a fused multiply-add need not round.
template <RealBatch B>
TENON_NOINLINE B fmod(B a, B b) {
  if constexpr (has_fused_multiply_add<B>) {
    const B divisor = opaque(absolute(b));
    const B quotient = round_down(divide(absolute(a), divisor));
    // A divisor of 0, which unused lanes hold, gives NaN here as it should.
    const Mask<B> is_large = (quotient >= B(integer_threshold<B>)) & (divisor != B(0));
    if (xsimd::none(is_large | (divisor == plus_infinity<B>()))) {
      const B rest = opaque(xsimd::fma(-quotient, divisor, absolute(a)));
      return copy_sign(xsimd::select(rest < B(0), rest + divisor, rest), a);
    }
  }
  return map_lanes([](auto dividend, auto by) { return std::fmod(dividend, by); }, a, b);
}

}  // namespace TENON_NAMESPACE::detail::cpu::vector_math
