#pragma once

#include <algorithm>
#include <concepts>

#include <tenon/models/decoder.hpp>

namespace TENON_NAMESPACE {
namespace models {

/// The fields of a Hugging Face LlamaConfig, with the defaults of SmolLM2-135M.
struct Llama {
  int vocab_size = 49152;
  int hidden_size = 576;
  int intermediate_size = 1536;
  int num_hidden_layers = 30;
  int num_attention_heads = 9;
  int num_key_value_heads = 3;
  int head_dim = 0;  // 0 stands for hidden_size / num_attention_heads
  double rms_norm_eps = 1e-5;
  nn::Rotary rope{.theta = 100000};
  bool tie_word_embeddings = true;
  /// How the weights are stored. Those of 16 bits are buffers, which no optimiser trains.
  ElementType weights = ElementType::float32;
  /// With a rank, each q_proj and v_proj has an adapter, and all other weights are buffers.
  nn::Lora lora{.rank = 0};
};

}  // namespace models

namespace detail {

class LlamaLayer {
  using Config = models::Llama;

  static constexpr Index head(const Config& c) {
    return c.head_dim > 0 ? c.head_dim : c.hidden_size / c.num_attention_heads;
  }
  static constexpr Index queries(const Config& c) { return c.num_attention_heads * head(c); }
  static constexpr Index keys(const Config& c) { return c.num_key_value_heads * head(c); }

  static constexpr VariableSpec matrix(const Config& c, Index rows, const TensorInfo& x) {
    return decoder_weight(c, "weight", Shape::of({rows, features_of(x)}));
  }
  static constexpr VariableSpec gain(const Config& c) {
    return decoder_weight(c, "weight", Shape::of({c.hidden_size}), init::constant(1));
  }
  static constexpr VariableSpec table(const Config& c) {
    return decoder_weight(c, "model.embed_tokens.weight", Shape::of({c.vocab_size, c.hidden_size}));
  }
  static constexpr VariableSpec head_weight(const Config& c) {
    return c.tie_word_embeddings ? table(c)
                                 : decoder_weight(c, "lm_head.weight", table(c).type.shape);
  }

  template <auto Rows>
  static constexpr auto dense(const auto& scope, auto config, const auto& x) {
    return nn::linear(x, declare_in<matrix>(scope, config, compute<Rows>(config), x));
  }

  static constexpr auto normalized(const auto& scope, auto config, const auto& x) {
    return emit_with<ops::RmsNorm, "eps">(compute<&Config::rms_norm_eps>(config), x,
                                          cast<float>(declare_in<gain>(scope, config)));
  }

  static constexpr auto attention(const auto& scope, auto config, auto past, const auto& x,
                                  const auto& positions) {
    const auto with_adapter = [&]<auto Rows>(const auto& own, Static<Rows> /*rows*/) {
      return adapted<Config>(own, config, x, dense<Rows>(own, config, x));
    };
    const auto rope = compute<&Config::rope>(config);
    const auto groups = compute<&Config::num_key_value_heads>(config);
    const auto q = in_heads(compute<&Config::num_attention_heads>(config),
                            with_adapter(within<"q_proj">(scope), Static<queries>{}));
    const auto k = in_heads(groups, dense<keys>(within<"k_proj">(scope), config, x));
    const auto v = in_heads(groups, with_adapter(within<"v_proj">(scope), Static<keys>{}));
    const auto query = rotated(rope, q, positions);
    const auto mixed = attend_causally(scope, past, query, rotated(rope, k, positions), v);
    return dense<&Config::hidden_size>(within<"o_proj">(scope), config, mixed);
  }

  static constexpr auto mlp(const auto& scope, auto config, const auto& x) {
    const auto gate = dense<&Config::intermediate_size>(within<"gate_proj">(scope), config, x);
    const auto up = dense<&Config::intermediate_size>(within<"up_proj">(scope), config, x);
    return dense<&Config::hidden_size>(within<"down_proj">(scope), config, silu(gate) * up);
  }

 public:
  static constexpr Text fault(const Config& c, const Extent& past, const TensorInfo& ids) {
    if (std::min({c.vocab_size, c.hidden_size, c.intermediate_size, c.num_attention_heads,
                  c.num_key_value_heads}) <= 0) {
      return Text("llama: the sizes must be positive");
    }
    return decoder_fault("llama", c, past, ids);
  }

  static constexpr auto forward(const auto& scope, auto config, auto past, const auto& ids) {
    const auto positions = emit_with<ops::Positions, "past">(past, ids);
    const auto layer = [&](const auto& x, auto i) {
      const auto own = within(within<"model.layers">(scope), i);
      const auto y =
          x + attention(within<"self_attn">(own), config, past,
                        normalized(within<"input_layernorm">(own), config, x), positions);
      return y + mlp(within<"mlp">(own), config,
                     normalized(within<"post_attention_layernorm">(own), config, y));
    };
    const auto embedded = cast<float>(nn::embedding(ids, declare_in<table>(scope, config)));
    return normalized(within<"model.norm">(scope), config,
                      fold_over(compute<&Config::num_hidden_layers>(config), embedded, layer));
  }

  using Logits = LogitsLayer<head_weight>;
};

}  // namespace detail

namespace models {

/// The last hidden state of Hugging Face's LlamaForCausalLM, [..., length, hidden_size], under its
/// names within `Scope`. If `Past` is a run-time size, the ids follow that many tokens in a cache,
/// as for nn::cached.
template <Llama Config, Extent Past = Extent(0), Name Scope = "">
constexpr auto llama(const TensorExpression auto& ids) {
  using namespace detail;
  return apply_layer<Scope, LlamaLayer>(Static<Config>{}, Static<Past>{}, ids);
}

/// Its logits [..., vocab_size], from any of those states.
template <Llama Config, Name Scope = "">
constexpr auto llama_logits(const TensorExpression auto& hidden) {
  return detail::apply_layer<Scope, detail::LlamaLayer::Logits>(detail::Static<Config>{}, hidden);
}

/// The hidden states over Symbols, with a config that is known only at run time.
Symbol llama(const Llama& config, std::same_as<Symbol> auto ids, const Extent& past = 0) {
  return detail::add_layer<detail::LlamaLayer>("", config, past, ids);
}

/// The logits of hidden states, with a config that is known only at run time.
Symbol llama_logits(const Llama& config, std::same_as<Symbol> auto hidden) {
  return detail::add_layer<detail::LlamaLayer::Logits>("", config, hidden);
}

}  // namespace models
}  // namespace TENON_NAMESPACE
