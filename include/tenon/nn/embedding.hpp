#pragma once

#include <concepts>
#include <cstdint>
#include <limits>

#include <tenon/expr/leaves.hpp>
#include <tenon/ops/gather.hpp>

namespace tenon {
namespace detail {

inline constexpr Index no_padding = std::numeric_limits<Index>::min();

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

/// Declares `N.weight` [Count, Features], standard normal.
template <Name N, int Count, int Features, Embedding Options = Embedding{},
          std::floating_point T = float>
constexpr auto embedding(const detail::TypedExpression auto& index) {
  return embedding<Options>(index,
                            parameter<N + ".weight", T, Count, Features, init::normal(0, 1)>);
}

}  // namespace nn
}  // namespace tenon
