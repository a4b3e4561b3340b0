#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <utility>

#include <tenon/cpu/interpreter/max_of_four.hpp>
#include <tenon/cpu/interpreter/tile.hpp>
#include <tenon/cpu/loop/sharing.hpp>
#include <tenon/cpu/simd/access.hpp>
#include <tenon/cpu/simd/prefetch.hpp>
#include <tenon/cpu/simd/registers.hpp>
#include <tenon/ops/registry.hpp>

namespace tenon::detail::cpu {

/// The instructions of a run-time kernel that walk an operand's Layout.
template <class Arch>
class TileMoves {
 public:
  template <class T>
  static TileRoutine load_routine(Pace pace) {
    if (pace == Pace::still) return run_broadcast<T>;
    return pace == Pace::adjacent ? run_load<T, Pace::adjacent> : run_load<T, Pace::strided>;
  }

  template <class T>
  static TileRoutine store_routine(Pace pace) {
    return pace == Pace::adjacent ? run_store<T, Pace::adjacent> : run_store<T, Pace::strided>;
  }

  static TileRoutine index_routine(ElementType element) {
    return element == ElementType::int32 ? run_index<std::int32_t> : run_index<std::int64_t>;
  }

  /// For a compute or a cast that has an operand. Whole packs go straight there.
  static void run_into(const TileLine& line, const Patch& patch) {
    const Stream along = stream(line, patch);
    if (!is_whole_packs(along, patch)) {
      run_compute(line, patch);
      return;
    }
    const Index bytes = line.pack_bytes / width;
    const StepOperand& place = patch.launch->operands[line.operand];
    auto* const to = static_cast<std::byte*>(patch.launch->frame.addresses[place.buffer]) +
                     (place.offset + along.offset) * bytes;
    prefetch_rows(to, along, bytes);
    run_pack_loop(line, patch, to, along.row_stride * bytes);
    patch.tiles[line.number] = {to, line.pack_bytes, along.row_stride * bytes, line.operand};
  }

  /// For a store that has a partner, whose value is its second argument.
  static void run_store_pair(const TileLine& line, const Patch& patch) {
    const Stream along = stream(line, patch);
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
    for_each_pack(along, [&](Index row, Index i, auto lanes) TENON_INLINE_LAMBDA {
      const Index offset = row * along.row_stride + i * width * 2;
      store_pair(first + offset, second + offset, read_pack<float, Arch>(a.row(row), i),
                 read_pack<float, Arch>(b.row(row), i), lanes);
    });
  }

