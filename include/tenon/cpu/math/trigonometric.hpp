#pragma once

#include <tenon/core/config.hpp>
#include <tenon/cpu/math/basics.hpp>
#include <tenon/cpu/math/coefficients.hpp>

#include <cmath>
#include <numbers>

// xsimd's sin, cos and tan choose a range reduction for the whole batch, so a lane's result would
// depend on its neighbours, and -ffast-math reassociates those reductions.
namespace TENON_NAMESPACE::detail::cpu::vector_math {

/// Up to here, the multiples of the terms of pi / 2 are exact.
template <class B>
inline constexpr double reduction_limit = is_single<B> ? 25e3 : 13e6;

/// An angle n pi / 2 + r, with |r| <= pi / 4.
template <RealBatch B>
struct ReducedAngle {
  Bits<B> n;
  B sin_r;
  B cos_r;

  /// The sine of the angle after some more quarter turns.
  TENON_INLINE B sine(Word<B> quarter_turns) const {
    constexpr int sign_position = 8 * sizeof(Word<B>) - 1;
    const Bits<B> quadrant = n + Bits<B>(quarter_turns);
    const auto even = xsimd::batch_bool_cast<Scalar<B>>((quadrant & Bits<B>(1)) == Bits<B>(0));
    return flip_sign(xsimd::select(even, sin_r, cos_r),
                     from_bits<B>(quadrant << (sign_position - 1)));
  }
};

/// Subtracts n pi / 2 term by term, and keeps the rounding errors to add them back at the end.
template <RealBatch B>
TENON_INLINE ReducedAngle<B> reduce_angle(B x) {
  using Table = Coefficients<Scalar<B>>;
  const auto n = round_product(x, 2 * std::numbers::inv_pi);
  B r = x;
  B error(0);
  for (const Scalar<B> term : Table::half_pi) {
    const B step = opaque(n.value * B(term));
    const B next = opaque(r - step);
    error += opaque(opaque(r - next) - step);
    r = next;
  }
  const B z = opaque(r * r);
  const B sin_tail = opaque(xsimd::fma(polynomial(z, Table::sin), z * r, error));
  const B cos_tail = opaque(xsimd::fms(polynomial(z, Table::cos), z, error * r));
  return {n.low_bits, r + sin_tail, B(1) + cos_tail};
}

/// Replaces the lanes of `result` whose `x` is too large to reduce by the C library's answer.
template <RealBatch B, class Function>
TENON_INLINE B mend_large_angles(B x, B result, Function function) {
  const Mask<B> large = absolute(x) > splat<B>(reduction_limit<B>);
  if (TENON_EXPECTED(xsimd::none(large))) return result;
  return xsimd::select(large, map_lanes(function, x), result);
}

/// The sine, or the cosine. Where both are inlined for one `x`, they share nearly all their work.
template <bool IsCosine, RealBatch B>
TENON_INLINE B sinusoid(B x) {
  const B wave = reduce_angle(absolute(x)).sine(IsCosine ? 1 : 0);
  return mend_large_angles(x, IsCosine ? wave : flip_sign(wave, x), [](Scalar<B> lane) {
    return IsCosine ? std::cos(lane) : std::sin(lane);
  });
}

template <RealBatch B>
TENON_NOINLINE B sin(B x) {
  return sinusoid<false>(x);
}

template <RealBatch B>
TENON_NOINLINE B cos(B x) {
  return sinusoid<true>(x);
}

template <RealBatch B>
TENON_NOINLINE B tan(B x) {
  const auto angle = reduce_angle(absolute(x));
  const B result = flip_sign(divide(angle.sine(0), angle.sine(1)), x);
  return mend_large_angles(x, result, [](Scalar<B> lane) { return std::tan(lane); });
}

/// Beyond 1 / 2, the inverse sine and cosine come from acos(a) = 2 asin(sqrt((1 - a) / 2)).
template <RealBatch B>
struct ReducedSine {
  Mask<B> outer;
  B angle;  ///< acos(|x|) in the outer lanes, and asin(x) in the others.
};

template <RealBatch B>
TENON_INLINE ReducedSine<B> reduce_sine(B x) {
  const B half = splat<B>(0.5);
  const Mask<B> outer = absolute(x) > half;
  const B z = xsimd::select(outer, half * opaque(B(1) - absolute(x)), x * x);
  const B s = xsimd::select(outer, square_root(z), x);
  const B angle = odd_series(s, z, Coefficients<Scalar<B>>::asin);
  return {outer, xsimd::select(outer, angle + angle, angle)};
}

template <RealBatch B>
TENON_NOINLINE B asin(B x) {
  const auto [outer, angle] = reduce_sine(x);
  return copy_sign(xsimd::select(outer, splat<B>(std::numbers::pi / 2) - angle, angle), x);
}

template <RealBatch B>
TENON_NOINLINE B acos(B x) {
  const auto [outer, angle] = reduce_sine(x);
  return xsimd::select(outer, xsimd::select(x < B(0), splat<B>(std::numbers::pi) - angle, angle),
                       splat<B>(std::numbers::pi / 2) - angle);
}

template <RealBatch B>
TENON_NOINLINE B atan2(B y, B x) {
  const B rise = absolute(y);
  const B run = absolute(x);
  const Mask<B> steep = rise > run;
  B slope = divide(xsimd::select(steep, run, rise), xsimd::select(steep, rise, run));
  // C gives 0 / 0 the slope 0, and infinity / infinity the slope 1.
  slope = xsimd::select(rise == run, zero_where(rise == B(0), B(1)), slope);

  B angle = odd_series(slope, slope * slope, Coefficients<Scalar<B>>::atan);
  angle = xsimd::select(steep, splat<B>(std::numbers::pi / 2) - angle, angle);
  angle = xsimd::select(flip_sign(B(1), x) < B(0), splat<B>(std::numbers::pi) - angle, angle);
  return flip_sign(angle, y);
}

template <RealBatch B>
TENON_INLINE B atan(B x) {
  return vector_math::atan2(x, B(1));
}

}  // namespace TENON_NAMESPACE::detail::cpu::vector_math
