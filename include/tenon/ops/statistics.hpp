#pragma once

#include <concepts>
#include <limits>

#include <tenon/ops/directives.hpp>
#include <tenon/ops/reduce.hpp>

// Floating reductions whose plain formulas would cancel, overflow or have no gradient somewhere.
namespace tenon::detail::ops {

/// sqrt, with a gradient of 0 at 0.
constexpr Symbol root_of(Symbol x) {
  const Symbol is_zero = x == 0;
  return where(is_zero, 0, sqrt(where(is_zero, 1, x)));
}

/// Divides by the count less "correction".
struct Variance : OverAxes {
  static constexpr std::string_view name = "var";
  static constexpr TensorInfo infer(Signature& s) {
    s.attributes.real("correction", 1);
    return Mean::infer(s);
  }
  /// Centres first: the mean of squares less the squared mean would cancel.
  static constexpr Symbol expand(const Call& call) {
    const double correction = call.attributes().real("correction", 1);
    const AxisSet axes = call.axes();
    const Symbol x = call[0];
    const Symbol count = cast_to(count_of(call.builder, x.shape(), axes), x.element_type());
    const Symbol freedom = maximum(count - correction, 0);
    const Symbol centred = x - averaged(x, axes);
    return reshaped(reduced<ReduceSum>(centred * centred, axes) / freedom, call.type().shape);
  }
};

struct StandardDeviation : Variance {
  static constexpr std::string_view name = "stddev";
  static constexpr Symbol expand(const Call& call) { return root_of(Variance::expand(call)); }
};

/// The vector norm of order "ord".
struct Norm : OverAxes {
  static constexpr std::string_view name = "norm";
  static constexpr bool is_infinite(double order) {
    return order > std::numeric_limits<double>::max();
  }
  static constexpr TensorInfo infer(Signature& s) {
    const double order = s.attributes.real("ord", 2);
    s.require_floating();
    s.require(order == 1 || order == 2 || is_infinite(order), "'ord' must be 1, 2 or infinity");
    return {s[0].element, is_infinite(order) ? shape_of_choice(s) : shape(s)};
  }
  static constexpr Symbol expand(const Call& call) {
    const double order = call.attributes().real("ord", 2);
    const AxisSet axes = call.axes();
    const Symbol x = call[0];
    const Symbol norm = order == 1   ? reduced<ReduceSum>(abs(x), axes)
                        : order == 2 ? root_of(reduced<ReduceSum>(x * x, axes))
                                     : reduced<ReduceMax>(abs(x), axes);
    return reshaped(norm, call.type().shape);
  }
};

struct LogSumExp : OverAxes {
  static constexpr std::string_view name = "logsumexp";
  static constexpr TensorInfo infer(Signature& s) { return Mean::infer(s); }

  /// An infinite maximum is no use as a shift, since it would be taken from itself. Where every
  /// element is -inf, the gradient is 0.
  static constexpr Symbol expand(const Call& call) {
    const AxisSet axes = call.axes();
    const Symbol largest = stop_gradient(reduced<ReduceMax>(call[0], axes));
    const Symbol shift = where(abs(largest) == infinite, 0, largest);
    const Symbol total = reduced<ReduceSum>(exp(call[0] - shift), axes);
    const Symbol is_zero = total == 0;
    return reshaped(where(is_zero, -infinite, log(where(is_zero, 1, total)) + shift),
                    call.type().shape);
  }
};

}  // namespace tenon::detail::ops

namespace tenon {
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

template <detail::AxisOrKeepDim auto... Axes>
constexpr auto logsumexp(const TensorExpression auto& x) {
  return detail::emit<detail::Reducing<detail::ops::LogSumExp, Axes...>>(x);
}

}  // namespace tenon
