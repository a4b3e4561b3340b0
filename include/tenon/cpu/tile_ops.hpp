#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>

#include <tenon/cpu/accumulator.hpp>
#include <tenon/cpu/prefetch.hpp>
#include <tenon/cpu/sharing.hpp>
#include <tenon/cpu/tile.hpp>
#include <tenon/ops/catalogue.hpp>

// The instructions of a run-time kernel. Each runs over a tile, with the same code that a compiled
// kernel runs on one pack.
namespace tenon::detail::cpu {

template <class Arch>
class TileOps {
 public:
  static constexpr Index width = lanes_of<Arch>;
  static constexpr Index packs = tile_elements / width;
  static constexpr Index accumulator_bytes =
      sizeof(Accumulator<ops::ReduceSum, double, Arch, true>);

  static Index pack_bytes(ElementType element) {
    return visit_element(element, []<class T>(T /*zero*/) { return Index{sizeof(Pack<T, Arch>)}; });
  }

  /// The routine for a line, given the one that is its last argument.
  static TileRoutine routine_for(const Instruction& line, const Instruction& last, Pace pace,
                                 bool across) {
    return visit_element(line.element, [&]<class T>(T /*zero*/) -> TileRoutine {
      switch (line.action) {
        case Action::constant: return run_constant<T>;
        case Action::load:
          return pace == Pace::still      ? run_broadcast<T>
                 : pace == Pace::adjacent ? run_load<T, Pace::adjacent>
                                          : run_load<T, Pace::strided>;
        case Action::store:
          return pace == Pace::adjacent ? run_store<T, Pace::adjacent>
                                        : run_store<T, Pace::strided>;
        case Action::index:
          return line.element == ElementType::int32 ? run_index<std::int32_t>
                                                    : run_index<std::int64_t>;
        case Action::compute:
        case Action::cast: return run_compute;
        case Action::check: return run_check;
        case Action::take: return run_take<T>;
        case Action::add_at: return run_add_at<Stored<T>>;
        case Action::put: return run_put<T>;
        case Action::accumulate: return reduction(line, across).add;
        default: return reduction(last, across).finish;
      }
    });
  }

  /// Likewise the PackLoop, or null.
  static PackLoop loop_for(const Instruction& line, const Instruction& last) {
    PackLoop found = nullptr;
    visit_element(last.element, [&]<class T>(T /*zero*/) {
      if (line.action == Action::cast) {
        visit_element(line.element, [&]<class To>(To /*zero*/) { found = cast_packs<To, T>; });
      } else if (line.action == Action::compute) {
        ops::Arithmetic::visit(line.bits, [&]<class Op>(Op /*op*/) {
          if constexpr (accepts(Op::domain, element_type_of<T>)) found = compute_packs<Op, T>;
        });
      }
    });
    return found;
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
    float* const second = patch.launch->address<float>(line.partner) + along.offset;
    look_past_pairs(first, along, patch);
    const Tile a = by_rows(patch.argument(line, 0), along, patch);
    const Tile b = by_rows(patch.argument(line, 1), along, patch);
    for_each_pack(along, [&](Index row, Index i, auto lanes) TENON_INLINE_LAMBDA {
      const Index offset = row * along.row_stride + i * width * 2;
      store_pair(first + offset, second + offset, read<float>(a.row(row), i),
                 read<float>(b.row(row), i), lanes);
    });
  }

  /// For a load of every other float, and the like one in the next line, whose routine is `skip`.
  static void run_load_pair(const TileLine& line, const Patch& patch) {
    const TileLine& next = *std::next(&line);
    const Stream along = stream(line, patch);
    const float* const from = patch.launch->address<float>(line.operand) + along.offset;
    if (patch.launch->address<float>(next.operand) + along.offset != from + 1) {
      for (const TileLine* each : {&line, &next}) run_load<float, Pace::strided>(*each, patch);
      return;
    }
    look_past_pairs(from, along, patch);
    std::byte* const evens = patch.result(line);
    std::byte* const odds = patch.result(next);
    for_each_pack(along, [&](Index row, Index i, auto lanes) TENON_INLINE_LAMBDA {
      const Index offset = row * along.row_stride + i * width * 2;
      const auto low = load_some<Arch>(from + offset, 2 * lanes);
      const auto high =
          2 * lanes > width ? load_some<Arch>(from + offset + width, 2 * lanes - width) : low;
      write(evens + row * along.row_bytes, i, Alternate<float, Arch>::template pick<0>(low, high));
      write(odds + row * along.row_bytes, i, Alternate<float, Arch>::template pick<1>(low, high));
    });
  }

  static void skip(const TileLine& /*line*/, const Patch& /*patch*/) {}

  struct ReductionRoutines {
    TileRoutine start;
    TileRoutine add;
    TileRoutine finish;
  };

