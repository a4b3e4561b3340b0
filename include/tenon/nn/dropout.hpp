#pragma once

#include <concepts>
#include <string_view>

#include <tenon/expr/leaves.hpp>
#include <tenon/ops/directives.hpp>
#include <tenon/ops/dropout.hpp>

namespace tenon {
namespace detail {

/// `randu<N, float, ...>` in the shape of `x`.
template <Name N, class Op, class T, auto... Dims, class... Deps>
constexpr auto uniform_like(const Operation<Op, TensorType<T, Dims...>, Deps...>& /*x*/) {
  return randu<N, float, Dims...>;
}

constexpr Symbol uniform_like(std::string_view name, Symbol x) {
  Builder& builder = x.builder();
  const int type = builder.intern(TensorInfo{ElementType::float32, x.shape()});
  return {builder, builder.named(op_def<ops::RandomUniform>, type, builder.label(name))};
}

template <Name N>
constexpr Symbol uniform_like(Symbol x) {
  return uniform_like(N, x);
}

}  // namespace detail

namespace nn {

/// In training, zeroes each element with probability `P` and divides the others by 1 - P. In
/// inference it is `x`. The mask is the random draw `N`, so all uses of one name share it. In a
/// scan, an `x` that varies by step has another mask at each step.
template <Name N, std::convertible_to<double> auto P = detail::ops::Dropout::default_probability>
constexpr auto dropout(const TensorExpression auto& x) {
  using namespace detail;
  if constexpr (P == 0) {
    return x;
  } else {
    return if_training(emit<With<ops::Dropout, Setting<"p", double(P)>>>(x, uniform_like<N>(x)), x);
  }
}

}  // namespace nn
}  // namespace tenon
