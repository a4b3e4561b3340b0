#pragma once

#include <utility>

#include <tenon/passes/rewrite/simplify.hpp>

namespace TENON_NAMESPACE::detail {

/// Finds the loops whose trips do not depend on one another, but through sums, and that can run as
/// ops on a batch: those of vmap, of Jacobians, and of their gradients.
class BatchableLoops {
 public:
  /// For each node of such a loop's body, its Trip, or else `none`.
  Vector<int> trip_of;

  constexpr explicit BatchableLoops(const ValueGraph& graph)
      : trip_of(graph.nodes.size(), none), graph_(graph), uses_(count_uses(graph)) {
    const Scopes scopes(graph, uses_);
    Vector<Needs> needs(graph.nodes.size(), {});  // by Trip
    for (int at = 0; at < graph.nodes.size(); ++at) {
      if (uses_[at] == 0) continue;
      for (const int trip : scopes.trips_of(at)) note(at, trip, scopes, needs[trip]);
      if (graph.is<ops::Stacked>(at)) needs[graph.input(graph.input(at, 1), 0)].allow(graph, at);
      if (graph.is<ops::Scan>(at) && !only_sums(at)) needs[graph.input(at, 0)].is_serial = true;
    }
    for (int at = 0; at < graph.nodes.size(); ++at) {
      for (const int trip : scopes.trips_of(at)) {
        if (!needs[trip].is_serial && needs[trip].elements <= needs[trip].room) trip_of[at] = trip;
      }
    }
  }

  constexpr bool any() const {
    bool found = false;
    for (const int trip : trip_of) found = found || trip != none;
    return found;
  }

 private:
  /// A batch holds every trip's values at once. None may be larger than 2^22 elements, or than
  /// what the loop reads or writes anyway.
  struct Needs {
    bool is_serial = false;
    Index elements = 0;
    Index room = Index{1} << 22;

    constexpr void allow(const ValueGraph& graph, int node) {
      const Index volume = graph.type(node).shape.largest_volume();
      if (volume > room) room = volume;
    }
  };

  constexpr void note(int at, int trip, const Scopes& scopes, Needs& needs) const {
    const Shape& shape = graph_.type(at).shape;
    if (needs.is_serial || shape.rank == max_rank || !has_rule(at, trip, scopes)) {
      needs.is_serial = true;
      return;
    }
    const Shape batch = ops::with_axis(shape, 0, graph_.attributes(trip).integers("trips")[0]);
    needs.is_serial = !shape_fault(batch).empty() || !batch.volume().is_valid();
    if (graph_.is<ops::Row>(at)) needs.allow(graph_, graph_.input(at, 0));
    if (!needs.is_serial && batch.largest_volume() > needs.elements) {
      needs.elements = batch.largest_volume();
    }
  }

  constexpr bool has_rule(int at, int trip, const Scopes& scopes) const {
    const OpKind kind = graph_.nodes[at].op->kind;
    if (kind == OpKind::loop) {
      return at == trip || ((graph_.is<ops::Row>(at) || graph_.is<ops::Carry>(at)) &&
                            graph_.input(at, 1) == trip);
    }
    if (!graph_.is<ops::Convolve>(at)) return kind != OpKind::host;
    const Convolution::Part result = ops::Convolve::result(graph_.attributes(at));
    return result != Convolution::filter &&
           !scopes.varies(graph_.input(at, result == Convolution::image ? 0 : 1), trip);
  }

  /// Whether each carry is a floating sum, whose partial values nothing reads.
  constexpr bool only_sums(int scan) const {
    for (const auto& [first, carry, next] : ops::ScanParts(graph_, scan).carries) {
      if (!graph_.is<ops::Add>(next) || uses_[next] != 1 ||
          !is_floating(graph_.type(next).element) ||
          (graph_.input(next, 0) == carry) == (graph_.input(next, 1) == carry)) {
        return false;
      }
      int readers = 2;
      for (int at = scan + 1; at < uses_.size(); ++at) {
        if (uses_[at] > 0 && graph_.is<ops::Final>(at) && graph_.input(at, 0) == carry) ++readers;
      }
      if (uses_[carry] != readers) return false;
    }
    return true;
  }

