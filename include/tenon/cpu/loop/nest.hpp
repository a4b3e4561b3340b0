#pragma once

#include <type_traits>
#include <utility>

#include <tenon/cpu/interval.hpp>
#include <tenon/cpu/launch.hpp>

// The loop nest of every map and reduction. Ranks and stage counts are ints or Fixed ints, so it
// serves both kernels instantiated from a constant schedule and those that read one at run time.
namespace TENON_NAMESPACE::detail::cpu {

template <int Value>
using Fixed = std::integral_constant<int, Value>;

template <class Body, int... I>
TENON_INLINE void repeat(std::integer_sequence<int, I...> /*times*/,
                         [[maybe_unused]] const Body& body) {
  (body(Fixed<I>{}), ...);
}

template <int Count, class Body>
TENON_INLINE void repeat(Fixed<Count> /*times*/, const Body& body) {
  repeat(std::make_integer_sequence<int, Count>{}, body);
}

template <class Body>
void repeat(int times, const Body& body) {
  for (int i = 0; i < times; ++i) body(i);
}

/// Calls `body` at each position of the axes [First, End).
template <int First, int End, class Body>
TENON_INLINE void sweep(Fixed<First> /*first*/, Fixed<End> end, const Box& box, Index* at,
                        const Body& body) {
  if constexpr (First >= End) {
    body();
  } else {
    for (at[First] = box.begin[First]; at[First] < box.end[First]; ++at[First]) {
      sweep(Fixed<First + 1>{}, end, box, at, body);
    }
  }
}

template <class Body>
void sweep(int first, int end, const Box& box, Index* at, const Body& body) {
  if (first == end) return body();
  for (at[first] = box.begin[first]; at[first] < box.end[first]; ++at[first]) {
    sweep(first + 1, end, box, at, body);
  }
}

/// Runs a kernel's sections over `box`. The engine holds the position `at` and the values, and cuts
/// the vector axis into the strips that it likes. It runs an outer section once for a strip, and an
/// inner one all along the last axis.
template <bool VectorisesReduced, class Engine>
TENON_INLINE void run_loops(Engine& engine, const Box& box) {
  const auto run_stages = [&](Interval strip) TENON_INLINE_LAMBDA {
    if constexpr (!std::is_same_v<decltype(engine.stages()), Fixed<0>>) {
      repeat(engine.stages(), [&](auto stage) TENON_INLINE_LAMBDA {
        engine.run_outer(stage, strip);
        sweep(engine.kept(), engine.last_axis(), box, engine.at,
              [&]() TENON_INLINE_LAMBDA { engine.run_inner(stage, strip, box); });
      });
    }
    engine.run_outer(engine.stages(), strip);
  };
  engine.run_setup();
  if constexpr (VectorisesReduced) {
    sweep(Fixed<0>{}, engine.kept(), box, engine.at,
          [&]() TENON_INLINE_LAMBDA { run_stages({0, 1}); });
  } else {
    sweep(Fixed<0>{}, engine.vector_axis(), box, engine.at,
          [&]() TENON_INLINE_LAMBDA { engine.for_each_strip(box, run_stages); });
  }
}

}  // namespace TENON_NAMESPACE::detail::cpu
