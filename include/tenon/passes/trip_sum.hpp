#pragma once

#include <tenon/ops/loop.hpp>
#include <tenon/ops/matmul.hpp>

namespace tenon::detail {

/// The sum of a value over all trips of a loop that is being written.
///
/// Most terms are added up in a carry. A product of two matrices that both vary, as the gradient of
/// a recurrent weight is, waits instead: its factors are stacked, and multiplied once after the
/// loop.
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
      products_.push(graph.input(rest, 1));
      rest = graph.input(rest, 0);
    }
    if (can_wait(loop, rest, type)) {
      products_.push(rest);
    } else {
      const Symbol total = loop.carry(ops::zeros_like(value));
      loop.pass_on(total + Symbol(builder, rest));
      carry_ = total.node();
    }
  }

  constexpr Symbol after(Symbol scan) const {
    const bool carried = carry_ != none;
    Symbol total = carried ? emit<ops::Final>(Symbol(scan.builder(), carry_), scan)
                           : joint_product(products_[0], scan);
    for (int i = carried ? 0 : 1; i < products_.size(); ++i) {
      total = total + joint_product(products_[i], scan);
    }
    return total;
  }

 private:
  static constexpr bool can_wait(const ops::LoopWriter& loop, int term, int type) {
    const ValueGraph& graph = loop.trip().builder().graph;
    if (graph.nodes[term].type != type || graph.type(term).shape.rank != 2) return false;
    if (graph.is<ops::Transpose>(term)) term = graph.input(term, 0);
    if (!graph.is<ops::Gemm>(term)) return false;
    for (int i = 0; i < 2; ++i) {
      int factor = graph.input(term, i);
      while (graph.nodes[factor].op->kind == OpKind::view) factor = graph.input(factor, 0);
      if (factor < loop.trip().node()) return false;
    }
    return loop.trips().is_static() || graph.type(graph.input(term, 0)).shape[1].is_static();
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
    const Extent trips = all.shape()[axis];
    shape[axis] = trips.is_static() ? shape[axis] * trips.fixed : trips * shape[axis].fixed;
    return ops::reshaped(all, shape);
  }

  static constexpr Symbol joint_product(int term, Symbol scan) {
    const ValueGraph& graph = scan.builder().graph;
    if (graph.is<ops::Transpose>(term)) {
      return ops::matrix_transposed(joint_product(graph.input(term, 0), scan));
    }
    const Symbol left = joined(graph.input(term, 0), scan, 1);
    return emit<ops::Gemm>(left, joined(graph.input(term, 1), scan, 0));
  }

  Vector<int> products_;
  int carry_ = none;
};

}  // namespace tenon::detail
