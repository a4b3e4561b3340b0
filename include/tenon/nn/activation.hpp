#pragma once

#include <tenon/nn/layer.hpp>
#include <tenon/ops/activation.hpp>

namespace TENON_NAMESPACE {
namespace nn {

struct Prelu {
  int num_parameters = 1;  // or the number of channels
  double init = 0.25;
};

}  // namespace nn

namespace detail {

template <nn::Prelu Options>
struct PreluLayer {
  static constexpr Text fault(const TensorInfo& x) {
    if (is_floating(x.element) && Options.num_parameters > 0) return {};
    return input_fault("prelu", "the input must be floating, and num_parameters positive", x);
  }

  static constexpr VariableSpec weight(const TensorInfo& x) {
    const TensorInfo type{x.element, Shape::of({Options.num_parameters})};
    return {Role::parameter, "weight", type, init::constant(Options.init)};
  }

  static constexpr auto forward(auto scope, const auto& x) {
    return tenon::prelu(x, declare_in<weight>(scope, x));
  }
};

}  // namespace detail

namespace nn {

using tenon::prelu;

/// A leaky ReLU whose slope is learnt. Declares `N.weight` [num_parameters].
template <Name N, Prelu Options = Prelu{}>
constexpr auto prelu(const TensorExpression auto& x) {
  return detail::apply_layer<N, detail::PreluLayer<Options>>(x);
}

}  // namespace nn
}  // namespace TENON_NAMESPACE
