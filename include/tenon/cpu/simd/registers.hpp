#pragma once

// For inner loops that use every register, and that the optimiser would only make worse.

#include <concepts>
#include <xsimd/xsimd.hpp>

#include <tenon/core/config.hpp>

namespace TENON_NAMESPACE::detail::cpu {

template <class Arch>
inline constexpr int vector_registers =
    std::derived_from<Arch, xsimd::avx512f> || std::derived_from<Arch, xsimd::neon64> ? 32 : 16;

/// An integer or a pointer, of whose origin the optimiser knows nothing. So it keeps that one
/// register, and neither derives it from others nor keeps its multiples.
template <class T>
TENON_INLINE T pinned(T value) {
#ifdef __GNUC__
  __asm__("" : "+r"(value));
#endif
  return value;
}

/// The same for a vector, which is then not loaded anew for each use.
template <class T, class Arch>
TENON_INLINE xsimd::batch<T, Arch> pinned(xsimd::batch<T, Arch> vector) {
#if XSIMD_WITH_AVX && defined(__GNUC__) && !defined(__clang__)
  __asm__("" : "+v"(vector.data));
#endif
  return vector;
}

/// sum + a * b, in the sum's own register. Left to itself, g++ 12 loads a factor anew for each use
/// when it tunes for Zen, and in an unrolled loop it moves and spills the sums.
template <class T, class Arch>
TENON_INLINE xsimd::batch<T, Arch> plus_product(xsimd::batch<T, Arch> sum, xsimd::batch<T, Arch> a,
                                                xsimd::batch<T, Arch> b) {
#if XSIMD_WITH_FMA3_AVX2 && defined(__GNUC__) && !defined(__clang__)
  if constexpr (std::derived_from<Arch, xsimd::fma3<xsimd::avx2>> ||
                std::derived_from<Arch, xsimd::avx512f>) {
    auto result = sum.data;
    if constexpr (std::same_as<T, float>) {
      __asm__("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+v"(result) : "v"(a.data), "v"(b.data));
    } else {
      __asm__("vfmadd231pd {%2, %1, %0|%0, %1, %2}" : "+v"(result) : "v"(a.data), "v"(b.data));
    }
    return result;
  }
#endif
  return xsimd::fma(a, b, sum);
}

/// The same for a vector whose upper half is unwanted. Zen 4 takes twice as long over all 512 bits.
template <class T, class Arch>
TENON_INLINE xsimd::batch<T, Arch> plus_lower_product(xsimd::batch<T, Arch> sum,
                                                      xsimd::batch<T, Arch> a,
                                                      xsimd::batch<T, Arch> b) {
#if defined(__AVX512VL__) && defined(__FMA__) && defined(__GNUC__) && !defined(__clang__)
  if constexpr (std::derived_from<Arch, xsimd::avx512f>) {
    auto result = sum.data;
    if constexpr (std::same_as<T, float>) {
      __asm__("vfmadd231ps {%t2, %t1, %t0|%t0, %t1, %t2}"
              : "+v"(result)
              : "v"(a.data), "v"(b.data));
    } else {
      __asm__("vfmadd231pd {%t2, %t1, %t0|%t0, %t1, %t2}"
              : "+v"(result)
              : "v"(a.data), "v"(b.data));
    }
    return result;
  }
#endif
  return plus_product(sum, a, b);
}

}  // namespace TENON_NAMESPACE::detail::cpu
