#pragma once

#include <tenon/core/config.hpp>
#include <tenon/cpu/math/basics.hpp>
#include <tenon/cpu/math/coefficients.hpp>

#include <numbers>

// exp(x) = 2^n exp(r), where n is the integer nearest to x / ln(2), and what is built on it.
namespace tenon::detail::cpu::vector_math {

/// Below this, exp(x) rounds to 0.
template <class B>
inline constexpr double exp_underflow = is_single<B> ? -104 : -746;

/// From here on, even exp(x) / 2 overflows.
template <class B>
inline constexpr double exp_overflow = is_single<B> ? 90 : 711;

/// From here on, exp(x) + 1 rounds to exp(x).
template <class B>
inline constexpr double exp_saturation = is_single<B> ? 18 : 38;

/// x - n ln(2), without the error that a rounded ln(2) would bring for large n.
template <RealBatch B>
TENON_INLINE B subtract_ln2s(B x, B n) {
  constexpr auto& ln2 = Coefficients<Scalar<B>>::ln2;
  return opaque(xsimd::fma(n, B(-ln2[1]), opaque(xsimd::fma(n, B(-ln2[0]), x))));
}

/// exp(min(x, limit)) * 2^Power, for a limit of at most `exp_overflow`.
///
/// Lanes that underflow to 0 are masked, not computed: an underflowing multiplication takes many
/// processors a hundred cycles, and masked attention is full of them.
template <int Power = 0, RealBatch B>
TENON_INLINE B bounded_exp(B x, double limit) {
  const Mask<B> vanishes = x < splat<B>(exp_underflow<B>);
  x = at_most(splat<B>(limit), x);
  if constexpr (!is_avx512<B>) x = zero_where(vanishes, x);

  const auto n = round_product<2 * exponent_bias<B> + Power>(x, std::numbers::log2e);
  const B r = subtract_ln2s(x, n.value);
  const B exp_r = xsimd::fma(polynomial(r, Coefficients<Scalar<B>>::exp), r, B(1));

  if constexpr (is_avx512<B>) {
#if XSIMD_WITH_AVX512F
    const B power = Power == 0 ? n.value : n.value + B(Power);
    if constexpr (is_single<B>) return _mm512_maskz_scalef_ps(~vanishes, exp_r, power);
    if constexpr (!is_single<B>) return _mm512_maskz_scalef_pd(~vanishes, exp_r, power);
#endif
  } else {
    // 2^n itself may be out of range, so it is applied in two halves.
    const Bits<B> half = n.low_bits >> 1;
    const B first = zero_where(vanishes, from_bits<B>(half << mantissa_bits<B>));
    const B second = from_bits<B>((n.low_bits - half) << mantissa_bits<B>);
    return opaque(opaque(exp_r * first) * second);
  }
}

template <RealBatch B>
TENON_INLINE B exp(B x) {
  return bounded_exp(x, exp_overflow<B>);
}

/// Unlike 1 / (1 + exp(-x)), this form needs one clamp and keeps the subnormal results.
template <RealBatch B>
TENON_INLINE B sigmoid(B x) {
  const B e = bounded_exp(x, exp_saturation<B>);
  return divide(e, e + B(1));
}

/// 2^n exp(r) - 1, for an n rounded with the exponent bias as its offset and a normal 2^n.
template <RealBatch B>
TENON_INLINE B reduced_expm1(Integer<B> n, B r) {
  const B expm1_r = opaque(xsimd::fma(polynomial(r, Coefficients<Scalar<B>>::expm1), r * r, r));
  const B scale = from_bits<B>(n.low_bits << mantissa_bits<B>);
  return opaque(xsimd::fma(scale, expm1_r, opaque(scale - B(1))));
}

/// expm1(x) for callers that saturate as |x| grows, and so damp the error of a rounded ln(2).
template <RealBatch B>
TENON_INLINE B damped_expm1(B x) {
  const auto n = round_product<exponent_bias<B>>(x, std::numbers::log2e);
  return reduced_expm1(n, opaque(xsimd::fma(n.value, splat<B>(-std::numbers::ln2), x)));
}

template <RealBatch B>
TENON_NOINLINE B expm1(B x) {
  const B limit = splat<B>(exp_saturation<B>);
  const B bounded = at_least(-limit, at_most(limit, x));
  const auto n = round_product<exponent_bias<B>>(bounded, std::numbers::log2e);
  const B moderate = reduced_expm1(n, subtract_ln2s(bounded, n.value));
  return xsimd::select(x > limit, exp(at_least(limit, x)), copy_sign(moderate, x));
}

template <RealBatch B>
TENON_INLINE B tanh(B x) {
  const B a = at_most(splat<B>(is_single<B> ? 10 : 20), abs(x));
  const B e = damped_expm1(a + a);
  return flip_sign(divide(e, e + B(2)), x);
}

/// erf(a) = -expm1(log(erfc(a))), and that logarithm is smooth enough for one polynomial.
template <RealBatch B>
TENON_INLINE B erf(B x) {
  const B a = at_most(splat<B>(is_single<B> ? 4 : 6), abs(x));
  const B log_erfc = opaque(xsimd::fms(polynomial(a, Coefficients<Scalar<B>>::erf), a, a));
  return copy_sign(damped_expm1(log_erfc), x);
}

}  // namespace tenon::detail::cpu::vector_math
