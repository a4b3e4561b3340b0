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

namespace tenon {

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

constexpr bool may_draw(const ValueGraph& graph, int node) {
  return ops::is_draw_like(graph.nodes[node].op->id) || graph.is<ops::Subgraph>(node);
}

/// Marks the draws that a body of Symbols has captured as held, and those that it has made as
/// fresh. Its nodes are those that were added while it ran.
class BodyDraws {
 public:
  /// Just before the body runs.
  constexpr explicit BodyDraws(ops::LoopWriter& loop)
      : loop_(loop), builder_(loop.trip().builder()), first_(builder_.graph.nodes.size()) {}

  /// Just after it.
  constexpr void hold_captured() {
    const ValueGraph& graph = builder_.graph;
    for (int at = first_, end = graph.nodes.size(); at < end; ++at) {
      makes_draws_ = makes_draws_ || may_draw(graph, at);
      if (graph.is<ops::Carry>(at) || ops::is_draw_like(graph.nodes[at].op->id)) continue;
      for (int i = 0; i < graph.nodes[at].arity; ++i) hold_if_captured(graph.input(at, i));
    }
  }

  /// What the loop takes in place of a value that the body returns.
  constexpr Symbol returned(Symbol value) {
    hold_if_captured(node_in(builder_, value, {}));
    return makes_draws_ ? fresh_draws(value) : value;
  }

 private:
  constexpr void hold_if_captured(int node) {
    const ValueGraph& graph = builder_.graph;
    // An Uninitialized stands for a node that was loaded or edited.
    const bool is_captured = graph.is<ops::Uninitialized>(node) ||
                             (node < loop_.trip().node() && graph.nodes[node].arity > 0);
    if (!is_captured || seen_.find(Hash(node)) != none) return;
    seen_.insert(Hash(node), 0);
    if (graph.is<ops::Scan>(node) || !has_draws(node)) return;
    loop_.keep(hold_draws(Symbol(builder_, node)));
  }

  constexpr bool has_draws(int node) const {
    const auto [graph, root] = builder_.definition(node);
    const Ancestry ancestry(*graph, root);
    for (int at = 0; at <= root; ++at) {
      if (ancestry.includes(at) && may_draw(*graph, at)) return true;
    }
    return false;
  }

  ops::LoopWriter& loop_;
  Builder& builder_;
  int first_;
  HashMap seen_;
  bool makes_draws_ = false;
};

constexpr auto scan_symbols(const auto& body, const auto& first, const auto& inputs, int axis,
                            bool reversed) {
  const Symbol leader = first_of(inputs);
  ops::LoopWriter loop(leader.builder(), length_along(leader.shape(), axis), reversed);
  const auto carry = transformed(first, [&](Symbol x, auto) { return loop.carry(x); });
  const auto rows = transformed(inputs, [&](Symbol x, auto) { return loop.row(x, axis); });
  BodyDraws draws(loop);
  const auto [next, given] = run_body(body, carry, rows);
  draws.hold_captured();
  transformed(next, [&](Symbol x, auto) { return loop.pass_on(draws.returned(x)), x; });
  const auto outputs = transformed(given, [&](Symbol x, auto) { return draws.returned(x); });
  transformed(outputs, [&](Symbol x, auto) { return loop.keep(x), x; });
  transformed(rows, [&](Symbol x, auto) { return loop.keep(x), x; });
  const Symbol scan = loop.close();
  auto last = transformed(carry, [&](Symbol x, auto) { return emit<ops::Final>(x, scan); });
  auto all = transformed(outputs, [&](Symbol x, auto) { return ops::stacked(x, scan, axis); });
  return ScanResult<decltype(last), decltype(all)>{std::move(last), std::move(all)};
}

template <class... Es>
constexpr Hash hash_of_types(const std::tuple<Es...>* /*pack*/) {
  return mix(0, Es::blueprint.hash...);
}

/// Whether a scan within these expressions has the Trip with this hash.
template <class... Es>
constexpr bool binds(const std::tuple<Es...>* /*pack*/, [[maybe_unused]] Hash trip) {
  bool found = false;
  [[maybe_unused]] const auto visit = [&](const Blueprint& node, Hash, const int* /*deps*/) {
    found = found || (node.op->def->id == op_id<ops::Scan> && node.deps[0]->hash == trip);
    return 0;
  };
  Walker walker;
  (walker.walk(Es::blueprint, {0, nullptr, 0}, visit), ...);
  return found;
}

template <class... Packs>
using Joined = decltype(std::tuple_cat(as_tuple(std::declval<Packs>())...));

template <int Axis, class Type>
struct TripsAlong {
  static constexpr Extent length = length_along(Type::info.shape, Axis);
  using type = Setting<"trips", spelling_of<length.fixed, length.scale, length.bound>()>;
};

/// A typed Trip is known by its type. `Tag` is chosen to differ from that of every scan in the
/// body, which would otherwise take this one's carries and rows for its own.
template <int Axis, bool Reversed, Hash Tag, class First, class Inputs>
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
  if constexpr (binds(static_cast<Joined<Next, Outputs>*>(nullptr), Trip::blueprint.hash)) {
    return scan_typed<Axis, Reversed, Tag + 1>(body, first, inputs);
  } else {
    using Closing = With<ops::Scan, Setting<"carries", carries>>;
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
  using namespace detail;
  static_assert(!std::same_as<Inputs, std::tuple<>>, "tenon: scan: it needs at least one input");
  constexpr bool reversed = Way == ScanDirection::backward;
  if constexpr (std::same_as<decltype(first_of(inputs)), Symbol>) {
    return scan_symbols(body, first, inputs, Axis, reversed);
  } else {
    constexpr Hash tag = hash_of_types(static_cast<Joined<First, Inputs>*>(nullptr));
    return scan_typed<Axis, reversed, tag>(body, first, inputs);
  }
}

}  // namespace tenon
