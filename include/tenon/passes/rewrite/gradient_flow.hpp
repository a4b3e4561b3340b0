#pragma once

#include <tenon/ops/loop.hpp>
#include <tenon/ops/with_gradients.hpp>

namespace TENON_NAMESPACE::detail {

/// The nodes that get a gradient from `y` at all. The others are those whose `.grad` PyTorch would
/// leave as None: all their paths to `y` go through stop_gradient, a comparison or an index.
class GradientFlow {
 public:
  /// `is_absent` tells whether a gradient that with_gradients was given stands for none.
  constexpr GradientFlow(const ValueGraph& graph, int y, const auto& is_absent)
      : reached_(y + 1, false) {
    reached_[y] = true;
    for (int at = y; at >= 0; --at) {
      if (!reached_[at]) continue;
      const Node& node = graph.nodes[at];
      if (node.op->id == op_id<ops::StopGradient>) continue;
      if (node.op->kind == OpKind::loop) {
        if (ops::is_exit(graph, at)) scans_.push(graph.input(at, 1));
        if (graph.is<ops::Carry>(at)) {
          at = reach_sources_of_carry(graph, at);
          continue;
        }
      }
      const int given = node.op->id == op_id<ops::WithGradients> ? node.arity / 2 : 0;
      for (int i = 0; i < node.arity; ++i) {
        const int x = graph.edges[node.first_input + i];
        if (i > 0 && i <= given && is_absent(graph.input(at, i + given))) continue;
        if (!reached_[x]) reached_[x] = is_floating(graph.type(x).element);
      }
    }
  }

  constexpr bool reaches(int node) const { return node < reached_.size() && reached_[node]; }

 private:
  /// A carry's next value comes after it. Returns the node below which the walk must go on.
  constexpr int reach_sources_of_carry(const ValueGraph& graph, int at) {
    int resume = at;
    for (const int scan : scans_) {
      for (const auto& [first, carry, next] : ops::ScanParts(graph, scan).carries) {
        if (carry != at) continue;
        for (const int source : {first, next}) {
          if (!reached_[source] && source >= resume) resume = source + 1;
          reached_[source] = true;
        }
      }
    }
    return resume;
  }

  Vector<bool> reached_;
  Vector<int> scans_;  // whose exits have been reached
};

}  // namespace TENON_NAMESPACE::detail
