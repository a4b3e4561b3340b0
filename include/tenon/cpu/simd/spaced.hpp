#pragma once

// Loads, stores and sums of floats or doubles that lie `stride` apart. 1 <= count <= lanes, and no
// memory past the last of those elements is touched. A stride of 2, which pools and convolutions
// are full of, moves whole vectors and shuffles them.

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <xsimd/xsimd.hpp>

#include <tenon/core/config.hpp>
#include <tenon/cpu/simd/partial.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// Like load_first, for a count that is often all the lanes.
template <class Arch, class T>
TENON_INLINE xsimd::batch<T, Arch> load_some(const T* from, Index count) {
  using Batch = xsimd::batch<T, Arch>;
  return count >= Index{Batch::size} ? Batch::load_unaligned(from) : load_first<Arch>(from, count);
}

/// Stores the first `count` lanes of `sum`, or adds them to what is there.
template <class Arch, class T>
TENON_INLINE void write_sum(T* to, xsimd::batch<T, Arch> sum, Index count, bool accumulate) {
  using Batch = xsimd::batch<T, Arch>;
  if (count >= Index{Batch::size}) {
    (accumulate ? sum + Batch::load_unaligned(to) : sum).store_unaligned(to);
  } else {
    store_first(to, accumulate ? sum + load_first<Arch>(to, count) : sum, count);
  }
}

template <class T, class Arch, class Lanes = std::make_index_sequence<xsimd::batch<T, Arch>::size>>
struct Alternate;

template <class T, class Arch, std::size_t... I>
struct Alternate<T, Arch, std::index_sequence<I...>> {
  using Batch = xsimd::batch<T, Arch>;
  template <std::size_t... Lane>
  using Order = xsimd::batch_constant<xsimd::as_unsigned_integer_t<T>, Arch, Lane...>;
  static constexpr bool picks_by_halves =
      std::same_as<T, float> && std::derived_from<Arch, xsimd::avx2>;

  /// Every other lane of `low`, from lane `First`, and then the same of `high`.
  template <std::size_t First>
  TENON_INLINE static Batch pick(Batch low, Batch high) {
    return put_in_order(pick_unordered<First>(low, high));
  }

  /// The same lanes in the order that is cheapest, which work lane by lane need not mind.
  template <std::size_t First>
  TENON_INLINE static Batch pick_unordered(Batch low, Batch high) {
#if XSIMD_WITH_AVX2
    if constexpr (picks_by_halves) {
      return _mm256_shuffle_ps(low, high, First == 0 ? 0b10'00'10'00 : 0b11'01'11'01);
    }
#endif
    return xsimd::shuffle(low, high, Order<(2 * I + First)...>{});
  }

  TENON_INLINE static Batch put_in_order(Batch picked) {
#if XSIMD_WITH_AVX2
    if constexpr (picks_by_halves) {
      return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(picked), 0b11'01'10'00));
    }
#endif
    return picked;
  }

  /// x[First], 0, x[First + 1], 0, ...
  template <std::size_t First>
  TENON_INLINE static Batch spread(Batch x) {
    return xsimd::shuffle(x, Batch(T{}), Order<(I % 2 == 0 ? First + I / 2 : Batch::size)...>{});
  }
};

/// Calls `body(stride)`, in a copy of its own if the stride is 1.
TENON_INLINE void with_stride(Index stride, const auto& body) {
  if (stride == 1) {
    body(std::integral_constant<Index, 1>{});
  } else {
    body(stride);
  }
}

/// Lanes past `count` are zero.
template <class Arch, class T>
TENON_INLINE xsimd::batch<T, Arch> load_spaced(const T* from, Index stride, Index count) {
  using Batch = xsimd::batch<T, Arch>;
  constexpr Index lanes = Batch::size;
  if (stride == 1) return load_some<Arch>(from, count);
  if (stride == 2) {
    const Index span = 2 * count - 1;
    const Batch high = span > lanes ? load_first<Arch>(from + lanes, span - lanes) : Batch(T{});
    return Alternate<T, Arch>::template pick<0>(load_some<Arch>(from, span), high);
  }
  if (count == lanes) {
    // In registers, since a vector cannot be loaded from scalar stores until they have all retired.
    return [&]<Index... I>(std::integer_sequence<Index, I...>) TENON_INLINE_LAMBDA {
      return Batch(from[I * stride]...);
    }(std::make_integer_sequence<Index, lanes>{});
  }
  alignas(Batch) T gathered[Batch::size]{};
  for (Index i = 0; i < count; ++i) gathered[i] = from[i * stride];
  return Batch::load_aligned(gathered);
}

