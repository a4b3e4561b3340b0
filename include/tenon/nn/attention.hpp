#pragma once

#include <tuple>

#include <tenon/nn/dropout.hpp>
#include <tenon/nn/linear.hpp>
#include <tenon/ops/attention.hpp>
#include <tenon/ops/window.hpp>

namespace tenon {
namespace detail {

/// Attention in `Heads` heads between tensors [..., length, features] that are already projected.
/// `N` names the dropout of the weights, and the mask, if any, is [..., keys] in the sense of
/// scaled_dot_product_attention.
template <Name N, int Heads, double Dropout, bool IsCausal>
constexpr auto attend(const auto& query, const auto& key, const auto& value, const auto&... mask) {
  const auto heads_of = [](const auto& x) {
    return emit<With<ops::SplitHeads, Setting<"heads", Heads>>>(x);
  };
  const auto q = heads_of(query);
  const auto k = heads_of(key);
  const auto v = heads_of(value);
  if constexpr (Dropout == 0) {
    return emit<ops::MergeHeads>(scaled_dot_product_attention<nn::Attention{IsCausal}>(
        q, k, v, unsqueeze<-2>(unsqueeze<-2>(mask))...));
  } else {
    const auto weights = emit<With<ops::AttentionWeights, Setting<"is_causal", IsCausal>>>(
        q, k, unsqueeze<-2>(unsqueeze<-2>(mask))...);
    return emit<ops::MergeHeads>(matmul(nn::dropout<N, Dropout>(weights), v));
  }
}

template <class X>
using AttentionInput = Features<"multi_head_attention", OutputTypeOf<X>>;

template <Index Width, int Heads>
struct HeadsRule {
  static constexpr bool ok = Heads > 0 && Width % Heads == 0;
  static constexpr Verdict verdict{
      concatenate("multi_head_attention: the heads must divide the features; got ", Heads,
                  " heads and ", Width, " features")};
};

/// The weights that project the query, the key and the value, under PyTorch's names.
template <Name N, class T, Index Query, Index Key, Index Value>
constexpr auto projection_weights() {
  constexpr Initializer start = init::xavier_uniform();
  if constexpr (Key == Query && Value == Query) {
    return chunk<0, 3>(parameter<N + ".in_proj_weight", T, 3 * Query, Query, start>);
  } else {
    return std::tuple{parameter<N + ".q_proj_weight", T, Query, Query, start>,
                      parameter<N + ".k_proj_weight", T, Query, Key, start>,
                      parameter<N + ".v_proj_weight", T, Query, Value, start>};
  }
}

/// A bool key padding mask is true for the keys to leave out, and an attention mask for the others.
template <TypedExpression Mask>
constexpr auto as_attention_mask(const Mask& padding) {
  if constexpr (Mask::element_type() == ElementType::boolean) {
    return !padding;
  } else {
    return padding;
  }
}

}  // namespace detail

namespace nn {

struct MultiHeadAttention {
  /// Of the attention weights, in training.
  double dropout = 0;
  bool bias = true;
  /// Query i sees keys 0 to i.
  bool is_causal = false;
};

/// The output of PyTorch's MultiheadAttention with batch_first, for a query [..., L, E] and a key
/// and a value [..., S, any]. The optional `key_padding_mask` [..., S] is true for the keys to
/// leave out or, if floating, is added to the scores.
template <Name N, int Heads, MultiHeadAttention Options = MultiHeadAttention{},
          detail::TypedExpression Query, detail::TypedExpression Key, detail::TypedExpression Value>
constexpr auto multi_head_attention(
    [[maybe_unused]] const Query& query, [[maybe_unused]] const Key& key,
    [[maybe_unused]] const Value& value,
    [[maybe_unused]] const detail::TypedExpression auto&... key_padding_mask) {
  using namespace detail;
  if constexpr (!passes<AttentionInput<Query>, Query>() || !passes<AttentionInput<Key>, Key>() ||
                !passes<AttentionInput<Value>, Value>() ||
                !passes<HeadsRule<AttentionInput<Query>::count, Heads>, Query>()) {
    return Rejected{};
  } else {
    using T = typename Query::value_type;
    constexpr Index width = AttentionInput<Query>::count;
    const auto [wq, wk, wv] =
        projection_weights<N, T, width, AttentionInput<Key>::count, AttentionInput<Value>::count>();
    constexpr auto wo = parameter<N + ".out_proj.weight", T, width, width, default_uniform<width>>;
    const auto mix = [&](const auto& q, const auto& k, const auto& v) {
      return attend<N, Heads, Options.dropout, Options.is_causal>(
          q, k, v, as_attention_mask(key_padding_mask)...);
    };
    if constexpr (Options.bias) {
      const auto [bq, bk, bv] = chunk<0, 3>(parameter<N + ".in_proj_bias", T, 3 * width>);
      return linear(mix(linear(query, wq, bq), linear(key, wk, bk), linear(value, wv, bv)), wo,
                    parameter<N + ".out_proj.bias", T, width>);
    } else {
      return linear(mix(linear(query, wq), linear(key, wk), linear(value, wv)), wo);
    }
  }
}

/// Self-attention: `x` is the query, the key and the value.
template <Name N, int Heads, MultiHeadAttention Options = MultiHeadAttention{},
          detail::TypedExpression... Mask>
  requires(sizeof...(Mask) <= 1)
constexpr auto multi_head_attention(const detail::TypedExpression auto& x,
                                    const Mask&... key_padding_mask) {
  return multi_head_attention<N, Heads, Options>(x, x, x, key_padding_mask...);
}

}  // namespace nn
}  // namespace tenon
