#pragma once

#include <vector>

#include <tenon/ops/registry.hpp>

namespace tenon::detail {

/// Decides whether the results for a batch are those for its parts, laid end to end. It reads a
/// graph of primitives, and follows the n of upto<N> from the first axis of the inputs to that of
/// the outputs. It may refuse a graph whose rows are independent, and accepts none whose rows are
/// not.
class RowAnalysis {
 public:
  explicit RowAnalysis(const ValueGraph& graph)
      : graph_(graph), facts_(std::size_t(graph.nodes.size())) {}

  /// Why the rows cannot be split, or nothing if they can.
  Text obstacle() {
    if (graph_.tables.bound == 0) return Text("it has no upto<N> axis");
    if (!graph_.updates.empty()) {
      return concatenate("it writes the variable '", graph_.name(graph_.updates[0].variable), "'");
    }
    if (graph_.tables.least_size > 1) return Text("it needs several rows at once");
    const Vector<int> uses = count_uses(graph_);
    for (int at = 0; at < graph_.nodes.size(); ++at) {
      const bool is_leaf = graph_.nodes[at].op->kind == OpKind::leaf;
      if ((uses[at] == 0 && !is_leaf) || follow(at)) continue;
      if (is_leaf) return concatenate("the rows of '", graph_.name(at), "' are not its first axis");
      return concatenate("it mixes rows, in ", graph_.op_name(at), " to ", graph_.type(at));
    }
    for (int i = 0; i < graph_.outputs.size(); ++i) {
      const int output = graph_.outputs[i];
      if (fact(output).is_positional || fact(output).repeats > 1 || row_axis(output) > 0) {
        return concatenate("output ", i, " is not one row for each row of the inputs");
      }
    }
    return {};
  }

 private:
  struct Fact {
    /// How often the row axis runs through all rows: once, or more after a reshape has merged it
    /// with an axis before it. 0 if the rows are all alike, or there are none.
    Index repeats = 0;
    /// Its values depend on n or on a row's number, as the offsets of a gather do.
    bool is_positional = false;
  };

  Fact& fact(int node) { return facts_[std::size_t(node)]; }
  const Shape& shape(int node) const { return graph_.type(node).shape; }

  int row_axis(int node) const {
    for (int axis = 0; axis < shape(node).rank; ++axis) {
      if (!shape(node)[axis].is_static()) return axis;
    }
    return none;
  }

  /// The extent of the row axis, or 0 if there is none.
  Extent rows(int node) const {
    return row_axis(node) == none ? Extent(0) : shape(node)[row_axis(node)];
  }

  Index volume_before_rows(int node) const {
    return shape(node).without(~all_axes(row_axis(node))).largest_volume();
  }

  bool follow(int at) {
    const Node& node = graph_.nodes[at];
    if (shape(at).volume().degree > 1 || rows(at).fixed != 0) return false;
    if (node.op->kind == OpKind::leaf) {
      fact(at).repeats = row_axis(at) == none ? 0 : 1;
      return row_axis(at) <= 0;
    }
    if (graph_.is<ops::Trip>(at)) return graph_.attributes(at).integers("trips")[0].is_static();
    fact(at).is_positional =
        graph_.is<ops::Length>(at) || (graph_.is<ops::Iota>(at) && row_axis(at) != none);
    for (int i = 0; i < node.arity; ++i) {
      if (!read(at, i)) return false;
    }
    return true;
  }

  bool read(int at, int i) {
    const int x = graph_.input(at, i);
    const OpKind kind = graph_.nodes[at].op->kind;
    const bool addresses =
        graph_.is<ops::Take>(at) || graph_.is<ops::AddAt>(at) || graph_.is<ops::Put>(at);
    if (addresses && i == 1 && fact(x).is_positional) {
      // Such offsets stay in their row, unless an index of the user's went into them. That would
      // have been checked against n, and refused below.
      const int base = graph_.input(at, 0);
      if (rows(base) != rows(x) || row_axis(base) != row_axis(x) ||
          shape(base).rank != shape(x).rank || fact(base).repeats > 1)
        return false;
    } else if (fact(x).is_positional) {
      if (kind != OpKind::view && !graph_.is<ops::Add>(at) && !graph_.is<ops::Mul>(at))
        return false;
      fact(at).is_positional = true;
    } else if (addresses && i == 1 && row_axis(graph_.input(at, 0)) != none) {
      return false;
    }
    if (graph_.is<ops::Window>(at) || graph_.is<ops::Overwrite>(at)) {
      const int axis = row_axis(graph_.input(at, 0));
      if (axis != none &&
          (row_axis(x) != axis || ops::Grid::in(graph_.attributes(at)).step[axis] != 1))
        return false;
    }
    if (row_axis(x) == none) return true;
    if (graph_.is<ops::Scan>(at)) return fact(x).repeats <= 1;
    if (graph_.is<ops::Reshape>(at)) return follow_reshape(at, x);
    if (kind == OpKind::host || rows(x) != rows(at)) return false;
    if (graph_.is<ops::Convolve>(at) && (row_axis(x) != 0 || row_axis(at) != 0)) return false;
    // A loop's values cannot be traced back to their start, so each must hold the rows in order.
    const Index repeats =
        kind == OpKind::loop ? std::max<Index>(fact(x).repeats, 1) : fact(x).repeats;
    if (repeats != 0 && fact(at).repeats != 0 && repeats != fact(at).repeats) return false;
    fact(at).repeats = std::max(fact(at).repeats, repeats);
    return true;
  }

  bool follow_reshape(int at, int x) {
    if (row_axis(at) == none) return false;
    const Index runs = volume_before_rows(x) * std::max<Index>(fact(x).repeats, 1);
    const Index before = volume_before_rows(at);
    if (runs == 0 || before == 0 || runs % before != 0) return false;
    fact(at).repeats = runs / before;
    return rows(at).scale % fact(at).repeats == 0;
  }

  const ValueGraph& graph_;
  std::vector<Fact> facts_;
};

}  // namespace tenon::detail
