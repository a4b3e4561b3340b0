#pragma once

#include <tenon/ops/gather.hpp>
#include <tenon/ops/loop.hpp>
#include <tenon/ops/matmul.hpp>

namespace TENON_NAMESPACE::detail {

/// The sum of a value over all trips of a loop that is being written.
///
/// Most terms are added up in a carry. A product of two matrices that both vary, as the gradient of
/// a recurrent weight is, waits instead: its factors are stacked, and multiplied once after the
/// loop. So does a term that is zero but for a few elements, as the gradient of an embedding is.
class TripSum {
 public:
  constexpr TripSum() = default;

  constexpr TripSum(ops::LoopWriter& loop, Symbol value) {
    Builder& builder = value.builder();
    const ValueGraph& graph = builder.graph;
    const int type = graph.nodes[value.node()].type;
    loop.keep(value);
    int rest = value.node();
    while (graph.is<ops::Add>(rest) && graph.nodes[graph.input(rest, 0)].type == type &&
           can_wait(loop, graph.input(rest, 1), type)) {
      waiting_.push(graph.input(rest, 1));
      rest = graph.input(rest, 0);
    }
    if (can_wait(loop, rest, type)) {
      waiting_.push(rest);
    } else {
      const Symbol total = loop.carry(ops::zeros_like(value));
      loop.pass_on(total + Symbol(builder, rest));
      carry_ = total.node();
    }
  }

  constexpr Symbol after(Symbol scan) const {
    const bool carried = carry_ != none;
    Symbol total =
        carried ? emit<ops::Final>(Symbol(scan.builder(), carry_), scan) : joint(waiting_[0], scan);
    for (int i = carried ? 0 : 1; i < waiting_.size(); ++i) {
      total = total + joint(waiting_[i], scan);
    }
    return total;
  }

 private:
  static constexpr bool can_wait(const ops::LoopWriter& loop, int term, int type) {
    const ValueGraph& graph = loop.trip().builder().graph;
    return graph.nodes[term].type == type && (is_sparse(graph, term) || is_product(loop, term));
  }

  static constexpr bool is_sparse(const ValueGraph& graph, int term) {
    if (!graph.is<ops::AddAt>(term) || !graph.is<ops::BroadcastTo>(graph.input(term, 0)))
      return false;
    const int fill = graph.input(graph.input(term, 0), 0);
    const Shape& offsets = graph.type(graph.input(term, 1)).shape;
    return graph.is<ops::Constant>(fill) && graph.attributes(fill).element(0) == 0 &&
           offsets == graph.type(graph.input(term, 2)).shape && offsets.rank < max_rank &&
           offsets.largest_volume() < graph.type(term).shape.largest_volume();
  }

  static constexpr bool is_product(const ops::LoopWriter& loop, int term) {
    const ValueGraph& graph = loop.trip().builder().graph;
    if (graph.type(term).shape.rank != 2) return false;
    if (graph.is<ops::Transpose>(term)) term = graph.input(term, 0);
    if (!graph.is<ops::Gemm>(term)) return false;
    for (int i = 0; i < 2; ++i) {
      int factor = graph.input(term, i);
      while (graph.nodes[factor].op->kind == OpKind::view) factor = graph.input(factor, 0);
      if (factor < loop.trip().node()) return false;
    }
    return (loop.trips() * graph.type(graph.input(term, 0)).shape[1]).is_valid();
  }

  /// A matrix of the body at every trip, joined along `axis`.
  static constexpr Symbol joined(int matrix, Symbol scan, int axis) {
    Builder& builder = scan.builder();
    const ValueGraph& graph = builder.graph;
    if (graph.is<ops::Transpose>(matrix) && axis == 1) {
      return ops::matrix_transposed(joined(graph.input(matrix, 0), scan, 0));
    }
    Shape shape = graph.type(matrix).shape;
    if (graph.is<ops::Reshape>(matrix) && axis == 0 &&
        graph.type(graph.input(matrix, 0)).shape.rank < max_rank) {
      matrix = graph.input(matrix, 0);
    }
    const Symbol all = ops::stacked({builder, matrix}, scan, axis);
    shape[axis] = shape[axis] * all.shape()[axis];
    return ops::reshaped(all, shape);
  }

  /// The sum of a waiting term over all trips.
  static constexpr Symbol joint(int term, Symbol scan) {
    Builder& builder = scan.builder();
    const ValueGraph& graph = builder.graph;
    if (graph.is<ops::AddAt>(term)) {
      const Symbol offsets = ops::stacked({builder, graph.input(term, 1)}, scan, 0);
      const Symbol values = ops::stacked({builder, graph.input(term, 2)}, scan, 0);
      return emit<ops::AddAt>(ops::zeros_like({builder, term}), offsets, values);
    }
    if (graph.is<ops::Transpose>(term)) {
      return ops::matrix_transposed(joint(graph.input(term, 0), scan));
    }
    const Symbol left = joined(graph.input(term, 0), scan, 1);
    return emit<ops::Gemm>(left, joined(graph.input(term, 1), scan, 0));
  }

  Vector<int> waiting_;
  int carry_ = none;
};

}  // namespace TENON_NAMESPACE::detail
