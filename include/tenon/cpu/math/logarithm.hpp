#pragma once

#include <tenon/core/config.hpp>
#include <tenon/cpu/math/basics.hpp>
#include <tenon/cpu/math/coefficients.hpp>

#include <limits>
#include <numbers>

namespace TENON_NAMESPACE::detail::cpu::vector_math {

/// x = mantissa * 2^exponent, with the mantissa in [0.75, 1.5). Where log(x) is not finite, the
/// exponent is log(x) or the mantissa is NaN.
template <RealBatch B>
struct Factors {
  B mantissa;
  B exponent;
};

template <RealBatch B>
TENON_INLINE Factors<B> factorise(B x) {
  constexpr auto smallest_normal = std::numeric_limits<Scalar<B>>::min();
  const B threshold(integer_threshold<B>);
  const Mask<B> subnormal = x < B(smallest_normal);
  const Bits<B> bits = to_bits(xsimd::select(subnormal, x * threshold, x));

  // The added bit carries into the exponent field exactly when the mantissa is 1.5 or more.
  const Bits<B> field = (bits + Bits<B>(Word<B>{1} << (mantissa_bits<B> - 1))) >> mantissa_bits<B>;
  const B mantissa = from_bits<B>(bits - (field << mantissa_bits<B>)+to_bits(B(1)));
  const B offset =
      xsimd::select(subnormal, B(integer_threshold<B> + exponent_bias<B> + mantissa_bits<B>),
                    B(integer_threshold<B> + exponent_bias<B>));
  B exponent = opaque(from_bits<B>(field | to_bits(threshold)) - offset);

  exponent = xsimd::select(x < plus_infinity<B>(), exponent, x);
  exponent = xsimd::select(x == B(0), -plus_infinity<B>(), exponent);
  return {mantissa, xsimd::select(x < B(0), not_a_number<B>(), exponent)};
}

#if XSIMD_WITH_AVX512F
template <RealBatch B>
  requires is_avx512<B>
TENON_INLINE Factors<B> factorise(B x) {
  constexpr auto interval = _MM_MANT_NORM_p75_1p5;
  constexpr auto sign = _MM_MANT_SIGN_nan;
  B mantissa, exponent;
  if constexpr (is_single<B>) {
    mantissa = _mm512_maskz_getmant_ps(0xffff, x, interval, sign);
    exponent = _mm512_maskz_getexp_ps(0xffff, x);
  } else {
    mantissa = _mm512_maskz_getmant_pd(0xff, x, interval, sign);
    exponent = _mm512_maskz_getexp_pd(0xff, x);
  }
  // getexp assumes a mantissa in [1, 2), and getmant maps -0 to -1.
  mantissa = absolute(mantissa);
  return {mantissa, xsimd::select(mantissa < B(1), exponent + B(1), exponent)};
}
#endif

/// log(1 + f) = 2 atanh(s) for s = f / (2 + f). As 2 s = f - s f, the leading term is the exact f,
/// and the rounding of s touches only a correction.
template <RealBatch B>
TENON_INLINE B log_of_mantissa(B mantissa) {
  const B f = opaque(mantissa - B(1));
  const B s = divide(f, mantissa + B(1));
  const B z = s * s;
  const B correction = opaque(xsimd::fms(polynomial(z, Coefficients<Scalar<B>>::log), z, f));
  return opaque(xsimd::fma(s, correction, f));
}

template <RealBatch B>
TENON_INLINE B log(B x) {
  const auto [mantissa, exponent] = factorise(x);
  return xsimd::fma(exponent, splat<B>(std::numbers::ln2), log_of_mantissa(mantissa));
}

template <RealBatch B>
TENON_NOINLINE B log2(B x) {
  const auto [mantissa, exponent] = factorise(x);
  return xsimd::fma(log_of_mantissa(mantissa), splat<B>(std::numbers::log2e), exponent);
}

/// log(u) for the rounded u = 1 + x, plus the first-order effect of what the rounding lost.
template <RealBatch B>
TENON_NOINLINE B log1p(B x) {
  const B u = opaque(x + B(1));
  const B lost = x - opaque(u - B(1));
  const B correction = zero_where((u == B(0)) | (u == plus_infinity<B>()), divide(lost, u));
  return copy_sign(opaque(vector_math::log(u)) + correction, x);
}

}  // namespace TENON_NAMESPACE::detail::cpu::vector_math
