#pragma once

#include <concepts>
#include <numbers>

#include <tenon/ops/window.hpp>

namespace TENON_NAMESPACE::detail::ops {

struct Relu : PointwiseComposite<1, Domain::numeric> {
  static constexpr std::string_view name = "relu";
  static constexpr Symbol expand(const auto& call) { return maximum(call[0], 0); }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int /*operand*/) {
    return where(call.result() <= 0, 0, g);
  }
};

struct LeakyRelu : PointwiseComposite<1> {
  static constexpr std::string_view name = "leaky_relu";
  static constexpr double default_slope = 0.01;
  static constexpr TensorInfo infer(auto& s) {
    s.attributes.real("negative_slope", default_slope);
    return Pointwise::infer(s);
  }
  static constexpr Symbol expand(const auto& call) {
    const double slope = call.attributes().real("negative_slope", default_slope);
    const Symbol positive = call[0] > 0;
    return where(positive, call[0], call[0] * slope);
  }
};

struct Elu : PointwiseComposite<1> {
  static constexpr std::string_view name = "elu";
  static constexpr TensorInfo infer(auto& s) {
    s.attributes.real("alpha", 1);
    return Pointwise::infer(s);
  }
  /// The branch not taken must not overflow, or its gradient would be 0 * inf.
  static constexpr Symbol expand(const auto& call) {
    const double alpha = call.attributes().real("alpha", 1);
    const Symbol positive = call[0] > 0;
    return where(positive, call[0], expm1(where(positive, 0, call[0])) * alpha);
  }
};

struct Silu : PointwiseComposite<1> {
  static constexpr std::string_view name = "silu";
  static constexpr Symbol expand(const auto& call) { return call[0] * sigmoid(call[0]); }
};

struct Softplus : PointwiseComposite<1> {
  static constexpr std::string_view name = "softplus";
  static constexpr TensorInfo infer(auto& s) {
    s.require(s.attributes.real("beta", 1) > 0, "'beta' must be positive");
    return Pointwise::infer(s);
  }

  /// log(1 + exp(x)) - max(x, 0), which cannot overflow.
  static constexpr Symbol excess(Symbol x) { return log1p(exp(-abs(x))); }

  static constexpr Symbol expand(const auto& call) {
    const double beta = call.attributes().real("beta", 1);
    const Symbol curve = excess(call[0] * beta) / beta;
    return maximum(call[0], 0) + curve;
  }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int /*operand*/) {
    const double beta = call.attributes().real("beta", 1);
    return g * sigmoid(call[0] * beta);
  }
};

struct Gelu : PointwiseComposite<1> {
  static constexpr std::string_view name = "gelu";
  static constexpr Symbol expand(const auto& call) {
    const Symbol x = call[0];
    const Symbol half = x * 0.5;
    return half * (erf(x * (std::numbers::sqrt2 / 2)) + 1);
  }
};

/// x / 2 * (1 + tanh(z)) is x * sigmoid(2 z), which is cheaper and does not cancel.
struct GeluTanh : PointwiseComposite<1> {
  static constexpr std::string_view name = "gelu_tanh";
  static constexpr Symbol expand(const auto& call) {
    constexpr double slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const Symbol x = call[0];
    return x * sigmoid(x * (x * x * (slope * 0.044715) + slope));
  }
};

struct Selu : PointwiseComposite<1> {
  static constexpr std::string_view name = "selu";
  static constexpr Symbol expand(const auto& call) {
    return add_op<Elu>({{"alpha", 1.6732632423543772848}}, call[0]) * 1.0507009873554804934;
  }
};

/// With e = exp(x), tanh(softplus(x)) is n / (n + 2) for n = e (e + 2). From 20 on it rounds to 1.
struct Mish : PointwiseComposite<1> {
  static constexpr std::string_view name = "mish";
  static constexpr Symbol expand(const auto& call) {
    const auto e = exp(minimum(call[0], 20));
    const auto n = e * (e + 2);
    return call[0] * (n / (n + 2));
  }
};

