#pragma once

#include <cstddef>
#include <string_view>

#include <tenon/core/name.hpp>
#include <tenon/import/mxnet/node.hpp>

// MXNet's reductions and matrix products.
namespace TENON_NAMESPACE::detail::importing::mx {

inline Symbol reduced(Node& node, std::string_view op, Symbol x) {
  AxisSet named = 0;
  for (const Extent& axis : node.integers("axis")) named |= 1 << Node::checked_axis(axis.fixed, x);
  const bool exclude = node.flag("exclude");
  const bool keepdims = node.flag("keepdims");
  Extents axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (named == 0 || contains(named, axis) != exclude) axes.emplace_back(axis);
  }
  if (axes.empty()) return x;
  const Symbol y = apply(op, {x}, {{"axes", axes}, {"keepdim", keepdims}});
  return at_least_vector(cast_to(y, x.element_type()));
}

template <Name Op>
Symbol reduction(Node& node) {
  return reduced(node, Op, node[0]);
}

inline Symbol vector_norm(Node& node) {
  if (node.choice("ord", {"2", "1"}) == "1") return reduced(node, "sum", abs(node[0]));
  return reduced(node, "norm", node[0]);
}

/// Sums over the last axis of one and the first of the other. "Transposed" means the far end.
inline Symbol dot(Node& node) {
  Extents shape;
  const auto as_matrix = [&](Symbol x, bool summed_first) {
    require(x.rank() > 0, "an operand cannot be a scalar");
    const int summed = summed_first ? 0 : x.rank() - 1;
    for (const Extent& extent : x.shape().without(1 << summed)) shape.push_back(extent);
    if (x.rank() == 2) return x;
    const Extent length = x.shape()[summed];
    return reshape_to(x, summed_first ? Extents{length, -1} : Extents{-1, length});
  };
  const bool transpose_a = node.flag("transpose_a");
  const bool transpose_b = node.flag("transpose_b");
  const Symbol a = swap_axes(as_matrix(node[0], transpose_a), 0, transpose_a ? 1 : 0);
  const Symbol b = swap_axes(as_matrix(node[1], !transpose_b), 0, transpose_b ? 1 : 0);
  return at_least_vector(reshape_to(matmul(a, b), shape));
}

inline Symbol batch_dot(Node& node) {
  const auto operand = [&](std::size_t i, std::string_view transposed) {
    require(node[i].rank() >= 3, "an operand must be a batch of matrices; got ", node[i].shape());
    return swap_axes(node[i], -1, node.flag(transposed) ? -2 : -1);
  };
  const Symbol a = operand(0, "transpose_a");
  return matmul(a, operand(1, "transpose_b"));
}

inline constexpr Rule reduction_rules[] = {
    {"sum sum_axis", reduction<"sum">},
    {"mean", reduction<"mean">},
    {"max max_axis", reduction<"max">},
    {"min min_axis", reduction<"min">},
    {"argmax", reduction<"argmax">},
    {"argmin", reduction<"argmin">},
    {"norm", vector_norm},
    {"dot", dot},
    {"batch_dot", batch_dot},
};

}  // namespace TENON_NAMESPACE::detail::importing::mx
