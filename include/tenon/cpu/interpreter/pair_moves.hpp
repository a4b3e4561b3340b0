#pragma once

#include <array>
#include <cstddef>
#include <iterator>
#include <utility>

#include <tenon/cpu/interpreter/max_of_four.hpp>
#include <tenon/cpu/interpreter/tile_moves.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// Routines that do the work of several lines on every other float, which pools are full of.
/// Together such lines read or write whole vectors.
template <class Arch>
class PairMoves {
 public:
  /// For a store that has a partner, whose value is its second argument.
  static void run_store_pair(const TileLine& line, const Patch& patch) {
    const Stream along = stream<Arch>(line, patch);
    float* const first = patch.launch->address<float>(line.operand) + along.offset;
    float* const second = patch.launch->address<float>(line.partners[0]) + along.offset;
    look_past_pairs(first, along, patch);
    if (second == first + 1 && pairs_fill_vectors(along, patch)) {
      const Run evens = patch.argument(line, 0).row(0);
      const Run odds = patch.argument(line, 1).row(0);
      Cursor to(first, along);
      for (Index i = 0, end = patch.packs; i < end; ++i) {
        const auto even = read_pack<float, Arch>(evens, i);
        const auto odd = read_pack<float, Arch>(odds, i);
        xsimd::zip_lo(even, odd).store_unaligned(to.next());
        xsimd::zip_hi(even, odd).store_unaligned(to.next());
      }
      return;
    }
    const Tile a = by_rows(patch.argument(line, 0), along, patch);
    const Tile b = by_rows(patch.argument(line, 1), along, patch);
    for_each_pack<Arch>(along, [&](Index row, Index i, auto lanes) TENON_INLINE_LAMBDA {
      const Index offset = row * along.row_stride + i * width * 2;
      store_pair(first + offset, second + offset, read_pack<float, Arch>(a.row(row), i),
                 read_pack<float, Arch>(b.row(row), i), lanes);
    });
  }

  /// For a load of every other float, and the like one in the next line, whose routine is `skip`.
  static void run_load_pair(const TileLine& line, const Patch& patch) {
    const TileLine& next = *std::next(&line);
    const Stream along = stream<Arch>(line, patch);
    float* const from = patch.launch->address<float>(line.operand) + along.offset;
    if (patch.launch->address<float>(next.operand) + along.offset != from + 1) {
      const TileRoutine load_alone = TileMoves<Arch>::template load_routine<float>(Pace::strided);
      for (const TileLine* each : {&line, &next}) load_alone(*each, patch);
      return;
    }
    look_past_pairs(from, along, patch);
    std::byte* const evens = patch.result(line);
    std::byte* const odds = patch.result(next);
    const auto part = [&](auto low, auto high, Index row, Index i) TENON_INLINE_LAMBDA {
      write_pack<Arch>(evens + row * along.row_bytes, i,
                       Alternate<float, Arch>::template pick<0>(low, high));
      write_pack<Arch>(odds + row * along.row_bytes, i,
                       Alternate<float, Arch>::template pick<1>(low, high));
    };
    if (pairs_fill_vectors(along, patch)) {
      Cursor source(from, along);
      for (Index i = 0, end = patch.packs; i < end; ++i) {
        const auto low = Pack<float, Arch>::load_unaligned(source.next());
        part(low, Pack<float, Arch>::load_unaligned(source.next()), 0, i);
      }
      return;
    }
    for_each_pack<Arch>(along, [&](Index row, Index i, auto lanes) TENON_INLINE_LAMBDA {
      const Index offset = row * along.row_stride + i * width * 2;
      const auto low = load_some<Arch>(from + offset, 2 * lanes);
      const auto high =
          2 * lanes > width ? load_some<Arch>(from + offset + width, 2 * lanes - width) : low;
      part(low, high, row, i);
    });
  }

