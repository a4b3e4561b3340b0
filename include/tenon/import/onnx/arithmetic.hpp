#pragma once
// Ops that work on each element, and products of matrices.

#include <cmath>
#include <numbers>
#include <string>
#include <string_view>
#include <tenon/import/onnx/four_bit.hpp>
#include <tenon/import/onnx/node.hpp>

namespace TENON_NAMESPACE::detail::importing::onnx {

/// The op of Tenon's that has this one's meaning. Most have its name, in lower case.
inline std::string tenon_name(std::string_view op) {
  static constexpr std::pair<std::string_view, std::string_view> renamed[] = {
      {"And", "logical_and"},
      {"Or", "logical_or"},
      {"Not", "logical_not"},
      {"Xor", "ne"},
      {"Equal", "eq"},
      {"Less", "lt"},
      {"LessOrEqual", "le"},
      {"Greater", "gt"},
      {"GreaterOrEqual", "ge"},
      {"BitwiseAnd", "bitwise_and"},
      {"BitwiseOr", "bitwise_or"},
      {"BitwiseXor", "bitwise_xor"},
      {"BitwiseNot", "bitwise_not"}};
  for (const auto& [own, name] : renamed) {
    if (own == op) return std::string(name);
  }
  std::string lower;
  for (const char c : op) lower.push_back(c >= 'A' && c <= 'Z' ? char(c - 'A' + 'a') : c);
  return lower;
}

inline Symbol same_op(Node& node) { return apply(tenon_name(node.op()), node.operands(), {}); }

inline Symbol divide(Node& node) {
  return apply(is_floating(node[0].element_type()) ? "div" : "trunc_divide", {node[0], node[1]});
}

inline Symbol variadic(Node& node) {
  const std::string_view op = node.op() == "Max"   ? "maximum"
                              : node.op() == "Min" ? "minimum"
                                                   : "add";
  Symbol total = node[0];
  for (const Symbol next : node.operands(1)) total = apply(op, {total, next});
  return node.op() == "Mean" ? total / node.arity() : total;
}

/// By squaring. From 64 on a power overflows unless its base is 0, 1 or -1, for which only the
/// parity counts.
inline Symbol integer_power(Symbol base, Symbol exponent) {
  const Symbol magnitude = abs(as_int64(exponent));
  Symbol rest = where(magnitude > 63, magnitude % 2 + 62, magnitude);
  Symbol power = scalar_like(base, 1);
  Symbol factor = base;
  for (int bit = 0; bit < 6; ++bit) {
    power = where(rest % 2 == 1, power * factor, power);
    factor = factor * factor;
    rest = apply("trunc_divide", {rest, scalar_like(rest, 2)});
  }
  return where(as_int64(exponent) < 0 && abs(base) != 1, 0, power);
}

inline Symbol power(Node& node) {
  const Symbol base = node[0];
  const Symbol exponent = node[1];
  const auto fixed = exponent.rank() <= base.rank() ? node.constant(exponent) : std::nullopt;
  if (fixed && fixed->value() == 2) return base * base;
  if (fixed && fixed->value() == 3) return base * base * base;
  if (is_floating(base.element_type())) return pow(base, cast_like(exponent, base));
  if (!is_floating(exponent.element_type())) return integer_power(base, exponent);
  const Symbol inexact = cast_like(pow(as_double(base), as_double(exponent)), base);
  return where(exponent == floor(exponent), integer_power(base, exponent), inexact);
}

/// PyTorch's tracer writes GELU with a division by sqrt(2), where PyTorch itself multiplies.
inline Symbol error_function(Node& node) {
  const Symbol x = node[0];
  const ValueGraph& graph = node.builder().graph;
  if (x.element_type() != ElementType::float32 || !graph.is<ops::Div>(x.node())) return erf(x);
  const Symbol dividend{node.builder(), graph.input(x.node(), 0)};
  const auto divisor = node.constant({node.builder(), graph.input(x.node(), 1)});
  const bool is_of_gelu = divisor && divisor->value() == double{std::numbers::sqrt2_v<float>} &&
                          dividend.rank() == x.rank();
  return erf(is_of_gelu ? dividend * (std::numbers::sqrt2 / 2) : x);
}

inline Symbol clip(Node& node) {
  Symbol x = node[0];
  if (node.opset() < 11) {
    constexpr double most = std::numeric_limits<float>::max();
    return clamp(x, node.real("min", -most), node.real("max", most));
  }
  const auto limit = [&](std::size_t i) { return reshape_to(node[i], {}); };
  if (node.has_input(1) && node.has_input(2)) return clamp(x, limit(1), limit(2));
  if (node.has_input(1)) x = maximum(x, limit(1));
  return node.has_input(2) ? minimum(x, limit(2)) : x;
}

inline Symbol cast_op(Node& node) {
  node.ignore({"saturate", "round_mode"});  // which are for 8-bit floats
  return cast_to(node[0],
                 node.op() == "Cast" ? element_of(node.integer("to")) : node[1].element_type());
}

inline Symbol is_infinite(Node& node) {
  const Symbol x = node[0];
  Symbol found = filled_like(x == 0, false);
  if (node.flag("detect_positive", true)) found = found || x == infinite;
  return node.flag("detect_negative", true) ? found || x == -infinite : found;
}

inline Symbol shift(Node& node) {
  require(node.has("direction"), "it needs 'direction'");
  const bool is_left = node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return apply(is_left ? "bitwise_left_shift" : "bitwise_right_shift", {node[0], node[1]});
}

inline Symbol elu_of(Symbol x, double alpha) { return apply("elu", {x}, {{"alpha", alpha}}); }

inline Symbol gelu_of(Node& node) {
  return node.choice("approximate", {"none", "tanh"}) == "tanh" ? gelu_tanh(node[0])
                                                                : gelu(node[0]);
}

inline Symbol swish_of(Node& node) { return node[0] * sigmoid(node[0] * node.real("alpha", 1)); }

inline Symbol selu_of(Node& node) {
  return elu_of(node[0], node.real("alpha", 1.67326319217681884765625)) *
         node.real("gamma", 1.05070102214813232421875);
}

inline Symbol celu_of(Node& node) {
  const double alpha = node.real("alpha", 1);
  return where(node[0] > 0, node[0], expm1(minimum(node[0], 0) / alpha) * alpha);
}

inline Symbol prelu_of(Node& node) {
  node.require_modern();
  return where(node[0] < 0, node[0] * node[1], node[0]);
}

inline Symbol shrink(Node& node) {
  const Symbol x = is_floating(node[0].element_type()) ? node[0] : as_double(node[0]);
  const double bias = node.real("bias", 0);
  const double limit = node.real("lambd", 0.5);
  return cast_like(where(x < -limit, x + bias, where(x > limit, x - bias, 0)), node[0]);
}

inline Symbol gemm(Node& node) {
  Symbol a = node[0];
  if (node.opset() < 29) require_rank(a, 2);
  require_rank(node[1], 2);
  if (node.flag("transA") && a.rank() > 1) a = swap_axes(a, -2, -1);
  Symbol y = product_with(node, a, node[1], node.flag("transB"));
  const double alpha = node.real("alpha", 1);
  const double beta = node.real("beta", 1);
  if (alpha != 1) y = y * alpha;
  node.ignore_input(2);
  if (!node.has_input(2) || beta == 0) return y;
  const Symbol sum = y + (beta == 1 ? node[2] : node[2] * beta);
  require(sum.rank() == y.rank(), "C must broadcast to the product");
  return sum;
}

/// Each row is multiplied by every group's matrix, and the selected products are kept.
inline Symbol grouped_matmul(Node& node) {
  require_rank(node[0], 2);
  require_rank(node[1], 3);
  require_rank(node[2], 2);
  Symbol all = matmul(node[0], node.flag("transB") ? swap_axes(node[1], 1, 2) : node[1]);
  if (node.has_input(3)) all = all + with_unit_axis(node[3], 1);
  return apply("index", {all, node[2], counting(node.builder(), length_along(node[0], 0), 1)});
}

inline Symbol einsum_of(Node& node) {
  return apply("einsum", node.operands(), {{"equation", node.text("equation")}});
}

inline constexpr Rule arithmetic_rules[] = {
    {"Abs Acos Acosh Add And Asin Asinh Atan Atanh BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Ceil "
     "Cos Cosh Det Equal Exp Expm1 Floor Greater GreaterOrEqual HardSwish IsNaN Less "
     "LessOrEqual Log Log1p Mish Mul Neg Not Or Relu Round Sigmoid Sign Sin Sinh Softplus "
     "Sqrt Sub Tan Tanh Where Xor",
     same_op},
    {"Identity", [](Node& node) { return node[0]; }},
    {"Cast CastLike", cast_op, "to saturate round_mode"},
    {"Div", divide},
    {"Erf", error_function},
    {"Mod",
     [](Node& node) { return apply(node.flag("fmod") ? "fmod" : "remainder", {node[0], node[1]}); },
     "fmod"},
    {"Reciprocal", [](Node& node) { return 1 / node[0]; }},
    {"Max Mean Min Sum", variadic},
    {"Pow", power},
    {"Clip", clip, "min max"},
    {"IsInf", is_infinite, "detect_negative detect_positive"},
    {"BitShift", shift, "direction"},
    {"Celu", celu_of, "alpha"},
    {"Elu", [](Node& node) { return elu_of(node[0], node.real("alpha", 1)); }, "alpha"},
    {"Gelu", gelu_of, "approximate"},
    {"GeGLU", [](Node& node) { return gelu_of(node) * node[1]; }, "approximate"},
    {"HardSigmoid",
     [](Node& node) {
       return clamp(node[0] * node.real("alpha", 0.2) + node.real("beta", 0.5), 0, 1);
     },
     "alpha beta"},
    {"LeakyRelu",
     [](Node& node) {
       return apply("leaky_relu", {node[0]}, {{"negative_slope", node.real("alpha", 0.01)}});
     },
     "alpha"},
    {"PRelu", prelu_of},
    {"Selu", selu_of, "alpha gamma"},
    {"Shrink", shrink, "bias lambd"},
    {"Softsign", [](Node& node) { return node[0] / (abs(node[0]) + 1); }},
    {"Swish", swish_of, "alpha"},
    {"SwiGLU", [](Node& node) { return swish_of(node) * node[1]; }, "alpha"},
    {"ThresholdedRelu",
     [](Node& node) { return where(node[0] > node.real("alpha", 1), node[0], 0); }, "alpha"},
    {"MatMul", [](Node& node) { return product_with(node, node[0], node[1], false); }},
    {"Gemm", gemm, "alpha beta transA transB"},
    {"GroupedMatMul", grouped_matmul, "transB"},
    {"Einsum", einsum_of, "equation"},
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
