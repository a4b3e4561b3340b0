#pragma once

#include <utility>

#include <tenon/ir/builder.hpp>
#include <tenon/ops/elementwise.hpp>

namespace TENON_NAMESPACE::detail {

/// The base of the passes from graph to graph, which read one node by node and build the next.
class Rewriter : public Builder {
 protected:
  constexpr explicit Rewriter(ValueGraph&& old)
      : Builder(std::move(old.tables)), from(std::move(old)), copies(from.nodes.size(), none) {}
  constexpr ~Rewriter() {}  // NOLINT(modernize-use-equals-default): g++ 12 needs the body

  /// An old node over the copies of its operands. Good until the next call.
  constexpr NodeSpec translate(int at) {
    const Node& node = from.nodes[at];
    operands_.clear();
    for (int i = 0; i < node.arity; ++i) operands_.push(copies[from.edges[node.first_input + i]]);
    return {node.op, operands_.begin(), node.arity, node.type, node.attributes, node.label};
  }

  constexpr int carry(const NodeSpec& spec) {
    return spec.op->kind == OpKind::leaf ? named(*spec.op, spec.type, spec.label) : add(spec);
  }

  /// Ends the rewriting of the old node `at`. Derivatives of derivatives grow exponentially, so a
  /// small graph may stand for one that no memory holds.
  constexpr void finish(int at) {
    if (graph.nodes.size() > 1 << 23) {
      graph.reject(
          Text("a graph has at most 2^23 nodes, once its derivatives and ops are expanded"));
    }
    if (from.origins.empty()) return;
    while (graph.origins.size() < graph.nodes.size()) graph.origins.push(from.origins[at]);
  }

  /// A node of its own, so that a gradient with respect to it is not one with respect to `value`.
  constexpr int alias(int value) {
    return append(
        {&op_def<ops::Identity>, &value, 1, graph.nodes[value].type, no_attributes, none});
  }

  /// The error of an old grad, or its like, whose second operand is the old node `x`.
  constexpr void reject_unused(int derivative, int x) {
    const Node& node = from.nodes[x];
    Text what = concatenate(node.op->name, " ");
    if (node.label != none) {
      what << "'" << graph.tables.names[graph.tables.labels[node.label].name] << "' ";
    }
    graph.reject(concatenate(from.nodes[derivative].op->name,
                             ": the first operand must use the second; it does not use ", what,
                             graph.tables.types[node.type]));
  }

  /// Sets the copy of each live node to `rewrite(node)`. Leaves are kept even when dead, since a
  /// plan binds and declares what was written, whatever the passes make of it.
  constexpr ValueGraph rewrite_live_nodes(auto rewrite) {
    const Vector<int> uses = count_uses(from);
    for (int at = 0, count = from.nodes.size(); at < count && !graph.rejected(); ++at) {
      if (uses[at] == 0 && from.nodes[at].op->kind != OpKind::leaf) continue;
      copies[at] = rewrite(at);
      finish(at);
    }
    return with_results();
  }

  /// The new graph, once the copies of all live nodes are set.
  constexpr ValueGraph with_results() {
    if (graph.rejected()) return std::move(graph);
    for (const int output : from.outputs) graph.outputs.push(copies[output]);
    for (const int effect : from.effects) graph.effects.push(copies[effect]);
    for (const Update& old : from.updates) {
      graph.updates.push({copies[old.variable], copies[old.value]});
    }
    return std::move(graph);
  }

  ValueGraph from;  // without its tables, which are the new graph's now
  Vector<int> copies;

 private:
  Vector<int> operands_;
};

}  // namespace TENON_NAMESPACE::detail
