#pragma once

#include <tenon/ops/quantized.hpp>

namespace TENON_NAMESPACE::detail {

/// Whether a node is bfloat16, or is only widened and rearranged from one that is.
constexpr bool is_of_bfloats(const ValueGraph& graph, int node) {
  while (graph.nodes[node].op->kind == OpKind::view) node = graph.input(node, 0);
  if (graph.is<ops::Cast>(node) && !is_half(graph.type(node).element)) node = graph.input(node, 0);
  return graph.type(node).element == ElementType::bfloat16;
}

/// Whether views and elementwise ops make this node from a variable of fewer than 32 bits. Only
/// first operands are followed, which is where Dequantize puts its codes.
constexpr bool widens_variable(const ValueGraph& graph, int node) {
  const auto kind = [&] { return graph.nodes[node].op->kind; };
  while (kind() == OpKind::view || kind() == OpKind::elementwise) node = graph.input(node, 0);
  const ElementType element = graph.type(node).element;
  return kind() == OpKind::leaf && graph.label(node).role != Role::input &&
         (is_half(element) || element == ElementType::uint8 || element == ElementType::int8);
}

/// A matrix `(cast(bytes) - zeros) * scales`, as ONNX has its weights. The zeros are optional.
struct AffineBytes {
  int bytes = none;  // if the node is such
  int zeros = none;
  Shape of_scales{};  // a row or a column, to which the zeros and the scales broadcast

  static constexpr AffineBytes at(const ValueGraph& graph, int node) {
    if (!graph.is<ops::Mul>(node) || !widens_variable(graph, node)) return {};
    const int centred = graph.input(node, 0);
    const int zeros = graph.is<ops::Sub>(centred) ? graph.input(centred, 1) : none;
    const int cast = zeros == none ? centred : graph.input(centred, 0);
    if (!graph.is<ops::Cast>(cast)) return {};
    const TensorInfo& type = graph.type(graph.input(cast, 0));
    if (bytes_of(type.element) != 1 || type.element == ElementType::boolean ||
        !type.shape.is_static() || type.shape != graph.type(node).shape) {
      return {};
    }
    for (const int axis : {1, 0}) {
      const auto is_even = [&](int each) {
        const Shape& shape = graph.type(each).shape;
        return shape.rank < 2 - axis || shape[axis + shape.rank - 2] == 1;
      };
      if (is_even(graph.input(node, 1)) && (zeros == none || is_even(zeros)))
        return {graph.input(cast, 0), zeros, type.shape.collapsed(1 << axis)};
    }
    return {};
  }
};

/// A matrix of floats that is only a widened, and perhaps transposed, one of fewer bits.
struct NarrowFactor {
  int stored = none;  // the halves, the Unpack, or the AffineBytes
  bool is_transposed = false;

  static constexpr NarrowFactor behind(const ValueGraph& graph, int node) {
    bool is_transposed = false;
    for (; graph.type(node).shape.rank == 2; node = graph.input(node, 0)) {
      if (graph.is<ops::Transpose>(node)) {
        if (ops::Transpose::order(graph.attributes(node), 2).from[0] == 1)
          is_transposed = !is_transposed;
      } else if (is_half(graph.type(node).element) || graph.is<ops::Unpack>(node) ||
                 AffineBytes::at(graph, node).bytes != none) {
        return {node, is_transposed};
      } else if (!graph.is<ops::Cast>(node) || !is_half(graph.type(graph.input(node, 0)).element)) {
        break;
      }
    }
    return {};
  }

  /// `x` times the factor, by a routine that reads it as it is stored.
  constexpr Symbol after(Symbol x) const {
    Builder& builder = x.builder();
    const ValueGraph& graph = builder.graph;
    Shape shape = x.shape();
    shape[shape.rank - 1] = graph.type(stored).shape[is_transposed ? 0 : 1];
    int inputs[] = {x.node(), stored, none, none};
    const OpDef* op = &op_def<ops::HalfProduct>;
    Index setting = is_of_bfloats(graph, x.node()) && is_of_bfloats(graph, stored) ? 1 : 0;
    if (graph.is<ops::Unpack>(stored)) {
      op = &op_def<ops::QuantizedProduct>;
      setting = graph.attributes(stored).integer("settings");
      for (const int i : {0, 1}) inputs[1 + i] = graph.input(stored, i);
    } else if (const AffineBytes affine = AffineBytes::at(graph, stored); affine.bytes != none) {
      op = &op_def<ops::AffineProduct>;
      const Symbol zeros = affine.zeros == none ? constant_of(builder, 0, ElementType::float32)
                                                : Symbol(builder, affine.zeros);
      inputs[1] = affine.bytes;
      inputs[2] = ops::broadcasted(zeros, affine.of_scales).node();
      inputs[3] = ops::broadcasted({builder, graph.input(stored, 1)}, affine.of_scales).node();
    }
    const int attributes =
        builder.intern(Attributes{{"shape", shape}, {"settings", {is_transposed, setting}}});
    return {builder, builder.apply(*op, inputs, op->min_arity, attributes)};
  }
};

/// The product of floats `a` and `b` without a wide copy of a narrow factor, or `none` if neither
/// is one. Other devices than the CPU have no routine for that, but the product of a single row is
/// a reduction, into which the widening fuses.
constexpr int narrow_product(Symbol a, Symbol b) {
  ValueGraph& graph = a.builder().graph;
  if (!graph.tables.is_for_cpu) {
    const bool is_of_row =
        b.rank() == 2 && b.shape().is_static() && a.shape() == Shape::of({1, b.shape()[0]});
    if (!is_of_row || !widens_variable(graph, b.node()) || !graph.allows_late_rewrite())
      return none;
    return ops::summed_product(a, b, Shape::of({1, b.shape()[1]})).node();
  }
  if (const auto right = NarrowFactor::behind(graph, b.node()); right.stored != none) {
    return right.after(a).node();
  }
  NarrowFactor left = NarrowFactor::behind(graph, a.node());
  if (left.stored == none) return none;
  left.is_transposed = !left.is_transposed;
  return ops::matrix_transposed(left.after(ops::matrix_transposed(b))).node();
}

}  // namespace TENON_NAMESPACE::detail
