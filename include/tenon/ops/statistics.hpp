#pragma once

#include <concepts>
#include <limits>

#include <tenon/ops/directives.hpp>
#include <tenon/ops/reduce.hpp>

// Floating reductions whose plain formulas would cancel, overflow or have no gradient somewhere.
namespace TENON_NAMESPACE::detail::ops {

/// `g / sqrt(x)`, or 0 where x is.
constexpr Symbol over_root(Symbol g, Symbol x) {
  const Symbol is_zero = x == 0;
  return where(is_zero, 0, g / sqrt(where(is_zero, 1, x)));
}

/// `x` times a power of two, for each group along `axes`, such that its squares and their sum
/// neither overflow nor vanish. That rounds nothing, and for ordinary values the power is 1. Ops
/// that use it have gradients of their own, since one taken through the unit could overflow on the
/// way.
struct Rescaled {
  Symbol value;
  Symbol unit;  // the reciprocal of that power

  constexpr Rescaled(Symbol x, AxisSet axes) {
    const bool single = x.element_type() == ElementType::float32;
    const Symbol step = constant_of(x.builder(), single ? 0x1p84 : 0x1p600, x.element_type());
    const Symbol largest = stop_gradient(reduced<ReduceMax>(abs(x), axes));
    const Symbol is_huge = largest > (single ? 0x1p44 : 0x1p400);
    const Symbol is_tiny = largest < (single ? 0x1p-39 : 0x1p-400);
    unit = where(is_huge, step, where(is_tiny, 1 / step, 1));
    value = x * (1 / unit);
  }
};

/// Divides by the count less "correction".
struct Dispersion : OverAxes {
  static constexpr TensorInfo infer(auto& s) {
    s.attributes.real("correction", 1);
    return Mean::infer(s);
  }

  /// `x` less its mean. The second mean is the rounding error of the first.
  static constexpr Symbol centred(const Call& call, Symbol x) {
    const Symbol estimate = averaged(x, call.axes());
    return x - (estimate + stop_gradient(averaged(x - estimate, call.axes())));
  }

  static constexpr Symbol freedom(const Call& call) {
    const double correction = call.attributes().real("correction", 1);
    const Symbol count = count_of(call.builder, call[0].shape(), call.axes());
    return maximum(cast_to(count, call[0].element_type()) - correction, 0);
  }

  /// Centres first: the mean of squares less the squared mean would cancel.
  static constexpr Symbol variance(const Call& call, Symbol x) {
    const Symbol deviation = centred(call, x);
    const Symbol total = reduced<ReduceSum>(deviation * deviation, call.axes());
    return total / freedom(call);
  }
};

struct Variance : Dispersion {
  static constexpr std::string_view name = "var";
  static constexpr Symbol expand(const auto& call) {
    const auto [x, unit] = Rescaled(call[0], call.axes());
    return reshaped(variance(call, x) * unit * unit, call.type().shape);
  }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int /*operand*/) {
    const Symbol twice = reshaped(g, call[0].shape().collapsed(call.axes())) * 2;
    const Symbol share = twice / freedom(call);
    const auto [x, unit] = Rescaled(call[0], call.axes());
    return centred(call, x) * share * unit;
  }
};

struct StandardDeviation : Dispersion {
  static constexpr std::string_view name = "stddev";
  static constexpr Symbol expand(const auto& call) {
    const auto [x, unit] = Rescaled(call[0], call.axes());
    return reshaped(sqrt(variance(call, x)) * unit, call.type().shape);
  }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int /*operand*/) {
    const Symbol x = Rescaled(call[0], call.axes()).value;
    const Symbol kept = reshaped(g, x.shape().collapsed(call.axes()));
    const Symbol share = over_root(kept, variance(call, x));
    const Symbol each = share / freedom(call);
    return centred(call, x) * each;
  }
};

/// Along the AxisSet "over", whose axes it keeps with length 1.
struct EuclideanNorm : Composite<1> {
  static constexpr std::string_view name = "euclidean_norm";
  static constexpr TensorInfo infer(auto& s) { return Reduction::infer(s); }
  static constexpr Symbol expand(const auto& call) {
    const AxisSet axes = Reduction::axes(call.attributes());
    const auto [x, unit] = Rescaled(call[0], axes);
    return sqrt(reduced<ReduceSum>(x * x, axes)) * unit;
  }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int /*operand*/) {
    const AxisSet axes = Reduction::axes(call.attributes());
    const Symbol x = Rescaled(call[0], axes).value;
    return x * over_root(g, reduced<ReduceSum>(x * x, axes));
  }
};