/// Unlike that of a clamp, its gradient is 0 at the two corners.
struct Hardsigmoid : PointwiseComposite<1> {
  static constexpr std::string_view name = "hardsigmoid";
  static constexpr Symbol expand(const auto& call) { return clamp(call[0] + 3, 0, 6) * (1.0 / 6); }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int /*operand*/) {
    return where(abs(call[0]) < 3, g, 0) / 6;
  }
};

struct Hardswish : PointwiseComposite<1> {
  static constexpr std::string_view name = "hardswish";
  static constexpr Symbol expand(const auto& call) { return call[0] * emit<Hardsigmoid>(call[0]); }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int /*operand*/) {
    const auto x = call[0];
    const auto curved = x / 3 + 0.5;
    const auto slope = where(x < 3, curved, 1);
    return g * where(x <= -3, 0, slope);
  }
};

/// The second operand holds the slope below zero: one for all elements, or one for each channel.
struct Prelu : Composite<2> {
  static constexpr std::string_view name = "prelu";
  static constexpr TensorInfo infer(auto& s) {
    constexpr std::string_view rule = "the weight must be a scalar, [1] or [channels]";
    const Shape& weight = s[1].shape;
    s.require_same_element();
    s.require_floating();
    s.require(weight.rank <= 1, rule);
    if (weight.squeezed().rank > 0 && s.require(s[0].shape.rank > 1, rule)) {
      s.agree(weight[0], s[0].shape[1], rule);
    }
    return s[0];
  }
  /// The branch not taken must not hold an infinity, or the weight's gradient would be 0 * inf.
  static constexpr Symbol expand(const auto& call) {
    const auto x = call[0];
    const bool is_shared = call[1].shape().squeezed().rank == 0;
    const auto slope = reshaped(call[1], is_shared ? Shape{} : x.shape().collapsed(~0b10));
    const auto positive = x > 0;
    return where(positive, x, where(positive, 0, x) * slope);
  }
};

/// The first half of "axis", times the sigmoid of the second.
struct Glu : Composite<1> {
  static constexpr std::string_view name = "glu";
  static constexpr TensorInfo infer(auto& s) {
    const int axis = s.axis(-1);
    if (!s.require_floating()) return {};
    auto type = s[0];
    type.shape[axis] = type.shape[axis] / 2;
    s.agree(type.shape[axis] * 2, s[0].shape[axis], "the axis must have an even length");
    return type;
  }
  static constexpr Symbol expand(const auto& call) {
    const int axis = call.axis(-1);
    const auto half = call.type().shape[axis];
    const auto values = narrowed(call[0], axis, 0, half);
    return values * sigmoid(narrowed(call[0], axis, half, half));
  }
};

struct Rsqrt : PointwiseComposite<1> {
  static constexpr std::string_view name = "rsqrt";
  static constexpr Symbol expand(const auto& call) { return 1 / sqrt(call[0]); }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int /*operand*/) {
    const Symbol y = call.result();
    return g * (y * y * y * -0.5);
  }
};

struct Square : PointwiseComposite<1, Domain::numeric> {
  static constexpr std::string_view name = "square";
  static constexpr Symbol expand(const auto& call) { return call[0] * call[0]; }
};

/// Unlike maximum and minimum, it gives x the whole gradient at the limits.
struct Clamp : PointwiseComposite<3, Domain::numeric> {
  static constexpr std::string_view name = "clamp";
  static constexpr Symbol expand(const auto& call) {
    return minimum(maximum(call[0], call[1]), call[2]);
  }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int operand) {
    const Symbol x = call[0];
    const Symbol low = call[1];
    const Symbol high = call[2];
    if (operand == 0) return where(x >= low, where(x <= high, g, 0), 0);
    if (operand == 1) return where(x < low, where(low < high, g, 0), 0);
    return where(maximum(x, low) > high, g, 0);
  }
};

