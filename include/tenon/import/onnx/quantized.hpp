#pragma once
// Ops on quantised tensors. Their weights stay integers in the Workspace.

#include <cstddef>
#include <optional>
#include <string_view>
#include <tenon/import/onnx/four_bit.hpp>
#include <tenon/import/onnx/node.hpp>
#include <tenon/import/onnx/spatial.hpp>

namespace TENON_NAMESPACE::detail::importing::onnx {

/// Input `i`, which is a scale and so is not trained.
inline Symbol scale_in(Node& node, std::size_t i) {
  node.weights().freeze(node[i]);
  return node[i];
}

/// A scale or a zero point that is one number, or else a vector along `axis` of a tensor of `rank`.
inline Symbol per_axis(Symbol value, Index axis, int rank) {
  if (value.shape().volume() == 1) return reshape_to(value, {});
  return value.rank() == 1 ? along(value, checked_axis(axis, rank), rank) : value;
}

/// The same by the attributes of QuantizeLinear or DequantizeLinear, which may ask for blocks.
inline Symbol spread_over(Node& node, Symbol value, Symbol x) {
  const Index block = node.integer("block_size", 0);
  const Index axis = node.integer("axis", 1);
  if (block == 0) return per_axis(value, axis, x.rank());
  require_rank(value, x.rank());
  return part_of(apply("repeat_interleave", {value}, {{"repeats", block}, {"axis", axis}}), axis, 0,
                 length_along(x, axis));
}

/// The cast saturates.
inline Symbol quantized(Symbol real, Symbol zero) {
  require(is_integer(zero.element_type()) && bytes_of(zero.element_type()) == 1,
          "it quantises only to integers of 8 or 4 bits");
  return cast_like(round(real) + cast_like(zero, real), zero);
}

inline Symbol quantize_linear(Node& node) {
  node.ignore({"saturate", "precision"});  // the first is for 8-bit floats
  const Symbol scale = spread_over(node, scale_in(node, 1), node[0]);
  const Index named = node.integer("output_dtype", 0);
  const ElementType type = named != 0 ? holder_of(named) : ElementType::uint8;
  const Symbol zero = node.has_input(2) ? spread_over(node, node[2], node[0])
                                        : constant_of(node.builder(), 0, type);
  const Symbol bytes = quantized(cast_like(node[0], scale) / scale, zero);
  if (node.has_input(2) ? !node.weights().is_four_bit(node[2]) : !has_four_bits(named))
    return bytes;
  const Symbol codes = minimum(maximum(bytes, middle_of(zero) - 8), middle_of(zero) + 7);
  node.weights().mark_four_bit(codes);
  return codes;
}

inline Symbol dequantized(Node& node) {
  const Symbol scale = scale_in(node, 1);
  if (const std::optional<Symbol> matrix = dequantized_in_blocks(node)) return *matrix;
  Symbol x = unpacked(node.weights(), node[0]);
  if (node.has_input(2)) x = x - spread_over(node, unpacked(node.weights(), node[2]), x);
  return x * spread_over(node, scale, x);
}

inline Symbol dequantize_linear(Node& node) {
  require(is_integer(node[0].element_type()), "it dequantises only integers");
  const Symbol x = dequantized(node);
  return node.integer("output_dtype", 0) != 0 ? cast_to(x, node.element("output_dtype", {})) : x;
}

inline Symbol dynamic_quantize_linear(Node& node) {
  const Symbol x = node[0];
  const Symbol low = minimum(apply("min", {x}), 0);
  const Symbol range = maximum(apply("max", {x}), 0) - low;
  const Symbol scale = where(range == 0, 1, range / 255);
  const Symbol zero = cast_to(round(-low / scale), ElementType::uint8);
  node.add_output(scale);
  node.add_output(zero);
  return quantized(x / scale, zero);
}

/// The zero point that is input `i`, or 0.
inline Symbol zero_point(Node& node, std::size_t i, Symbol x, Index axis) {
  return node.has_input(i) ? per_axis(node[i], axis, x.rank()) : scalar_like(x, 0);
}

/// Of the inputs `a` and `b`, whose zero points are each `gap` inputs later.
inline Symbol integer_product(Node& node, std::size_t a, std::size_t b, std::size_t gap) {
  const Symbol left = node[a].rank() == 1 ? with_unit_axis(node[a], 0) : node[a];
  const Symbol right = node[b].rank() == 1 ? with_unit_axis(node[b], 1) : node[b];
  const Symbol left_zero = zero_point(node, a + gap, left, -2);
  Symbol y = matmul_integer(left, right, left_zero, zero_point(node, b + gap, right, -1));
  if (node[a].rank() == 1) y = part_at(y, -2, 0);
  return node[b].rank() == 1 ? part_at(y, -1, 0) : y;
}

inline Symbol linear_product(Node& node) {
  const Symbol sums = as_float(integer_product(node, 0, 3, 2));
  const auto scale = [&](std::size_t i, Index axis) {
    return per_axis(scale_in(node, i), axis, sums.rank());
  };
  const Symbol of_rows = scale(1, -2);
  const Symbol of_sums = of_rows * scale(4, -1);
  return quantized(sums * (of_sums / scale(6, -2)), per_axis(node[7], -2, sums.rank()));
}

/// Likewise a convolution, which is done in the floating type `element`.
inline Symbol integer_convolution(Node& node, std::size_t weight, std::size_t gap,
                                  ElementType element) {
  const auto centred = [&](std::size_t i, Index axis) {
    require(is_integer(node[i].element_type()), "input ", i, " must be of an integer type");
    const Symbol values = cast_to(node[i], element);
    return values - cast_to(zero_point(node, i + gap, node[i], axis), element);
  };
  const Symbol x = centred(0, 1);
  return round(convolved(node, {x, centred(weight, 0)}));
}

inline Symbol linear_convolution(Node& node) {
  Symbol sums = integer_convolution(node, 3, 2, ElementType::float32);
  const auto by_channel = [&](Symbol value) { return per_axis(value, 1, sums.rank()); };
  if (node.has_input(8)) sums = sums + as_float(by_channel(node[8]));
  const Symbol scale = scale_in(node, 1) * scale_in(node, 4) / scale_in(node, 6);
  return quantized(sums * by_channel(scale), by_channel(node[7]));
}

/// The values that input `i` stands for, whose scale and zero point follow it.
inline Symbol real_input(Node& node, std::size_t i) {
  return (as_float(node[i]) - as_float(zero_point(node, i + 2, node[i], 0))) *
         per_axis(scale_in(node, i + 1), 0, node[i].rank());
}

/// `y` by the scale that is input `i`, and the zero point after it, in the type of input 0.
inline Symbol requantized(Node& node, Symbol y, std::size_t i) {
  return quantized(y / per_axis(scale_in(node, i), 0, y.rank()),
                   zero_point(node, i + 1, node[0], 0));
}

inline Symbol linear_gemm(Node& node) {
  for (const std::size_t i : {0U, 3U}) require_rank(node[i], 2);
  const Symbol a = node.flag("transA") ? swap_axes(node[0], 0, 1) : node[0];
  const Symbol b = node.flag("transB") ? node.weights().transposed(node[3]) : node[3];
  Symbol sums = matmul_integer(a, b, zero_point(node, 2, a, -2), zero_point(node, 5, b, -1));
  if (node.has_input(6)) sums = sums + node[6];
  const Symbol of_a = per_axis(scale_in(node, 1), -2, 2) * node.real("alpha", 1);
  const Symbol scale = of_a * per_axis(scale_in(node, 4), -1, 2);
  if (!node.has_input(7)) return as_float(sums) * scale;
  return quantized(as_float(sums) * (scale / scale_in(node, 7)), zero_point(node, 8, a, 0));
}

inline Symbol linear_arithmetic(Node& node) {
  const Symbol a = real_input(node, 0);
  const Symbol b = real_input(node, 3);
  return requantized(node, node.op() == "QLinearAdd" ? a + b : a * b, 6);
}

inline Symbol linear_global_pool(Node& node) {
  require(!node.flag("channels_last"), "the channels must come first");
  const Symbol x = real_input(node, 0);
  require(x.rank() >= 2, "the input must be [batch, channels, spatial axes...]");
  return requantized(node, reduce("mean", x, axes_from(x, 2)), 3);
}

/// What MatMulNBits' zero points add to the product that takes each for the middle code.
inline Symbol part_of_zero_points(Node& node, Symbol scales, Index bits, Index block) {
  const Symbol zeros = reshape_to(node[3], {scales.shape()[0], -1});
  const Symbol centred = is_integer(zeros.element_type())
                             ? centred_codes(zeros, bits, scales.shape()[1])
                             : zeros - (1 << (bits - 1));
  return linear_by_offsets(node[0], -centred * scales, block);
}

inline Symbol n_bit_product(Node& node) {
  node.ignore({"accuracy_level"});  // which allows less accuracy than there is here
  const Index bits = node.integer("bits", 4);
  const Index depth = node.count("K");
  const Index columns = node.count("N");
  const Index block = node.count("block_size");
  const Index blocks = round_up(depth, block) / block;
  require(bits == 4 || bits == 8, "'bits' must be 4 or 8");
  const Symbol scales = reshape_to(scale_in(node, 2), {columns, blocks});
  const Symbol codes = reshape_to(node[1], {columns, blocks * block * bits / 8});
  Symbol y =
      apply("linear",
            {node[0], apply("dequantize", {codes, scales}, {{"bits", bits}, {"columns", depth}})});
  if (node.has_input(3)) y = y + part_of_zero_points(node, scales, bits, block);
  return node.has_input(5) ? y + node[5] : y;
}

inline constexpr Rule quantized_rules[] = {
    {"QuantizeLinear", quantize_linear, "axis block_size output_dtype precision saturate"},
    {"DequantizeLinear", dequantize_linear, "axis block_size output_dtype"},
    {"DynamicQuantizeLinear", dynamic_quantize_linear},
    {"MatMulInteger", [](Node& node) { return integer_product(node, 0, 1, 2); }},
    {"QLinearMatMul", linear_product},
    {"ConvInteger",
     [](Node& node) {
       return cast_to(integer_convolution(node, 1, 2, ElementType::float64), ElementType::int32);
     },
     convolution_attributes},
    {"QLinearConv", linear_convolution, convolution_attributes},
};

/// Those of the domain com.microsoft.
inline constexpr Rule microsoft_rules[] = {
    {"MatMulNBits", n_bit_product, "K N accuracy_level bits block_size"},
    {"QGemm", linear_gemm, "alpha transA transB"},
    {"QLinearAdd QLinearMul", linear_arithmetic},
    {"QLinearSigmoid",
     [](Node& node) { return requantized(node, sigmoid(real_input(node, 0)), 3); }},
    {"QLinearGlobalAveragePool", linear_global_pool, "channels_last"},
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
