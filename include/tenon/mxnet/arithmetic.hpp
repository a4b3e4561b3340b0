#pragma once

#include <cmath>
#include <cstddef>
#include <string_view>

#include <tenon/core/name.hpp>
#include <tenon/mxnet/node.hpp>

// MXNet's elementwise ops.
namespace tenon::detail::mx {

/// For the ops that Tenon has under the same name.
inline Symbol namesake(Node& node) { return node.apply(node.op(), {node[0]}); }

template <Name Op>
Symbol unary(Node& node) {
  return node.apply(Op, {node[0]});
}

inline Symbol identity(Node& node) { return node[0]; }

inline Symbol softsign(Symbol x) { return x / (abs(x) + 1); }

/// Towards zero. From 2^52 on every double is whole, and NaN is not below that either.
inline Symbol truncated(Symbol x) {
  if (!is_floating(x.element_type())) return x;
  x = stop_gradient(x);
  const Symbol whole = ops::cast_to(ops::cast_to(x, ElementType::int64), x.element_type());
  return where(abs(x) < 0x1p52, whole, x);
}

/// `x` rounded, where `goes_outwards` takes the fraction that truncation has cut off.
inline Symbol rounded(Symbol x, Symbol (*goes_outwards)(Symbol)) {
  if (!is_floating(x.element_type())) return x;
  const Symbol whole = truncated(x);
  return where(goes_outwards(x - whole), whole + sign(x), whole);
}

/// It has the sign of the divisor, and is 0 if that is 0. As in MXNet, it is worked out in double,
/// where it is exact for floats whose quotient is below 2^29.
inline Symbol modulo(Symbol dividend, Symbol divisor) {
  const Symbol a = ops::cast_to(dividend, ElementType::float64);
  const Symbol b = ops::cast_to(divisor, ElementType::float64);
  const Symbol quotient = truncated(where(b == 0, 0, a / b));
  const Symbol rest = where(quotient == 0, a, a - quotient * b);
  return where(b == 0, 0, where(rest * sign(b) < 0, rest + b, rest));
}

/// One of Tenon's binary ops, or of the few that it lacks. Comparisons and logic give 0 or 1 in the
/// type of their operands.
inline Symbol combined(Node& node, std::string_view op, Symbol a, Symbol b) {
  const auto result = [&] {
    if (op == "mod") return modulo(a, b);
    if (op == "hypot") return sqrt(square(a) + square(b));
    if (op == "logical_xor") return (a != 0) != (b != 0);
    return op.starts_with("logical") ? node.apply(op, {a != 0, b != 0}) : node.apply(op, {a, b});
  };
  return ops::cast_to(result(), a.element_type());
}

inline Symbol logical_not(Node& node) {
  const Symbol x = node[0];
  return ops::cast_to(x == 0, x.element_type());
}

/// Two operands of one shape, so either tells that of the other.
inline Symbol of_one_shape(Node& node, std::string_view op) {
  const std::size_t known = node.has_shape(0) ? 0 : 1;
  const Symbol x = node[known];
  const Symbol other = node.weight(1 - known, x, dims_of(x));
  return known == 0 ? combined(node, op, x, other) : combined(node, op, other, x);
}

inline Symbol with_scalar(Node& node, std::string_view op, bool scalar_first) {
  node.ignore({"is_int"});
  const Symbol x = node[0];
  const Symbol scalar = scalar_like(x, node.real("scalar"));
  return scalar_first ? combined(node, op, scalar, x) : combined(node, op, x, scalar);
}

template <Name Op>
Symbol elementwise(Node& node) {
  return of_one_shape(node, Op);
}

template <Name Op>
Symbol broadcast(Node& node) {
  const Symbol a = node[0];
  return combined(node, Op, a, node[1]);
}

template <Name Op, bool ScalarFirst = false>
Symbol scalar(Node& node) {
  return with_scalar(node, Op, ScalarFirst);
}

inline Symbol add_n(Node& node) {
  const Symbols terms = node.operands();
  Symbol total = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) {
    total = total + node.weight(i, total, dims_of(total));
  }
  return total;
}

inline Symbol clip(Node& node) {
  const Symbol x = node[0];
  const Symbol low = scalar_like(x, node.real("a_min"));
  return clamp(x, low, scalar_like(x, node.real("a_max")));
}

inline Symbol hard_sigmoid(Node& node) {
  return clamp(node[0] * node.real("alpha", 0.2) + node.real("beta", 0.5), 0, 1);
}

