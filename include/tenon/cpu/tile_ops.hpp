#pragma once

#include <algorithm>
#include <memory>

#include <tenon/cpu/accumulator.hpp>
#include <tenon/cpu/launch.hpp>
#include <tenon/ops/catalogue.hpp>

// The instructions of a run-time kernel. Each runs over a tile of packs that stays in L1, with the
// same code that a compiled kernel runs on one pack.
namespace tenon::detail::cpu {

inline constexpr Index tile_elements = 256;

struct TileLine;

/// Where in its loops a run-time kernel is.
struct TilePosition {
  const Launch* launch;
  Index at[max_rank];
};

using TileRoutine = void (*)(const TileLine& line, const TilePosition& position, Index count);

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
  static constexpr Index value_bytes = sizeof(Pack<double, Arch>);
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

  /// Calls `body(pack, lanes)` for each pack of a strip of `count` elements.
  TENON_INLINE static void for_each_pack(Index count, const auto& body) {
    Index i = 0;
    for (; (i + 1) * width <= count; ++i) body(i, AllLanes<Arch>{});
    if (i * width < count) body(i, count - i * width);
  }

  struct Stream {
    Index offset;
    Index stride;
  };

  static Stream stream(const TileLine& line, const TilePosition& position) {
    const Launch& launch = *position.launch;
    const Layout& layout = launch.layout(line.operand);
    const Index n = launch.frame.n;
    Index offset = layout.offset.at(n);
    for (int axis = 0; axis < launch.kernel.rank; ++axis) {
      offset += position.at[axis] * layout.strides[axis].at(n);
    }
    return {offset, layout.strides[launch.kernel.vector_axis()].at(n)};
  }

  template <class T>
  static void run_constant(const TileLine& line, const TilePosition& /*position*/,
                           Index /*count*/) {
    line.result.at<Pack<T, Arch>>(0) = splat<T, Arch>(from_bits<T>(line.bits));
  }

  template <class T, Pace P>
  static void run_load(const TileLine& line, const TilePosition& position, Index count) {
    const Stream along = stream(line, position);
    const auto* from = position.launch->address<Stored<T>>(line.operand) + along.offset;
    auto* result = &line.result.at<Pack<T, Arch>>(0);
    for_each_pack(count, [&](Index i, auto lanes) TENON_INLINE_LAMBDA {
      result[i] = load<T, Arch, P>(from + i * width * along.stride, along.stride, lanes);
    });
  }

  template <class T, Pace P>
  static void run_store(const TileLine& line, const TilePosition& position, Index count) {
    const Stream along = stream(line, position);
    auto* to = position.launch->address<Stored<T>>(line.operand) + along.offset;
    const Tile value = line.arguments[0];
    for_each_pack(count, [&](Index i, auto lanes) TENON_INLINE_LAMBDA {
      store<T, Arch, P>(to + i * width * along.stride, along.stride, value.at<Pack<T, Arch>>(i),
                        lanes);
    });
  }

  template <class T>
  static void run_index(const TileLine& line, const TilePosition& position, Index count) {
    const Stream along = stream(line, position);
    const Index first = position.launch->operands[line.operand].offset + along.offset;
    for (Index i = 0; i * width < count; ++i) {
      line.result.at<Pack<T, Arch>>(i) =
          ramp<T, Arch>(first + i * width * along.stride, along.stride);
    }
  }

  template <class Op, class T>
  static void run_compute(const TileLine& line, const TilePosition& /*position*/, Index count) {
    using First = Pack<std::conditional_t<std::same_as<Op, ops::Where>, bool, T>, Arch>;
    using P = Pack<T, Arch>;
    const auto [a, b, c] = line.arguments;
    void* const result = line.result.packs;
    const auto put = [result]<class R>(Index i, const R& value)
                         TENON_INLINE_LAMBDA { static_cast<R*>(result)[i] = value; };
    for (Index i = 0; i * width < count; ++i) {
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
  static void run_cast(const TileLine& line, const TilePosition& /*position*/, Index count) {
    for (Index i = 0; i * width < count; ++i) {
      line.result.at<Pack<To, Arch>>(i) =
          cast<To, From, Arch>(line.arguments[0].at<Pack<From, Arch>>(i));
    }
  }

  static Index lanes_in(Index pack, Index count) { return std::min(width, count - pack * width); }

  static void run_check(const TileLine& line, const TilePosition& position, Index count) {
    for (Index i = 0; i * width < count; ++i) {
      const auto& index = line.result.at<Offsets<Arch>>(i) = line.arguments[0].at<Offsets<Arch>>(i);
      check_range<Arch>(*position.launch, line.operand, index,
                        line.arguments[1].at<Offsets<Arch>>(i), lanes_in(i, count));
    }
  }

  template <class T>
  static void run_take(const TileLine& line, const TilePosition& position, Index count) {
    const auto* from = position.launch->address<Stored<T>>(line.operand);
    for (Index i = 0; i * width < count; ++i) {
      line.result.at<Pack<T, Arch>>(i) =
          take<T, Arch>(from, line.arguments[0].at<Offsets<Arch>>(i), lanes_in(i, count));
    }
  }

  template <class T>
  static void run_add_at(const TileLine& line, const TilePosition& position, Index count) {
    T* const to = position.launch->address<T>(line.operand);
    for (Index i = 0; i * width < count; ++i) {
      add_at<T, Arch>(to, line.arguments[0].at<Offsets<Arch>>(i),
                      line.arguments[1].at<Pack<T, Arch>>(i), lanes_in(i, count));
    }
  }

  template <class T>
  static void run_put(const TileLine& line, const TilePosition& position, Index count) {
    auto* const to = position.launch->address<Stored<T>>(line.operand);
    for (Index i = 0; i * width < count; ++i) {
      put<T, Arch>(to, line.arguments[0].at<Offsets<Arch>>(i),
                   line.arguments[1].at<Pack<T, Arch>>(i), lanes_in(i, count));
    }
  }

  template <class Sum>
  static void run_start(const TileLine& line, const TilePosition& /*position*/, Index /*count*/) {
    std::uninitialized_default_construct_n(&line.result.at<Sum>(0),
                                           line.result.step == 0 ? 1 : packs);
  }

  template <class Sum, class T, bool Across>
  static void run_add(const TileLine& line, const TilePosition& /*position*/, Index count) {
    const Tile values = line.arguments[0];
    if constexpr (Across) {
      Sum sum = line.result.at<Sum>(0);
      Index i = 0;
      for (; (i + 1) * width <= count; ++i) sum.add(values.at<Pack<T, Arch>>(i));
      if (i * width < count) sum.add(values.at<Pack<T, Arch>>(i), count - i * width);
      line.result.at<Sum>(0) = sum;
    } else {
      for (Index i = 0; i * width < count; ++i) {
        line.result.at<Sum>(i).add(values.at<Pack<T, Arch>>(i));
      }
    }
  }

  template <class Sum, class T, bool Across>
  static void run_finish(const TileLine& line, const TilePosition& /*position*/, Index count) {
    for (Index i = 0; i * width < count; ++i) {
      line.result.at<Pack<T, Arch>>(i) = line.arguments[0].at<Sum>(i).template finish<Across>();
    }
  }
};

}  // namespace tenon::detail::cpu