  /// For the line of a MaxOfFour. That of its winner has the routine `skip`.
  template <bool HasWinner>
  static void run_max_of_four(const TileLine& line, const Patch& patch) {
    const Stream along = stream<Arch>(line, patch);
    const auto first_of = [&](int operand) {
      return patch.launch->address<float>(operand) + along.offset;
    };
    float* const from[] = {first_of(line.operand), first_of(line.partners[0]),
                           first_of(line.partners[1]), first_of(line.partners[2])};
    std::byte* const maxima = patch.result(line);
    std::byte* const winners = HasWinner ? patch.result(*std::next(&line)) : nullptr;
    using Batch = Pack<float, Arch>;
    if (from[1] == from[0] + 1 && from[3] == from[2] + 1 && pairs_fill_vectors(along, patch)) {
      using Pairs = Alternate<float, Arch>;
      const Index below = from[2] - from[0];
      Cursor source(from[0], along);
      for (Index i = 0, end = patch.packs; i < end; ++i) {
        const float* const low = source.next();
        const float* const high = source.next();
        std::array<Batch, 4> taps;
        TENON_UNROLL(2)
        for (std::size_t tap = 0; tap < 4; tap += 2) {
          const Index row = tap == 0 ? 0 : below;
          prefetch<Cache::l1>(low, along.to_next + row);
          const Batch left = Batch::load_unaligned(low + row);
          const Batch right = Batch::load_unaligned(high + row);
          taps[tap] = Pairs::template pick_unordered<0>(left, right);
          taps[tap + 1] = Pairs::template pick_unordered<1>(left, right);
        }
        const auto [best, winner] = MaxOfFour::of<Arch>(taps);
        write_pack<Arch>(maxima, i, Pairs::put_in_order(best));
        if (HasWinner) write_pack<Arch>(winners, i, Pairs::put_in_order(winner));
      }
      return;
    }
    for_each_pack<Arch>(along, [&](Index row, Index i, auto lanes) TENON_INLINE_LAMBDA {
      const Index offset = row * along.row_stride + i * width * 2;
      std::array<Batch, 4> taps;
      TENON_UNROLL(4)
      for (std::size_t tap = 0; tap < 4; ++tap) {
        if (tap % 2 == 0) prefetch<Cache::l1>(from[tap], offset + along.to_next);
        taps[tap] = load<float, Arch, Pace::strided>(from[tap] + offset, 2, lanes);
      }
      const auto [best, winner] = MaxOfFour::of<Arch>(taps);
      write_pack<Arch>(maxima + row * along.row_bytes, i, best);
      if (HasWinner) write_pack<Arch>(winners + row * along.row_bytes, i, winner);
    });
  }

  static TileRoutine routine_for(const MaxOfFour& pool) {
    if (pool.has_winner) return run_max_of_four<true>;
    return run_max_of_four<false>;
  }

  static void skip(const TileLine& /*line*/, const Patch& /*patch*/) {}

 private:
  static constexpr Index width = lanes_of<Arch>;

  /// Whether joined rows of pairs are whole vectors, and the patch whole packs. There are then no
  /// tails, though a pack may take its halves from two rows.
  static bool pairs_fill_vectors(const Stream& along, const Patch& patch) {
    return patch.joined > 1 && 2 * along.count % width == 0 && patch.count % width == 0;
  }

  /// Goes through the vectors of such rows.
  class Cursor {
   public:
    TENON_INLINE Cursor(float* first, const Stream& along)
        : first_(first), length_(2 * along.count), row_stride_(along.row_stride) {}

    TENON_INLINE float* next() {
      if (column_ == length_) {
        column_ = 0;
        first_ += row_stride_;
      }
      return first_ + std::exchange(column_, column_ + width);
    }

   private:
    float* first_;  // of the row
    Index column_ = 0;
    Index length_;
    Index row_stride_;
  };

  static void look_past_pairs(const float* first, const Stream& along, const Patch& patch) {
    const Index span = (along.rows - 1) * along.row_stride + 2 * along.count;
    const bool is_compact = span <= 8 * along.rows * along.count;
    if (along.to_next == 0 || !is_compact || !patch.lookahead->is_done()) return;
    patch.lookahead->clear();
    patch.lookahead->add(first, along.to_next, span);
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
