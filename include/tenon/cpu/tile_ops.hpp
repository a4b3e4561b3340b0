#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include <tenon/cpu/accumulator.hpp>
#include <tenon/cpu/launch.hpp>
#include <tenon/ops/catalogue.hpp>

// The instructions of a run-time kernel. Each runs over a tile of packs that stays in L1, with the
// same code that a compiled kernel runs on one pack.
namespace tenon::detail::cpu {

inline constexpr Index tile_elements = 512;

struct TileLine;

/// An operand's Layout at the n of a call.
struct Walk {
  Index offset;
  Index strides[max_rank];
};

/// The part of a kernel's loops that its tiles hold now: `rows` positions of the row axis, and at
/// each `count` elements of the vector axis. Each row starts a new pack.
struct Patch {
  const Launch* launch;
  const Walk* walks;  // by operand
  Index origin[max_rank];
  int row_axis;
  int vector_axis;
  Index rows;
  Index count;
  Index packs;              // of all the rows
  Index to_next[max_rank];  // from its origin to that of a patch that is soon to come
};

using TileRoutine = void (*)(const TileLine& line, const Patch& patch);

/// A line's packs. One whose lanes are all alike has a single pack, and a step of 0.
struct Tile {
  void* packs;
  Index step;

  template <class P>
  TENON_INLINE P& at(Index i) const {
    return static_cast<P*>(packs)[i * step];
  }
};

struct TileLine {
  TileRoutine routine;
  Tile result;
  Tile arguments[3];
  int operand;
  ElementBits bits;
};

template <class Arch>
class TileOps {
 public:
  static constexpr Index width = lanes_of<Arch>;
  static constexpr Index packs = tile_elements / width;
  static constexpr Index accumulator_bytes =
      sizeof(Accumulator<ops::ReduceSum, double, Arch, true>);

