#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/gemm/blocking.hpp>
#include <tenon/cpu/simd/widening.hpp>

// Products of small integers, which are held in pairs: two int16 in each int32 lane. Every
// instruction set multiplies and adds those at twice its rate for floats, and unlike its dot
// products of bytes these never saturate, and leave room for activations of 16 bits.
namespace TENON_NAMESPACE::detail::cpu {

/// `sum`, plus in each lane the dot product of the pairs there, on any architecture.
template <class Arch>
TENON_INLINE Ints<Arch> plus_generic_dot(Ints<Arch> sum, Ints<Arch> a, Ints<Arch> b) {
  const auto first = [](Ints<Arch> pair) TENON_INLINE_LAMBDA { return (pair << 16) >> 16; };
  return sum + first(a) * first(b) + (a >> 16) * (b >> 16);
}

/// The same by the processor's own instruction.
template <class Arch>
TENON_INLINE Ints<Arch> plus_dot(Ints<Arch> sum, Ints<Arch> a, Ints<Arch> b) {
  [[maybe_unused]] constexpr std::size_t lanes = Ints<Arch>::size;
#ifdef __AVX512VNNI__
  if constexpr (lanes == 16) return _mm512_dpwssd_epi32(sum, a, b);
#elif XSIMD_WITH_AVX512BW
  if constexpr (lanes == 16) return sum + Ints<Arch>(_mm512_madd_epi16(a, b));
#endif
#if XSIMD_WITH_AVX2
  if constexpr (lanes == 8) return pinned(sum + Ints<Arch>(_mm256_madd_epi16(a, b)));
#endif
#if XSIMD_WITH_SSE2
  if constexpr (lanes == 4) return sum + Ints<Arch>(_mm_madd_epi16(a, b));
#elif XSIMD_WITH_NEON64
  if constexpr (lanes == 4) {
    const int16x8_t x = vreinterpretq_s16_s32(a);
    const int16x8_t y = vreinterpretq_s16_s32(b);
    return sum + Ints<Arch>(
                     vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
  }
#elif XSIMD_WITH_WASM
  if constexpr (lanes == 4) return sum + Ints<Arch>(wasm_i32x4_dot_i16x8(a, b));
#endif
  return plus_generic_dot(sum, a, b);
}

template <class Arch>
struct PairDot {
  TENON_INLINE static Ints<Arch> plus(Ints<Arch> sum, Ints<Arch> a, Ints<Arch> b) {
    return plus_dot(sum, a, b);
  }
};

template <class Arch>
TENON_INLINE Ints<Arch> paired(Ints<Arch> first, Ints<Arch> second) {
  return (first & Ints<Arch>(0xffff)) | second << 16;
}

/// Pairs of numbers from 0 to 255, less `zero`. The bias keeps one from borrowing from the other.
template <class Arch>
TENON_INLINE Ints<Arch> centred(Ints<Arch> pairs, Ints<Arch> zero) {
  const Ints<Arch> bias(0x8000);
  return (pairs + paired(bias - zero, bias - zero)) ^ paired(bias, bias);
}

/// A whole vector of bytes, four to a lane.
template <class Arch>
TENON_INLINE Ints<Arch> load_words(const std::uint8_t* from) {
  return xsimd::bitwise_cast<std::int32_t>(xsimd::batch<std::uint8_t, Arch>::load_unaligned(from));
}

/// load_widened from memory that has only `bytes` left. Zeros follow them.
template <class Arch, class T>
TENON_INLINE Ints<Arch> load_at_most(const void* from, Index bytes) {
  T tail[Ints<Arch>::size];
  if (bytes >= Index{sizeof tail}) [[likely]] {
    return load_widened<Arch>(static_cast<const T*>(from));
  }
  std::memset(tail, 0, sizeof tail);
  std::memcpy(tail, from, std::size_t(bytes));
  return load_widened<Arch>(tail);
}

/// A vector of pairs, from unsigned codes of 4 or 8 bits that lie in order.
template <class Arch, int Bits>
TENON_INLINE Ints<Arch> load_pairs(const std::uint8_t* codes, Index bytes) {
  using Two = std::conditional_t<Bits == 4, std::uint8_t, std::uint16_t>;
  const Ints<Arch> both = load_at_most<Arch, Two>(codes, bytes);
  return (both | both << (16 - Bits)) & Ints<Arch>(((1 << Bits) - 1) * 0x10001);
}

/// A tile of sums in registers. Its rows come from a *strip*, in which each row's lanes lie in
/// order, and its columns from a *panel*, in which each step has a lane for every column.
template <class Arch, class Dot = PairDot<Arch>>
struct IntegerTile {
  static constexpr Index lanes = Ints<Arch>::size;
  static constexpr int rows = GemmBlocking<Arch, float>::tile_rows;
  static constexpr int vectors = 2;
  static constexpr Index columns = vectors * lanes;

  Ints<Arch> sums[rows][vectors];

  /// The products of `steps` steps, of which there is at least one.
  TENON_INLINE static IntegerTile of(const std::int32_t* strip, Index stride,
                                     const std::int32_t* panel, Index steps) {
    using Sum = Ints<Arch>;
    IntegerTile tile;
    const std::int32_t* const end = strip + steps;
    step(tile.sums, strip, stride, panel,
         [](const Sum& /*none*/, int /*v*/, Sum a, Sum b)
             TENON_INLINE_LAMBDA { return Dot::plus(Sum(0), a, b); });
    while (strip != end) {
      step(tile.sums, strip, stride, panel,
           [](Sum sum, int /*v*/, Sum a, Sum b)
               TENON_INLINE_LAMBDA { return Dot::plus(sum, a, b); });
    }
    return tile;
  }

  /// Sets each of `own` to `next(it, vector, a, b)` for the present step, and moves on.
  TENON_INLINE static void step(auto& own, const std::int32_t*& strip, Index stride,
                                const std::int32_t*& panel, const auto& next) {
    const Ints<Arch> left = pinned(Ints<Arch>::load_aligned(panel));
    const Ints<Arch> right = pinned(Ints<Arch>::load_aligned(panel + lanes));
    TENON_UNROLL(8)
    for (int i = 0; i < rows; ++i) {
      const Ints<Arch> a = pinned(Ints<Arch>(strip[i * stride]));
      own[i][0] = next(own[i][0], 0, a, left);
      own[i][1] = next(own[i][1], 1, a, right);
    }
    ++strip;
    panel += columns;
  }

  /// Calls `visit(sum, row, first column)`.
  TENON_INLINE void for_each(const auto& visit) const {
    TENON_UNROLL(16)
    for (int i = 0; i < rows * vectors; ++i) {
      visit(sums[i / vectors][i % vectors], i / vectors, i % vectors * lanes);
    }
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
