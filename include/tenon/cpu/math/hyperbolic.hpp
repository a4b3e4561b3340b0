#pragma once

#include <tenon/core/config.hpp>
#include <tenon/cpu/math/basics.hpp>
#include <tenon/cpu/math/exponential.hpp>
#include <tenon/cpu/math/logarithm.hpp>

#include <numbers>

// Each formula avoids cancellation close to the function's zero, and overflow before the result's.
namespace TENON_NAMESPACE::detail::cpu::vector_math {

/// exp(x) / 2, finite for a little longer than exp(x).
template <RealBatch B>
TENON_INLINE B half_exp(B x) {
  return vector_math::exp<-1>(x);
}

template <RealBatch B>
TENON_NOINLINE B sinh(B x) {
  const B a = absolute(x);
  const B limit = splat<B>(exp_saturation<B>);
  const B e = vector_math::expm1(at_most(limit, a));
  const B moderate = splat<B>(0.5) * (e + divide(e, e + B(1)));
  return flip_sign(xsimd::select(a > limit, half_exp(a), moderate), x);
}

template <RealBatch B>
TENON_NOINLINE B cosh(B x) {
  const B h = half_exp(absolute(x));
  return h + divide(splat<B>(0.25), h);
}

/// Above this, asinh(x) and acosh(x) round to log(x) + ln(2).
inline constexpr double inverse_hyperbolic_limit = 0x1p28;

/// log(x) + ln(2) for large x, and otherwise log1p(argument).
template <RealBatch B>
TENON_INLINE B log1p_or_asymptote(B x, B argument) {
  const Mask<B> large = x > splat<B>(inverse_hyperbolic_limit);
  const B logarithm = vector_math::log1p(xsimd::select(large, x - B(1), argument));
  return xsimd::select(large, logarithm + splat<B>(std::numbers::ln2), logarithm);
}

template <RealBatch B>
TENON_NOINLINE B asinh(B x) {
  const B a = at_most(splat<B>(inverse_hyperbolic_limit), absolute(x));
  const B square = a * a;
  const B argument = a + divide(square, B(1) + square_root(square + B(1)));
  return flip_sign(log1p_or_asymptote(absolute(x), argument), x);
}

template <RealBatch B>
TENON_NOINLINE B acosh(B x) {
  const B t = opaque(at_most(splat<B>(inverse_hyperbolic_limit), x) - B(1));
  const B argument = t + square_root(xsimd::fma(t, t, t + t));
  return xsimd::select(x < B(1), not_a_number<B>(), log1p_or_asymptote(x, argument));
}

template <RealBatch B>
TENON_NOINLINE B atanh(B x) {
  const B a = absolute(x);
  return flip_sign(splat<B>(0.5) * vector_math::log1p(divide(a + a, B(1) - a)), x);
}

}  // namespace TENON_NAMESPACE::detail::cpu::vector_math