/// The ops whose operands all have the shape of the result.
inline constexpr Rule same_shape_rules[] = {
    {"abs sign square sqrt rsqrt exp expm1 log log1p erf relu sigmoid sin cos tan sinh cosh tanh",
     namesake},
    {"negative", unary<"neg">},
    {"arcsin", unary<"asin">},
    {"arccos", unary<"acos">},
    {"arctan", unary<"atan">},
    {"arcsinh", unary<"asinh">},
    {"arccosh", unary<"acosh">},
    {"arctanh", unary<"atanh">},
    {"BlockGrad stop_gradient", unary<"stop_gradient">},
    {"_copy identity _CrossDeviceCopy", identity},
    {"reciprocal", [](Node& node) { return 1 / node[0]; }},
    {"log2", [](Node& node) { return log(node[0]) / std::log(2.0); }},
    {"log10", [](Node& node) { return log(node[0]) / std::log(10.0); }},
    {"softsign", [](Node& node) { return softsign(node[0]); }},
    {"trunc fix", [](Node& node) { return truncated(node[0]); }},
    {"floor", [](Node& node) { return rounded(node[0], [](Symbol cut) { return cut < 0; }); }},
    {"ceil", [](Node& node) { return rounded(node[0], [](Symbol cut) { return cut > 0; }); }},
    {"round",
     [](Node& node) { return rounded(node[0], [](Symbol cut) { return abs(cut) >= 0.5; }); }},
    {"rint",
     [](Node& node) {
       return rounded(node[0], [](Symbol cut) { return cut > 0.5 || cut <= -0.5; });
     }},
    {"logical_not", logical_not},
    {"hard_sigmoid", hard_sigmoid},
    {"clip", clip},
    {"Cast cast amp_cast", [](Node& node) { return ops::cast_to(node[0], node.element()); }},
    {"add_n ElementWiseSum", add_n},

    {"elemwise_add _add _plus _Plus _grad_add", elementwise<"add">},
    {"elemwise_sub _sub _minus _Minus", elementwise<"sub">},
    {"elemwise_mul _mul _Mul", elementwise<"mul">},
    {"elemwise_div _div _Div", elementwise<"div">},
    {"_mod _Mod", elementwise<"mod">},
    {"_hypot _Hypot", elementwise<"hypot">},
    {"_logical_and _Logical_And", elementwise<"logical_and">},
    {"_logical_or _Logical_Or", elementwise<"logical_or">},
    {"_logical_xor _Logical_Xor", elementwise<"logical_xor">},
    {"_power _Power", elementwise<"pow">},
    {"_maximum _Maximum", elementwise<"maximum">},
    {"_minimum _Minimum", elementwise<"minimum">},
    {"_equal _Equal", elementwise<"eq">},
    {"_not_equal _Not_Equal", elementwise<"ne">},
    {"_greater _Greater", elementwise<"gt">},
    {"_greater_equal _Greater_Equal", elementwise<"ge">},
    {"_lesser _Lesser", elementwise<"lt">},
    {"_lesser_equal _Lesser_Equal", elementwise<"le">},

    {"_plus_scalar _PlusScalar", scalar<"add">},
    {"_minus_scalar _MinusScalar", scalar<"sub">},
    {"_rminus_scalar _RMinusScalar", scalar<"sub", true>},
    {"_mul_scalar _MulScalar", scalar<"mul">},
    {"_div_scalar _DivScalar", scalar<"div">},
    {"_rdiv_scalar _RDivScalar", scalar<"div", true>},
    {"_mod_scalar _ModScalar", scalar<"mod">},
    {"_rmod_scalar _RModScalar", scalar<"mod", true>},
    {"_hypot_scalar _HypotScalar", scalar<"hypot">},
    {"_logical_and_scalar _LogicalAndScalar", scalar<"logical_and">},
    {"_logical_or_scalar _LogicalOrScalar", scalar<"logical_or">},
    {"_logical_xor_scalar _LogicalXorScalar", scalar<"logical_xor">},
    {"_power_scalar _PowerScalar", scalar<"pow">},
    {"_rpower_scalar _RPowerScalar", scalar<"pow", true>},
    {"_maximum_scalar _MaximumScalar", scalar<"maximum">},
    {"_minimum_scalar _MinimumScalar", scalar<"minimum">},
    {"_equal_scalar _EqualScalar", scalar<"eq">},
    {"_not_equal_scalar _NotEqualScalar", scalar<"ne">},
    {"_greater_scalar _GreaterScalar", scalar<"gt">},
    {"_greater_equal_scalar _GreaterEqualScalar", scalar<"ge">},
    {"_lesser_scalar _LesserScalar", scalar<"lt">},
    {"_lesser_equal_scalar _LesserEqualScalar", scalar<"le">},
};

inline constexpr Rule broadcast_rules[] = {
    {"broadcast_add broadcast_plus", broadcast<"add">},
    {"broadcast_sub broadcast_minus", broadcast<"sub">},
    {"broadcast_mul", broadcast<"mul">},
    {"broadcast_div", broadcast<"div">},
    {"broadcast_mod", broadcast<"mod">},
    {"broadcast_hypot", broadcast<"hypot">},
    {"broadcast_logical_and", broadcast<"logical_and">},
    {"broadcast_logical_or", broadcast<"logical_or">},
    {"broadcast_logical_xor", broadcast<"logical_xor">},
    {"broadcast_power", broadcast<"pow">},
    {"broadcast_maximum", broadcast<"maximum">},
    {"broadcast_minimum", broadcast<"minimum">},
    {"broadcast_equal", broadcast<"eq">},
    {"broadcast_not_equal", broadcast<"ne">},
    {"broadcast_greater", broadcast<"gt">},
    {"broadcast_greater_equal", broadcast<"ge">},
    {"broadcast_lesser", broadcast<"lt">},
    {"broadcast_lesser_equal", broadcast<"le">},
};

}  // namespace tenon::detail::mx
