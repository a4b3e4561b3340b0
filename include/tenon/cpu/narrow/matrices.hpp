#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>

#include <tenon/cpu/interval.hpp>
#include <tenon/cpu/narrow/pairs.hpp>
#include <tenon/cpu/simd/pack.hpp>
#include <tenon/cpu/simd/prefetch.hpp>
#include <tenon/cpu/simd/spaced.hpp>

// Dense matrices of fewer than 32 bits to an element. Each can `widen` a part of a row to floats.
namespace TENON_NAMESPACE::detail::cpu {

template <class Arch>
using Floats = xsimd::batch<float, Arch>;

/// A vector of floats, from floats or halves of which only `count` are left. Zeros follow them.
template <class Arch, class T>
TENON_INLINE Floats<Arch> load_floats(const T* from, Index count) {
  constexpr Index lanes = Floats<Arch>::size;
  if constexpr (std::same_as<T, float>) {
    return count >= lanes ? Floats<Arch>::load_unaligned(from) : load_first<Arch>(from, count);
  } else {
    if constexpr (std::same_as<T, float16>) {
      [[maybe_unused]] const void* const bits = from;
#if XSIMD_WITH_AVX512F
      if constexpr (lanes == 16) {
        if (count >= lanes)
          return _mm512_maskz_cvtph_ps(0xffff,
                                       _mm256_loadu_si256(static_cast<const __m256i*>(bits)));
      }
#endif
#if XSIMD_WITH_AVX2 && (defined(__F16C__) || defined(_MSC_VER))  // whose /arch:AVX2 has it
      if constexpr (lanes == 8) {
        if (count >= lanes)
          return _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(bits)));
      }
#elif XSIMD_WITH_NEON64 && defined(__GNUC__)
      if (count >= lanes)
        return vcvt_f32_f16(
            vreinterpret_f16_u16(vld1_u16(static_cast<const std::uint16_t*>(bits))));
#endif
    }
    return floats_of_halves<T>(load_at_most<Arch, std::uint16_t>(from, 2 * count));
  }
}

/// Writes whole vectors.
template <class Arch, class T>
TENON_INLINE void widen_all(const T* from, Index count, float* to) {
  for (Index i = 0; i < count; i += Index{Floats<Arch>::size}) {
    load_floats<Arch>(from + i, count - i).store_unaligned(to + i);
  }
}

template <class Arch, HalfFloat T>
struct HalfMatrix {
  const T* data;
  Index columns;

  /// A vector from a row that has `count` elements left. Zeros follow them.
  TENON_INLINE Floats<Arch> load(Index row, Index column, Index count) const {
    return load_floats<Arch>(data + row * columns + column, count);
  }

  /// `to` has room for whole vectors.
  TENON_INLINE void widen(Index row, Interval part, float* to) const {
    widen_all<Arch>(data + row * columns + part.begin, part.size(), to);
  }
};

/// `(byte - zero) * scale`, with a zero and a scale for each row, or else for each column.
template <class Arch>
struct AffineMatrix {
  const std::uint8_t* data;
  const float* zeros;
  const float* scales;
  Index columns;
  std::int32_t sign_bit;  // 128 for int8, and 0 for uint8
  bool is_by_row;

  TENON_INLINE Floats<Arch> load(Index row, Index column, Index count) const {
    const auto own = [&](const float* all) TENON_INLINE_LAMBDA {
      if (!is_by_row) return load_floats<Arch>(all + column, count);
      const Floats<Arch> each(all[row]);
      if (count >= Index{Floats<Arch>::size}) return each;
      return xsimd::select(lane_numbers<float, Arch>() < float(count), each, Floats<Arch>(0.F));
    };
    const Ints<Arch> bytes = load_at_most<Arch, std::uint8_t>(data + row * columns + column, count);
    return (xsimd::batch_cast<float>((bytes ^ Ints<Arch>(sign_bit)) - sign_bit) - own(zeros)) *
           own(scales);
  }

  TENON_INLINE void widen(Index row, Interval part, float* to) const {
    for (Index at = part.begin; at < part.end; at += Index{Floats<Arch>::size})
      load(row, at, part.end - at).store_unaligned(to + (at - part.begin));
  }
};

/// The operands of ops::Dequantize, with groups of a power of two from 16 to 256.
template <class Arch>
struct CodeMatrix {
  const std::uint8_t* codes;
  const void* scales;
  ElementType scale_type;
  int bits;
  Index row_bytes;
  Index groups;  // in a row

  /// The columns, with those that pad the last group.
  Index padded_columns() const { return row_bytes * 8 / bits; }
  Index group() const { return padded_columns() / groups; }

  /// Widens `count` scales from number `first` on, and writes whole vectors.
  void read_scales(Index first, Index count, float* to) const {
    const auto read = [&]<class T>(T /*zero*/) TENON_INLINE_LAMBDA {
      widen_all<Arch>(static_cast<const T*>(scales) + first, count, to);
    };
    scale_type == ElementType::bfloat16  ? read(bfloat16{})
    : scale_type == ElementType::float16 ? read(float16{})
                                         : read(float{});
  }

  /// Prefetches as many, which may lie past the last.
  TENON_INLINE void fetch_scales(Index first, Index count) const {
    const Index size = scale_type == ElementType::float32 ? 4 : 2;
    for (Index at = first * size; at < (first + count) * size; at += memory_alignment)
      prefetch(static_cast<const std::byte*>(scales), at);
  }

  static constexpr Index longest_part = 512;

  /// The part starts at a multiple of 32.
  void widen(Index row, Interval part, float* to) const {
    constexpr Index lanes = Floats<Arch>::size;
    const int shift = std::countr_zero(std::uint64_t(group()));
    const Index first = part.begin >> shift;
    float own_scales[longest_part / 16 + 2 * lanes];
    read_scales(row * groups + first, ((part.end - 1) >> shift) - first + 1, own_scales);
    const auto write = [&](Index column, Ints<Arch> code) TENON_INLINE_LAMBDA {
      const auto value = xsimd::batch_cast<float>(code - Ints<Arch>(1 << (bits - 1)));
      write_sum(to + (column - part.begin), value * own_scales[(column >> shift) - first],
                part.end - column, false);
    };
    for (Index column = part.begin; column < part.end; column += lanes * 8 / bits) {
      const Index at = bits == 8 ? column : column / 2;
      const auto bytes =
          load_at_most<Arch, std::uint8_t>(codes + row * row_bytes + at, row_bytes - at);
      const auto low = bytes & Ints<Arch>(15);
      write(column, bits == 8 ? bytes : xsimd::zip_lo(low, bytes >> 4));
      if (bits == 4 && column + lanes < part.end)
        write(column + lanes, xsimd::zip_hi(low, bytes >> 4));
    }
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
