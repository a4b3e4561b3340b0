#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include <tenon/cpu/gemm/operands.hpp>
#include <tenon/cpu/interval.hpp>
#include <tenon/cpu/narrow/chains.hpp>
#include <tenon/cpu/simd/prefetch.hpp>
#include <tenon/cpu/simd/spaced.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// A dense factor of int8 or uint8, and a zero for each of its rows or columns.
struct ByteFactor {
  const std::uint8_t* data;
  const std::int32_t* zeros;
  bool is_signed;
};

/// The exact product of two of those, less their zeros, with `Width` elements in a lane: 2 or 4.
///
/// Flipping a byte's top bit gives it the signedness that the instruction takes. The bytes are
/// multiplied as they are, and the sums of a's rows and b's columns then tell what the zeros take
/// away.
template <class Arch, int Width>
class ByteProduct {
  using Dot = std::conditional_t<Width == 4, QuadDot<Arch>, PairDot<Arch>>;
  using Tile = IntegerTile<Arch, Dot>;
  using Chained = ChainedPanel<Arch>;
  static constexpr bool may_chain = Width == 4 && QuadDot<Arch>::goes_by_halves;
  static constexpr Index lanes = Tile::lanes;
  static constexpr Index most_rows = 32 * Tile::rows;
  static constexpr Index most_steps = 4096 / Tile::columns;  // a panel takes half of L1
  static constexpr Index stride = most_steps + 16;  // keeps a strip's rows in different sets
  static constexpr std::int32_t ones = Width == 4 ? 0x01010101 : 0x10001;

 public:
  static constexpr Index scratch_bytes = 4 * (most_rows * stride + most_steps * Tile::columns) +
                                         most_steps * Index{sizeof(typename Chained::Chain)};

  ByteProduct(GemmSizes sizes, ByteFactor a, ByteFactor b, std::int32_t* c, void* scratch)
      : sizes_(sizes), a_(a), b_(b), c_(c), panel_(static_cast<std::int32_t*>(scratch)) {}

  /// Fills a part of the columns, for a depth other than 0. It gives up, and returns false, at an
  /// element of b that is out of the reach of quads.
  TENON_NOINLINE bool run(Interval part) {
    const Index step =
        GemmBlocking<Arch, float>::even_step(sizes_.depth, Width * most_steps, Width * lanes);
    for (Index row = 0; row < sizes_.rows; row += most_rows) {
      const Interval rows = Interval::from(row, most_rows, sizes_.rows);
      for (Index k = 0; k < sizes_.depth; k += step) {
        const Interval depth = Interval::from(k, step, sizes_.depth);
        for (Index column = part.begin; column < part.end; column += Tile::columns) {
          const Interval columns = Interval::from(column, Tile::columns, part.end);
          if (!read_panel(depth, columns)) return false;
          if (column == part.begin) read_strips(rows, depth);
          multiply(rows, depth, columns);
        }
      }
    }
    return true;
  }

 private:
  /// The last strip repeats the last row, if it overhangs.
  void read_strips(Interval rows, Interval depth) {
    constexpr bool wants_signed = Width == 4 && QuadDot<Arch>::is_left_signed;
    const std::uint8_t flip = a_.is_signed == wants_signed ? 0 : 128;
    const Ints<Arch> flips = Ints<Arch>(ones) * flip;
    for (Index i = 0; i < round_up(rows.size(), Tile::rows); ++i) {
      const Index row = (std::min)(rows.begin + i, rows.end - 1);
      const std::uint8_t* const from = a_.data + row * sizes_.depth + depth.begin;
      Ints<Arch> total(0);
      for (Index k = 0; k < depth.size(); k += Width * lanes) {
        std::uint8_t bytes[Width * lanes];
        const bool is_whole = k + Width * lanes <= depth.size();
        if (!is_whole)
          std::fill(std::copy(from + k, from + depth.size(), bytes), std::end(bytes), flip);
        const std::uint8_t* const own = is_whole ? from + k : bytes;
        const Ints<Arch> step =
            (Width == 4 ? load_words<Arch>(own) : load_pairs<Arch, 8>(own, sizeof bytes)) ^ flips;
        step.store_aligned(strips_ + i * stride + k / Width);
        total = Dot::plus(total, step, Ints<Arch>(ones));
      }
      row_zeros_[i] = a_.zeros[row] + (wants_signed ? -flip : flip);
      row_sums_[i] = xsimd::reduce_add(total) - std::int32_t(depth.size()) * row_zeros_[i];
    }
  }

