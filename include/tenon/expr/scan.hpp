#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <tenon/expr/make.hpp>
#include <tenon/ops/loop.hpp>
#include <tenon/ops/random.hpp>

namespace TENON_NAMESPACE {

enum class ScanDirection : std::uint8_t { forward, backward };

/// What scan returns.
template <class Carry, class Outputs>
struct ScanResult {
  Carry carry;      // after the last step
  Outputs outputs;  // of all steps, each at the position of its input
};

namespace detail {

// A pack is what a scan takes or returns in one place: a tensor, a std::tuple of them, or a
// std::vector of Symbols.

template <class Pack>
inline constexpr bool is_tensor_pack = TensorExpression<Pack>;
template <class... Es>
inline constexpr bool is_tensor_pack<std::tuple<Es...>> = (TensorExpression<Es> && ...);
template <>
inline constexpr bool is_tensor_pack<std::vector<Symbol>> = true;

template <class Pack>
concept TensorPack = is_tensor_pack<std::remove_cvref_t<Pack>>;

/// A pack of the same form that holds `change(tensor, index)`, called in order.
template <TensorExpression E>
constexpr auto transformed(const E& tensor, const auto& change) {
  return change(tensor, std::integral_constant<std::size_t, 0>{});
}

template <class... Es>
constexpr auto transformed(const std::tuple<Es...>& pack, const auto& change) {
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return std::tuple{change(std::get<I>(pack), std::integral_constant<std::size_t, I>{})...};
  }(std::index_sequence_for<Es...>{});
}

std::vector<Symbol> transformed(std::vector<Symbol> pack, const auto& change) {
  for (std::size_t i = 0; i < pack.size(); ++i) pack[i] = change(pack[i], i);
  return pack;
}

template <TensorExpression E>
constexpr std::tuple<E> as_tuple(const E& tensor) {
  return {tensor};
}

template <class... Es>
constexpr std::tuple<std::remove_cvref_t<Es>...> as_tuple(const std::tuple<Es...>& pack) {
  return pack;
}

constexpr auto first_of(const auto& pack) { return std::get<0>(as_tuple(pack)); }

inline Symbol first_of(const std::vector<Symbol>& pack) {
  if (pack.empty()) fail<GraphError>("scan: it needs at least one input");
  return pack.front();
}

/// Zero if there is no such axis, which is for Row's rule to report.
constexpr Extent length_along(const Shape& shape, int axis) {
  return axis >= -shape.rank && axis < shape.rank ? shape[wrap_axis(axis, shape.rank)] : Extent(0);
}

template <class Result>
concept ScanStep =
    requires { sizeof(std::tuple_size<Result>); } && std::tuple_size_v<Result> == 2 &&
    TensorPack<std::tuple_element_t<0, Result>> && TensorPack<std::tuple_element_t<1, Result>>;

constexpr auto run_body(const auto& body, const auto& carry, const auto& inputs) {
  auto result = body(carry, inputs);
  static_assert(ScanStep<decltype(result)>,
                "tenon: scan: the body must return std::pair{carry, outputs}, each a tensor or a "
                "std::tuple of tensors");
  return result;
}

/// The nodes from `first` on are a body of Symbols. If that makes draws, this has the loop hold
/// those of each value that the body captured, so that only its own are new at each step.
constexpr ops::BodyDraws mark_draws(ops::LoopWriter& loop, int first, const Vector<int>& returned) {
  Builder& builder = loop.trip().builder();
  const ValueGraph& graph = builder.graph;
  Vector<int> read = returned;
  bool makes_draws = false;
  for (int at = first; at < graph.nodes.size(); ++at) {
    const bool is_draw = ops::is_draw_like(graph.nodes[at].op->id);
    makes_draws = makes_draws || is_draw || graph.is<ops::Subgraph>(at);
    if (is_draw || graph.is<ops::Carry>(at)) continue;  // neither reads its first operand
    for (int i = 0; i < graph.nodes[at].arity; ++i) read.push(graph.input(at, i));
  }
  if (!makes_draws) return ops::BodyDraws::none;
  Vector<bool> is_held(graph.nodes.size(), false);
  for (const int node : read) {
    // A draw may yet take the place of an input. An Uninitialized stands for a loaded or edited
    // node.
    const bool may_be_drawn = graph.nodes[node].arity > 0 || graph.is<ops::Leaf<Role::input>>(node);
    const bool is_captured =
        graph.is<ops::Uninitialized>(node) || (node < loop.trip().node() && may_be_drawn);
    if (!is_captured || is_held[node]) continue;
    is_held[node] = true;
    loop.keep(hold_draws(Symbol(builder, node)));
  }
  return ops::BodyDraws::marked;
}

constexpr auto scan_symbols(const auto& body, const auto& first, const auto& inputs, int axis,
                            bool reversed, bool stops = false) {
  const Symbol leader = first_of(inputs);
  ops::LoopWriter loop(leader.builder(), length_along(leader.shape(), axis), reversed);
  const auto carry = transformed(first, [&](Symbol x, auto) { return loop.carry(x); });
  const auto rows = transformed(inputs, [&](Symbol x, auto) { return loop.row(x, axis); });
  const int body_start = leader.builder().graph.nodes.size();
  const auto [next, outputs] = run_body(body, carry, rows);
  Vector<int> returned;
  transformed(next, [&](Symbol x, auto) { return loop.pass_on(x), returned.push(x.node()), x; });
  transformed(outputs, [&](Symbol x, auto) { return loop.keep(x), returned.push(x.node()), x; });
  transformed(rows, [&](Symbol x, auto) { return loop.keep(x), x; });
  const Symbol scan = loop.close(mark_draws(loop, body_start, returned), stops);
  auto last = transformed(carry, [&](Symbol x, auto) { return emit<ops::Final>(x, scan); });
  auto all = transformed(outputs, [&](Symbol x, auto) { return ops::stacked(x, scan, axis); });
  return ScanResult<decltype(last), decltype(all)>{std::move(last), std::move(all)};
}

template <class... Es>
constexpr Hash hash_of_types(const std::tuple<Es...>* /*pack*/) {
  return mix(0, Es::blueprint.hash...);
}

/// What `scan` must know of the expressions that a typed body returns.
struct BodySurvey {
  bool binds_trip = false;  // a scan within them has the same Trip
  bool has_draws = false;
};

template <class... Es>
constexpr BodySurvey survey(const std::tuple<Es...>* /*pack*/, [[maybe_unused]] Hash trip) {
  BodySurvey found;
  [[maybe_unused]] const auto visit = [&](const Blueprint& node) {
    const Hash op = node.op->def->id;
    found.binds_trip = found.binds_trip || (op == op_id<ops::Scan> && node.deps[0]->hash == trip);
    found.has_draws = found.has_draws || ops::is_draw_like(op);
  };
  Walker walker;
  (for_each_node(walker, Es::blueprint, visit), ...);
  return found;
}

template <class... Packs>
using Joined = decltype(std::tuple_cat(as_tuple(std::declval<Packs>())...));

template <int Axis, class Type>
struct TripsAlong {
  static constexpr Extent length = length_along(Type::info.shape, Axis);
  using type = Setting<"trips", spelling_of<is_int(length)>(length)>;
};

/// A typed Trip is known by its type. `Tag` is chosen to differ from that of every scan in the
/// body, which would otherwise take this one's carries and rows for its own.
template <int Axis, bool Reversed, Hash Tag, class... Marks, class First, class Inputs>
constexpr auto scan_typed(const auto& body, const First& first, const Inputs& inputs) {
  using Trips = typename TripsAlong<Axis, OutputTypeOf<decltype(first_of(inputs))>>::type;
  using Trip =
      Operation<With<ops::Trip, Trips, Setting<"reversed", Reversed>, Setting<"tag", Index(Tag)>>,
                TensorType<std::int64_t>>;
  const auto carry = transformed(first, []<class E>(const E& /*first*/, auto index) {
    return emit<With<ops::Carry, Setting<"index", decltype(index)::value>>>(
        Operation<ops::Uninitialized, OutputTypeOf<E>>{}, Trip{});
  });
  const auto rows = transformed(inputs, [](const auto& x, auto /*index*/) {
    return emit<With<ops::Row, Setting<"axis", Axis>, Trips>>(x, Trip{});
  });
  const auto step = run_body(body, carry, rows);
  using Next = decltype(std::get<0>(step));
  using Outputs = decltype(std::get<1>(step));
  constexpr std::size_t carries = std::tuple_size_v<Joined<First>>;
  static_assert(std::tuple_size_v<Joined<Next>> == carries,
                "tenon: scan: the body must return as many carries as it takes");
  constexpr BodySurvey found =
      survey(static_cast<Joined<Next, Outputs>*>(nullptr), Trip::blueprint.hash);
  if constexpr (found.binds_trip) {
    return scan_typed<Axis, Reversed, Tag + 1, Marks...>(body, first, inputs);
  } else {
    using Carries = Setting<"carries", carries>;
    using Closing = std::conditional_t<
        found.has_draws,
        With<ops::Scan, Carries, Setting<"draws", int(ops::BodyDraws::unmarked)>, Marks...>,
        With<ops::Scan, Carries, Marks...>>;
    const auto scan =
        std::apply([](const auto&... parts) { return emit<Closing>(Trip{}, parts...); },
                   std::tuple_cat(as_tuple(first), as_tuple(carry), as_tuple(std::get<0>(step)),
                                  as_tuple(std::get<1>(step)), as_tuple(rows)));
    auto last = transformed(
        carry, [&](const auto& x, auto /*index*/) { return emit<ops::Final>(x, scan); });
    auto all = transformed(std::get<1>(step), [&](const auto& x, auto /*index*/) {
      return emit<With<ops::Stacked, Setting<"axis", Axis>, Trips>>(x, scan);
    });
    return ScanResult<decltype(last), decltype(all)>{last, all};
  }
}

/// A scan of either form. Each of the `Marks` says that it stops.
template <int Axis, bool Reversed, class... Marks, class First, class Inputs>
constexpr auto any_scan(const auto& body, const First& first, const Inputs& inputs) {
  static_assert(!std::same_as<Inputs, std::tuple<>>, "tenon: scan: it needs at least one input");
  if constexpr (std::same_as<decltype(first_of(inputs)), Symbol>) {
    return scan_symbols(body, first, inputs, Axis, Reversed, sizeof...(Marks) > 0);
  } else {
    constexpr Hash tag = hash_of_types(static_cast<Joined<First, Inputs>*>(nullptr));
    return scan_typed<Axis, Reversed, tag, Marks...>(body, first, inputs);
  }
}

}  // namespace detail

