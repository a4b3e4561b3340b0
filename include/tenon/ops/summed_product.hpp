#pragma once

#include <tenon/ops/elementwise.hpp>
#include <tenon/ops/reduce.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// `a` [m, k] times the transpose of `rows` [n, k], as [m, n, 1...]. Nothing fuses across a
/// reshape, so rows that were joined from groups, as by `dequantize`, are summed in those groups.
constexpr Symbol summed_along_rows(Symbol a, Symbol rows) {
  Builder& builder = a.builder();
  if (builder.graph.is<Reshape>(rows.node())) {
    const Symbol groups(builder, builder.graph.input(rows.node(), 0));
    const int rank = groups.rank();
    if (rank > 1 && rank < max_rank && groups.shape()[0] == rows.shape()[0]) rows = groups;
  }
  Shape shape = Shape::of({a.shape()[0], 1});
  for (int axis = 1; axis < rows.rank(); ++axis) shape.push(rows.shape()[axis]);
  return reduced<ReduceSum>(reshaped(a, shape) * rows, all_axes(shape.rank) & ~all_axes(2));
}

/// The matmul of `a` [..., m, k] and `b` [..., k, n], whose result has this `shape`, as a sum of
/// elementwise products. That is a loop kernel, which needs no scratch. If m is 1, what computes
/// `b` fuses into it, so weights of 8 bits are widened in registers.
constexpr Symbol summed_product(Symbol a, Symbol b, const Shape& shape) {
  Builder& builder = a.builder();
  if (shape.rank == max_rank) {
    builder.graph.reject(Text("matmul: in a StaticPlan a product has at most 5 axes"));
    return broadcasted(constant_of(builder, 0, a.element_type()), shape);
  }
  if (shape.rank == 2 && builder.graph.is<Transpose>(b.node())) {
    return reshaped(summed_along_rows(a, matrix_transposed(b)), shape);
  }
  const Symbol right = b.rank() == 2 ? b : unsqueezed(b, b.rank() - 2);
  const Symbol terms = unsqueezed(a, a.rank()) * right;
  return reshaped(reduced<ReduceSum>(terms, 1 << (shape.rank - 1)), shape);
}

}  // namespace TENON_NAMESPACE::detail::ops
