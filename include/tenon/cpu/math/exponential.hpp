#pragma once

#include <tenon/core/config.hpp>
#include <tenon/cpu/math/basics.hpp>
#include <tenon/cpu/math/coefficients.hpp>

#include <numbers>

// exp(x) = 2^n exp(r), where n is the integer nearest to x / ln(2), and what is built on it.
namespace TENON_NAMESPACE::detail::cpu::vector_math {

/// Below this, exp(x) rounds to 0.
template <class B>
inline constexpr double exp_underflow = is_single<B> ? -104 : -746;

/// From here on, even exp(x) / 2 overflows.
template <class B>
inline constexpr double exp_overflow = is_single<B> ? 90 : 711;

/// From here on, exp(x) + 1 rounds to exp(x).
template <class B>
inline constexpr double exp_saturation = is_single<B> ? 18 : 38;

/// x + sign n ln(2), without the error that a rounded ln(2) would bring for large n.
template <RealBatch B>
TENON_INLINE B add_ln2s(B x, B n, Scalar<B> sign) {
  constexpr auto& ln2 = Coefficients<Scalar<B>>::ln2;
  return opaque(fma(n, B(sign * ln2[1]), opaque(fma(n, B(sign * ln2[0]), x))));
}

template <RealBatch B>
TENON_INLINE B power_of_two(Bits<B> biased_exponent) {
  return from_bits<B>(biased_exponent << mantissa_bits<B>);
}

/// exp(x) / 2^n.
template <RealBatch B>
TENON_INLINE B reduced_exp(B x, B n) {
  const B r = add_ln2s(x, n, -1);
  return fma(polynomial(r, Coefficients<Scalar<B>>::exp), r, B(1));
}

/// Like exp, for results that may be out of the normal range.
///
/// Lanes that underflow to 0 are masked, not computed: on many processors an underflow is a slow
/// path, and masked attention is full of such lanes.
template <int Power, RealBatch B>
TENON_NOINLINE B extreme_exp(B x) {
  const Mask<B> vanishes = x < splat<B>(exp_underflow<B>);
  x = at_most(splat<B>(exp_overflow<B>), x);
  if constexpr (!is_avx512<B>) x = zero_where(vanishes, x);

  const auto n = round_product<2 * exponent_bias<B> + Power>(x, std::numbers::log2e);
  const B exp_r = reduced_exp(x, n.value);

  if constexpr (is_avx512<B>) {
#if XSIMD_WITH_AVX512F
    const B power = Power == 0 ? n.value : n.value + B(Power);
    if constexpr (is_single<B>) return _mm512_maskz_scalef_ps(~vanishes, exp_r, power);
    if constexpr (!is_single<B>) return _mm512_maskz_scalef_pd(~vanishes, exp_r, power);
#endif
  } else {
    // 2^n itself may be out of range, so it is applied in two halves.
    const Bits<B> half = n.low_bits >> 1;
    const B first = zero_where(vanishes, power_of_two<B>(half));
    const B second = power_of_two<B>(n.low_bits - half);
    return opaque(opaque(exp_r * first) * second);
  }
}

template <int Power, RealBatch B>
TENON_INLINE Twin<B> extreme_exp(Twin<B> x) {
  return {extreme_exp<Power>(x.first), extreme_exp<Power>(x.second)};
}

/// exp(x) * 2^Power, for a power of 0 or -1. While the result is normal, n can simply be added to
/// its exponent. Both ways give the same bits, so it does not matter which lanes meet.
template <int Power = 0, RealBatch B>
TENON_INLINE B exp(B x) {
  if (!xsimd::all(below(absolute(x), splat<B>(is_single<B> ? 86 : 707)))) [[unlikely]] {
    return extreme_exp<Power>(x);
  }
  const auto n = round_product<Power>(x, std::numbers::log2e);
  return from_bits<B>(to_bits(reduced_exp(x, n.value)) + (n.low_bits << mantissa_bits<B>));
}

/// With c = r coth(r / 2), exp(r) = (c + r) / (c - r). The series of c is short, and its quotient
/// merges with the one that is needed anyway: (c + r) / (c + r + 2^-n (c - r)). Both parts are
/// scaled down so that 2^-n stays finite while the result is subnormal; at the lower clamp it is
/// infinite, which gives 0 without an underflow.
template <RealBatch B>
TENON_INLINE B sigmoid(B x) {
  using T = Scalar<B>;
  constexpr int headroom = 60;
  constexpr double lowest = -(exponent_bias<B> + headroom + 1) * std::numbers::ln2;
  x = at_least(splat<B>(lowest), at_most(splat<B>(exp_saturation<B>), x));
  const auto minus_n = round_product<exponent_bias<B> - headroom>(x, -std::numbers::log2e);

  // A fused product is exact with all digits of ln(2). For a float's n, the rest of it is then so
  // small that the series need not wait for r.
  constexpr bool starts_early = has_fused_multiply_add<B> && is_single<B>;
  constexpr auto& ln2 = Coefficients<T>::ln2;
  constexpr T high = starts_early ? ln2[0] + ln2[1] : ln2[0];
  constexpr T low = (ln2[0] - high) + ln2[1];
  const B rough = opaque(fma(minus_n.value, B(high), x));
  const B r = opaque(fma(minus_n.value, B(low), rough));
  const B z = starts_early ? rough * rough : r * r;

  // The multipliers are the busiest units, so the sum is scaled by its exponent's bits.
  const B c = opaque(fma(polynomial(z, Coefficients<T>::half_coth), z, B(2)));
  const B sum =
      from_bits<B>(to_bits(opaque(c + r)) - Bits<B>(Word<B>{headroom} << mantissa_bits<B>));
  return divide(sum, fma(power_of_two<B>(minus_n.low_bits), opaque(c - r), sum));
}

/// 2^n exp(r) - 1, for an n rounded with the exponent bias as its offset and a normal 2^n.
template <RealBatch B>
TENON_INLINE B reduced_expm1(Integer<B> n, B r) {
  const B expm1_r = opaque(fma(polynomial(r, Coefficients<Scalar<B>>::expm1), r * r, r));
  const B scale = power_of_two<B>(n.low_bits);
  return opaque(fma(scale, expm1_r, opaque(scale - B(1))));
}

template <RealBatch B>
TENON_NOINLINE B expm1(B x) {
  const B limit = splat<B>(exp_saturation<B>);
  // Adam's bias corrections soon saturate, and every update waits for them.
  if (xsimd::all(x < -limit)) return B(-1);
  const B bounded = at_least(-limit, at_most(limit, x));
  const auto n = round_product<exponent_bias<B>>(bounded, std::numbers::log2e);
  const B moderate = copy_sign(reduced_expm1(n, add_ln2s(bounded, n.value, -1)), x);
  if (xsimd::none(x > limit)) return moderate;
  return xsimd::select(x > limit, vector_math::exp(at_least(limit, x)), moderate);
}

/// With |x| = n ln(2) / 2 + r and c = r coth(r), exp(2 |x|) = 2^n (c + r) / (c - r). The series of
/// c is short, and its quotient merges with the one that tanh needs anyway. Here and in erf,
/// saturation damps the error of a rounded ln(2).
template <RealBatch B>
TENON_INLINE B tanh(B x) {
  // Taken first, or g++ would keep x for it in memory, and read |x| back from there too.
  const B sign = opaque(sign_of(x));
  const B a = at_most(splat<B>(is_single<B> ? 10 : 20), x ^ sign);
  const auto n = round_product<exponent_bias<B>>(a, 2 * std::numbers::log2e);
  const B r = opaque(fma(n.value, splat<B>(-std::numbers::ln2 / 2), a));
  const B z = r * r;
  const B c = opaque(fma(polynomial(z, Coefficients<Scalar<B>>::coth), z, B(1)));
  const B scale = power_of_two<B>(n.low_bits);
  const B numerator = opaque(fma(opaque(scale - B(1)), c, opaque(scale + B(1)) * r));
  return divide(numerator ^ sign, fma(opaque(c - r), B(2), numerator));
}

/// erf(a) = -expm1(log(erfc(a))), and that logarithm is smooth enough for one polynomial.
template <RealBatch B>
TENON_INLINE B erf(B x) {
  const B a = at_most(splat<B>(is_single<B> ? 4 : 6), absolute(x));
  const B log_erfc = opaque(fms(polynomial(a, Coefficients<Scalar<B>>::erf), a, opaque(a)));
  const auto n = round_product<exponent_bias<B>>(log_erfc, std::numbers::log2e);
  const B r = opaque(fma(n.value, splat<B>(-std::numbers::ln2), log_erfc));
  return copy_sign(reduced_expm1(n, r), x);
}

}  // namespace TENON_NAMESPACE::detail::cpu::vector_math
