#pragma once

// Loads and stores of the first lanes of a batch, for the tail of a row. The elements are float,
// double, int32_t or int64_t; pointers need no alignment; 0 <= count <= lanes; and no memory past
// `count` elements is touched.

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <xsimd/xsimd.hpp>

#include <tenon/core/config.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// Whether plain instructions move that many bytes. Only such a load can be fed from a store that
/// has not retired, so they are worth using where it costs no branch.
TENON_INLINE bool is_known_piece(std::size_t bytes) {
  return TENON_IS_CONSTANT(bytes) && (bytes == 4 || bytes == 8 || bytes == 16 || bytes == 32);
}

#if XSIMD_WITH_AVX
template <class Arch>
TENON_INLINE __m256i load_piece(const void* from, std::size_t bytes) {
  if (bytes == 32) return _mm256_loadu_si256(static_cast<const __m256i*>(from));
  return _mm256_zextsi128_si256(bytes == 4   ? _mm_loadu_si32(from)
                                : bytes == 8 ? _mm_loadu_si64(from)
                                             : _mm_loadu_si128(static_cast<const __m128i*>(from)));
}

/// All ones in the first `count` lanes of T.
template <class Arch, class T>
TENON_INLINE __m256i avx_first_lanes(Index count) {
  static constexpr std::int32_t window[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
  const Index words = sizeof(T) == 8 ? 2 * count : count;
  return xsimd::batch<std::int32_t, Arch>::load_unaligned(window + 8 - words);
}
#endif

/// The first `count` elements at `from`, followed by zeros.
template <class Arch, class T>
TENON_INLINE xsimd::batch<T, Arch> load_first(const T* from, Index count) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8);
  using Batch = xsimd::batch<T, Arch>;
  using Words [[maybe_unused]] = xsimd::batch<std::int32_t, Arch>;
  [[maybe_unused]] const auto bytes = std::size_t(count) * sizeof(T);
  if (TENON_IS_CONSTANT(count) && count == Index{Batch::size}) return Batch::load_unaligned(from);
#if XSIMD_WITH_AVX512F
  if constexpr (std::derived_from<Arch, xsimd::avx512f>) {
    if (is_known_piece(bytes)) {
      const __m256i piece = load_piece<Arch>(from, bytes);
      return xsimd::bitwise_cast<T>(Words(_mm512_maskz_inserti64x4(0xff, __m512i{}, piece, 0)));
    }
    const auto mask = static_cast<__mmask16>((1u << count) - 1);
    if constexpr (sizeof(T) == 4) {
      return xsimd::bitwise_cast<T>(xsimd::batch<float, Arch>(_mm512_maskz_loadu_ps(mask, from)));
    } else {
      return xsimd::bitwise_cast<T>(
          xsimd::batch<double, Arch>(_mm512_maskz_loadu_pd(static_cast<__mmask8>(mask), from)));
    }
  }
#endif
#if XSIMD_WITH_AVX
  if constexpr (std::derived_from<Arch, xsimd::avx>) {
    if (is_known_piece(bytes)) return xsimd::bitwise_cast<T>(Words(load_piece<Arch>(from, bytes)));
    return xsimd::bitwise_cast<T>(xsimd::batch<float, Arch>(
        _mm256_maskload_ps(reinterpret_cast<const float*>(from), avx_first_lanes<Arch, T>(count))));
  }
#endif
  // A fixed trip count keeps the compiler from turning the loop into a call to memcpy.
  T lanes[Batch::size];
  for (Index i = 0; i < Index{Batch::size}; ++i) lanes[i] = i < count ? from[i] : T{};
  return Batch::load_unaligned(lanes);
}

/// Writes the first `count` lanes of `value` to `to`.
template <class Arch, class T>
TENON_INLINE void store_first(T* to, xsimd::batch<T, Arch> value, Index count) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8);
  using Batch = xsimd::batch<T, Arch>;
#if XSIMD_WITH_AVX512F
  if constexpr (std::derived_from<Arch, xsimd::avx512f>) {
    const auto mask = static_cast<__mmask16>((1u << count) - 1);
    if (const auto bytes = std::size_t(count) * sizeof(T); is_known_piece(bytes)) {
      const auto whole = value.data;
      std::memcpy(to, &whole, bytes);
    } else if constexpr (sizeof(T) == 4) {
      _mm512_mask_storeu_ps(to, mask, xsimd::bitwise_cast<float>(value));
    } else {
      _mm512_mask_storeu_pd(to, static_cast<__mmask8>(mask), xsimd::bitwise_cast<double>(value));
    }
    return;
  }
#endif
#if XSIMD_WITH_AVX
  if constexpr (std::derived_from<Arch, xsimd::avx>) {
    // In pieces, because AMD's masked store is microcoded, and no later load can be fed from it.
    if (count == Index{Batch::size}) return value.store_unaligned(to);
    const __m256 words = xsimd::bitwise_cast<float>(value);
    const Index bytes = count * Index{sizeof(T)};
    auto* place = reinterpret_cast<std::byte*>(to);
    __m128 rest = _mm256_castps256_ps128(words);
    if ((bytes & 16) != 0) {
      std::memcpy(place, &rest, 16);
      rest = _mm256_extractf128_ps(words, 1);
      place += 16;
    }
    if ((bytes & 8) != 0) {
      std::memcpy(place, &rest, 8);
      rest = _mm_movehl_ps(rest, rest);
      place += 8;
    }
    if ((bytes & 4) != 0) std::memcpy(place, &rest, 4);
    return;
  }
#endif
  T lanes[Batch::size];
  value.store_unaligned(lanes);
  for (Index i = 0; i < Index{Batch::size}; ++i) {
    if (i < count) to[i] = lanes[i];
  }
}

}  // namespace TENON_NAMESPACE::detail::cpu
