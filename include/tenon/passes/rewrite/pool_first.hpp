#pragma once

#include <utility>

#include <tenon/ir/value_graph.hpp>
#include <tenon/ops/activation.hpp>
#include <tenon/ops/pooling.hpp>

namespace TENON_NAMESPACE::detail {

/// Turns max_pool(relu(x)) into relu(max_pool(x)), which has the same value and derivatives and
/// applies the ReLU to fewer elements. A ReLU that anything else reads, if only a grad, stays.
constexpr ValueGraph pool_first(ValueGraph graph) {
  Vector<int> uses;
  for (int at = 0; at < graph.nodes.size(); ++at) {
    const Hash op = graph.nodes[at].op->id;
    if (op != op_id<ops::MaxPool<1>> && op != op_id<ops::MaxPool<2>>) continue;
    const int source = graph.input(at, 0);
    if (!graph.is<ops::Relu>(source)) continue;
    if (uses.empty()) uses = count_uses(graph);
    if (uses[source] != 1 || uses[at] == 0) continue;
    Node& first = graph.nodes[source];
    Node& second = graph.nodes[at];
    std::swap(first.op, second.op);
    std::swap(first.attributes, second.attributes);
    first.type = second.type;
  }
  return graph;
}

}  // namespace TENON_NAMESPACE::detail