/// A loop along `Axis` of `inputs`. Each step calls `body(carry, rows)`, where `rows` is `inputs`
/// at one position, and gets `std::pair{next carry, outputs}`. The first carry is `first`.
///
/// The carry, the inputs and the outputs are each a tensor, a std::tuple of tensors, or in a Graph
/// a std::vector of Symbols. There is at least one input. The body is called only to write the
/// loop, and may use any parameter or outer expression.
template <int Axis = 0, ScanDirection Way = ScanDirection::forward, detail::TensorPack First,
          detail::TensorPack Inputs>
constexpr auto scan(const auto& body, const First& first, const Inputs& inputs) {
  return detail::any_scan < Axis, Way == ScanDirection::backward > (body, first, inputs);
}

/// `body(rows)` at each position along `Axis` of `inputs`, with its results stacked along that
/// axis. Both are as for `scan`. Where it can be, the body is run once, on a batch.
template <int Axis = 0, detail::TensorPack Inputs>
constexpr auto vmap(const auto& body, const Inputs& inputs) {
  const auto step = [&](std::tuple<> nothing, const auto& rows) {
    return std::pair{nothing, body(rows)};
  };
  return scan<Axis>(step, std::tuple{}, inputs).outputs;
}

}  // namespace TENON_NAMESPACE
