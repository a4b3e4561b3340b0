#pragma once

#include <tenon/ops/quantized.hpp>

namespace tenon::detail {

/// Whether a node is bfloat16, or is only widened and rearranged from one that is.
constexpr bool is_of_bfloats(const ValueGraph& graph, int node) {
  while (graph.nodes[node].op->kind == OpKind::view) node = graph.input(node, 0);
  if (graph.is<ops::Cast>(node) && !is_half(graph.type(node).element)) node = graph.input(node, 0);
  return graph.type(node).element == ElementType::bfloat16;
}

/// A matrix of floats that is only a widened, and perhaps transposed, one of fewer bits.
struct NarrowFactor {
  int stored = none;  // the halves, or the Unpack
  bool is_transposed = false;

  static constexpr NarrowFactor behind(const ValueGraph& graph, int node) {
    bool is_transposed = false;
    for (; graph.type(node).shape.rank == 2; node = graph.input(node, 0)) {
      if (graph.is<ops::Transpose>(node)) {
        if (ops::Transpose::order(graph.attributes(node), 2).from[0] == 1)
          is_transposed = !is_transposed;
      } else if (is_half(graph.type(node).element) || graph.is<ops::Unpack>(node)) {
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
    const bool is_packed = builder.graph.is<ops::Unpack>(stored);
    Shape shape = x.shape();
    shape[shape.rank - 1] = builder.graph.type(stored).shape[is_transposed ? 0 : 1];
    const Index bits = is_packed ? builder.graph.attributes(stored).integer("settings") : 16;
    const int inputs[] = {x.node(), is_packed ? builder.graph.input(stored, 0) : stored,
                          is_packed ? builder.graph.input(stored, 1) : none};
    const bool are_bfloats =
        is_of_bfloats(builder.graph, x.node()) && is_of_bfloats(builder.graph, stored);
    const int attributes = builder.intern(
        Attributes{{"shape", shape}, {"settings", {is_transposed, bits, are_bfloats}}});
    const OpDef& op = is_packed ? op_def<ops::QuantizedProduct> : op_def<ops::HalfProduct>;
    return {builder, builder.apply(op, inputs, op.min_arity, attributes)};
  }
};

/// Whether views and elementwise ops make this node from a variable of fewer than 32 bits. Only
/// first operands are followed, which is where Dequantize puts its codes.
constexpr bool widens_variable(const ValueGraph& graph, int node) {
  const auto kind = [&] { return graph.nodes[node].op->kind; };
  while (kind() == OpKind::view || kind() == OpKind::elementwise) node = graph.input(node, 0);
  const ElementType element = graph.type(node).element;
  return kind() == OpKind::leaf && graph.label(node).role != Role::input &&
         (is_half(element) || element == ElementType::uint8 || element == ElementType::int8);
}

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

}  // namespace tenon::detail