  /// For a load of every other float, and the like one in the next line, whose routine is `skip`.
  static void run_load_pair(const TileLine& line, const Patch& patch) {
    const TileLine& next = *std::next(&line);
    const Stream along = stream(line, patch);
    float* const from = patch.launch->address<float>(line.operand) + along.offset;
    if (patch.launch->address<float>(next.operand) + along.offset != from + 1) {
      for (const TileLine* each : {&line, &next}) run_load<float, Pace::strided>(*each, patch);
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
    for_each_pack(along, [&](Index row, Index i, auto lanes) TENON_INLINE_LAMBDA {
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
    const Stream along = stream(line, patch);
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
    for_each_pack(along, [&](Index row, Index i, auto lanes) TENON_INLINE_LAMBDA {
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

  static void skip(const TileLine& /*line*/, const Patch& /*patch*/) {}

 private:
  static constexpr Index width = lanes_of<Arch>;

  /// A row this long pays for a call of a PackLoop of its own.
  static constexpr Index long_row = 6;

  /// How a line's operand moves over a patch, whose rows it sees apart unless they follow on.
  struct Stream {
    Index offset;
    Index stride;
    Index row_stride;
    Index to_next;  // prefetched, since lines take turns at memory and their misses cannot overlap
    Index rows;
    Index count;
    Index row_bytes;  // in a tile of the line's own type
  };

  TENON_NOINLINE static Stream stream(const TileLine& line, const Patch& patch) {
    const Walk& walk = patch.walks[line.operand];
    Stream along{walk.offset, walk.strides[patch.vector_axis], 0, 0, patch.rows,
                 patch.count, patch.packs * line.pack_bytes};
    for (int axis = 0; axis < patch.launch->kernel.rank; ++axis) {
      // Pinned, since a vector could not be loaded from the scalars that were just stored.
      const Index stride = pinned(walk.strides[axis]);
      along.offset += patch.origin[axis] * stride;
      along.to_next += patch.to_next[axis] * stride;
    }
    if (!line.prefetches) along.to_next = 0;
    const Index row_stride = walk.strides[patch.row_axis];
    if (patch.joined > 1 && row_stride * patch.joined != along.stride * patch.count) {
      along.rows = patch.joined;
      along.count = patch.count / patch.joined;
      along.row_bytes = along.count * line.pack_bytes / width;
    }
    if (along.rows > 1) along.row_stride = row_stride;
    return along;
  }

  /// A tile with the rows that a Stream sees.
  static Tile by_rows(const Tile& tile, const Stream& along, const Patch& patch) {
    const bool parts_rows = patch.joined > 1 && tile.step != 0;
    return {tile.packs, tile.step, parts_rows ? along.row_bytes : tile.row_step};
  }

  /// Whether an adjacent operand can stand in for a tile.
  static bool is_whole_packs(const Stream& along, const Patch& patch) {
    return along.count % width == 0 &&
           (along.rows == 1 || patch.packs >= long_row || along.row_stride == along.count);
  }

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

  TENON_INLINE static void prefetch_rows(const std::byte* first, const Stream& along, Index bytes) {
    for (Index row = 0; along.to_next != 0 && row < along.rows; ++row) {
      const Index next = (along.to_next + row * along.row_stride) * bytes;
      for (Index i = 0; i < along.count * bytes; i += memory_alignment) prefetch(first, next + i);
    }
  }

  /// Calls `body(row, pack, lanes)` for the rows' tails and then for their whole packs, so that
  /// what a tail writes past the end of a joined row is written over.
  TENON_INLINE static void for_each_pack(const Stream& along, const auto& body) {
    const Index whole = along.count / width;
    const Index tail = along.count % width;
    for (Index row = 0; tail != 0 && row < along.rows; ++row) body(row, whole, tail);
    for (Index row = 0; whole != 0 && row < along.rows; ++row) {
      for (Index i = 0; i < whole; ++i) body(row, i, AllLanes<Arch>{});
    }
  }

  /// Calls `body(row, pack, stride, lanes)`. Only floats have a quick way with strides.
  template <class T, Pace P>
  TENON_INLINE static void for_each_move(const Stream& along, const auto& body) {
    const auto with = [&](Index stride) TENON_INLINE_LAMBDA {
      return [&body, stride](Index row, Index i, auto lanes)
                 TENON_INLINE_LAMBDA { body(row, i, stride, lanes); };
    };
    if constexpr (P == Pace::adjacent) {
      for_each_pack(along, with(1));
    } else if constexpr (!std::same_as<T, float>) {
      for_each_pack_in_order<Arch>(along, with(along.stride));
    } else if (along.stride == 2) {
      for_each_pack(along, with(2));
    } else {
      for_each_pack(along, with(along.stride));
    }
  }

  /// Writes `pack_at(row, pack)` once along each direction in which the operand stands still.
  /// Joined rows that differ have to be written in full.
  template <class T>
  TENON_INLINE static void generate(const TileLine& line, const Patch& patch, Stream along,
                                    const auto& pack_at) {
    std::byte* const result = patch.result(line);
    if (patch.joined == 1 || (along.stride == 0 && along.row_stride == 0)) {
      Tile& tile = patch.tiles[line.number];
      if (along.row_stride == 0) {
        along.rows = 1;
        tile.row_step = 0;
      }
      if (along.stride == 0) {
        along.count = 1;
        tile.step = 0;
      }
    }
    for_each_pack_in_order<Arch>(
        along, [&](Index row, Index i, Index /*lanes*/) TENON_INLINE_LAMBDA {
          write_pack<Arch>(result + row * along.row_bytes, i, pack_at(row, i));
        });
  }

  template <class T>
  static void run_broadcast(const TileLine& line, const Patch& patch) {
    const Stream along = stream(line, patch);
    const auto* from = patch.launch->address<Stored<T>>(line.operand) + along.offset;
    generate<T>(line, patch, along, [&](Index row, Index /*pack*/) TENON_INLINE_LAMBDA {
      return load<T, Arch, Pace::still>(from + row * along.row_stride, 0, Index{1});
    });
  }

  template <class T>
  static void run_index(const TileLine& line, const Patch& patch) {
    const Stream along = stream(line, patch);
    const Index first = patch.launch->operands[line.operand].offset + along.offset;
    const auto steps = ramp<T, Arch>(0, along.stride);
    generate<T>(line, patch, along, [&](Index row, Index i) TENON_INLINE_LAMBDA {
      const auto start = T(first + row * along.row_stride + i * width * along.stride);
      return compute<ops::Add, T, Arch>(splat<T, Arch>(start), steps);
    });
  }

  /// Whole packs that lie side by side are read where they are.
  template <class T, Pace P>
  static void run_load(const TileLine& line, const Patch& patch) {
    const Stream along = stream(line, patch);
    const auto* from = patch.launch->address<Stored<T>>(line.operand) + along.offset;
    if constexpr (P == Pace::adjacent && sizeof(T) > 1) {
      if (line.may_borrow_tails || (line.may_borrow && is_whole_packs(along, patch))) {
        const auto* first = reinterpret_cast<const std::byte*>(from);
        patch.tiles[line.number] = {first, line.pack_bytes, along.row_stride * Index{sizeof(T)}};
        prefetch_rows(first, along, sizeof(T));
        return;
      }
    }
    std::byte* const result = patch.result(line);
    for_each_move<T, P>(along,
                        [&](Index row, Index i, Index stride, auto lanes) TENON_INLINE_LAMBDA {
                          const Index offset = row * along.row_stride + i * width * stride;
                          prefetch(from, offset + along.to_next);
                          write_pack<Arch>(result + row * along.row_bytes, i,
                                           load<T, Arch, P>(from + offset, stride, lanes));
                        });
  }

  template <class T, Pace P>
  static void run_store(const TileLine& line, const Patch& patch) {
    if (patch.argument(line, 0).stored_in == line.operand) return;
    const Stream along = stream(line, patch);
    auto* const to = patch.launch->address<Stored<T>>(line.operand) + along.offset;
    const Tile value = by_rows(patch.argument(line, 0), along, patch);
    for_each_move<T, P>(
        along, [&](Index row, Index i, Index stride, auto lanes) TENON_INLINE_LAMBDA {
          const Index offset = row * along.row_stride + i * width * stride;
          prefetch(to, offset + along.to_next);
          store<T, Arch, P>(to + offset, stride, read_pack<T, Arch>(value.row(row), i), lanes);
        });
  }
};

}  // namespace tenon::detail::cpu
