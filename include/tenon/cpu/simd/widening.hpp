#pragma once

#include <concepts>
#include <cstdint>
#include <cstring>
#include <xsimd/xsimd.hpp>

#include <tenon/core/config.hpp>

// Integer operations that x86 has as one instruction, and that xsimd would do lane by lane.
namespace tenon::detail::cpu {

/// One byte for each lane, zero-extended.
template <class Arch>
TENON_INLINE xsimd::batch<std::int32_t, Arch> load_bytes(const std::uint8_t* from) {
  using Batch = xsimd::batch<std::int32_t, Arch>;
#if XSIMD_WITH_AVX2
  if constexpr (Batch::size >= 8) {
    __m128i bytes{};
    std::memcpy(&bytes, from, Batch::size);
    if constexpr (Batch::size == 8) return _mm256_cvtepu8_epi32(bytes);
#if XSIMD_WITH_AVX512F
    if constexpr (Batch::size == 16) return _mm512_cvtepu8_epi32(bytes);
#endif
  }
#endif
  std::int32_t lanes[Batch::size];
  for (std::size_t i = 0; i < Batch::size; ++i) lanes[i] = from[i];
  return Batch::load_unaligned(lanes);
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

}  // namespace tenon::detail::cpu