  const ValueGraph& graph_;
  Vector<int> uses_;
};

/// Gives each value of those loops a first axis, with a position for each trip.
template <class Graph = ValueGraph>
class Vectorizer final : Rewriter {
 public:
  constexpr Vectorizer(Graph&& old, Vector<int> trip_of)
      : Rewriter(std::move(old)), trip_of_(std::move(trip_of)) {}
  constexpr ~Vectorizer() {}  // NOLINT(modernize-use-equals-default)

  constexpr Graph run() {
    return rewrite_live_nodes([this](int at) {
      const int scan = ops::is_exit(from, at) ? from.input(at, 1) : at;
      const int trip = trip_of_[from.is<ops::Scan>(scan) ? from.input(scan, 0) : at];
      if (trip == none) return carry(translate(at));
      if (from.is<ops::Scan>(at) || from.is<ops::Carry>(at) || is_next_sum(at)) return none;
      trips_ = attributes_of(trip).integers("trips")[0];
      return (scan == at ? batched(at) : exit(at)).node();
    });
  }

 private:
  constexpr Symbol copy_of(int old) { return {*this, copies[old]}; }
  constexpr Shape shape_of(int old) const { return graph.tables.types[from.nodes[old].type].shape; }
  constexpr Shape batch_shape(int old) const { return ops::with_axis(shape_of(old), 0, trips_); }
  constexpr const Attributes& attributes_of(int old) const {
    return graph.tables.attributes[from.nodes[old].attributes];
  }

  constexpr bool is_next_sum(int at) const {
    const auto is_own_carry = [&](int x) { return from.is<ops::Carry>(x) && trip_of_[x] != none; };
    return from.is<ops::Add>(at) &&
           (is_own_carry(from.input(at, 0)) || is_own_carry(from.input(at, 1)));
  }

  /// A value that broadcasts as it did against values of this rank.
  constexpr Symbol aligned(int old, int rank) {
    if (trip_of_[old] == none) return copy_of(old);
    Shape shape = shape_of(old);
    while (shape.rank < rank) shape = ops::with_axis(shape, 0, 1);
    return ops::reshaped(copy_of(old), ops::with_axis(shape, 0, trips_));
  }

  /// A value at every trip, even if it is the same at all.
  constexpr Symbol whole(int old) { return ops::broadcasted(copy_of(old), batch_shape(old)); }

  static constexpr Symbol moved(Symbol x, int from_axis, int to_axis) {
    ops::Transpose::Order order{x.rank(), {}};
    for (int axis = 0, other = 0; axis < x.rank(); ++axis) {
      if (other == from_axis) ++other;
      order.from[axis] = axis == to_axis ? from_axis : other++;
    }
    return ops::permuted(x, order);
  }

  constexpr Symbol exit(int at) {
    const int value = from.input(at, 0);
    if (from.is<ops::Stacked>(at)) {
      return moved(whole(value), 0,
                   wrap_axis(attributes_of(at).integer("axis"), shape_of(at).rank));
    }
    const int scan = from.input(at, 1);
    const auto count = int(attributes_of(scan).integer("carries"));
    int k = 1;
    while (from.input(scan, count + k) != value) ++k;
    const int next = from.input(scan, 2 * count + k);
    const int term = from.input(next, from.input(next, 0) == value ? 1 : 0);
    const Symbol terms = ops::broadcasted(aligned(term, shape_of(at).rank), batch_shape(at));
    return copy_of(from.input(scan, k)) + ops::summed_to(terms, shape_of(at));
  }

  constexpr Symbol batched(int at) {
    const Node& node = from.nodes[at];
    const Shape shape = batch_shape(at);
    if (node.arity == 0) return source<ops::Iota>(*this, {ElementType::int64, shape});
    const int x = from.input(at, 0);
    if (node.op->kind == OpKind::elementwise) {
      int inputs[3]{};
      for (int i = 0; i < node.arity; ++i) {
        inputs[i] = aligned(from.input(at, i), shape.rank - 1).node();
      }
      return {*this, apply(*node.op, inputs, node.arity, node.attributes)};
    }
    if (node.op->kind == OpKind::reduction) {
      const Attributes over{{"over", ops::Reduction::axes(attributes_of(at)) << 1}};
      return {*this, apply(*node.op, &copies[x], 1, intern(over))};
    }
    if (from.is<ops::Row>(at)) {
      const int axis = wrap_axis(attributes_of(at).integer("axis"), shape.rank);
      return ops::broadcasted(moved(copy_of(x), axis, 0), shape);
    }
    if (from.is<ops::Reshape>(at)) return ops::reshaped(copy_of(x), shape);
    if (from.is<ops::BroadcastTo>(at)) return ops::broadcasted(aligned(x, shape.rank - 1), shape);
    if (from.is<ops::Transpose>(at)) return transposed(at);
    if (from.is<ops::Window>(at)) return ops::window(copy_of(x), grid_of(at), shape);
    if (from.is<ops::Gemm>(at)) return product(at);
    if (from.is<ops::Convolve>(at)) return convolution(at);
    return addressing(at);
  }

