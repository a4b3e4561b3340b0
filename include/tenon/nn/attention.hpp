#pragma once

#include <concepts>
#include <string_view>
#include <tuple>

#include <tenon/nn/dropout.hpp>
#include <tenon/nn/linear.hpp>
#include <tenon/nn/symbol_scope.hpp>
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

/// The rule that this many heads break, or an empty text.
constexpr Text heads_fault(Index width, int heads) {
  if (heads > 0 && width % heads == 0) return {};
  return concatenate("multi_head_attention: the heads must divide the features; got ", heads,
                     " heads and ", width, " features");
}

template <Index Width, int Heads>
struct HeadsRule {
  static constexpr bool ok = heads_fault(Width, Heads).empty();
  static constexpr Verdict verdict{heads_fault(Width, Heads)};
};

/// The weights that project the query, the key and the value, under PyTorch's names.
template <Name N, class T, Index Query, Index Key, Index Value>
constexpr auto projection_weights() {
  constexpr Initializer start = init::xavier_uniform();
  if constexpr (Key == Query && Value == Query) {
    return chunk<0, 3>(parameter<N / "in_proj_weight", T, 3 * Query, Query, start>);
  } else {
    return std::tuple{parameter<N / "q_proj_weight", T, Query, Query, start>,
                      parameter<N / "k_proj_weight", T, Query, Key, start>,
                      parameter<N / "v_proj_weight", T, Query, Value, start>};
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

Symbol as_attention_mask(std::same_as<Symbol> auto padding) {
  return padding.element_type() == ElementType::boolean ? !padding : padding;
}

/// The features of a query, a key or a value.
inline Index attention_width(Symbol x) {
  const TensorInfo type{x.element_type(), x.shape()};
  if (!is_floating(type.element) || x.rank() < 2 || !type.shape[x.rank() - 1].is_static()) {
    fail<GraphError>(
        concatenate("multi_head_attention: the input must be floating, with axes for length and "
                    "static features; got ",
                    type));
  }
  return type.shape[x.rank() - 1].fixed;
}

/// `projection_weights` with widths that are known only at run time.
template <class X>
std::tuple<X, X, X> projection_weights(const SymbolScope& scope, Index query, Index key,
                                       Index value) {
  const auto weight = [&](std::string_view name, Index out, Index in) -> X {
    return scope.declare(Role::parameter, name, Shape::of({out, in}), init::xavier_uniform());
  };
  if (key == query && value == query)
    return chunk<0, 3>(weight("in_proj_weight", 3 * query, query));
  return {weight("q_proj_weight", query, query), weight("k_proj_weight", query, key),
          weight("v_proj_weight", query, value)};
}

}  // namespace detail

namespace nn {

using tenon::scaled_dot_product_attention;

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
    constexpr auto wo = parameter<N / "out_proj.weight", T, width, width, default_uniform<width>>;
    const auto mix = [&](const auto& q, const auto& k, const auto& v) {
      return attend<N, Heads, Options.dropout, Options.is_causal>(
          q, k, v, as_attention_mask(key_padding_mask)...);
    };
    if constexpr (Options.bias) {
      const auto [bq, bk, bv] = chunk<0, 3>(parameter<N / "in_proj_bias", T, 3 * width>);
      return linear(mix(linear(query, wq, bq), linear(key, wk, bk), linear(value, wv, bv)), wo,
                    parameter<N / "out_proj.bias", T, width>);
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

/// Those two over Symbols, with sizes chosen at run time. The parameters are declared in their
/// graph.
template <std::same_as<Symbol> X>
Symbol multi_head_attention(std::string_view name, int heads, const MultiHeadAttention& options,
                            X query, X key, X value,
                            std::same_as<Symbol> auto... key_padding_mask) {
  using namespace detail;
  const Index width = attention_width(query);
  if (const Text fault = heads_fault(width, heads); !fault.empty()) fail<GraphError>(fault);
  const SymbolScope scope{name, query};
  const auto [wq, wk, wv] =
      projection_weights<X>(scope, width, attention_width(key), attention_width(value));
  const auto bias = [&](std::string_view inner, Index size) -> X {
    return scope.declare(Role::parameter, inner, Shape::of({size}));
  };
  const auto heads_of = [&]<int Part>(X x, X weight) {
    const X projected =
        options.bias
            ? linear(x, weight, std::get<Part>(chunk<0, 3>(bias("in_proj_bias", 3 * width))))
            : linear(x, weight);
    return add_op<ops::SplitHeads>({{"heads", heads}}, projected);
  };
  const X q = heads_of.template operator()<0>(query, wq);
  const X k = heads_of.template operator()<1>(key, wk);
  const X v = heads_of.template operator()<2>(value, wv);
  X weights = add_op<ops::AttentionWeights>(
      {{"is_causal", options.is_causal}}, q, k,
      unsqueeze<-2>(unsqueeze<-2>(as_attention_mask(key_padding_mask)))...);
  if (options.dropout != 0) {
    const X draw = uniform_like(name, weights);
    weights = if_training(add_op<ops::Dropout>({{"p", options.dropout}}, weights, draw), weights);
  }
  const X mixed = emit<ops::MergeHeads>(matmul(weights, v));
  const double limit = inverse_root(width);
  const X wo = scope.declare(Role::parameter, "out_proj.weight", Shape::of({width, width}),
                             init::uniform(-limit, limit));
  return options.bias ? linear(mixed, wo, bias("out_proj.bias", width)) : linear(mixed, wo);
}

template <std::same_as<Symbol>... Mask>
  requires(sizeof...(Mask) <= 1)
Symbol multi_head_attention(std::string_view name, int heads, const MultiHeadAttention& options,
                            std::same_as<Symbol> auto x, Mask... key_padding_mask) {
  return multi_head_attention(name, heads, options, x, x, x, key_padding_mask...);
}

}  // namespace nn
}  // namespace tenon
