#pragma once

#include <concepts>
#include <cstdint>
#include <limits>

#include <tenon/expr/leaves.hpp>
#include <tenon/ops/gather.hpp>

namespace tenon {
namespace detail {

inline constexpr Index no_padding = std::numeric_limits<Index>::min();

constexpr Initializer normal_but_for(Index padding, Index rows) {
  if (padding == no_padding) return init::normal(0, 1);
  return {Fill::padded_normal, double(padding < 0 ? padding + rows : padding), 0};
}

}  // namespace detail

namespace nn {

struct Embedding {
  /// A row that gets no gradient. A negative one counts from the end.
  std::int64_t padding_idx = detail::no_padding;
};

/// The rows of `weight` [count, features] at `index`, of any shape: [..., features]. A call throws
/// DataError if an index is negative or too large.
template <Embedding Options = Embedding{}>
constexpr auto embedding(const TensorExpression auto& index, const TensorExpression auto& weight) {
  using namespace detail;
  if constexpr (Options.padding_idx == no_padding) {
    return emit<ops::Embedding>(index, weight);
  } else {
    return emit<With<ops::Embedding, Setting<"padding_idx", Options.padding_idx>>>(index, weight);
  }
}

/// Declares `N.weight` [Count, Features], standard normal but for a padding row of zeros.
template <Name N, int Count, int Features, Embedding Options = Embedding{},
          std::floating_point T = float>
constexpr auto embedding(const detail::TypedExpression auto& index) {
  constexpr Initializer start = detail::normal_but_for(Options.padding_idx, Count);
  return embedding<Options>(index, parameter<N / "weight", T, Count, Features, start>);
}

}  // namespace nn
}  // namespace tenon
