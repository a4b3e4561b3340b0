#pragma once

#include <utility>

#include <tenon/passes/rewrite/simplify.hpp>

namespace TENON_NAMESPACE::detail {

/// Finds the small convolutions along one axis, and the histories of those that stream. A stream's
/// convolution reads `concat(history, block)`, whose last samples are the next history.
template <class Graph = ValueGraph>
class SmallConvolutions {
 public:
  struct Found {
    bool is_small = false;
    int block = none;  // these two are none unless it streams
    int history = none;
  };

  Vector<Found> found;  // by node
  bool has_any = false;

  constexpr explicit SmallConvolutions(const Graph& graph)
      : found(graph.nodes.size(), {}), graph_(graph), uses_(count_uses(graph)) {
    // A history moves on as its convolution runs, so nothing may fail after that.
    bool may_throw = false;
    for (int at = 0; at < graph.nodes.size(); ++at) {
      may_throw |= uses_[at] > 0 && (is<ops::CheckIndex>(at) || graph.nodes[at].op->may_throw);
    }
    bool streams = false;
    for (int at = 0; at < graph.nodes.size(); ++at) {
      found[at].is_small = uses_[at] > 0 && suits(at);
      if (found[at].is_small && !may_throw) find_history(at);
      streams |= found[at].history != none;
    }
    // The blocks of a stream are mostly far shorter than their bound.
    for (int at = 0; at < graph.nodes.size(); ++at) {
      found[at].is_small = found[at].is_small && (streams || multiply_adds(at) <= most_work);
      has_any |= found[at].is_small;
    }
  }

 private:
  static constexpr Index most_weights = Index{1} << 14;
  static constexpr Index most_work = Index{1} << 18;

  template <class Op>
  constexpr bool is(int node) const {
    return graph_.nodes[node].op->id == op_id<Op>;
  }

  constexpr const Shape& filter_of(int at) const { return graph_.type(graph_.input(at, 1)).shape; }

  constexpr Index multiply_adds(int at) const {
    return graph_.type(at).shape.largest_volume() * filter_of(at).without(1).largest_volume();
  }

  constexpr bool suits(int at) const {
    if (!is<ops::Convolve>(at) || graph_.type(at).element != ElementType::float32 ||
        ops::Convolve::result(graph_.attributes(at)) != Convolution::response) {
      return false;
    }
    const Sliding sliding = ops::Convolve::sliding(graph_.attributes(at));
    const Shape& image = graph_.type(graph_.input(at, 0)).shape;
    const Shape& response = graph_.type(at).shape;
    const Index weights = filter_of(at).largest_volume();
    return image[2] == 1 && response[2] == 1 && filter_of(at)[2] == 1 && sliding.stride[1] == 1 &&
           sliding.padding[0] == 0 && sliding.padding[1] == 0 && weights > 0 &&
           weights <= most_weights && image[3] == response[3] + reach_of(at);
  }

  constexpr Index reach_of(int at) const {
    return (filter_of(at)[3].fixed - 1) * ops::Convolve::sliding(graph_.attributes(at)).dilation[1];
  }

  /// What a node reshapes, through nodes that have no other reader.
  constexpr int under_reshapes(int node) const {
    while (is<ops::Reshape>(node) && uses_[node] == 1) node = graph_.input(node, 0);
    return node;
  }

  /// Whether an Overwrite or a Window takes whole rows, from sample `start` on.
  constexpr bool starts_at(int node, const Extent& start) const {
    const ops::Grid grid = ops::Grid::in(graph_.attributes(node));
    ops::Grid wanted = ops::Grid::whole(grid.start);
    wanted.start[wanted.start.rank - 1] = start;
    return grid.start == wanted.start && grid.step == wanted.step;
  }