  constexpr ops::Grid grid_of(int at) const {
    const ops::Grid grid = ops::Grid::in(attributes_of(at));
    return {ops::with_axis(grid.start, 0, 0), ops::with_axis(grid.step, 0, 1)};
  }

  constexpr Symbol transposed(int at) {
    const auto own = ops::Transpose::order(attributes_of(at), shape_of(at).rank);
    ops::Transpose::Order order{own.rank + 1, {}};
    for (int axis = 0; axis < own.rank; ++axis) order.from[axis + 1] = own.from[axis] + 1;
    return ops::permuted(copy_of(from.input(at, 0)), order);
  }

  /// Against one matrix, a batch of rows or of columns makes one product.
  constexpr Symbol product(int at) {
    const Shape shape = shape_of(at);
    const Symbol a = aligned(from.input(at, 0), shape.rank);
    const Symbol b = aligned(from.input(at, 1), shape.rank);
    if (a.rank() > 2 || shape[shape.rank - 1] != 1) return matmul(a, b);
    return ops::matrix_transposed(matmul(ops::matrix_transposed(b), ops::matrix_transposed(a)));
  }

  constexpr Symbol convolution(int at) {
    const Convolution::Part result = ops::Convolve::result(attributes_of(at));
    const auto as_one_batch = [&](int old) {
      Shape shape = shape_of(old);
      shape[0] = shape[0] * trips_;
      return shape;
    };
    const auto operand = [&](int i) {
      const int x = from.input(at, i);
      return trip_of_[x] == none ? copy_of(x) : ops::reshaped(copy_of(x), as_one_batch(x));
    };
    const Sliding sliding = ops::Convolve::sliding(attributes_of(at));
    const Symbol first = operand(0);
    return ops::reshaped(ops::convolved(result, as_one_batch(at), sliding, first, operand(1)),
                         batch_shape(at));
  }

  /// overwrite, take, add_at and put.
  constexpr Symbol addressing(int at) {
    const int base = from.input(at, 0);
    const int second = from.input(at, 1);
    if (from.is<ops::Take>(at) && trip_of_[base] == none) {
      return emit<ops::Take>(copy_of(base), copy_of(second));
    }
    const Symbol memory =
        from.is<ops::Uninitialized>(base)
            ? source<ops::Uninitialized>(*this, {copy_of(base).element_type(), batch_shape(base)})
            : whole(base);
    Symbol places = whole(second);
    if (from.is<ops::Overwrite>(at)) return ops::overwritten(memory, grid_of(at), places);
    const Symbol trip = ops::index_along(*this, places.shape(), 1);
    places = places + trip * length_of(*this, shape_of(base).volume());
    if (from.is<ops::Take>(at)) return emit<ops::Take>(memory, places);
    const int inputs[] = {memory.node(), places.node(),
                          aligned(from.input(at, 2), shape_of(second).rank).node()};
    return {*this, apply(*from.nodes[at].op, inputs, 3, no_attributes)};
  }

  Vector<int> trip_of_;
  Extent trips_ = 0;  // of the loop that the present node is in
};

/// Turns the loops that can be into ops on a batch, from the innermost outwards.
constexpr ValueGraph vectorize(ValueGraph graph) {
  while (graph.tables.has_loops && !graph.rejected()) {
    const BatchableLoops loops(graph);
    if (!loops.any()) break;
    graph.tables.has_loops = false;
    graph = simplify(Vectorizer(std::move(graph), loops.trip_of).run());
  }
  return graph;
}

}  // namespace TENON_NAMESPACE::detail