  /// Zeros fill up the panel's last step. A vector that overhangs starts at the last column.
  bool read_panel(Interval depth, Interval columns) {
    const Index firsts[] = {columns.begin, (std::min)(columns.begin + lanes, columns.end - 1)};
    const Index row_stride = sizes_.columns;
    const Ints<Arch> flip(b_.is_signed ? 0 : 128);
    const Ints<Arch> flips = flip * ones;
    const std::uint8_t* const data = b_.data;
    std::int32_t* to = panel_;
    Ints<Arch> totals[] = {Ints<Arch>(0), Ints<Arch>(0)};
    Ints<Arch> magnitudes(0);
    const auto add_vector = [&](int v, Index k, Index rows, Index bytes) TENON_INLINE_LAMBDA {
      const auto row = [&](Index i) TENON_INLINE_LAMBDA {
        return i < rows ? load_at_most<Arch, std::uint8_t>(data + firsts[v] + (k + i) * row_stride,
                                                           bytes)
                        : flip;
      };
      Ints<Arch> step;
      if constexpr (Width == 4) {
        step = (row(0) | row(1) << 8 | row(2) << 16 | row(3) << 24) ^ flips;
        magnitudes = xsimd::bitwise_cast<std::int32_t>(
            xsimd::max(xsimd::bitwise_cast<std::uint8_t>(magnitudes),
                       xsimd::bitwise_cast<std::uint8_t>(absolute_bytes(step))));
      } else {
        step = centred(((row(0) | row(1) << 16) ^ flips) ^ Ints<Arch>(128 * ones), Ints<Arch>(128));
      }
      step.store_aligned(std::exchange(to, to + lanes));
      totals[v] = Dot::plus(totals[v], Ints<Arch>(ones), step);
    };
    Index k = depth.begin;
    for (; columns.size() == Tile::columns && k + Width <= depth.end; k += Width) {
      add_vector(0, k, Width, lanes);
      add_vector(1, k, Width, lanes);
    }
    for (; k < depth.end; k += Width) {
      add_vector(0, k, depth.end - k, columns.end - firsts[0]);
      add_vector(1, k, depth.end - k, columns.end - firsts[1]);
    }
    for (int v = 0; v < Tile::vectors; ++v) {
      const Index count = (std::min)(columns.end - firsts[v], lanes);
      column_sums_[v] = totals[v];
      column_zeros_[v] = load_first<Arch>(b_.zeros + firsts[v], count) - flip;
    }
    if constexpr (Width == 4) {
      std::uint8_t each[4 * lanes];
      std::memcpy(each, &magnitudes, sizeof each);
      return std::ranges::max(each) <= Dot::reach;
    }
    return true;
  }

  TENON_NOINLINE void multiply(Interval rows, Interval depth, Interval columns) const {
    const Index steps = (depth.size() + Width - 1) / Width;
    if constexpr (may_chain) {
      if (rows.size() > 2 * Tile::rows) {  // which pays for finding the chains
        const Chained chained(panel_, steps,
                              reinterpret_cast<Chained::Chain*>(strips_ + most_rows * stride));
        return write_tiles(rows, depth, columns, Chained::centre,
                           [&](const std::int32_t* strip)
                               TENON_INLINE_LAMBDA { return chained.tile(strip, stride); });
      }
    }
    write_tiles(rows, depth, columns, 0, [&](const std::int32_t* strip) TENON_INLINE_LAMBDA {
      return Tile::of(strip, stride, panel_, steps);
    });
  }

  /// `tile_of(strip)` has taken `centre` from each element of a.
  TENON_INLINE void write_tiles(Interval rows, Interval depth, Interval columns,
                                std::int32_t centre, const auto& tile_of) const {
    // The panels that share a line of b each fetch a part of the next line's rows.
    constexpr Index sharers = memory_alignment / Tile::columns;
    const Index share = depth.size() / sharers + 1;
    const Index at_once = share * Tile::rows / rows.size() + 1;
    Index fetched = depth.begin + columns.begin / Tile::columns % sharers * share;
    const Index row_stride = sizes_.columns;
    const bool has_zeros = xsimd::any((column_zeros_[0] | column_zeros_[1]) != Ints<Arch>(0));
    for (Index first = 0; first < rows.size(); first += Tile::rows) {
      for (Index i = 0; i < at_once; ++i)
        prefetch(b_.data, fetched++ * row_stride + columns.begin + memory_alignment);
      const Tile tile = tile_of(strips_ + first * stride);
      std::int32_t* const to = c_ + (rows.begin + first) * row_stride + columns.begin;
      tile.for_each([&](Ints<Arch> sum, int i, Index j) TENON_INLINE_LAMBDA {
        if (first + i >= rows.size() || j >= columns.size()) return;
        sum -= column_sums_[j / lanes] * (row_zeros_[first + i] - centre);
        if (has_zeros) sum -= column_zeros_[j / lanes] * row_sums_[first + i];
        write_sum(to + i * row_stride + j, sum, columns.size() - j, depth.begin > 0);
      });
    }
  }

  Ints<Arch> column_sums_[Tile::vectors];
  Ints<Arch> column_zeros_[Tile::vectors];
  std::int32_t row_sums_[most_rows];  // less their zeros
  std::int32_t row_zeros_[most_rows];
  GemmSizes sizes_;
  ByteFactor a_;
  ByteFactor b_;
  std::int32_t* c_;
  std::int32_t* panel_;
  std::int32_t* strips_ = panel_ + most_steps * Tile::columns;
};

/// By quads if the processor has them and b allows, and else by pairs.
template <class Arch>
void multiply_bytes(GemmSizes sizes, ByteFactor a, ByteFactor b, std::int32_t* c, Interval part,
                    void* scratch) {
  for (Index row = 0; sizes.depth == 0 && row < sizes.rows; ++row)
    std::fill_n(c + row * sizes.columns + part.begin, part.size(), 0);
  if (sizes.depth == 0) return;
  if constexpr (QuadDot<Arch>::reach > 0) {
    if (ByteProduct<Arch, 4>(sizes, a, b, c, scratch).run(part)) return;
  }
  ByteProduct<Arch, 2>(sizes, a, b, c, scratch).run(part);
}

}  // namespace TENON_NAMESPACE::detail::cpu
