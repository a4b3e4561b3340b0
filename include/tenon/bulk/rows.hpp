#pragma once

#include <vector>

#include <tenon/ops/registry.hpp>

namespace TENON_NAMESPACE::detail {

/// Decides whether the results for a batch are those for its parts, laid end to end. It reads a
/// graph of primitives, and follows the size of the rows from the first axis of the inputs to that
/// of the outputs. It may refuse a graph whose rows are independent, and accepts none whose rows
/// are not.
class RowAnalysis {
 public:
  /// Tries each size that is on an axis of an input, those on first axes first.
  explicit RowAnalysis(const ValueGraph& graph) : graph_(graph) {
    std::vector<Extent> sizes;
    for (int axis = 0; axis < max_rank; ++axis) {
      for (int at = 0; at < graph.nodes.size(); ++at) {
        if (graph.nodes[at].op->kind != OpKind::leaf || shape(at)[axis].size_name().empty())
          continue;
        const Extent size = shape(at)[axis].with(0, 1);
        if (std::ranges::count(sizes, size) == 0) sizes.push_back(size);
      }
    }
    const auto splits = [this](const Extent& size) { return try_rows(size).empty(); };
    const auto found = std::ranges::find_if(sizes, splits);
    if (found == sizes.end()) obstacle_ = try_rows(sizes.empty() ? 0 : sizes.front());
  }

  /// The size that counts rows, or 0 if the inputs have none.
  const Extent& rows() const { return rows_; }

  /// Why the rows cannot be split, or nothing if they can.
  const Text& obstacle() const { return obstacle_; }

 private:
  Text try_rows(const Extent& size) {
    rows_ = size;
    facts_.assign(std::size_t(graph_.nodes.size()), {});
    if (rows_.is_static()) return Text("it has no upto<N> axis");
    if (!graph_.updates.empty()) {
      return concatenate("it writes the variable '", graph_.name(graph_.updates[0].variable), "'");
    }
    if (graph_.tables.sizes.least(rows_.size_name()) > 1)
      return Text("it needs several rows at once");
    for (const Condition& condition : graph_.tables.sizes.conditions) {
      if (!has_rows(condition.left) && !has_rows(condition.right)) continue;
      return concatenate("it ties the number of rows to another length, in ", condition.op);
    }
    const Vector<int> uses = count_uses(graph_);
    for (int at = 0; at < graph_.nodes.size(); ++at) {
      const bool is_leaf = graph_.nodes[at].op->kind == OpKind::leaf;
      if ((uses[at] == 0 && !is_leaf) || follow(at)) continue;
      if (is_leaf) return concatenate("the rows of '", graph_.name(at), "' are not its first axis");
      return concatenate("it mixes rows, in ", graph_.op_name(at), " to ", graph_.type(at));
    }
    for (int i = 0; i < graph_.outputs.size(); ++i) {
      const int output = graph_.outputs[i];
      if (fact(output).is_positional || is_repeated(output) || row_axis(output) > 0) {
        return concatenate("output ", i, " is not one row for each row of the inputs");
      }
    }
    return {};
  }

  struct Fact {
    /// How often the row axis runs through all rows: once, or more after a reshape has merged it
    /// with an axis before it. 0 if the rows are all alike, or there are none.
    Extent repeats = 0;
    /// Its values depend on the number of rows or on a row's number, as the offsets of a gather do.
    bool is_positional = false;
  };

  Fact& fact(int node) { return facts_[std::size_t(node)]; }
  const Shape& shape(int node) const { return graph_.type(node).shape; }

  bool is_repeated(int node) { return fact(node).repeats != 0 && fact(node).repeats != 1; }
  Extent at_least_once(int node) { return fact(node).repeats == 0 ? 1 : fact(node).repeats; }

  bool has_rows(const Extent& length) const {
    if (length.id == 0) return !length.is_static() && rows_.id == 0;
    FormulaReader reader{length.formula};
    reader.sum();
    return std::ranges::count(reader.sizes, rows_.size_name(), &Polynomial::Factor::left) > 0;
  }

  /// Whether `length` is `part` times something that does not depend on the rows.
  bool is_multiple(const Extent& length, const Extent& part) const {
    const Extent times = length / part;
    return times.is_valid() && !has_rows(times) && times * part == length;
  }

  int row_axis(int node) const {
    for (int axis = 0; axis < shape(node).rank; ++axis) {
      if (has_rows(shape(node)[axis])) return axis;
    }
    return none;
  }

  /// The extent of the row axis, or 0 if there is none.
  Extent rows(int node) const {
    return row_axis(node) == none ? Extent(0) : shape(node)[row_axis(node)];
  }

  Extent volume_before_rows(int node) const {
    return shape(node).without(~all_axes(row_axis(node))).volume();
  }

  bool follow(int at) {
    const Node& node = graph_.nodes[at];
    const auto row_axes =
        std::ranges::count_if(shape(at), [this](const Extent& length) { return has_rows(length); });
    if (row_axes > 1 || (row_axes == 1 && !is_multiple(rows(at), rows_))) return false;
    if (node.op->kind == OpKind::leaf) {
      fact(at).repeats = row_axis(at) == none ? 0 : 1;
      return row_axis(at) <= 0;
    }
    if (graph_.is<ops::Trip>(at)) return !has_rows(graph_.attributes(at).integers("trips")[0]);
    fact(at).is_positional =
        (graph_.is<ops::Length>(at) && has_rows(graph_.attributes(at).integers("extent")[0])) ||
        (graph_.is<ops::Iota>(at) && row_axis(at) != none);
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
      // have been checked against the number of rows, and refused below.
      const int base = graph_.input(at, 0);
      if (rows(base) != rows(x) || row_axis(base) != row_axis(x) ||
          shape(base).rank != shape(x).rank || is_repeated(base))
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
      const ops::Grid grid = ops::Grid::in(graph_.attributes(at));
      if (axis != none && (row_axis(x) != axis || grid.step[axis] != 1)) return false;
      if (std::ranges::any_of(grid.start, [this](const Extent& start) { return has_rows(start); }))
        return false;
    }
    if (row_axis(x) == none) return true;
    if (graph_.is<ops::Scan>(at)) return !is_repeated(x);
    if (graph_.is<ops::Reshape>(at)) return follow_reshape(at, x);
    if (kind == OpKind::host || rows(x) != rows(at)) return false;
    if (graph_.is<ops::Convolve>(at) && (row_axis(x) != 0 || row_axis(at) != 0)) return false;
    // A loop's values cannot be traced back to their start, so each must hold the rows in order.
    const Extent repeats = kind == OpKind::loop ? at_least_once(x) : fact(x).repeats;
    if (repeats != 0 && fact(at).repeats != 0 && repeats != fact(at).repeats) return false;
    if (repeats != 0) fact(at).repeats = repeats;
    return true;
  }

  bool follow_reshape(int at, int x) {
    if (row_axis(at) == none) return false;
    const Extent runs = volume_before_rows(x) * at_least_once(x);
    if (runs == 0 || !is_multiple(runs, volume_before_rows(at))) return false;
    fact(at).repeats = runs / volume_before_rows(at);
    return is_multiple(rows(at), rows_ * fact(at).repeats);
  }

  const ValueGraph& graph_;
  std::vector<Fact> facts_;
  Extent rows_ = 0;
  Text obstacle_;
};

}  // namespace TENON_NAMESPACE::detail
