#pragma once

#include <tenon/core/config.hpp>

#include <concepts>
#include <type_traits>
#include <xsimd/xsimd.hpp>

// Single instructions whose meaning must not depend on the compiler's flags or xsimd's version.
namespace TENON_NAMESPACE::detail::cpu::vector_math {

template <class B>
inline constexpr bool is_batch = xsimd::is_batch<B>::value;

/// A batch of float or double. Its type carries the instruction set into every symbol.
template <class B>
concept RealBatch = is_batch<B> && std::floating_point<typename B::value_type>;

template <class B>
using Scalar = typename B::value_type;

template <class B>
using Mask = typename B::batch_bool_type;

template <class B>
inline constexpr bool is_single = std::same_as<Scalar<B>, float>;

template <class B>
inline constexpr bool is_sse = std::is_base_of_v<xsimd::sse2, typename B::arch_type>;

template <class B>
inline constexpr bool is_avx = std::is_base_of_v<xsimd::avx, typename B::arch_type>;

template <class B>
inline constexpr bool is_avx512 = std::is_base_of_v<xsimd::avx512f, typename B::arch_type>;

template <class B>
inline constexpr bool is_neon = std::is_base_of_v<xsimd::neon, typename B::arch_type>;

/// Whether xsimd::fma rounds only once.
template <class B>
inline constexpr bool has_fused_multiply_add =
#ifdef __ARM_FEATURE_FMA
    is_neon<B>;
#else
    is_avx512<B> || std::is_base_of_v<xsimd::fma3<xsimd::avx2>, typename B::arch_type>;
#endif

/// `x`, with its origin hidden from the optimiser, which therefore cannot reassociate across it.
/// Costs no instruction.
template <RealBatch B>
TENON_INLINE B opaque(B x) {
#if defined(__GNUC__) && defined(__SSE2__)
  asm("" : "+v"(x.data));
#elif defined(__GNUC__) && defined(__aarch64__)
  asm("" : "+w"(x.data));
#elif defined(__GNUC__)
  asm("" : "+m"(x));
#endif
  return x;
}

/// `a / b`, correctly rounded. For float, xsimd on NEON and -ffast-math on x86 would use a
/// reciprocal estimate, for which 1 / 1 is not 1 and a large divisor gives 0.
template <RealBatch B>
TENON_INLINE B divide(B a, B b) {
#if defined(__FAST_MATH__) && defined(__GNUC__) && defined(__SSE2__)
  if constexpr (is_single<B>) {
#ifdef __AVX__
    asm("vdivps {%2, %1, %0|%0, %1, %2}" : "=v"(a.data) : "v"(a.data), "v"(b.data));
#else
    asm("divps {%1, %0|%0, %1}" : "+x"(a.data) : "x"(b.data));
#endif
    return a;
  }
#elif XSIMD_WITH_NEON64
  if constexpr (is_single<B> && is_neon<B>) return vdivq_f32(a, b);
#endif
  return a / b;
}

/// Correctly rounded; it avoids the same estimates as `divide`.
template <RealBatch B>
TENON_INLINE B square_root(B x) {
#if defined(__FAST_MATH__) && defined(__GNUC__) && defined(__SSE2__)
  if constexpr (is_single<B>) {
#ifdef __AVX__
    asm("vsqrtps %0, %0" : "+v"(x.data));
#else
    asm("sqrtps %0, %0" : "+x"(x.data));
#endif
    return x;
  }
#elif XSIMD_WITH_NEON64
  if constexpr (is_single<B> && is_neon<B>) return vsqrtq_f32(x);
#endif
  return xsimd::sqrt(x);
}

/// `limit < x ? limit : x`, so a NaN in `x` passes through.
template <RealBatch B>
TENON_INLINE B at_most(B limit, B x) {
#if XSIMD_WITH_SSE2
  if constexpr (is_avx512<B> && is_single<B>) return _mm512_maskz_min_ps(0xffff, limit, x);
  if constexpr (is_avx512<B> && !is_single<B>) return _mm512_maskz_min_pd(0xff, limit, x);
  if constexpr (is_avx<B> && is_single<B>) return _mm256_min_ps(limit, x);
  if constexpr (is_avx<B> && !is_single<B>) return _mm256_min_pd(limit, x);
  if constexpr (is_sse<B> && is_single<B>) return _mm_min_ps(limit, x);
  if constexpr (is_sse<B> && !is_single<B>) return _mm_min_pd(limit, x);
#endif
  return xsimd::select(limit < x, limit, x);
}

/// `limit > x ? limit : x`, so a NaN in `x` passes through.
template <RealBatch B>
TENON_INLINE B at_least(B limit, B x) {
#if XSIMD_WITH_SSE2
  if constexpr (is_avx512<B> && is_single<B>) return _mm512_maskz_max_ps(0xffff, limit, x);
  if constexpr (is_avx512<B> && !is_single<B>) return _mm512_maskz_max_pd(0xff, limit, x);
  if constexpr (is_avx<B> && is_single<B>) return _mm256_max_ps(limit, x);
  if constexpr (is_avx<B> && !is_single<B>) return _mm256_max_pd(limit, x);
  if constexpr (is_sse<B> && is_single<B>) return _mm_max_ps(limit, x);
  if constexpr (is_sse<B> && !is_single<B>) return _mm_max_pd(limit, x);
#endif
  return xsimd::select(limit > x, limit, x);
}

/// `mask ? 0 : x`. Where masks are vectors, a bitwise operation is cheaper than a blend.
template <RealBatch B>
TENON_INLINE B zero_where(Mask<B> mask, B x) {
  if constexpr (is_sse<B> || is_avx<B>) {
    return xsimd::bitwise_andnot(x, B(mask.data));
  } else {
    return xsimd::select(mask, B(0), x);
  }
}

template <RealBatch B>
TENON_INLINE Mask<B> below(B x, B limit) {
  return x < limit;
}

/// `x`, or NaN where `source` is NaN. A mask that is a vector is itself NaN wherever it is true.
template <RealBatch B>
TENON_INLINE B with_nans_of(B source, B x) {
  if constexpr (is_sse<B> || is_avx<B>) {
    return x | B(xsimd::isnan(source).data);
  } else {
    return xsimd::select(xsimd::isnan(source), source, x);
  }
}

}  // namespace TENON_NAMESPACE::detail::cpu::vector_math
