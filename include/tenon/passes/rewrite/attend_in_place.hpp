#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include <tenon/ops/attend.hpp>
#include <tenon/passes/rewrite/rewriter.hpp>
#include <tenon/passes/rewrite/simplify.hpp>

namespace TENON_NAMESPACE::detail {

/// Has ops::Attend read each token's heads side by side, as a projection leaves them, and write
/// them so too. The transposes that split and merge the heads then need no copies.
class InPlaceAttention final : Rewriter {
 public:
  explicit InPlaceAttention(ValueGraph&& old) : Rewriter(std::move(old)) {}

  ValueGraph run() {
    return rewrite_live_nodes([&](int at) {
      return from.nodes[at].op->id == op_id<ops::Attend> ? rewritten(at).node()
                                                         : carry(translate(at));
    });
  }

 private:
  Symbol rewritten(int at) {
    Vector<Symbol> operands;
    int by_token = 0;
    for (int i = 0; i < from.nodes[at].arity; ++i) {
      const Symbol operand{*this, copies[from.input(at, i)]};
      const auto source = i < 3 ? before_swap(operand) : std::nullopt;
      operands.push(source.value_or(operand));
      if (source) by_token |= 1 << i;
    }
    Shape shape = graph.tables.types[from.nodes[at].type].shape;
    const bool swaps_result = (by_token & 1) != 0;  // as the query is
    if (swaps_result) {
      by_token |= 1 << operands.size();
      std::swap(shape[shape.rank - 3], shape[shape.rank - 2]);
    }
    const Attributes old = graph.tables.attributes[from.nodes[at].attributes];
    Vector<Extent> settings(old.integers("settings"));
    settings.push(by_token);
    const Symbol result =
        add_op_over<ops::Attend>({{"shape", shape}, {"settings", settings}}, operands);
    return swaps_result ? transpose<-3, -2>(result) : result;
  }

  /// If `x` swaps the axes -3 and -2 of a tensor, and perhaps scales it, the same without the swap.
  std::optional<Symbol> before_swap(Symbol x) {
    const Node node = graph.nodes[x.node()];
    if (x.rank() < 3 || node.arity == 0) return {};
    const Symbol source{*this, graph.input(x.node(), 0)};
    if (graph.is<ops::Mul>(x.node()) || graph.is<ops::Div>(x.node())) {
      const Symbol scale{*this, graph.input(x.node(), 1)};
      if (scale.shape().volume() != 1 || source.rank() != x.rank()) return {};
      const auto unscaled = before_swap(source);
      if (!unscaled) return {};
      return node.op->id == op_id<ops::Mul> ? *unscaled * scale : *unscaled / scale;
    }
    if (!graph.is<ops::Transpose>(x.node())) return {};
    auto order = ops::Transpose::order(graph.attributes(x.node()), x.rank());
    std::swap(order.from[x.rank() - 3], order.from[x.rank() - 2]);
    return std::is_sorted(order.from, order.from + x.rank()) ? std::optional(source) : std::nullopt;
  }
};

inline ValueGraph attend_in_place(ValueGraph graph) {
  const bool attends = std::ranges::any_of(
      graph.nodes, [](const Node& node) { return node.op->id == op_id<ops::Attend>; });
  return attends ? simplify(InPlaceAttention(std::move(graph)).run()) : std::move(graph);
}

}  // namespace TENON_NAMESPACE::detail