  static ReductionRoutines reduction(const Instruction& accumulate, bool across) {
    ReductionRoutines found{};
    visit_element(accumulate.element, [&]<class T>(T /*zero*/) {
      if constexpr (sizeof(T) > 1) {
        ops::Reductions::visit(accumulate.bits, [&]<class Op>(Op /*op*/) {
          using Sum = Accumulator<Op, T, Arch, true>;
          found = {run_start<Sum>, across ? run_add_across<Sum, T> : run_add<Sum, T>,
                   across ? run_finish<Sum, T, true> : run_finish<Sum, T, false>};
        });
      }
    });
    return found;
  }

 private:
  /// A row this long pays for a call of a PackLoop of its own.
  static constexpr Index long_row = 6;

  /// A pack need not be aligned, unless it is a mask.
  template <class T>
  TENON_INLINE static Pack<T, Arch> read(Run run, Index i) {
    const void* pack = run.packs + i * run.step;
    if constexpr (std::same_as<T, bool>) {
      return *static_cast<const Mask<Arch>*>(pack);
    } else {
      return load<Lane<T>, Arch, Pace::adjacent>(static_cast<const Lane<T>*>(pack), 1,
                                                 AllLanes<Arch>{});
    }
  }

  template <class P>
  TENON_INLINE static P* as(std::byte* memory) {
    return reinterpret_cast<P*>(memory);
  }

  /// It needs no more alignment than read does.
  template <class P>
  TENON_INLINE static void write(std::byte* packs_of_row, Index i, const P& pack) {
    std::byte* const place = packs_of_row + i * Index{sizeof(P)};
    if constexpr (std::same_as<P, Mask<Arch>>) {
      *as<P>(place) = pack;
    } else if constexpr (xsimd::is_batch<P>::value) {
      pack.store_unaligned(as<typename P::value_type>(place));
    } else {
      write(place, 0, pack.low);
      write(place, 1, pack.high);
    }
  }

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
      along.offset += patch.origin[axis] * walk.strides[axis];
      along.to_next += patch.to_next[axis] * walk.strides[axis];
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

  /// The same in order and with one copy of the body, over a Stream or a Patch.
  TENON_INLINE static void for_each_pack_in_order(const auto& area, const auto& body) {
    const Index rows = area.rows;
    const Index count = area.count;
    for (Index row = 0; row < rows; ++row) {
      for (Index i = 0; i * width < count; ++i) body(row, i, (std::min)(width, count - i * width));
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
      for_each_pack_in_order(along, with(along.stride));
    } else if (along.stride == 2) {
      for_each_pack(along, with(2));
    } else {
      for_each_pack(along, with(along.stride));
    }
  }

