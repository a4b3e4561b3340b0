#pragma once

#include <cmath>
#include <cstddef>
#include <string_view>

#include <tenon/core/name.hpp>
#include <tenon/import/mxnet/node.hpp>
#include <tenon/import/mxnet/numerics.hpp>

// MXNet's elementwise ops.
namespace TENON_NAMESPACE::detail::importing::mx {

/// For the ops that Tenon has under the same name.
inline Symbol namesake(Node& node) { return apply(node.op(), {node[0]}); }

template <Name Op>
Symbol unary(Node& node) {
  return apply(Op, {node[0]});
}

/// An integer or a bool is whole already.
template <Name Op>
Symbol rounding(Node& node) {
  return is_floating(node[0].element_type()) ? unary<Op>(node) : node[0];
}

inline Symbol softsign(Symbol x) { return x / (abs(x) + 1); }

/// One of Tenon's binary ops, or of the few that it lacks. Comparisons and logic give 0 or 1 in the
/// type of their operands.
inline Symbol combined(std::string_view op, Symbol a, Symbol b) {
  const ElementType element = a.element_type();
  require(b.element_type() == element, "the operands must be of one element type; got ",
          name_of(element), " and ", name_of(b.element_type()));
  const auto result = [&] {
    if (op == "mod") return modulo(a, b);
    if (op == "hypot") return narrowed(hypotenuse(a, b), element);
    if (op == "div" && !is_floating(element)) return integer_quotient(a, b);
    if (op == "pow" && !is_floating(element)) {
      return narrowed(pow(as_double(a), as_double(b)), element);
    }
    if (op == "logical_xor") return (a != 0) != (b != 0);
    return op.starts_with("logical") ? apply(op, {a != 0, b != 0}) : apply(op, {a, b});
  };
  return cast_to(result(), element);
}

inline Symbol logical_not(Node& node) {
  const Symbol x = node[0];
  return cast_to(x == 0, x.element_type());
}

/// Two operands of one shape, so either tells that of the other.
inline Symbol of_one_shape(Node& node, std::string_view op) {
  const std::size_t known = node.has_shape(0) ? 0 : 1;
  const Symbol x = node[known];
  const Symbol other = node.weight(1 - known, x, extents_of(x));
  return known == 0 ? combined(op, x, other) : combined(op, other, x);
}

/// A floating tensor keeps its type. Any other becomes double unless 'is_int', in which case bools
/// become integers and the scalar is converted to the tensor's type.
inline Symbol with_scalar(Node& node, std::string_view op, bool scalar_first) {
  const bool is_int = node.flag("is_int", true);
  Symbol x = node[0];
  if (!is_floating(x.element_type()) && !is_int) x = as_double(x);
  if (x.element_type() == ElementType::boolean) x = as_int64(x);
  double value = node.real("scalar", 1);
  if (!is_floating(x.element_type())) {
    value = std::trunc(value);
    if (x.element_type() == ElementType::uint8) value -= 256 * std::floor(value / 256);
    require(op != "div" || scalar_first || value != 0, "it divides integers by 0");
  }
  const Symbol scalar = scalar_like(x, value);
  return scalar_first ? combined(op, scalar, x) : combined(op, x, scalar);
}

template <Name Op>
Symbol elementwise(Node& node) {
  return of_one_shape(node, Op);
}

template <Name Op>
Symbol broadcast(Node& node) {
  const Symbol a = node[0];
  return combined(Op, a, node[1]);
}

template <Name Op, bool ScalarFirst = false>
Symbol scalar(Node& node) {
  return with_scalar(node, Op, ScalarFirst);
}

inline Symbol add_n(Node& node) {
  const Symbols terms = node.operands();
  Symbol total = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) {
    total = total + node.weight(i, total, extents_of(total));
  }
  return total;
}

inline Symbol clip(Node& node) {
  const Symbol x = node[0];
  const double low = node.real("a_min");
  const double high = node.real("a_max");
  require(low <= high, "'a_min' cannot be above 'a_max'");
  if (is_floating(x.element_type())) return clamp(x, scalar_like(x, low), scalar_like(x, high));
  // A limit may lie outside the range of an integer type.
  const Symbol real = as_double(x);
  const Symbol clipped = clamp(real, low, high);
  return where(clipped == real, x, cast_to(clipped, x.element_type()));
}

/// Mixed precision leaves integers alone.
inline Symbol amp_cast(Node& node) {
  const ElementType element = node.element();
  return is_floating(node[0].element_type()) ? converted(node[0], element) : node[0];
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
    {"_copy identity _CrossDeviceCopy", [](Node& node) { return node[0]; }},
    {"reciprocal", [](Node& node) { return 1 / node[0]; }},
    {"log2", [](Node& node) { return log(node[0]) / std::log(2.0); }},
    {"log10", [](Node& node) { return log(node[0]) / std::log(10.0); }},
    {"softsign", [](Node& node) { return softsign(node[0]); }},
    {"trunc fix", rounding<"trunc">},
    {"floor", rounding<"floor">},
    {"ceil", rounding<"ceil">},
    {"round",
     [](Node& node) { return rounded(node[0], [](Symbol cut) { return abs(cut) >= 0.5; }); }},
    {"rint",
     [](Node& node) {
       return rounded(node[0], [](Symbol cut) { return cut > 0.5 || cut <= -0.5; });
     }},
    {"logical_not", logical_not},
    {"hard_sigmoid", hard_sigmoid},
    {"clip", clip},
    {"Cast cast", [](Node& node) { return converted(node[0], node.element()); }},
    {"amp_cast", amp_cast},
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

}  // namespace TENON_NAMESPACE::detail::importing::mx
