#pragma once

#include <tenon/expr/leaves.hpp>
#include <tenon/nn/channels.hpp>
#include <tenon/ops/matmul.hpp>

namespace tenon {
namespace detail {

/// 1 / sqrt(count), by Newton's method, since std::sqrt is not constexpr.
constexpr double inverse_root(Index count) {
  if (count <= 0) return 0;
  auto root = double(count);
  for (int i = 0; i < 64; ++i) root = (root + double(count) / root) / 2;
  return 1 / root;
}

/// PyTorch's default for weights and biases.
template <Index FanIn>
inline constexpr Initializer default_uniform =
    init::uniform(-inverse_root(FanIn), inverse_root(FanIn));

/// The length of the last axis of the input to a layer, which sizes the layer's parameters.
template <Name Layer, class Type>
struct Features {
  static constexpr Shape shape = Type::info.shape;
  static constexpr bool ok = is_floating(Type::element_type()) && shape.rank > 0 &&
                             shape[shape.rank - 1].is_static();
  static constexpr Index count = ok ? shape[shape.rank - 1].fixed : 0;
  static constexpr Verdict verdict{concatenate(
      Layer, ": the input must be floating, with a last axis of static length; got ", Type::info)};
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

/// The same with parameters of its own. Declares `N.weight` [Out, in] and `N.bias` [Out].
template <Name N, int Out, Linear Options = Linear{}, detail::TypedExpression X>
constexpr auto linear([[maybe_unused]] const X& x) {
  using Input = detail::Features<"linear", detail::OutputTypeOf<X>>;
  if constexpr (!detail::passes<Input, X>()) {
    return detail::Rejected{};
  } else {
    using T = typename X::value_type;
    constexpr detail::Index in = Input::count;
    constexpr auto weight = parameter<N / "weight", T, Out, in, detail::default_uniform<in>>;
    if constexpr (Options.bias) {
      return detail::emit<detail::ops::Linear>(
          x, weight, parameter<N / "bias", T, Out, detail::default_uniform<in>>);
    } else {
      return detail::emit<detail::ops::Linear>(x, weight);
    }
  }
}

}  // namespace nn
}  // namespace tenon
