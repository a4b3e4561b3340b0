#pragma once

#include <tenon/core/name.hpp>
#include <tenon/ops/elementwise.hpp>

// A block is a function object from one expression to another, and these make blocks of blocks. It
// may ask for the scope that it stands in, and for its place in the nearest repeat:
//
//   [](auto x) { return relu(x); }
//   []<Name N>(auto x) { return nn::linear<N / "fc", 64>(x); }
//   []<Name N, int I>(auto x) { return nn::dropout<N, 0.1 * I>(x); }
namespace TENON_NAMESPACE {
namespace detail {

template <Name N, int I>
constexpr auto apply_block(const auto& block, const auto& x) {
  if constexpr (requires { block.template operator()<N, I>(x); }) {
    return block.template operator()<N, I>(x);
  } else if constexpr (requires { block.template operator()<N>(x); }) {
    return block.template operator()<N>(x);
  } else {
    return block(x);
  }
}

/// Halves the range, so that the depth of instantiation is the logarithm of the count.
template <Name N, int First, int Count>
constexpr auto apply_repeatedly([[maybe_unused]] const auto& block, const auto& x) {
  if constexpr (Count == 0) {
    return x;
  } else if constexpr (Count == 1) {
    return apply_block<N / to_name<First>, First>(block, x);
  } else {
    constexpr int half = Count / 2;
    return apply_repeatedly<N, First + half, Count - half>(
        block, apply_repeatedly<N, First, half>(block, x));
  }
}

template <Name N, int I, int Position>
constexpr auto apply_in_turn(const auto& x, const auto& block, const auto&... rest) {
  const auto y = apply_block<N / to_name<Position>, I>(block, x);
  if constexpr (sizeof...(rest) == 0) {
    return y;
  } else {
    return apply_in_turn<N, I, Position + 1>(y, rest...);
  }
}

}  // namespace detail

namespace nn {

/// Each block in turn, in the scopes "0", "1" and so on, as in PyTorch's Sequential.
constexpr auto sequential(auto first, auto... rest) {
  return [=]<Name N = "", int I = 0>(const TensorExpression auto& x) {
    return detail::apply_in_turn<N, I, 0>(x, first, rest...);
  };
}

/// The block `Count` times, in the scopes "0", "1" and so on.
template <int Count>
  requires(Count >= 0)
constexpr auto repeat(auto block) {
  return [=]<Name N = "">(const TensorExpression auto& x) {
    return detail::apply_repeatedly<N, 0, Count>(block, x);
  };
}

/// `x + block(x)`.
constexpr auto residual(auto block) {
  return [=]<Name N = "", int I = 0>(const TensorExpression auto& x) {
    return x + detail::apply_block<N, I>(block, x);
  };
}

/// The block in the scope `Inner`, within whichever scope this stands in.
template <Name Inner>
constexpr auto scope(auto block) {
  return [=]<Name N = "", int I = 0>(const TensorExpression auto& x) {
    return detail::apply_block<N / Inner, I>(block, x);
  };
}

/// The block in the scope `Whole` wherever this stands, so all its uses have the same parameters.
/// They share `randu` and `randn` too, unless the block puts its place `I` in their names.
template <Name Whole>
constexpr auto shared(auto block) {
  return [=]<Name N = "", int I = 0>(const TensorExpression auto& x) {
    return detail::apply_block<Whole, I>(block, x);
  };
}

}  // namespace nn
}  // namespace TENON_NAMESPACE