/// The vector norm of order "ord".
struct Norm : OverAxes {
  static constexpr std::string_view name = "norm";
  static constexpr bool is_infinite(double order) {
    return order > std::numeric_limits<double>::max();
  }
  static constexpr TensorInfo infer(auto& s) {
    const double order = s.attributes.real("ord", 2);
    s.require_floating();
    s.require(order == 1 || order == 2 || is_infinite(order), "'ord' must be 1, 2 or infinity");
    return {s[0].element, is_infinite(order) ? shape_of_choice(s) : shape(s)};
  }
  static constexpr Symbol expand(const auto& call) {
    const double order = call.attributes().real("ord", 2);
    const AxisSet axes = call.axes();
    const Symbol x = call[0];
    const Symbol norm = order == 1   ? reduced<ReduceSum>(abs(x), axes)
                        : order == 2 ? add_op<EuclideanNorm>({{"over", axes}}, x)
                                     : reduced<ReduceMax>(abs(x), axes);
    return reshaped(norm, call.type().shape);
  }
};

struct LogSumExp : OverAxes {
  static constexpr std::string_view name = "logsumexp";
  static constexpr TensorInfo infer(auto& s) { return Mean::infer(s); }

  /// An infinite maximum is no use as a shift, since it would be taken from itself. Where every
  /// element is -inf, the gradient is 0.
  static constexpr Symbol expand(const auto& call) {
    const AxisSet axes = call.axes();
    const Symbol largest = stop_gradient(reduced<ReduceMax>(call[0], axes));
    const Symbol shift = where(abs(largest) == infinite, 0, largest);
    const Symbol total = reduced<ReduceSum>(exp(call[0] - shift), axes);
    const Symbol is_zero = total == 0;
    return reshaped(where(is_zero, -infinite, log(where(is_zero, 1, total)) + shift),
                    call.type().shape);
  }
};

using StatisticsOps = OpList<Variance, StandardDeviation, Norm, LogSumExp>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {
namespace detail {

template <class T, Name Key>
concept AxisOrKeepDimOr = AxisOrKeepDim<T> || OptionFor<T, Key>;

}  // namespace detail

/// Among the axes of var and stddev, what is taken from the count in place of 1:
/// `var<1, with_correction<0>>(x)`.
template <std::convertible_to<double> auto Value>
inline constexpr detail::Option<"correction", Value> with_correction{};

/// Among the axes of norm, its order in place of 2: `norm<1, with_ord<INFINITY>>(x)`.
template <std::convertible_to<double> auto Value>
inline constexpr detail::Option<"ord", Value> with_ord{};

/// The variance along `Axes`, or along all. It divides by the count less 1.
template <detail::AxisOrKeepDimOr<"correction"> auto... Axes>
constexpr auto var(const TensorExpression auto& x) {
  return detail::emit<detail::Reducing<detail::ops::Variance, Axes...>>(x);
}

/// PyTorch's std, a name that C++ has taken. Where it is 0, so is its gradient.
template <detail::AxisOrKeepDimOr<"correction"> auto... Axes>
constexpr auto stddev(const TensorExpression auto& x) {
  return detail::emit<detail::Reducing<detail::ops::StandardDeviation, Axes...>>(x);
}

/// The vector norm, of order 1, 2 or infinity. Where it is 0, so is its gradient.
template <detail::AxisOrKeepDimOr<"ord"> auto... Axes>
constexpr auto norm(const TensorExpression auto& x) {
  return detail::emit<detail::Reducing<detail::ops::Norm, Axes...>>(x);
}

/// `log(sum(exp(x)))` along `Axes`, or along all. It overflows only if its result does.
template <detail::AxisOrKeepDim auto... Axes>
constexpr auto logsumexp(const TensorExpression auto& x) {
  return detail::emit<detail::Reducing<detail::ops::LogSumExp, Axes...>>(x);
}

}  // namespace TENON_NAMESPACE