/// The elements in between keep their values, but may be rewritten.
template <class Arch>
TENON_INLINE void store_spaced(float* to, Index stride, xsimd::batch<float, Arch> value,
                               Index count) {
  using Batch = xsimd::batch<float, Arch>;
#if XSIMD_WITH_AVX512F
  if constexpr (std::derived_from<Arch, xsimd::avx512f>) {
    if (stride == 2) {
      const std::uint32_t evens = 0x55555555U >> (32 - 2 * count);
      _mm512_mask_storeu_ps(to, __mmask16(evens),
                            Alternate<float, Arch>::template spread<0>(value));
      if (count <= 8) return;
      _mm512_mask_storeu_ps(to + 16, __mmask16(evens >> 16),
                            Alternate<float, Arch>::template spread<8>(value));
      return;
    }
  }
#endif
#if XSIMD_WITH_AVX2
  // Few wide stores let more cache misses overlap than many narrow ones.
  if constexpr (std::derived_from<Arch, xsimd::avx2>) {
    if (stride == 2) {
      const auto merge = [](float* place, __m256 doubled, Index span) TENON_INLINE_LAMBDA {
        const Batch merged = _mm256_blend_ps(load_some<Arch>(place, span), doubled, 0b01010101);
        store_first(place, merged, (std::min)(span, Index{8}));
      };
      const __m256 low = _mm256_unpacklo_ps(value, value);
      const __m256 high = _mm256_unpackhi_ps(value, value);
      const __m256 first = _mm256_permute2f128_ps(low, high, 0x20);
      const __m256 second = _mm256_permute2f128_ps(low, high, 0x31);
      if (count == 8) {  // two vectors that overlap, and so end at the last element
        const __m256 end = _mm256_blend_ps(_mm256_loadu_ps(to + 7), second, 0b10101010);
        merge(to, first, 8);
        _mm256_storeu_ps(to + 7, end);
      } else {
        merge(to, first, 2 * count - 1);
        if (count > 4) merge(to + 8, second, 2 * count - 9);
      }
      return;
    }
  }
#endif
  alignas(Batch) float scattered[Batch::size];
  value.store_aligned(scattered);
  for (Index i = 0; i < count; ++i) to[i * stride] = scattered[i];
}

/// Two stores at a stride of 2. If the second fills the gaps of the first, they are plain ones.
template <class Arch>
TENON_INLINE void store_pair(float* first, float* second, xsimd::batch<float, Arch> a,
                             xsimd::batch<float, Arch> b, Index count) {
  constexpr Index lanes = xsimd::batch<float, Arch>::size;
  if (second == first + 1) [[likely]] {
    write_sum(first, xsimd::zip_lo(a, b), 2 * count, false);
    if (2 * count > lanes) write_sum(first + lanes, xsimd::zip_hi(a, b), 2 * count - lanes, false);
  } else {
    store_spaced(first, 2, a, count);
    store_spaced(second, 2, b, count);
  }
}

/// The elements in between may be rewritten, with zero added.
template <class Arch, class T>
TENON_INLINE void add_spaced(T* to, Index stride, xsimd::batch<T, Arch> value, Index count) {
  using Batch = xsimd::batch<T, Arch>;
  constexpr Index lanes = Batch::size;
  if (stride == 1) {
    write_sum(to, value, count, true);
  } else if (stride == 2) {
    const Index span = 2 * count - 1;
    write_sum(to, Alternate<T, Arch>::template spread<0>(value), span, true);
    if (span <= lanes) return;
    write_sum(to + lanes, Alternate<T, Arch>::template spread<lanes / 2>(value), span - lanes,
              true);
  } else {
    alignas(Batch) T scattered[Batch::size];
    value.store_aligned(scattered);
    for (Index i = 0; i < count; ++i) to[i * stride] += scattered[i];
  }
}

}  // namespace TENON_NAMESPACE::detail::cpu
