#pragma once

#include <tenon/ops/elementwise.hpp>
#include <tenon/ops/loop.hpp>

namespace tenon::detail {

/// A loop's input may be a few quick ops on much smaller tensors, as the projection of one feature
/// to a cell's gates is. Stored for all trips, it would push the loop's weights out of the cache,
/// so each trip computes its own row.
class RowRecomputer {
 public:
  constexpr RowRecomputer(Builder& builder, const NodeSpec& row)
      : builder_(builder),
        graph_(builder.graph),
        whole_(row.inputs[0]),
        trip_(row.inputs[1]),
        trips_(graph_.tables.attributes[row.attributes].integers("trips")[0]),
        from_end_(graph_.type(whole_).shape.rank - Call{builder, row}.axis(0)) {}

  /// The row's value, or `none` if it is better read.
  constexpr int run() {
    const bool pays = graph_.tables.is_typed && graph_.tables.is_for_cpu && !is_small(whole_) &&
                      is_cheap(whole_, /*most_ops=*/2);
    return pays && builder_.graph.allows_late_rewrite() ? row_of(whole_) : none;
  }

 private:
  constexpr bool is_small(int node) const {
    return 8 * graph_.type(node).shape.largest_volume() <=
           graph_.type(whole_).shape.largest_volume();
  }

  constexpr bool is_cheap(int node, int most_ops) const {
    if (is_small(node)) return true;
    bool is = most_ops > 0 && (graph_.is<ops::Add>(node) || graph_.is<ops::Mul>(node));
    for (int i = 0; is && i < 2; ++i) is = is_cheap(graph_.input(node, i), most_ops - 1);
    return is;
  }

  constexpr int row_of(int node) {
    if (!is_small(node)) {
      const int rows[] = {row_of(graph_.input(node, 0)), row_of(graph_.input(node, 1))};
      return builder_.apply(*graph_.nodes[node].op, rows, 2, no_attributes);
    }
    const Symbol x{builder_, node};
    const int axis = x.rank() - from_end_;
    if (axis < 0) return node;
    if (x.shape()[axis] == 1) return ops::reshaped(x, x.shape().without(1 << axis)).node();
    return add_op<ops::Row>({{"axis", axis}, {"trips", trips_}}, x, Symbol{builder_, trip_}).node();
  }

  Builder& builder_;
  const ValueGraph& graph_;
  int whole_;
  int trip_;
  Extent trips_;
  int from_end_;  // the loop's axis, counted as broadcasting does
};

}  // namespace tenon::detail
