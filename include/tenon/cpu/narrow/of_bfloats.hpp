#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include <tenon/cpu/narrow/by_widening.hpp>
#include <tenon/cpu/simd/pack.hpp>

// Products whose factors are both bfloat16. Two lie in each lane, and the sums are floats.
namespace TENON_NAMESPACE::detail::cpu {

/// Adds the products of the high halves and then of the low ones, as AVX-512's instruction does.
/// That takes every subnormal number for zero, so `MayFlush` allows it. A sum is a float's bits.
template <class Arch, bool MayFlush>
struct BfloatDot {
  TENON_INLINE static Ints<Arch> plus(Ints<Arch> sum, Ints<Arch> a, Ints<Arch> b) {
    const auto real = [](Ints<Arch> x)
                          TENON_INLINE_LAMBDA { return xsimd::bitwise_cast<float>(x); };
#ifdef __AVX512BF16__
    if constexpr (MayFlush && Ints<Arch>::size == 16) {
      return _mm512_castps_si512(_mm512_dpbf16_ps(real(sum), reinterpret_cast<__m512bh>(a.data),
                                                  reinterpret_cast<__m512bh>(b.data)));
    }
#endif
    const Ints<Arch> high(~0xffff);
    return xsimd::bitwise_cast<std::int32_t>(xsimd::fma(
        real(a << 16), real(b << 16), xsimd::fma(real(a & high), real(b & high), real(sum))));
  }
};

/// The product of a matrix of bfloat16 and an x whose floats were widened from that type. Element k
/// along the depth is paired with k + lanes, which takes no shuffle.
template <class Arch>
class BfloatProduct {
  using Tile = IntegerTile<Arch>;
  using Words = xsimd::batch<std::uint32_t, Arch>;
  static constexpr Index lanes = Tile::lanes;
  static constexpr Index most_rows = 32 * Tile::rows;
  static constexpr Index most_steps = 4096 / Tile::columns;  // a panel takes half of L1
  static constexpr Index stride = most_steps + 16;  // keeps a strip's rows in different sets

 public:
  static constexpr Index scratch_bytes = 4 * (most_rows * stride + most_steps * Tile::columns);

  /// The matrix is [columns, depth] if it `is_transposed`.
  BfloatProduct(const NarrowJob& job, const bfloat16* matrix, bool is_transposed, void* scratch)
      : job_(job),
        matrix_(matrix),
        is_transposed_(is_transposed),
        panel_(static_cast<std::int32_t*>(scratch)) {}

  /// Fills a part of the columns.
  TENON_NOINLINE void run(Interval part) {
    for (Index row = 0; job_.sizes.depth == 0 && row < job_.sizes.rows; ++row)
      std::fill_n(job_.y + row * job_.sizes.columns + part.begin, part.size(), 0.F);
    for (Index row = 0; row < job_.sizes.rows; row += most_rows) {
      const Interval rows = Interval::from(row, most_rows, job_.sizes.rows);
      for (Index k = 0; k < job_.sizes.depth; k += 2 * most_steps) {
        const Interval depth = Interval::from(k, 2 * most_steps, job_.sizes.depth);
        least_ = Words(UINT32_MAX);
        read_strips(rows, depth);
        for (Index column = part.begin; column < part.end; column += Tile::columns) {
          const Interval columns = Interval::from(column, Tile::columns, part.end);
          for (Index j = 0; j < Tile::columns; j += lanes) read_panel(depth, columns, j);
          has_tiny() ? multiply<false>(rows, depth, columns) : multiply<true>(rows, depth, columns);
        }
      }
    }
  }

 private:
  /// Elements from 2^-56 up are multiples of 2^-63. Their products and the sums of those are then
  /// multiples of the smallest normal float, and so none is subnormal.
  bool has_tiny() const {
    return xsimd::any(least_ < Words(2 * std::bit_cast<std::uint32_t>(0x1p-56F) - 1));
  }

  /// `count` elements from number `at` on, which may be none. Zeros follow them.
  TENON_INLINE Words load(const auto* data, Index at, Index count) {
    if (count <= 0) return Words(0);
    const auto bits = xsimd::bitwise_cast<std::uint32_t>(load_floats<Arch>(data + at, count));
    least_ = xsimd::min(least_, (bits << 1) - 1);
    return bits;
  }

  TENON_INLINE static Floats<Arch> pairs(Words first, Words second) {
    return xsimd::bitwise_cast<float>(first >> 16 | second);
  }

  TENON_INLINE Floats<Arch> pairs_in_row(const auto* data, Index row, Index k, Index end) {
    const Index at = row * job_.sizes.depth + k;
    return pairs(load(data, at, end - k), load(data, at + lanes, end - k - lanes));
  }

  TENON_INLINE static void store(Floats<Arch> step, std::int32_t* to) {
    xsimd::bitwise_cast<std::int32_t>(step).store_aligned(to);
  }

  /// The last strip repeats the last row, if it overhangs.
  void read_strips(Interval rows, Interval depth) {
    for (Index i = 0; i < round_up(rows.size(), Tile::rows); ++i) {
      const Index row = (std::min)(rows.begin + i, rows.end - 1);
      std::int32_t* to = strips_ + i * stride;
      for (Index k = depth.begin; k < depth.end; k += 2 * lanes, to += lanes)
        store(pairs_in_row(job_.x, row, k, depth.end), to);
    }
  }

  /// The vector of columns from number `j` of a panel on.
  void read_panel(Interval depth, Interval columns, Index j) {
    const Index first = columns.begin + j;
    const auto row = [&](Index k) TENON_INLINE_LAMBDA {
      return load(matrix_, k * job_.sizes.columns + first, k < depth.end ? columns.end - first : 0);
    };
    std::int32_t* to = panel_ + j;
    for (Index k = depth.begin; k < depth.end; k += 2 * lanes) {
      Floats<Arch> square[Floats<Arch>::size];
      for (Index i = 0; i < lanes; ++i) {
        square[i] = is_transposed_ ? pairs_in_row(matrix_, (std::min)(first + i, columns.end - 1),
                                                  k, depth.end)
                                   : pairs(row(k + i), row(k + i + lanes));
      }
      if (is_transposed_) transpose_square(square);
      for (Index i = 0; i < lanes; ++i, to += Tile::columns) store(square[i], to);
    }
  }

  template <bool MayFlush>
  TENON_NOINLINE void multiply(Interval rows, Interval depth, Interval columns) const {
    const Index steps = round_up(depth.size(), 2 * lanes) / 2;
    for (Index first = 0; first < rows.size(); first += Tile::rows) {
      float* const to = job_.y + (rows.begin + first) * job_.sizes.columns + columns.begin;
      IntegerTile<Arch, BfloatDot<Arch, MayFlush>>::of(strips_ + first * stride, stride, panel_,
                                                       steps)
          .for_each([&](Ints<Arch> sum, int i, Index j) TENON_INLINE_LAMBDA {
            if (first + i >= rows.size() || j >= columns.size()) return;
            write_sum(to + i * job_.sizes.columns + j, xsimd::bitwise_cast<float>(sum),
                      columns.size() - j, depth.begin > 0);
          });
    }
  }

  /// Of twice the bits of each magnitude that was read, less 1, so that zeros count as largest.
  Words least_;
  NarrowJob job_;
  const bfloat16* matrix_;
  bool is_transposed_;
  std::int32_t* panel_;
  std::int32_t* strips_ = panel_ + most_steps * Tile::columns;
};

}  // namespace TENON_NAMESPACE::detail::cpu
