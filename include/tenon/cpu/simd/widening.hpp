#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <xsimd/xsimd.hpp>

#include <tenon/core/config.hpp>
#include <tenon/core/element.hpp>

// Moves between narrow elements and whole lanes, which processors have as one instruction and which
// xsimd would do lane by lane.
namespace TENON_NAMESPACE::detail::cpu {

template <class Arch>
using Ints = xsimd::batch<std::int32_t, Arch>;

/// An integer of one or two bytes for each lane. The memory need not be aligned.
template <class Arch, class T>
TENON_INLINE Ints<Arch> load_widened(const T* from) {
  constexpr std::size_t lanes = Ints<Arch>::size;
  const void* const bits = from;
#if XSIMD_WITH_AVX512F
  if constexpr (lanes == 16 && std::same_as<T, std::uint16_t>) {
    return _mm512_maskz_cvtepu16_epi32(0xffff,
                                       _mm256_loadu_si256(static_cast<const __m256i*>(bits)));
  }
#endif
#if XSIMD_WITH_AVX2
  if constexpr (lanes >= 8 && lanes * sizeof(T) <= 16 && !std::same_as<T, std::int16_t>) {
    const __m128i bytes = lanes * sizeof(T) == 8
                              ? _mm_loadu_si64(from)
                              : _mm_loadu_si128(static_cast<const __m128i*>(bits));
    if constexpr (lanes == 8 && sizeof(T) == 2) return _mm256_cvtepu16_epi32(bytes);
    if constexpr (lanes == 8 && std::is_signed_v<T>) return _mm256_cvtepi8_epi32(bytes);
    if constexpr (lanes == 8) return _mm256_cvtepu8_epi32(bytes);
#if XSIMD_WITH_AVX512F
    if constexpr (lanes == 16 && std::is_signed_v<T>)
      return _mm512_maskz_cvtepi8_epi32(0xffff, bytes);
    if constexpr (lanes == 16) return _mm512_maskz_cvtepu8_epi32(0xffff, bytes);
#endif
  }
#endif
  T narrow[lanes];
  std::memcpy(narrow, bits, sizeof narrow);
  std::int32_t wide[lanes];
  for (std::size_t i = 0; i < lanes; ++i) wide[i] = +narrow[i];
  return Ints<Arch>::load_unaligned(wide);
}

/// Writes the low byte of each lane.
template <class Arch>
TENON_INLINE void store_low_bytes(void* to, Ints<Arch> x) {
#if XSIMD_WITH_AVX2
  if constexpr (Ints<Arch>::size == 8) {
    const __m256i quarters = _mm256_shuffle_epi8(x, _mm256_set1_epi32(0x0c080400));
    _mm_storeu_si64(to, _mm_unpacklo_epi32(_mm256_castsi256_si128(quarters),
                                           _mm256_extracti128_si256(quarters, 1)));
    return;
  }
#endif
  std::int32_t wide[Ints<Arch>::size];
  x.store_unaligned(wide);
  for (std::size_t i = 0; i < Ints<Arch>::size; ++i)
    static_cast<std::uint8_t*>(to)[i] = std::uint8_t(wide[i]);
}

/// The values of the halves whose bits are in the lanes.
template <HalfFloat T, class Arch>
TENON_INLINE xsimd::batch<float, Arch> floats_of_halves(Ints<Arch> bits) {
  using Words = Ints<Arch>;
  if constexpr (std::same_as<T, bfloat16>) {
    return xsimd::bitwise_cast<float>(bits << 16);
  } else {
    constexpr std::int32_t rebias = (127 - 15) << 23;
    const Words rest = bits & Words(0x7fff);
    const Words normal =
        (rest << 13) + xsimd::select(rest < Words(0x7c00), Words(rebias), Words(2 * rebias));
    const Words subnormal =
        xsimd::bitwise_cast<std::int32_t>(xsimd::batch_cast<float>(rest) * 0x1p-24F);
    return xsimd::bitwise_cast<float>((bits ^ rest) << 16 |
                                      xsimd::select(rest < Words(0x400), subnormal, normal));
  }
}

/// The products of words that are below 2^32.
template <class Arch>
struct MultiplyLowHalves {
  using Words = xsimd::batch<std::uint64_t, Arch>;

  TENON_INLINE Words operator()(Words a, Words b) const {
#if XSIMD_WITH_AVX512F
    if constexpr (std::derived_from<Arch, xsimd::avx512f>) return _mm512_mul_epu32(a, b);
#endif
#if XSIMD_WITH_AVX2
    if constexpr (std::derived_from<Arch, xsimd::avx2>) return _mm256_mul_epu32(a, b);
#endif
#if XSIMD_WITH_SSE2
    if constexpr (std::derived_from<Arch, xsimd::sse2>) return _mm_mul_epu32(a, b);
#endif
    return a * b;
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
