#pragma once

#include <cstddef>

#include <tenon/ops/registry.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// The axes of a node's operand along which it combines or reorders elements, or heeds their
/// positions, where the shape of its result may not show that. None can hold a batch that ranks
/// share.
constexpr AxisSet coupled_axes(const ValueGraph& graph, int at, int operand) {
  const Hash op = graph.nodes[at].op->id;
  const Attributes& attributes = graph.attributes(at);
  const int rank = graph.type(graph.input(at, operand)).shape.rank;
  const auto is_among = [op](auto list) { return list.index_of(op) != none; };
  const auto last = [rank](int count) {
    return count > rank ? all_axes(rank) : all_axes(rank) & ~all_axes(rank - count);
  };
  const auto named = [&](Index otherwise, int axes) {
    return 1 << wrap_axis(attributes.integer("axis", otherwise), axes);
  };

  if (is_among(OpList<ScaledDotProductAttention, AttentionWithDropout, AttentionWeights>{})) {
    return operand == 1 ? last(2) : 0;
  }
  if (operand != 0) return 0;
  if (is_among(OpList<Softmax, LogSoftmax, SafeSoftmax, Sort, Argsort, TopK>{})) {
    return named(-1, rank);
  }
  if (is_among(OpList<Cumsum, Cumprod>{})) return named(0, rank);
  if (op == op_id<FourierTransform<FourierKind::from_real>>) return named(-1, rank);
  if (is_among(FourierOps{})) return named(-1, rank - 1);
  if (is_among(OpList<Flip, Roll>{})) return axis_set(attributes.integers("axes"), rank);
  if (is_among(OpList<Triangle<false>, Triangle<true>>{})) return last(2);
  if (is_among(OpList<LayerNorm, RmsNorm>{})) {
    return last(graph.nodes[at].arity > 1 ? graph.type(graph.input(at, 1)).shape.rank : 1);
  }
  if (op == op_id<Positions>) return last(1);
  if (op == op_id<CrossEntropy>) return 1 << CrossEntropy::class_axis(rank);
  if (is_among(OpList<GroupNorm, InstanceNorm, Interpolate>{}) || is_among(ConvolutionOps{}) ||
      is_among(AdaptivePoolingOps{}) || (is_among(PoolingOps{}) && op != op_id<Flatten>)) {
    return last(rank - 1);
  }
  AxisSet padded = 0;
  if (op == op_id<Pad>) {
    const auto widths = attributes.integers("widths");
    for (int i = 0; i < widths.size(); ++i) {
      if (widths[i] != 0) padded |= 1 << (rank - 1 - i / 2);
    }
  }
  return padded;
}

}  // namespace TENON_NAMESPACE::detail::ops