  template <class T>
  static void run_constant(const TileLine& line, const Patch& patch) {
    write(patch.result(line), 0, splat<T, Arch>(from_bits<T>(line.bits)));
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
    for_each_pack_in_order(along, [&](Index row, Index i, Index /*lanes*/) TENON_INLINE_LAMBDA {
      write(result + row * along.row_bytes, i, pack_at(row, i));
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
      if (line.may_borrow && is_whole_packs(along, patch)) {
        const auto* first = reinterpret_cast<const std::byte*>(from);
        patch.tiles[line.number] = {first, line.pack_bytes, along.row_stride * Index{sizeof(T)}};
        prefetch_rows(first, along, sizeof(T));
        return;
      }
    }
    std::byte* const result = patch.result(line);
    for_each_move<T, P>(
        along, [&](Index row, Index i, Index stride, auto lanes) TENON_INLINE_LAMBDA {
          const Index offset = row * along.row_stride + i * width * stride;
          prefetch(from, offset + along.to_next);
          write(result + row * along.row_bytes, i, load<T, Arch, P>(from + offset, stride, lanes));
        });
  }

  template <class T, Pace P>
  static void run_store(const TileLine& line, const Patch& patch) {
    if (patch.argument(line, 0).stored_in == line.operand) return;
    const Stream along = stream(line, patch);
    auto* const to = patch.launch->address<Stored<T>>(line.operand) + along.offset;
    const Tile value = by_rows(patch.argument(line, 0), along, patch);
    for_each_move<T, P>(along,
                        [&](Index row, Index i, Index stride, auto lanes) TENON_INLINE_LAMBDA {
                          const Index offset = row * along.row_stride + i * width * stride;
                          prefetch(to, offset + along.to_next);
                          store<T, Arch, P>(to + offset, stride, read<T>(value.row(row), i), lanes);
                        });
  }

  template <class Op, class T>
  static void compute_packs(std::byte* result, Index count, Run a, [[maybe_unused]] Run b,
                            const Run& third) {
    using First = std::conditional_t<std::same_as<Op, ops::Where>, bool, T>;
    [[maybe_unused]] const Run c{third.packs, third.step};
    const auto compute_one = [&](Index i) TENON_INLINE_LAMBDA {
      if constexpr (Op::arity == 1) {
        write(result, i, compute<Op, T, Arch>(read<First>(a, i)));
      } else if constexpr (Op::arity == 2) {
        write(result, i, compute<Op, T, Arch>(read<First>(a, i), read<T>(b, i)));
      } else {
        write(result, i, compute<Op, T, Arch>(read<First>(a, i), read<T>(b, i), read<T>(c, i)));
      }
    };
    if constexpr (std::same_as<T, float> && QuickOps::index_of(op_id<Op>) != none) {
      TENON_UNROLL(4)
      for (Index i = 0; i < count; ++i) compute_one(i);
    } else {
      for (Index i = 0; i < count; ++i) compute_one(i);
    }
  }

  template <class To, class From>
  static void cast_packs(std::byte* result, Index count, Run from, Run /*b*/, const Run& /*c*/) {
    for (Index i = 0; i < count; ++i) write(result, i, cast<To, From, Arch>(read<From>(from, i)));
  }

  static void run_check(const TileLine& line, const Patch& patch) {
    std::byte* const result = patch.result(line);
    for_each_pack_in_order(patch, [&](Index row, Index i, Index lanes) TENON_INLINE_LAMBDA {
      const auto index = read<std::int64_t>(patch.argument(line, 0).row(row), i);
      check_range<Arch>(*patch.launch, line.operand, index,
                        read<std::int64_t>(patch.argument(line, 1).row(row), i), lanes);
      write(result, row * patch.packs + i, index);
    });
  }

  template <class T>
  static void run_take(const TileLine& line, const Patch& patch) {
    const auto* from = patch.launch->address<Stored<T>>(line.operand);
    std::byte* const result = patch.result(line);
    for_each_pack_in_order(patch, [&](Index row, Index i, Index lanes) TENON_INLINE_LAMBDA {
      write(result, row * patch.packs + i,
            take<T, Arch>(from, read<std::int64_t>(patch.argument(line, 0).row(row), i), lanes));
    });
  }

  template <class T>
  static void run_add_at(const TileLine& line, const Patch& patch) {
    T* const to = patch.launch->address<T>(line.operand);
    for_each_pack_in_order(patch, [&](Index row, Index i, Index lanes) TENON_INLINE_LAMBDA {
      add_at<T, Arch>(to, read<std::int64_t>(patch.argument(line, 0).row(row), i),
                      read<T>(patch.argument(line, 1).row(row), i), lanes);
    });
  }

  template <class T>
  static void run_put(const TileLine& line, const Patch& patch) {
    auto* const to = patch.launch->address<Stored<T>>(line.operand);
    for_each_pack_in_order(patch, [&](Index row, Index i, Index lanes) TENON_INLINE_LAMBDA {
      put<T, Arch>(to, read<std::int64_t>(patch.argument(line, 0).row(row), i),
                   read<T>(patch.argument(line, 1).row(row), i), lanes);
    });
  }

  template <class Sum>
  static void run_start(const TileLine& line, const Patch& patch) {
    std::uninitialized_default_construct_n(as<Sum>(patch.memory + line.running), packs);
  }

  /// Each pack has a running result of its own.
  template <class Sum, class T>
  static void run_add(const TileLine& line, const Patch& patch) {
    const Tile values = patch.argument(line, 0);
    Sum* sum = as<Sum>(patch.memory + line.running);
    const Index row_packs = patch.packs;
    for (Index row = 0; row < patch.rows; ++row) {
      for (Index i = 0; i < row_packs; ++i) sum++->add(read<T>(values.row(row), i));
    }
  }

  /// The packs of a row share one, and so do the rows unless they are kept.
  template <class Sum, class T>
  static void run_add_across(const TileLine& line, const Patch& patch) {
    const Tile values = patch.argument(line, 0);
    const Index whole = patch.count / width;
    for (Index row = 0; row < patch.rows; ++row) {
      Sum& own = as<Sum>(patch.memory + line.running)[patch.rows_are_kept ? row : 0];
      const auto pack = [&](Index i) TENON_INLINE_LAMBDA { return read<T>(values.row(row), i); };
      Sum sum = own;
      Index i = 0;
      if constexpr (std::same_as<T, float>) {
        for (; i + 4 <= whole; i += 4) sum.add(pack(i), pack(i + 1), pack(i + 2), pack(i + 3));
      }
      for (; i < whole; ++i) sum.add(pack(i));
      if (i < patch.packs) sum.add(pack(i), patch.count % width);
      own = sum;
    }
  }

  template <class Sum, class T, bool Across>
  static void run_finish(const TileLine& line, const Patch& patch) {
    Sum* const sums = as<Sum>(patch.memory + line.running);
    std::byte* const result = patch.result(line);
    for (Index i = 0, end = patch.rows * patch.packs; i < end; ++i) {
      write(result, i, sums[i].template finish<Across>());
    }
  }
};

}  // namespace tenon::detail::cpu
