#pragma once

#include <utility>

#include <tenon/ops/structure.hpp>
#include <tenon/passes/rewrite/rewriter.hpp>

namespace TENON_NAMESPACE::detail {

class Flattener final : Rewriter {
 public:
  constexpr explicit Flattener(ValueGraph&& old) : Rewriter(std::move(old)) {}
  constexpr ~Flattener() {}  // NOLINT(modernize-use-equals-default)

  constexpr ValueGraph run() {
    const Vector<int> uses = count_uses(from);
    for (int at = 0; at < from.nodes.size(); ++at) {
      if (uses[at] == 0) continue;
      const Node& node = from.nodes[at];
      const bool further = from.is<ops::Output>(at);
      const int producer = further ? from.input(at, 0) : at;
      const int output =
          further ? int(graph.tables.attributes[node.attributes].integer("index")) : 0;
      NodeSpec spec = translate(producer);
      if (further && from.is<ops::Subgraph>(producer)) {
        const int inlined = graph.input(copies[producer], 0);
        copies[at] = alias(ops::Subgraph::further_output({*this, inlined}, output).node());
      } else if (spec.op->kind == OpKind::composite && (further || spec.op->is_expanded_first)) {
        spec.type = node.type;
        copies[at] = alias(spec.op->expand({*this, spec, none, output}).node());
        // `resolve` finds what the sizes must meet in the nodes that it reaches.
        if (further && !graph.tables.sizes.asks_nothing()) {
          copies[at] =
              emit<ops::WithUpdates>(Symbol(*this, copies[at]), Symbol(*this, copies[producer]))
                  .node();
        }
      } else {
        if (further) spec = translate(at);
        copies[at] = adopt(spec);
      }
      finish(at);
    }
    for (const int output : from.outputs) graph.outputs.push(copies[output]);
    return std::move(graph);
  }
};

/// Inlines subgraphs and streams, and expands each further output of a composite on its own.
constexpr ValueGraph flatten(ValueGraph graph) {
  const auto is_nested = [&graph] {
    for (const Node& node : graph.nodes) {
      if (node.op->is_expanded_first) return true;
      if (node.op->id == op_id<ops::Output> &&
          graph.nodes[graph.edges[node.first_input]].op->kind == OpKind::composite) {
        return true;
      }
    }
    return false;
  };
  while (is_nested()) graph = Flattener(std::move(graph)).run();
  return graph;
}

}  // namespace TENON_NAMESPACE::detail
