#pragma once
// DequantizeLinear of int4 and uint4 weights, which stay two to a byte. A matrix in blocks becomes
// Tenon's own `dequantize`, so that a product reads its codes as it does those of MatMulNBits.

#include <numeric>
#include <optional>
#include <tenon/import/onnx/node.hpp>

namespace TENON_NAMESPACE::detail::importing::onnx {

inline Symbol as_float(Symbol x) { return cast_to(x, ElementType::float32); }

/// The value of the code that `dequantize` takes for 0.
inline int middle_of(Symbol four_bit) {
  return four_bit.element_type() == ElementType::int8 ? 0 : 8;
}

/// Each code of a matrix less the middle one, as floats.
inline Symbol centred_codes(Symbol codes, Index bits, const Extent& columns) {
  const Symbol one = constant_of(codes.builder(), 1, ElementType::float32);
  return apply("dequantize", {codes, broadcasted(one, shape_of({codes.shape()[0], 1}))},
               {{"bits", bits}, {"columns", columns}});
}

/// An integer tensor as floats. One of 4 bits is read from its packed form.
inline Symbol unpacked(Weights& weights, Symbol x, bool transposes = false) {
  const Symbol view = transposes ? permute(x, {1, 0}) : x;
  if (!weights.is_packed(x)) return as_float(view);
  const Symbol codes = weights.codes(x, transposes, 2);
  const Index columns = x.shape().largest_volume() / codes.shape()[0].fixed;
  return reshape_to(centred_codes(codes, 4, columns), extents_of(view)) + middle_of(x);
}

/// `linear` by a matrix that has one of `offsets` [columns, blocks] all along each block.
inline Symbol linear_by_offsets(Symbol x, Symbol offsets, Index block) {
  const Extent blocks = offsets.shape()[1];
  Extents shape = extents_of(x.shape());
  const Symbol whole = padded(x, x.rank() - 1, 0, blocks * block - shape.back(), scalar_like(x, 0));
  shape.back() = blocks;
  shape.emplace_back(block);
  return apply("linear", {apply("sum", {reshape_to(whole, shape)}, {{"axes", -1}}), offsets});
}

/// The product of `x` and `w`, or its transpose. Zero points are multiplied apart from the codes,
/// since their difference would be a whole matrix of floats.
inline Symbol product_with(Node& node, Symbol x, Symbol w, bool is_transposed) {
  const Symbol plain = apply(is_transposed ? "linear" : "matmul", {x, w});
  if (w.rank() != 2 || x.rank() == max_rank) return plain;
  const ValueGraph& graph = node.builder().graph;
  int source = w.node();
  for (; graph.is<ops::Transpose>(source); source = graph.input(source, 0)) {
    if (ops::Transpose::order(graph.attributes(source), 2).from[0] == 1)
      is_transposed = !is_transposed;
  }
  const auto found = node.offset_matrices().find(source);
  if (found == node.offset_matrices().end() || !is_transposed) return plain;
  const auto& [centred, offsets, block] = found->second;
  return apply("linear", {x, centred}) + linear_by_offsets(x, offsets, block);
}

/// The result of a DequantizeLinear, if it is of a packed matrix whose blocks suit the products.
inline std::optional<Symbol> dequantized_in_blocks(Node& node) {
  Weights& weights = node.weights();
  const Symbol x = node[0];
  Index block = node.integer("block_size", 0);
  if (!weights.is_packed(x) || x.rank() != 2 || block <= 0) return {};
  const int axis = node.axis("axis", x, 1);
  const Index depth = x.shape()[axis].fixed;
  Shape of_scales = x.shape();
  of_scales[axis] = round_up(depth, block) / block;
  if (block >= depth) block = round_up(depth, 32);
  const Index group = std::gcd(block, Index{256});
  if (group < 16 || node[1].shape() != of_scales ||
      (node.has_input(2) && node[2].shape() != of_scales)) {
    return {};
  }

  // From here on, blocks run along the rows.
  const bool transposes = axis == 0;
  const auto spread = [&](Symbol each, Index times, Index count) {
    return times == 1 ? each : part_of(repeated(each, 1, times), 1, 0, count);
  };
  const Symbol scales = transposes ? weights.transposed(node[1]) : node[1];
  const Symbol centred = apply("dequantize",
                               {weights.codes(x, transposes, group),
                                spread(scales, block / group, round_up(depth, group) / group)},
                               {{"bits", 4}, {"columns", depth}});
  Symbol whole = centred;
  if (node.has_input(2) || middle_of(x) != 0) {
    const Symbol zeros =
        node.has_input(2) ? unpacked(weights, node[2], transposes) : scalar_like(centred, 0);
    const Symbol offsets = (middle_of(x) - zeros) * as_float(scales);
    whole = centred + spread(offsets, block, depth);
    node.offset_matrices().emplace(whole.node(), OffsetMatrix{centred, offsets, block});
  }
  return transposes ? permute(whole, {1, 0}) : whole;
}

}  // namespace TENON_NAMESPACE::detail::importing::onnx