  constexpr void find_history(int at) {
    const Extent count = graph_.type(at).shape[3];
    const Index past = reach_of(at);
    const int joined = under_reshapes(graph_.input(at, 0));
    if (past == 0 || !is<ops::Overwrite>(joined) || uses_[joined] != 2) return;
    const int half = graph_.input(joined, 0);
    if (!is<ops::Overwrite>(half) || uses_[half] != 1 ||
        !is<ops::Uninitialized>(graph_.input(half, 0))) {
      return;
    }
    const int left = starts_at(half, 0) ? half : joined;
    const int right = left == half ? joined : half;
    const int history = graph_.input(left, 1);
    const int block = graph_.input(right, 1);
    const auto has_rows_of = [&](int node, const Extent& length) {
      Shape shape = graph_.type(joined).shape;
      shape[shape.rank - 1] = length;
      return graph_.type(node).shape == shape;
    };
    if (!starts_at(left, 0) || !starts_at(right, past) || !has_rows_of(joined, count + past) ||
        !has_rows_of(history, past) || !has_rows_of(block, count) ||
        !is<ops::Leaf<Role::state>>(history) || uses_[history] != 1 || !runs_once(at)) {
      return;
    }
    for (const auto& [variable, value] : graph_.updates) {
      if (variable == history && is<ops::Window>(value) && uses_[value] == 1 &&
          graph_.input(value, 0) == joined && starts_at(value, count)) {
        found[at] = {true, block, history};
      }
    }
  }

  /// Its image is outside all loops, since an update reads it.
  constexpr bool runs_once(int at) const {
    int filter = graph_.input(at, 1);
    while (graph_.nodes[filter].op->kind == OpKind::view) filter = graph_.input(filter, 0);
    return !graph_.tables.has_loops || graph_.nodes[filter].op->kind == OpKind::leaf;
  }

  const Graph& graph_;
  Vector<int> uses_;
};

template <class Graph = ValueGraph>
class DirectConvolver final : Rewriter {
  using Found = typename SmallConvolutions<Graph>::Found;

 public:
  constexpr explicit DirectConvolver(Graph&& old) : Rewriter(std::move(old)) {}
  constexpr ~DirectConvolver() {}  // NOLINT(modernize-use-equals-default)

  constexpr Graph run(const Vector<Found>& found) {
    Vector<bool> moves_itself(from.nodes.size(), false);
    for (const Found& each : found) {
      if (each.history != none) moves_itself[each.history] = true;
    }
    for (int at = from.updates.size() - 1; at >= 0; --at) {
      if (moves_itself[from.updates[at].variable]) from.updates.erase(at);
    }
    return rewrite_live_nodes([&](int at) {
      return found[at].is_small ? direct(at, found[at]).node() : carry(translate(at));
    });
  }

 private:
  constexpr Symbol copy_of(int old) { return {*this, copies[old]}; }

  constexpr Symbol direct(int at, const Found& found) {
    const Node& node = from.nodes[at];
    const Symbol image = copy_of(from.input(at, 0));
    const Symbol filter = copy_of(from.input(at, 1));
    const Shape taps = filter.shape();
    Shape shape = image.shape();
    // It sums nothing, and as a map it fuses with its neighbours.
    if (taps[3] == 1 && shape[1] == 1) return image * ops::reshaped(filter, taps.without(2));
    if (found.history == none) return add_op<ops::ConvolveDirectly>(node.attributes, image, filter);
    shape[3] = graph.tables.types[node.type].shape[3];
    return add_op<ops::ConvolveDirectly>(node.attributes,
                                         ops::reshaped(copy_of(found.block), shape), filter,
                                         copy_of(found.history));
  }
};

/// Gives small convolutions to a kernel of the CPU's that has no method to choose.
constexpr ValueGraph convolve_directly(ValueGraph graph) {
  bool convolves = false;
  for (const Node& node : graph.nodes) convolves = convolves || node.op->id == op_id<ops::Convolve>;
  if (!convolves) return graph;
  const SmallConvolutions small(graph);
  if (!small.has_any) return graph;
  return simplify(DirectConvolver(std::move(graph)).run(small.found));
}

}  // namespace TENON_NAMESPACE::detail
