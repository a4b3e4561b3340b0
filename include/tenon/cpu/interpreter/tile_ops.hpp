#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

#include <tenon/cpu/interpreter/formulas.hpp>
#include <tenon/cpu/interpreter/tile.hpp>
#include <tenon/cpu/interpreter/tile_moves.hpp>
#include <tenon/cpu/loop/accumulator.hpp>
#include <tenon/cpu/loop/sharing.hpp>
#include <tenon/ops/registry.hpp>

// The instructions of a run-time kernel. Each runs over a tile, with the same code that a compiled
// kernel runs on one pack.
namespace TENON_NAMESPACE::detail::cpu {

template <class Arch>
class TileOps {
  using Moves = TileMoves<Arch>;

 public:
  static constexpr Index width = lanes_of<Arch>;
  static constexpr Index packs = tile_elements / width;
  static constexpr Index accumulator_bytes =
      sizeof(Accumulator<ops::ReduceSum, double, Arch, true>);

  static Index pack_bytes(ElementType element) {
    return visit_element(element, []<class T>(T /*zero*/) { return Index{sizeof(Pack<T, Arch>)}; });
  }

  /// Where the values of one running result lie.
  enum class Reach : std::uint8_t { in_one_lane, across_lanes, across_one_tile };

  /// The routine for a line, given the one that is its last argument.
  static TileRoutine routine_for(const Instruction& line, const Instruction& last, Pace pace,
                                 Reach reach) {
    return visit_element(line.element, [&]<class T>(T /*zero*/) -> TileRoutine {
      switch (line.action) {
        case Action::constant: return run_constant<T>;
        case Action::load: return Moves::template load_routine<T>(pace);
        case Action::store: return Moves::template store_routine<T>(pace);
        case Action::index: return Moves::index_routine(line.element);
        case Action::compute:
        case Action::cast: return run_compute;
        case Action::check: return run_check;
        case Action::take: return run_take<T>;
        case Action::add_at: return run_add_at<Stored<T>>;
        case Action::put: return run_put<T>;
        case Action::accumulate: return reduction(line, reach).add;
        default: return reduction(last, reach).finish;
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
          constexpr bool has_formula = std::same_as<T, float> && formula::is_formula<Op>;
          if constexpr (accepts(Op::domain, element_type_of<T>) && !has_formula) {
            found = compute_packs<Op, T>;
          }
        });
      }
    });
    return found;
  }

  struct ReductionRoutines {
    TileRoutine start;
    TileRoutine add;
    TileRoutine finish;
  };

  static ReductionRoutines reduction(const Instruction& accumulate, Reach reach) {
    if (reach == Reach::across_one_tile && accumulate.element == ElementType::float32 &&
        accumulate.bits == op_id<ops::ReduceSum>) {
      static_assert(packs / 4 + 4 < summation_block);
      using Sum = Accumulator<ops::ReduceSum, float, Arch, false>;
      return {run_start<Sum>, run_add_across<Sum, float>, run_finish<Sum, float, true>};
    }
    const bool across = reach != Reach::in_one_lane;
    ReductionRoutines found{};
    visit_element(accumulate.element, [&]<class T>(T /*zero*/) {
      if constexpr (sizeof(T) >= 4) {
        ops::Reductions::visit(accumulate.bits, [&]<class Op>(Op /*op*/) {
          // Integers multiply as int64.
          if constexpr (!std::same_as<Op, ops::ReduceProduct> || !std::same_as<T, std::int32_t>) {
            using Sum = Accumulator<Op, T, Arch, true>;
            found = {run_start<Sum>, across ? run_add_across<Sum, T> : run_add<Sum, T>,
                     across ? run_finish<Sum, T, true> : run_finish<Sum, T, false>};
          }
        });
      }
    });
    return found;
  }

 private:
  template <class T>
  static void run_constant(const TileLine& line, const Patch& patch) {
    write_pack<Arch>(patch.result(line), 0, splat<T, Arch>(from_bits<T>(line.bits)));
  }

  template <class Op, class T>
  static void compute_packs(std::byte* result, Index count, Run a, [[maybe_unused]] Run b,
                            const Run& third) {
    using First = std::conditional_t<std::same_as<Op, ops::Where>, bool, T>;
    [[maybe_unused]] const Run c{third.packs, third.step};
    const auto compute_one = [&](Index i) TENON_INLINE_LAMBDA {
      if constexpr (Op::arity == 1) {
        write_pack<Arch>(result, i, compute<Op, T, Arch>(read_pack<First, Arch>(a, i)));
      } else if constexpr (Op::arity == 2) {
        write_pack<Arch>(
            result, i,
            compute<Op, T, Arch>(read_pack<First, Arch>(a, i), read_pack<T, Arch>(b, i)));
      } else {
        write_pack<Arch>(result, i,
                         compute<Op, T, Arch>(read_pack<First, Arch>(a, i),
                                              read_pack<T, Arch>(b, i), read_pack<T, Arch>(c, i)));
      }
    };
    if constexpr (std::same_as<T, float> && Op::cost == Cost::quick) {
      TENON_UNROLL(4)
      for (Index i = 0; i < count; ++i) compute_one(i);
    } else {
      for (Index i = 0; i < count; ++i) compute_one(i);
    }
  }

  template <class To, class From>
  static void cast_packs(std::byte* result, Index count, Run from, Run /*b*/, const Run& /*c*/) {
    for (Index i = 0; i < count; ++i)
      write_pack<Arch>(result, i, cast<To, From, Arch>(read_pack<From, Arch>(from, i)));
  }

  static void run_check(const TileLine& line, const Patch& patch) {
    std::byte* const result = patch.result(line);
    for_each_pack_in_order<Arch>(patch, [&](Index row, Index i, Index lanes) TENON_INLINE_LAMBDA {
      const auto index = read_pack<std::int64_t, Arch>(patch.argument(line, 0).row(row), i);
      check_range<Arch>(*patch.launch, line.operand, index,
                        read_pack<std::int64_t, Arch>(patch.argument(line, 1).row(row), i), lanes);
      write_pack<Arch>(result, row * patch.packs + i, index);
    });
  }

  template <class T>
  static void run_take(const TileLine& line, const Patch& patch) {
    const auto* from = patch.launch->address<Stored<T>>(line.operand);
    std::byte* const result = patch.result(line);
    const Tile all = patch.argument(line, 0);
    const Index row_packs = patch.packs;
    for_each_pack_in_order<Arch>(patch, [&](Index row, Index i, Index lanes) TENON_INLINE_LAMBDA {
      const Run run = all.row(row);
      const auto offsets = read_pack<std::int64_t, Arch>(run, i);
      const Index at = row * row_packs + i;
      // A row of an embedding is read as it lies.
      if constexpr (sizeof(T) <= 4) {
        std::int64_t first = 0;
        std::memcpy(&first, run.packs + i * run.step, sizeof first);
        const auto in_order = ramp<std::int64_t, Arch>(first, 1);
        if (lanes == width &&
            xsimd::all((offsets.low == in_order.low) & (offsets.high == in_order.high))) {
          return write_pack<Arch>(result, at,
                                  load<T, Arch, Pace::adjacent>(from + first, 1, AllLanes<Arch>{}));
        }
      }
      write_pack<Arch>(result, at, take<T, Arch>(from, offsets, lanes));
    });
  }

  template <class T>
  static void run_add_at(const TileLine& line, const Patch& patch) {
    T* const to = patch.launch->address<T>(line.operand);
    for_each_pack_in_order<Arch>(patch, [&](Index row, Index i, Index lanes) TENON_INLINE_LAMBDA {
      add_at<T, Arch>(to, read_pack<std::int64_t, Arch>(patch.argument(line, 0).row(row), i),
                      read_pack<T, Arch>(patch.argument(line, 1).row(row), i), lanes);
    });
  }

  template <class T>
  static void run_put(const TileLine& line, const Patch& patch) {
    auto* const to = patch.launch->address<Stored<T>>(line.operand);
    for_each_pack_in_order<Arch>(patch, [&](Index row, Index i, Index lanes) TENON_INLINE_LAMBDA {
      put<T, Arch>(to, read_pack<std::int64_t, Arch>(patch.argument(line, 0).row(row), i),
                   read_pack<T, Arch>(patch.argument(line, 1).row(row), i), lanes);
    });
  }

  template <class Sum>
  TENON_INLINE static Sum* running(const TileLine& line, const Patch& patch) {
    return reinterpret_cast<Sum*>(patch.memory + line.running);
  }

  template <class Sum>
  static void run_start(const TileLine& line, const Patch& patch) {
    std::uninitialized_default_construct_n(running<Sum>(line, patch), packs);
  }

  /// Each pack has a running result of its own.
  template <class Sum, class T>
  static void run_add(const TileLine& line, const Patch& patch) {
    const Tile values = patch.argument(line, 0);
    Sum* sum = running<Sum>(line, patch);
    const Index row_packs = patch.packs;
    for (Index row = 0; row < patch.rows; ++row) {
      for (Index i = 0; i < row_packs; ++i) sum++->add(read_pack<T, Arch>(values.row(row), i));
    }
  }

  /// The packs of a row share one, and so do the rows unless they are kept.
  template <class Sum, class T>
  static void run_add_across(const TileLine& line, const Patch& patch) {
    const Tile values = patch.argument(line, 0);
    const Index whole = patch.count / width;
    const Index rest = patch.count % width;
    const Index together = patch.rows_are_kept ? 1 : patch.rows;
    Sum* own = running<Sum>(line, patch);
    for (Index first = 0; first < patch.rows; first += together, ++own) {
      Sum sum = *own;
      for (Index row = first; row < first + together; ++row) {
        const Run run = values.row(row);
        const auto pack = [&](Index i) TENON_INLINE_LAMBDA { return read_pack<T, Arch>(run, i); };
        Index i = 0;
        if constexpr (std::same_as<T, float>) {
          for (; i + 4 <= whole; i += 4) sum.add(pack(i), pack(i + 1), pack(i + 2), pack(i + 3));
        }
        for (; i < whole; ++i) sum.add(pack(i));
        if (rest == 0) continue;
        const auto* tail = reinterpret_cast<const T*>(run.packs + i * run.step);
        sum.add(load<T, Arch, Pace::adjacent>(tail, 1, rest), rest);
      }
      *own = sum;
    }
  }

  template <class Sum, class T, bool Across>
  static void run_finish(const TileLine& line, const Patch& patch) {
    Sum* const sums = running<Sum>(line, patch);
    std::byte* const result = patch.result(line);
    for (Index i = 0, end = patch.rows * patch.packs; i < end; ++i) {
      write_pack<Arch>(result, i, sums[i].template finish<Across>());
    }
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
