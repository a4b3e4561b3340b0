#pragma once

#include <tenon/ops/loop.hpp>
#include <tenon/ops/reduce.hpp>

// Products along axes, and their logical kin.
namespace TENON_NAMESPACE::detail::ops {

struct ReduceProduct : Reduction {
  static constexpr std::string_view name = "reduce_product";

  /// Each element gets the product of the others. Zeros cannot be divided out, so they are counted
  /// apart. A single one stays a factor, which second derivatives need.
  static constexpr Symbol differentiate(const auto& call, Symbol g, int /*operand*/) {
    const AxisSet over = axes(call.attributes());
    const auto sum_of_others = [over](auto each) { return reduced<ReduceSum>(each, over) - each; };
    const auto x = call[0];
    const auto is_zero = x == 0;
    const auto nonzero = where(is_zero, 1, x);
    const auto of_nonzeros = reduced<ReduceProduct>(nonzero, over) / nonzero;
    const auto zero_count = sum_of_others(cast_to(is_zero, x.element_type()));
    const auto single_zero = sum_of_others(where(is_zero, x, 0));
    const auto some_zeros = where(zero_count == 1, single_zero, 0);
    return g * (of_nonzeros * where(zero_count == 0, 1, some_zeros));
  }
};

struct Prod : Accumulation<ReduceProduct> {
  static constexpr std::string_view name = "prod";
};

/// Along "axis". It is a loop, whose own gradient divides by nothing and so holds at zeros. A float
/// is carried as a double, as in PyTorch.
struct Cumprod : Composite<1> {
  static constexpr std::string_view name = "cumprod";

  static constexpr TensorInfo infer(auto& s) {
    s.axis(0);
    return {is_floating(s[0].element) ? s[0].element : ElementType::int64, s[0].shape};
  }

  static constexpr Symbol expand(const auto& call) {
    const int axis = call.axis(0);
    const auto [element, shape] = call.type();
    const ElementType wide = is_floating(element) ? ElementType::float64 : element;
    const auto ones = broadcasted(constant_of(call.builder, 1, wide), shape.without(1 << axis));
    LoopWriter loop(call.builder, shape[axis], false);
    const auto before = loop.carry(ones);
    const auto after = before * cast_to(loop.row(call[0], axis), wide);
    const auto product = cast_to(after, element);
    loop.pass_on(after);
    loop.keep(product);
    return stacked(product, loop.close(), axis);
  }
};

/// Whether an element, or with `ReduceMin` every element, is other than zero.
template <class Reduce>
struct Quantifier : OverAxes {
  static constexpr TensorInfo infer(auto& s) { return {ElementType::boolean, shape(s)}; }

  /// With no elements, a maximum is the lowest number and a minimum the highest.
  static constexpr Symbol expand(const auto& call) {
    const auto truths = widened(cast_to(call[0], ElementType::boolean));
    return reshaped(reduced<Reduce>(truths, call.axes()) > 0, call.type().shape);
  }
};

struct Any : Quantifier<ReduceMax> {
  static constexpr std::string_view name = "any";
};

struct All : Quantifier<ReduceMin> {
  static constexpr std::string_view name = "all";
};

using ProductOps = OpList<ReduceProduct, Prod, Cumprod, Any, All>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// The product along `Axes`, or along all if there are none. Integers and bools give int64.
template <detail::AxisOrKeepDim auto... Axes>
constexpr auto prod(const TensorExpression auto& x) {
  return detail::emit<detail::Reducing<detail::ops::Prod, Axes...>>(x);
}

/// Each element is the product of those up to it along `Axis`. Integers and bools give int64.
template <int Axis>
constexpr auto cumprod(const TensorExpression auto& x) {
  return detail::emit<detail::Along<detail::ops::Cumprod, Axis>>(x);
}

/// Whether some element along `Axes` is other than zero. With no elements it is false.
template <detail::AxisOrKeepDim auto... Axes>
constexpr auto any(const TensorExpression auto& x) {
  return detail::emit<detail::Reducing<detail::ops::Any, Axes...>>(x);
}

/// Whether every element along `Axes` is other than zero. With no elements it is true.
template <detail::AxisOrKeepDim auto... Axes>
constexpr auto all(const TensorExpression auto& x) {
  return detail::emit<detail::Reducing<detail::ops::All, Axes...>>(x);
}

}  // namespace TENON_NAMESPACE
