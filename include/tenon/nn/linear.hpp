#pragma once

#include <string_view>

#include <tenon/nn/layer.hpp>
#include <tenon/ops/matmul.hpp>

namespace TENON_NAMESPACE {
namespace detail {

/// PyTorch's default for weights and biases: uniform within 1 / sqrt(fan_in).
constexpr Initializer default_uniform(Index fan_in) {
  // By Newton's method, since std::sqrt is not constexpr.
  auto root = double(fan_in);
  for (int i = 0; fan_in > 0 && i < 64; ++i) {
    const double next = (root + double(fan_in) / root) / 2;
    if (next == root) break;
    root = next;
  }
  const double limit = fan_in > 0 ? 1 / root : 0;
  return init::uniform(-limit, limit);
}

/// The length of the last axis.
constexpr Index features_of(const TensorInfo& x) { return x.shape[x.shape.rank - 1].fixed; }

constexpr Text features_fault(std::string_view layer, const TensorInfo& x) {
  if (can_size_by(x, x.shape.rank - 1)) return {};
  return input_fault(layer, "the input must be floating, with a last axis of static length", x);
}

template <int Out, bool HasBias>
struct DenseLayer {
  static constexpr Text fault(const TensorInfo& x) { return features_fault("linear", x); }

  static constexpr VariableSpec weight(const TensorInfo& x) {
    const Index in = features_of(x);
    return {Role::parameter, "weight", {x.element, Shape::of({Out, in})}, default_uniform(in)};
  }

  static constexpr VariableSpec bias(const TensorInfo& x) {
    const Index in = features_of(x);
    return {Role::parameter, "bias", {x.element, Shape::of({Out})}, default_uniform(in)};
  }

  static constexpr auto forward(auto scope, const auto& x) {
    return emit_affine<ops::Linear, weight, bias>(scope, Static<HasBias>{}, x, x);
  }
};

}  // namespace detail

namespace nn {

struct Linear {
  bool bias = true;
};

/// `x W^T + b` over the last axis, for a weight [out, in] and an optional bias [out].
constexpr auto linear(const TensorExpression auto& x, const TensorExpression auto& weight,
                      const TensorExpression auto&... bias) {
  return detail::emit<detail::ops::Linear>(x, weight, bias...);
}

/// `x W^T + b` over the last axis, which declares `N.weight` [Out, in] and `N.bias` [Out].
template <Name N, int Out, Linear Options = Linear{}>
constexpr auto linear(const TensorExpression auto& x) {
  return detail::apply_layer<N, detail::DenseLayer<Out, Options.bias>>(x);
}

}  // namespace nn
}  // namespace TENON_NAMESPACE
