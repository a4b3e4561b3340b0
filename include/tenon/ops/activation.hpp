#pragma once

#include <concepts>
#include <numbers>

#include <tenon/ops/elementwise.hpp>

namespace tenon::detail::ops {

struct Relu : PointwiseComposite<1, Domain::numeric> {
  static constexpr std::string_view name = "relu";
  static constexpr Symbol expand(const Call& call) { return maximum(call[0], 0); }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int /*operand*/) {
    return where(call.result() <= 0, 0, g);
  }
};

struct LeakyRelu : PointwiseComposite<1> {
  static constexpr std::string_view name = "leaky_relu";
  static constexpr double default_slope = 0.01;
  static constexpr TensorInfo infer(Signature& s) {
    s.attributes.real("negative_slope", default_slope);
    return Pointwise::infer(s);
  }
  static constexpr Symbol expand(const Call& call) {
    const double slope = call.attributes().real("negative_slope", default_slope);
    const Symbol positive = call[0] > 0;
    return where(positive, call[0], call[0] * slope);
  }
};

struct Elu : PointwiseComposite<1> {
  static constexpr std::string_view name = "elu";
  static constexpr TensorInfo infer(Signature& s) {
    s.attributes.real("alpha", 1);
    return Pointwise::infer(s);
  }
  /// The branch not taken must not overflow, or its gradient would be 0 * inf.
  static constexpr Symbol expand(const Call& call) {
    const double alpha = call.attributes().real("alpha", 1);
    const Symbol positive = call[0] > 0;
    return where(positive, call[0], expm1(where(positive, 0, call[0])) * alpha);
  }
};

struct Silu : PointwiseComposite<1> {
  static constexpr std::string_view name = "silu";
  static constexpr Symbol expand(const Call& call) { return call[0] * sigmoid(call[0]); }
};

struct Softplus : PointwiseComposite<1> {
  static constexpr std::string_view name = "softplus";
  static constexpr TensorInfo infer(Signature& s) {
    s.require(s.attributes.real("beta", 1) > 0, "'beta' must be positive");
    return Pointwise::infer(s);
  }

  /// log(1 + exp(x)) - max(x, 0), which cannot overflow.
  static constexpr Symbol excess(Symbol x) { return log1p(exp(-abs(x))); }

  static constexpr Symbol expand(const Call& call) {
    const double beta = call.attributes().real("beta", 1);
    const Symbol curve = excess(call[0] * beta) / beta;
    return maximum(call[0], 0) + curve;
  }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int /*operand*/) {
    const double beta = call.attributes().real("beta", 1);
    return g * sigmoid(call[0] * beta);
  }
};

struct Gelu : PointwiseComposite<1> {
  static constexpr std::string_view name = "gelu";
  static constexpr Symbol expand(const Call& call) {
    const Symbol x = call[0];
    const Symbol half = x * 0.5;
    return half * (erf(x * (std::numbers::sqrt2 / 2)) + 1);
  }
};

/// x / 2 * (1 + tanh(z)) is x * sigmoid(2 z), which is cheaper and does not cancel.
struct GeluTanh : PointwiseComposite<1> {
  static constexpr std::string_view name = "gelu_tanh";
  static constexpr Symbol expand(const Call& call) {
    constexpr double slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const Symbol x = call[0];
    return x * sigmoid(x * (x * x * (slope * 0.044715) + slope));
  }
};

struct Rsqrt : PointwiseComposite<1> {
  static constexpr std::string_view name = "rsqrt";
  static constexpr Symbol expand(const Call& call) { return 1 / sqrt(call[0]); }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int /*operand*/) {
    const Symbol y = call.result();
    return g * (y * y * y * -0.5);
  }
};

struct Square : PointwiseComposite<1, Domain::numeric> {
  static constexpr std::string_view name = "square";
  static constexpr Symbol expand(const Call& call) { return call[0] * call[0]; }
};

/// Unlike maximum and minimum, it gives x the whole gradient at the limits.
struct Clamp : PointwiseComposite<3, Domain::numeric> {
  static constexpr std::string_view name = "clamp";
  static constexpr Symbol expand(const Call& call) {
    return minimum(maximum(call[0], call[1]), call[2]);
  }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int operand) {
    const Symbol x = call[0];
    const Symbol low = call[1];
    const Symbol high = call[2];
    if (operand == 0) return where(x >= low, where(x <= high, g, 0), 0);
    if (operand == 1) return where(x < low, where(low < high, g, 0), 0);
    return where(maximum(x, low) > high, g, 0);
  }
};

using ActivationOps =
    OpList<Relu, LeakyRelu, Elu, Silu, Softplus, Gelu, GeluTanh, Rsqrt, Square, Clamp>;

}  // namespace tenon::detail::ops

namespace tenon {

constexpr auto relu(const TensorExpression auto& x) { return detail::emit<detail::ops::Relu>(x); }
constexpr auto rsqrt(const TensorExpression auto& x) { return detail::emit<detail::ops::Rsqrt>(x); }
constexpr auto square(const TensorExpression auto& x) {
  return detail::emit<detail::ops::Square>(x);
}

template <std::convertible_to<double> auto NegativeSlope = detail::ops::LeakyRelu::default_slope>
constexpr auto leaky_relu(const TensorExpression auto& x) {
  using namespace detail;
  return emit<With<ops::LeakyRelu, Setting<"negative_slope", double(NegativeSlope)>>>(x);
}

template <std::convertible_to<double> auto Alpha = 1>
constexpr auto elu(const TensorExpression auto& x) {
  using namespace detail;
  return emit<With<ops::Elu, Setting<"alpha", double(Alpha)>>>(x);
}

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

template <TensorExpression X, detail::Operand Low, detail::Operand High>
constexpr auto clamp(const X& x, const Low& low, const High& high) {
  return detail::emit<detail::ops::Clamp>(x, low, high);
}

}  // namespace tenon
