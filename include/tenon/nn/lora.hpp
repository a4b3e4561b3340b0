#pragma once

#include <tenon/nn/linear.hpp>

namespace TENON_NAMESPACE {
namespace nn {

struct Lora {
  int rank = 8;
  /// The adapter's output is multiplied by alpha / rank.
  double alpha = 8;
};

}  // namespace nn

namespace detail {

/// PEFT's adapter, under its parameter names.
struct LoraLayer {
  static constexpr Text fault(const nn::Lora& options, const TensorInfo& x, const TensorInfo& y) {
    if (options.rank <= 0) return Text("lora: the rank must be positive");
    const Text of_input = features_fault("lora", x);
    return of_input.empty() ? features_fault("lora", y) : of_input;
  }

  static constexpr VariableSpec down(const nn::Lora& options, const TensorInfo& x) {
    const Index in = features_of(x);
    return {Role::parameter,
            "lora_A.weight",
            {x.element, Shape::of({options.rank, in})},
            default_uniform(in)};
  }

  static constexpr VariableSpec up(const nn::Lora& options, const TensorInfo& y) {
    return {
        Role::parameter, "lora_B.weight", {y.element, Shape::of({features_of(y), options.rank})}};
  }

  static constexpr double scale(const nn::Lora& options) { return options.alpha / options.rank; }

  static constexpr auto forward(const auto& scope, auto options, const auto& x, const auto& y) {
    const auto low = nn::linear(x, declare_in<down>(scope, options, x));
    return y +
           nn::linear(low, declare_in<up>(scope, options, y)) * as_scalar(compute<scale>(options));
  }
};

}  // namespace detail

namespace nn {

/// `y`, which a layer made of `x`, plus a low-rank adapter: `x A^T B^T * alpha / rank`. It declares
/// `N.lora_A.weight` [rank, in] and `N.lora_B.weight` [out, rank], which starts at zero.
template <Name N, Lora Options = Lora{}>
constexpr auto lora(const TensorExpression auto& x, const TensorExpression auto& y) {
  return detail::apply_layer<N, detail::LoraLayer>(detail::Static<Options>{}, x, y);
}

}  // namespace nn
}  // namespace TENON_NAMESPACE
