#pragma once

#include <concepts>

#include <tenon/ops/activation.hpp>
#include <tenon/ops/reduce.hpp>

namespace tenon::detail::ops {

struct AlongAxis : OfOneTensor<OpKind::composite> {
  static constexpr TensorInfo infer(Signature& s) {
    s.require_floating();
    s.axis(-1);
    return s[0];
  }
  static constexpr AxisSet along(const Call& call) { return 1 << call.axis(-1); }

  /// The operand less its maximum, whose exponential cannot overflow.
  static constexpr Symbol shifted(const Call& call) {
    return call[0] - reduced<ReduceMax>(call[0], along(call));
  }
};

struct Softmax : AlongAxis {
  static constexpr std::string_view name = "softmax";
  static constexpr Symbol expand(const Call& call) {
    const Symbol weights = exp(shifted(call));
    return weights * (1 / reduced<ReduceSum>(weights, along(call)));
  }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int /*operand*/) {
    const Symbol y = call.result();
    return y * (g - reduced<ReduceSum>(g * y, along(call)));
  }
};

struct LogSoftmax : AlongAxis {
  static constexpr std::string_view name = "log_softmax";
  static constexpr Symbol expand(const Call& call) {
    const Symbol x = shifted(call);
    return x - log(reduced<ReduceSum>(exp(x), along(call)));
  }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int /*operand*/) {
    const Symbol total = reduced<ReduceSum>(g, along(call));
    return g - exp(call.result()) * total;
  }
};

/// Over the last axis, or over as many last axes as the weight has.
struct LayerNorm : OfOneTensor<OpKind::composite> {
  static constexpr std::string_view name = "layer_norm";
  static constexpr int max_arity = 3;

  static constexpr double default_epsilon = 1e-5;

  static constexpr TensorInfo infer(Signature& s) {
    const Shape& shape = s[0].shape;
    s.require_same_element();
    s.require_floating();
    s.require(s.attributes.real("eps", default_epsilon) >= 0, "'eps' cannot be negative");
    s.require(shape.rank > 0, "the operand must have at least one axis");
    for (int i = 1; i < s.arity(); ++i) {
      const int leading = shape.rank - s[1].shape.rank;
      s.require(
          leading >= 0 && leading < shape.rank && s[i].shape == shape.without(all_axes(leading)),
          "the weight and bias must have the shape of the last axes");
    }
    return s[0];
  }
  /// Centres first: the mean of squares less the squared mean would cancel.
  static constexpr Symbol expand(const Call& call) {
    const double epsilon = call.attributes().real("eps", default_epsilon);
    const Symbol x = call[0];
    const int leading = x.rank() - (call.arity() > 1 ? call[1].rank() : 1);
    const AxisSet axes = all_axes(x.rank()) & ~all_axes(leading);
    const Symbol centred = x - averaged(x, axes);
    Symbol y = centred * rsqrt(averaged(centred * centred, axes) + epsilon);
    if (call.arity() > 1) y = y * call[1];
    return call.arity() > 2 ? y + call[2] : y;
  }
};

}  // namespace tenon::detail::ops

namespace tenon {

template <int Axis = -1>
constexpr auto softmax(const TensorExpression auto& x) {
  return detail::emit<detail::With<detail::ops::Softmax, detail::Setting<"axis", Axis>>>(x);
}

template <int Axis = -1>
constexpr auto log_softmax(const TensorExpression auto& x) {
  return detail::emit<detail::With<detail::ops::LogSoftmax, detail::Setting<"axis", Axis>>>(x);
}

/// `layer_norm(x)`, `layer_norm(x, weight)` or `layer_norm(x, weight, bias)`.
template <std::floating_point auto Epsilon = 1e-5>
constexpr auto layer_norm(const TensorExpression auto& x,
                          const TensorExpression auto&... weight_and_bias) {
  using namespace detail;
  return emit<With<ops::LayerNorm, Setting<"eps", double(Epsilon)>>>(x, weight_and_bias...);
}

}  // namespace tenon
