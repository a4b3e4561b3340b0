#pragma once

#include <tenon/ops/elementwise.hpp>
#include <tenon/ops/loop.hpp>

namespace TENON_NAMESPACE::detail {

/// A loop's input may be a few quick ops on much smaller tensors, as the projection of one feature
/// to a cell's gates is. Stored for all trips, it would push the loop's weights out of the cache,
/// so each trip computes its own row.
class RowRecomputer {
 public:
  /// The value of a Row, or `none` if it is better read.
  static constexpr int run(Builder& builder, const NodeSpec& row) {
    ValueGraph& graph = builder.graph;
    if (!graph.tables.is_typed || !graph.tables.is_for_cpu) return none;
    RowRecomputer self(builder, row);
    const bool pays = !self.is_small(self.whole_) && self.is_cheap(self.whole_, /*most_ops=*/2);
    return pays && graph.allows_late_rewrite() ? self.row_of(self.whole_) : none;
  }

 private:
  constexpr RowRecomputer(Builder& builder, const NodeSpec& row)
      : builder_(builder),
        whole_(row.inputs[0]),
        trip_(row.inputs[1]),
        trips_(builder.graph.tables.attributes[row.attributes].integers("trips")[0]),
        from_end_(builder.graph.type(whole_).shape.rank - Call{builder, row}.axis(0)) {}

  constexpr bool is_small(int node) const {
    return 8 * builder_.graph.type(node).shape.largest_volume() <=
           builder_.graph.type(whole_).shape.largest_volume();
  }

  constexpr bool is_cheap(int node, int most_ops) const {
    if (is_small(node)) return true;
    bool is =
        most_ops > 0 && (builder_.graph.is<ops::Add>(node) || builder_.graph.is<ops::Mul>(node));
    for (int i = 0; is && i < 2; ++i) is = is_cheap(builder_.graph.input(node, i), most_ops - 1);
    return is;
  }

  constexpr int row_of(int node) {
    if (!is_small(node)) {
      const int rows[] = {row_of(builder_.graph.input(node, 0)),
                          row_of(builder_.graph.input(node, 1))};
      return builder_.apply(*builder_.graph.nodes[node].op, rows, 2, no_attributes);
    }
    const Symbol x{builder_, node};
    const int axis = x.rank() - from_end_;
    if (axis < 0) return node;
    if (x.shape()[axis] == 1) return ops::reshaped(x, x.shape().without(1 << axis)).node();
    return add_op<ops::Row>({{"axis", axis}, {"trips", trips_}}, x, Symbol{builder_, trip_}).node();
  }

  Builder& builder_;
  int whole_;
  int trip_;
  Extent trips_;
  int from_end_;  // the loop's axis, counted as broadcasting does
};

}  // namespace TENON_NAMESPACE::detail
