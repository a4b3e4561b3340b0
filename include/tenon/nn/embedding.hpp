#pragma once

#include <concepts>
#include <cstdint>
#include <limits>

#include <tenon/nn/layer.hpp>
#include <tenon/ops/gather.hpp>

namespace TENON_NAMESPACE {
namespace detail {

inline constexpr Index no_padding = std::numeric_limits<Index>::min();

template <Index Padding>
using EmbeddingOp = WithIf<Padding != no_padding, ops::Embedding, Setting<"padding_idx", Padding>>;

template <class T, int Count, int Features, Index Padding>
struct EmbeddingLayer {
  static constexpr Text fault(const TensorInfo& /*index*/) { return {}; }  // the op checks it

  static constexpr VariableSpec weight() {
    const TensorInfo type{element_type_of<T>, Shape::of({Count, Features})};
    if (Padding == no_padding) return {Role::parameter, "weight", type, init::normal(0, 1)};
    const double zero_row = double(Padding) + (Padding < 0 ? Count : 0);
    return {Role::parameter, "weight", type, {Fill::padded_normal, zero_row, 0}};
  }

  static constexpr auto forward(auto scope, const auto& index) {
    return emit<EmbeddingOp<Padding>>(index, declare_in<weight>(scope));
  }
};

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
  return detail::emit<detail::EmbeddingOp<Options.padding_idx>>(index, weight);
}

/// The rows at `index` of `N.weight` [Count, Features], which starts standard normal but for a
/// padding row of zeros.
template <Name N, int Count, int Features, Embedding Options = Embedding{},
          std::floating_point T = float>
constexpr auto embedding(const TensorExpression auto& index) {
  using Layer = detail::EmbeddingLayer<T, Count, Features, Options.padding_idx>;
  return detail::apply_layer<N, Layer>(index);
}

}  // namespace nn
}  // namespace TENON_NAMESPACE