using ActivationOps = OpList<Relu, LeakyRelu, Elu, Silu, Softplus, Gelu, GeluTanh, Selu, Mish,
                             Hardsigmoid, Hardswish, Prelu, Glu, Rsqrt, Square, Clamp>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// `maximum(x, 0)`, with a gradient of 0 at 0.
constexpr auto relu(const TensorExpression auto& x) { return detail::emit<detail::ops::Relu>(x); }

/// `1 / sqrt(x)`.
constexpr auto rsqrt(const TensorExpression auto& x) { return detail::emit<detail::ops::Rsqrt>(x); }

/// `x * x`.
constexpr auto square(const TensorExpression auto& x) {
  return detail::emit<detail::ops::Square>(x);
}

/// `x` above 0, else `NegativeSlope * x`. The slope is 0.01 by default.
template <std::convertible_to<double> auto NegativeSlope = detail::ops::LeakyRelu::default_slope>
constexpr auto leaky_relu(const TensorExpression auto& x) {
  using namespace detail;
  return emit<With<ops::LeakyRelu, Setting<"negative_slope", double(NegativeSlope)>>>(x);
}

/// `x` above 0, else `Alpha * expm1(x)`.
template <std::convertible_to<double> auto Alpha = 1>
constexpr auto elu(const TensorExpression auto& x) {
  using namespace detail;
  return emit<With<ops::Elu, Setting<"alpha", double(Alpha)>>>(x);
}

/// `x * sigmoid(x)`.
constexpr auto silu(const TensorExpression auto& x) { return detail::emit<detail::ops::Silu>(x); }

/// `log(1 + exp(Beta * x)) / Beta`. It cannot overflow, and so needs no threshold.
template <std::convertible_to<double> auto Beta = 1>
constexpr auto softplus(const TensorExpression auto& x) {
  using namespace detail;
  return emit<With<ops::Softplus, Setting<"beta", double(Beta)>>>(x);
}

/// The exact GELU, by erf.
constexpr auto gelu(const TensorExpression auto& x) { return detail::emit<detail::ops::Gelu>(x); }

/// PyTorch's gelu(approximate="tanh").
constexpr auto gelu_tanh(const TensorExpression auto& x) {
  return detail::emit<detail::ops::GeluTanh>(x);
}

/// `1.0507 * elu<1.6733>(x)`, which keeps a mean of 0 and a variance of 1.
constexpr auto selu(const TensorExpression auto& x) { return detail::emit<detail::ops::Selu>(x); }

/// `x * tanh(softplus(x))`.
constexpr auto mish(const TensorExpression auto& x) { return detail::emit<detail::ops::Mish>(x); }

/// `clamp(x / 6 + 1 / 2, 0, 1)`.
constexpr auto hardsigmoid(const TensorExpression auto& x) {
  return detail::emit<detail::ops::Hardsigmoid>(x);
}

/// `x * hardsigmoid(x)`.
constexpr auto hardswish(const TensorExpression auto& x) {
  return detail::emit<detail::ops::Hardswish>(x);
}

/// `x` above 0, else `weight * x`. The weight is one number, or one for each position on axis 1.
constexpr auto prelu(const TensorExpression auto& x, const TensorExpression auto& weight) {
  return detail::emit<detail::ops::Prelu>(x, weight);
}

/// `a * sigmoid(b)`, where `a` and `b` are the two halves of `x` along `Axis`.
template <int Axis = -1>
constexpr auto glu(const TensorExpression auto& x) {
  return detail::emit<detail::Along<detail::ops::Glu, Axis>>(x);
}

/// `x`, limited to the range from `low` to `high`. At a limit, `x` gets all of the gradient.
template <TensorExpression X, detail::Operand Low, detail::Operand High>
constexpr auto clamp(const X& x, const Low& low, const High& high) {
  return detail::emit<detail::ops::Clamp>(x, low, high);
}

}  // namespace TENON_NAMESPACE
