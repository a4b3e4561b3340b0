#pragma once

#include <concepts>
#include <string_view>

#include <tenon/nn/layer.hpp>
#include <tenon/ops/directives.hpp>
#include <tenon/ops/dropout.hpp>

namespace TENON_NAMESPACE {
namespace detail {

/// The draw behind a dropout whose name is known only at run time.
constexpr Symbol uniform_like(std::string_view name, Symbol x) {
  const Text stream = concatenate(ops::random_scope.view(), name);
  return add_op<ops::DrawLike<false>>({{"stream", stream.view()}, {"to", ElementType::float32}}, x);
}

constexpr Symbol uniform_like(const GraphScope& scope, Symbol x) {
  return uniform_like(scope.name.view(), x);
}

template <Name N>
constexpr auto uniform_like(StaticScope<N> /*scope*/, const auto& x) {
  return emit<ops::DrawLikeAs<false, N, Setting<"to", ElementType::float32>>>(x);
}

}  // namespace detail

namespace nn {

/// In training, zeroes each element with probability `P` and divides the others by 1 - P. In
/// inference it is `x`. The mask is drawn as by `randu_like<N>(x)`: anew at each call, at each step
/// of a scan, and for each `x`.
template <Name N, std::convertible_to<double> auto P = detail::ops::Dropout::default_probability>
constexpr auto dropout(const TensorExpression auto& x) {
  using namespace detail;
  if constexpr (P == 0) {
    return x;
  } else {
    const auto draw = uniform_like(StaticScope<N>{}, x);
    return if_training(emit_with<ops::Dropout, "p">(Static<double(P)>{}, x, draw), x);
  }
}

}  // namespace nn
}  // namespace TENON_NAMESPACE
