#pragma once

#include <concepts>
#include <functional>
#include <string_view>
#include <tuple>

#include <tenon/nn/dropout.hpp>
#include <tenon/nn/linear.hpp>
#include <tenon/ops/attention.hpp>
#include <tenon/ops/window.hpp>

namespace TENON_NAMESPACE {
namespace nn {

struct MultiHeadAttention {
  /// Of the attention weights, in training.
  double dropout = 0;
  bool bias = true;
  /// Query i sees keys 0 to i.
  bool is_causal = false;
};

}  // namespace nn

namespace detail {

/// Attention in `heads` heads between tensors [..., length, features] that are already projected.
/// The scope names the dropout of the weights, and the mask, if any, is [..., keys] in the sense of
/// scaled_dot_product_attention.
constexpr auto attend(auto scope, auto heads, auto dropout, auto is_causal, const auto& query,
                      const auto& key, const auto& value, const auto&... mask) {
  const auto q = emit_with<ops::SplitHeads, "heads">(heads, query);
  const auto k = emit_with<ops::SplitHeads, "heads">(heads, key);
  const auto v = emit_with<ops::SplitHeads, "heads">(heads, value);
  const auto without_dropout = [&](const auto& queries) {
    return emit_with<ops::ScaledDotProductAttention, "is_causal">(
        is_causal, queries, k, v, unsqueeze<-2>(unsqueeze<-2>(mask))...);
  };
  const auto with_dropout = [&](const auto& queries) {
    // The draw takes only its shape and its identity from these, so they are never computed.
    const auto weights = emit_with<ops::AttentionWeights, "is_causal">(
        is_causal, queries, k, unsqueeze<-2>(unsqueeze<-2>(mask))...);
    return if_training(emit_with_all<ops::AttentionWithDropout, "is_causal", "p">(
                           std::tuple{is_causal, dropout}, queries, k, v,
                           uniform_like(scope, weights), unsqueeze<-2>(unsqueeze<-2>(mask))...),
                       without_dropout(queries));
  };
  return emit<ops::MergeHeads>(cond(dropout, with_dropout, without_dropout, q));
}

/// PyTorch's MultiheadAttention, under its parameter names.
class AttentionLayer {
  using Options = nn::MultiHeadAttention;

  /// A parameter [blocks * E] or [blocks * E, in], for a query of E features.
  static constexpr TensorInfo sized(const TensorInfo& query, int blocks, auto... in) {
    return {query.element, Shape::of({blocks * features_of(query), in...})};
  }

  /// The weight that projects `x`, where the query, the key and the value cannot share one.
  template <Name Inner>
  static constexpr VariableSpec own_weight(const TensorInfo& query, const TensorInfo& x) {
    return {Role::parameter, Inner, sized(query, 1, features_of(x)), init::xavier_uniform()};
  }
  static constexpr VariableSpec in_weight(const TensorInfo& query) {
    const TensorInfo type = sized(query, 3, features_of(query));
    return {Role::parameter, "in_proj_weight", type, init::xavier_uniform()};
  }
  static constexpr VariableSpec in_bias(const TensorInfo& query) {
    return {Role::parameter, "in_proj_bias", sized(query, 3)};
  }
  static constexpr VariableSpec out_weight(const TensorInfo& query) {
    const Index width = features_of(query);
    return {Role::parameter, "out_proj.weight", sized(query, 1, width), default_uniform(width)};
  }
  static constexpr VariableSpec out_bias(const TensorInfo& query) {
    return {Role::parameter, "out_proj.bias", sized(query, 1)};
  }

  static constexpr bool have_one_width(const TensorInfo& query, const TensorInfo& key,
                                       const TensorInfo& value) {
    return features_of(key) == features_of(query) && features_of(value) == features_of(query);
  }

  static constexpr bool is_boolean(const TensorInfo& x) {
    return x.element == ElementType::boolean;
  }

  /// A bool padding mask is true for the keys to leave out, and an attention mask for the others.
  static constexpr auto as_attention_mask(const auto& padding) {
    const auto inverted = [](const auto& left_out) { return !left_out; };
    return cond(compute<is_boolean>(padding), inverted, std::identity{}, padding);
  }

