#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include <tenon/core/compile_error.hpp>
#include <tenon/expr/lower.hpp>
#include <tenon/passes/pipeline.hpp>

// Runs the passes in the compiler. Memory allocated during constant evaluation cannot outlive it,
// so results leave in lists of a fixed capacity, whose unused part costs a compiler nothing.
namespace TENON_NAMESPACE::detail {

template <class T>
struct StagedList {
  // With a default member initialiser, clang would keep every unused item: 100 MB for each list.
  static_assert(__is_trivially_constructible(T) || std::is_same_v<T, SizeCheck>);

  static constexpr int capacity = sizeof(T) > 64 ? 1 << 14 : 1 << 18;

  int count;
  T items[capacity];

  constexpr int size() const { return count; }
  constexpr const T* begin() const { return items; }
  constexpr const T& operator[](int i) const { return items[i]; }
};

template <class T, int Count>
struct TrimmedList {
  T items[std::size_t{Count > 0 ? Count : 1}];
};

template <int Count, class T>
constexpr TrimmedList<T, Count> trim(const T* items) {
  TrimmedList<T, Count> list{};
  for (int i = 0; i < Count; ++i) list.items[i] = items[i];
  return list;
}

struct StagedSchedule : BasicSchedule<StagedList> {
  Verdict verdict;
};

constexpr StagedSchedule stage_schedule(ValueGraph graph, Target target) {
  StagedSchedule staged{};
  graph.tables.is_typed = true;
  graph = optimize(std::move(graph), target);
  if (graph.rejected()) {
    staged.verdict = Verdict(graph.tables.error);
    return staged;
  }
  make_schedule(std::move(graph)).copy_to(staged, [&staged](const auto& from, auto& to) {
    if (from.size() > to.capacity) {
      staged.verdict = Verdict("the program is too large to schedule at compile time; use a Graph");
      return;
    }
    const auto* const items = from.data();
    for (int i = 0, count = to.count = from.size(); i < count; ++i) to.items[i] = items[i];
  });
  return staged;
}

/// The schedule of typed outputs, as constants. `Source::graph()` lowers them.
template <class Source, Target For>
struct Program {
  static constexpr StagedSchedule staged = stage_schedule(Source::graph(), For);
  static constexpr Verdict verdict = staged.verdict;

  /// A list of the staged schedule cut to size, so that it can be kept in the binary.
  template <auto Member>
  static constexpr auto trimmed = trim<(staged.*Member).count>((staged.*Member).items);

  static constexpr const Instruction* instructions() {
    return trimmed<&StagedSchedule::instructions>.items;
  }

  template <auto... Members>
  static constexpr BasicSchedule<ListView> view{
      staged.limits, {trimmed<Members>.items, (staged.*Members).count}...};

  /// The same schedule, for use at run time.
  static Schedule schedule() {
    using S = StagedSchedule;
    return {
        view<&S::steps, &S::operands, &S::loops, &S::advances, &S::host_calls, &S::kernels,
             &S::instructions, &S::layouts, &S::convolutions, &S::buffers, &S::types, &S::outputs,
             &S::literals, &S::names, &S::size_rules, &S::size_bounds, &S::size_checks>,
        nullptr};
  }
};

template <auto... Outputs>
struct Lowered {
  static constexpr ValueGraph graph() { return lower(Outputs...); }
};

template <class E>
constexpr Hash identity_of(const E& expression) {
  return mix(E::blueprint.hash, expression.scalars.ref().fingerprint);
}

template <class Short>
struct Through {
  static constexpr ValueGraph graph() { return Resolved<Short>::graph(); }
};

/// Goes by a handle, which keeps the outputs' long types out of every symbol that follows.
template <Target For, auto... Outputs>
using ProgramFor = Program<
    Through<HandleOf<mix(sizeof...(Outputs), identity_of(Outputs)...), Lowered<Outputs...>>>, For>;

template <auto... Outputs>
using ProgramOf = ProgramFor<Target::cpu, Outputs...>;

template <class D>
inline constexpr Target target_of = D::name == "cpu" ? Target::cpu : Target::any_device;

}  // namespace TENON_NAMESPACE::detail