  /// The routine for a line, given the one that is its last argument.
  static TileRoutine routine_for(const Instruction& line, const Instruction& last, Pace pace,
                                 bool across) {
    return visit_element(line.element, [&]<class T>(T /*zero*/) -> TileRoutine {
      switch (line.action) {
        case Action::constant: return run_constant<T>;
        case Action::load:
          return pace == Pace::still      ? run_load<T, Pace::still>
                 : pace == Pace::adjacent ? run_load<T, Pace::adjacent>
                                          : run_load<T, Pace::strided>;
        case Action::store:
          return pace == Pace::adjacent ? run_store<T, Pace::adjacent>
                                        : run_store<T, Pace::strided>;
        case Action::index:
          return line.element == ElementType::int32 ? run_index<std::int32_t>
                                                    : run_index<std::int64_t>;
        case Action::compute: return arithmetic(line.bits, last.element);
        case Action::cast:
          return visit_element(last.element, []<class From>(From /*zero*/) -> TileRoutine {
            return run_cast<T, From>;
          });
        case Action::check: return run_check;
        case Action::take: return run_take<T>;
        case Action::add_at: return run_add_at<Stored<T>>;
        case Action::put: return run_put<T>;
        case Action::accumulate: return reduction(line, across).add;
        default: return reduction(last, across).finish;
      }
    });
  }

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
          found = {run_start<Sum>, across ? run_add<Sum, T, true> : run_add<Sum, T, false>,
                   across ? run_finish<Sum, T, true> : run_finish<Sum, T, false>};
        });
      }
    });
    return found;
  }

 private:
  static TileRoutine arithmetic(Hash op, ElementType operands) {
    TileRoutine found = nullptr;
    visit_element(operands, [&]<class T>(T /*zero*/) {
      ops::Arithmetic::visit(op, [&]<class Op>(Op /*op*/) {
        if constexpr (accepts(Op::domain, element_type_of<T>)) found = run_compute<Op, T>;
      });
    });
    return found;
  }

  /// How a line's operand moves over a patch.
  struct Stream {
    Index offset;
    Index stride;
    Index row_stride;
    Index to_next;
  };

  static Stream stream(const TileLine& line, const Patch& patch) {
    const Walk& walk = patch.walks[line.operand];
    Index offset = walk.offset;
    Index to_next = 0;
    for (int axis = 0; axis <= patch.vector_axis; ++axis)
      to_next += patch.to_next[axis] * walk.strides[axis];
    for (int axis = 0; axis < max_rank; ++axis) offset += patch.origin[axis] * walk.strides[axis];
    return {offset, walk.strides[patch.vector_axis], walk.strides[patch.row_axis], to_next};
  }

  /// Lines take turns at memory, so without this their cache misses would not overlap.
  template <class T>
  TENON_INLINE static void prefetch([[maybe_unused]] const T* base, [[maybe_unused]] Index offset) {
#ifdef __GNUC__
    // The place may lie outside the tensor, where a pointer may not.
    const auto place = reinterpret_cast<std::uintptr_t>(base) + std::uintptr_t(offset) * sizeof(T);
    __builtin_prefetch(reinterpret_cast<const void*>(place), 0, 2);  // NOLINT(*-no-int-to-ptr)
#endif
  }

  /// Calls `body(pack, offset, lanes)` for each pack of a patch, in order.
  TENON_INLINE static void for_each_pack(const Patch& patch, Stream along, const auto& body) {
    const Index whole = patch.count / width;
    const Index tail = patch.count % width;
    for (Index pack = 0, end = patch.packs; pack < end; along.offset += along.row_stride) {
      Index offset = along.offset;
      for (Index i = 0; i < whole; ++i, offset += width * along.stride) {
        body(pack++, offset, AllLanes<Arch>{});
      }
      if (tail != 0) body(pack++, offset, tail);
    }
  }

  /// The same with one copy of the body, for work that goes lane by lane.
  TENON_INLINE static void for_each_pack(const Patch& patch, const auto& body) {
    for (Index pack = 0, first = 0; pack < patch.packs; ++pack) {
      body(pack, std::min(width, patch.count - first));
      first = first + width < patch.count ? first + width : 0;
    }
  }

  template <class T>
  static void run_constant(const TileLine& line, const Patch& /*patch*/) {
    line.result.at<Pack<T, Arch>>(0) = splat<T, Arch>(from_bits<T>(line.bits));
  }

  template <class T, Pace P>
  static void run_load(const TileLine& line, const Patch& patch) {
    const Stream along = stream(line, patch);
    const auto* from = patch.launch->address<Stored<T>>(line.operand);
    auto* result = &line.result.at<Pack<T, Arch>>(0);
    for_each_pack(patch, along, [&](Index i, Index offset, auto lanes) TENON_INLINE_LAMBDA {
      if constexpr (P != Pace::still) prefetch(from, offset + along.to_next);
      result[i] = load<T, Arch, P>(from + offset, along.stride, lanes);
    });
  }

  template <class T, Pace P>
  static void run_store(const TileLine& line, const Patch& patch) {
    const Stream along = stream(line, patch);
    auto* to = patch.launch->address<Stored<T>>(line.operand);
    const Tile value = line.arguments[0];
    for_each_pack(patch, along, [&](Index i, Index offset, auto lanes) TENON_INLINE_LAMBDA {
      prefetch(to, offset + along.to_next);
      store<T, Arch, P>(to + offset, along.stride, value.at<Pack<T, Arch>>(i), lanes);
    });
  }

  template <class T>
  static void run_index(const TileLine& line, const Patch& patch) {
    const Stream along = stream(line, patch);
    const Index first = patch.launch->operands[line.operand].offset;
    const auto steps = ramp<T, Arch>(0, along.stride);
    auto* result = &line.result.at<Pack<T, Arch>>(0);
    for_each_pack(patch, along, [&](Index i, Index offset, auto /*lanes*/) TENON_INLINE_LAMBDA {
      result[i] = compute<ops::Add, T, Arch>(splat<T, Arch>(T(first + offset)), steps);
    });
  }

  template <class Op, class T>
  static void run_compute(const TileLine& line, const Patch& patch) {
    using First = Pack<std::conditional_t<std::same_as<Op, ops::Where>, bool, T>, Arch>;
    using P = Pack<T, Arch>;
    const auto [a, b, c] = line.arguments;
    void* const result = line.result.packs;
    const auto put = [result]<class R>(Index i, const R& value)
                         TENON_INLINE_LAMBDA { static_cast<R*>(result)[i] = value; };
    for (Index i = 0, end = patch.packs; i < end; ++i) {
      if constexpr (Op::arity == 1) put(i, compute<Op, T, Arch>(a.template at<First>(i)));
      if constexpr (Op::arity == 2) {
        put(i, compute<Op, T, Arch>(a.template at<First>(i), b.template at<P>(i)));
      }
      if constexpr (Op::arity == 3) {
        put(i, compute<Op, T, Arch>(a.template at<First>(i), b.template at<P>(i),
                                    c.template at<P>(i)));
      }
    }
  }

  template <class To, class From>
  static void run_cast(const TileLine& line, const Patch& patch) {
    const Tile from = line.arguments[0];
    auto* result = &line.result.at<Pack<To, Arch>>(0);
    for (Index i = 0, end = patch.packs; i < end; ++i) {
      result[i] = cast<To, From, Arch>(from.at<Pack<From, Arch>>(i));
    }
  }

  static void run_check(const TileLine& line, const Patch& patch) {
    for_each_pack(patch, [&](Index i, Index lanes) TENON_INLINE_LAMBDA {
      const auto& index = line.result.at<Offsets<Arch>>(i) = line.arguments[0].at<Offsets<Arch>>(i);
      check_range<Arch>(*patch.launch, line.operand, index, line.arguments[1].at<Offsets<Arch>>(i),
                        lanes);
    });
  }

  template <class T>
  static void run_take(const TileLine& line, const Patch& patch) {
    const auto* from = patch.launch->address<Stored<T>>(line.operand);
    for_each_pack(patch, [&](Index i, Index lanes) TENON_INLINE_LAMBDA {
      line.result.at<Pack<T, Arch>>(i) =
          take<T, Arch>(from, line.arguments[0].at<Offsets<Arch>>(i), lanes);
    });
  }

  template <class T>
  static void run_add_at(const TileLine& line, const Patch& patch) {
    T* const to = patch.launch->address<T>(line.operand);
    for_each_pack(patch, [&](Index i, Index lanes) TENON_INLINE_LAMBDA {
      add_at<T, Arch>(to, line.arguments[0].at<Offsets<Arch>>(i),
                      line.arguments[1].at<Pack<T, Arch>>(i), lanes);
    });
  }

  template <class T>
  static void run_put(const TileLine& line, const Patch& patch) {
    auto* const to = patch.launch->address<Stored<T>>(line.operand);
    for_each_pack(patch, [&](Index i, Index lanes) TENON_INLINE_LAMBDA {
      put<T, Arch>(to, line.arguments[0].at<Offsets<Arch>>(i),
                   line.arguments[1].at<Pack<T, Arch>>(i), lanes);
    });
  }

  template <class Sum>
  static void run_start(const TileLine& line, const Patch& /*patch*/) {
    std::uninitialized_default_construct_n(&line.result.at<Sum>(0),
                                           line.result.step == 0 ? 1 : packs);
  }

  /// With `Across`, the rows share one sum, or else each is a single pack with its own.
  template <class Sum, class T, bool Across>
  static void run_add(const TileLine& line, const Patch& patch) {
    using P = Pack<T, Arch>;
    const Tile values = line.arguments[0];
    Sum* const sums = &line.result.at<Sum>(0);
    if constexpr (!Across) {
      for (Index i = 0, end = patch.packs; i < end; ++i) sums[i].add(values.at<P>(i));
    } else if (line.result.step != 0) {
      for (Index i = 0; i < patch.rows; ++i) sums[i].add(values.at<P>(i), patch.count);
    } else {
      Sum sum = *sums;
      for_each_pack(patch, {}, [&](Index i, Index /*offset*/, auto lanes) TENON_INLINE_LAMBDA {
        if constexpr (std::same_as<decltype(lanes), Index>) {
          sum.add(values.at<P>(i), lanes);
        } else {
          sum.add(values.at<P>(i));
        }
      });
      *sums = sum;
    }
  }

  template <class Sum, class T, bool Across>
  static void run_finish(const TileLine& line, const Patch& patch) {
    for (Index i = 0; i < patch.packs; ++i) {
      line.result.at<Pack<T, Arch>>(i) = line.arguments[0].at<Sum>(i).template finish<Across>();
    }
  }
};

}  // namespace tenon::detail::cpu