 public:
  static constexpr Text fault(int heads, const Options& /*options*/, const TensorInfo& query,
                              const TensorInfo& key, const TensorInfo& value,
                              const auto&... /*padding*/) {
    constexpr std::string_view layer = "multi_head_attention";
    for (const TensorInfo& x : {query, key, value}) {
      if (!can_size_by(x, x.shape.rank - 1)) return features_fault(layer, x);
      if (x.shape.rank < 2) return input_fault(layer, "the input needs a length axis", x);
    }
    if (heads > 0 && features_of(query) % heads == 0) return {};
    return concatenate(layer, ": the heads must divide the features; got ", heads, " heads and ",
                       features_of(query), " features");
  }

  static constexpr auto forward(auto scope, auto heads, auto options, const auto& query,
                                const auto& key, const auto& value, const auto&... padding) {
    const auto packed = [&](auto own) { return chunk<0, 3>(declare_in<in_weight>(own, query)); };
    const auto separate = [&](auto own) {
      return std::tuple{declare_in<own_weight<"q_proj_weight">>(own, query, query),
                        declare_in<own_weight<"k_proj_weight">>(own, query, key),
                        declare_in<own_weight<"v_proj_weight">>(own, query, value)};
    };
    const auto project = [&](const auto& matrices, const auto&... offsets) {
      return std::tuple{nn::linear(query, std::get<0>(matrices), std::get<0>(offsets)...),
                        nn::linear(key, std::get<1>(matrices), std::get<1>(offsets)...),
                        nn::linear(value, std::get<2>(matrices), std::get<2>(offsets)...)};
    };
    const auto project_with_bias = [&](const auto& matrices) {
      return project(matrices, chunk<0, 3>(declare_in<in_bias>(scope, query)));
    };

    const auto has_bias = compute<&Options::bias>(options);
    const auto weights = cond(compute<have_one_width>(query, key, value), packed, separate, scope);
    const auto [q, k, v] = cond(has_bias, project_with_bias, project, weights);
    const auto mixed =
        attend(scope, heads, compute<&Options::dropout>(options),
               compute<&Options::is_causal>(options), q, k, v, as_attention_mask(padding)...);
    return emit_affine<ops::Linear, out_weight, out_bias>(scope, has_bias, mixed, query);
  }
};

}  // namespace detail

namespace nn {

using tenon::scaled_dot_product_attention;

/// The output of PyTorch's MultiheadAttention with batch_first, for a query [..., L, E] and a key
/// and a value [..., S, any]. The optional `key_padding_mask` [..., S] is true for the keys to
/// leave out or, if floating, is added to the scores.
template <Name N, int Heads, MultiHeadAttention Options = MultiHeadAttention{}>
constexpr auto multi_head_attention(const TensorExpression auto& query,
                                    const TensorExpression auto& key,
                                    const TensorExpression auto& value,
                                    const TensorExpression auto&... key_padding_mask) {
  using namespace detail;
  return apply_layer<N, AttentionLayer>(Static<Heads>{}, Static<Options>{}, query, key, value,
                                        key_padding_mask...);
}

/// Self-attention: `x` is the query, the key and the value.
template <Name N, int Heads, MultiHeadAttention Options = MultiHeadAttention{},
          TensorExpression... Mask>
  requires(sizeof...(Mask) <= 1)
constexpr auto multi_head_attention(const TensorExpression auto& x,
                                    const Mask&... key_padding_mask) {
  return multi_head_attention<N, Heads, Options>(x, x, x, key_padding_mask...);
}

/// Multi-head attention over Symbols, with its name, heads and options chosen at run time.
template <std::same_as<Symbol> X>
Symbol multi_head_attention(std::string_view name, int heads, const MultiHeadAttention& options,
                            X query, X key, X value,
                            std::same_as<Symbol> auto... key_padding_mask) {
  return detail::add_layer<detail::AttentionLayer>(name, heads, options, query, key, value,
                                                   key_padding_mask...);
}

/// Self-attention over a Symbol, with its name, heads and options chosen at run time.
template <std::same_as<Symbol>... Mask>
  requires(sizeof...(Mask) <= 1)
Symbol multi_head_attention(std::string_view name, int heads, const MultiHeadAttention& options,
                            std::same_as<Symbol> auto x, Mask... key_padding_mask) {
  return multi_head_attention(name, heads, options, x, x, x, key_padding_mask...);
}

}  // namespace nn
}  // namespace TENON_NAMESPACE
