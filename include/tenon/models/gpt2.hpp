#pragma once

#include <algorithm>
#include <concepts>

#include <tenon/models/decoder.hpp>

namespace TENON_NAMESPACE {
namespace models {

/// The fields of a Hugging Face GPT2Config, with the defaults of the smallest GPT-2.
struct Gpt2 {
  int vocab_size = 50257;
  int n_positions = 1024;
  int n_embd = 768;
  int n_layer = 12;
  int n_head = 12;
  int n_inner = 0;  // 0 stands for 4 * n_embd
  double layer_norm_epsilon = 1e-5;
  /// How the weights are stored. Those of 16 bits are buffers, which no optimiser trains.
  ElementType weights = ElementType::float32;
  /// With a rank, each c_attn has an adapter, and all other weights are buffers.
  nn::Lora lora{.rank = 0};
};

}  // namespace models

namespace detail {

class Gpt2Layer {
  using Config = models::Gpt2;

  static constexpr Index all_three(const Config& c) { return Index{3} * c.n_embd; }
  static constexpr Index inner(const Config& c) {
    return c.n_inner > 0 ? c.n_inner : Index{4} * c.n_embd;
  }

  static constexpr VariableSpec matrix(const Config& c, const TensorInfo& x, Index columns) {
    return decoder_weight(c, "weight", Shape::of({features_of(x), columns}));
  }
  static constexpr VariableSpec bias(const Config& c, Index length) {
    return decoder_weight(c, "bias", Shape::of({length}), {});
  }
  static constexpr VariableSpec gain(const Config& c) {
    return decoder_weight(c, "weight", Shape::of({c.n_embd}), init::constant(1));
  }
  static constexpr VariableSpec words(const Config& c) {
    return decoder_weight(c, "wte.weight", Shape::of({c.vocab_size, c.n_embd}));
  }
  static constexpr VariableSpec places(const Config& c) {
    return decoder_weight(c, "wpe.weight", Shape::of({c.n_positions, c.n_embd}));
  }

  /// GPT-2 keeps its weights as [in, out].
  template <auto Columns>
  static constexpr auto dense(const auto& scope, auto config, const auto& x) {
    const auto columns = compute<Columns>(config);
    const auto product = matmul(x, declare_in<matrix>(scope, config, x, columns));
    return product + cast<float>(declare_in<bias>(scope, config, columns));
  }

  static constexpr auto normalized(const auto& scope, auto config, const auto& x) {
    const auto weight = cast<float>(declare_in<gain>(scope, config));
    const auto shift =
        cast<float>(declare_in<bias>(scope, config, compute<&Config::n_embd>(config)));
    return emit_with<ops::LayerNorm, "eps">(compute<&Config::layer_norm_epsilon>(config), x, weight,
                                            shift);
  }

  static constexpr auto attention(const auto& scope, auto config, auto past, const auto& x) {
    const auto joint = within<"c_attn">(scope);
    const auto [q, k, v] =
        chunk<-1, 3>(adapted<Config>(joint, config, x, dense<all_three>(joint, config, x)));
    const auto heads = compute<&Config::n_head>(config);
    const auto query = in_heads(heads, q);
    const auto key = in_heads(heads, k);
    return dense<&Config::n_embd>(within<"c_proj">(scope), config,
                                  attend_causally(scope, past, query, key, in_heads(heads, v)));
  }

 public:
  static constexpr Text fault(const Config& c, const Extent& past, const TensorInfo& ids) {
    if (std::min({c.vocab_size, c.n_positions, c.n_embd, c.n_head}) <= 0)
      return Text("gpt2: the sizes must be positive");
    if (const Text fault = decoder_fault("gpt2", c, past, ids); !fault.empty()) return fault;
    if (std::max(past.largest(), ids.shape[ids.shape.rank - 1].largest()) <= c.n_positions)
      return {};
    return input_fault("gpt2", "the length can exceed n_positions", ids);
  }

  static constexpr auto forward(const auto& scope, auto config, auto past, const auto& ids) {
    const auto layer = [&](const auto& x, auto i) {
      const auto own = within(within<"h">(scope), i);
      const auto y = x + attention(within<"attn">(own), config, past,
                                   normalized(within<"ln_1">(own), config, x));
      const auto wide =
          dense<inner>(within<"mlp.c_fc">(own), config, normalized(within<"ln_2">(own), config, y));
      return y + dense<&Config::n_embd>(within<"mlp.c_proj">(own), config, gelu_tanh(wide));
    };
    const auto of_words = cast<float>(nn::embedding(ids, declare_in<words>(scope, config)));
    const auto positions = emit_with<ops::Positions, "past">(past, ids);
    const auto embedded =
        of_words + cast<float>(nn::embedding(positions, declare_in<places>(scope, config)));
    return normalized(within<"ln_f">(scope), config,
                      fold_over(compute<&Config::n_layer>(config), embedded, layer));
  }

  using Logits = LogitsLayer<words>;
};

}  // namespace detail

namespace models {

/// The last hidden state of Hugging Face's GPT2Model, [..., length, n_embd], without dropout and
/// under its names within `Scope`, which some files have as "transformer". If `Past` is a run-time
/// size, the ids follow that many tokens in a cache, as for nn::cached.
template <Gpt2 Config, Extent Past = Extent(0), Name Scope = "">
constexpr auto gpt2(const TensorExpression auto& ids) {
  using namespace detail;
  return apply_layer<Scope, Gpt2Layer>(Static<Config>{}, Static<Past>{}, ids);
}

/// Its logits [..., vocab_size], from any of those states.
template <Gpt2 Config, Name Scope = "">
constexpr auto gpt2_logits(const TensorExpression auto& hidden) {
  return detail::apply_layer<Scope, detail::Gpt2Layer::Logits>(detail::Static<Config>{}, hidden);
}

/// The hidden states over Symbols, with a config that is known only at run time.
Symbol gpt2(const Gpt2& config, std::same_as<Symbol> auto ids, const Extent& past = 0) {
  return detail::add_layer<detail::Gpt2Layer>("", config, past, ids);
}

/// The logits of hidden states, with a config that is known only at run time.
Symbol gpt2_logits(const Gpt2& config, std::same_as<Symbol> auto hidden) {
  return detail::add_layer<detail::Gpt2Layer::Logits>("", config, hidden);
}

}  // namespace models
}  // namespace TENON_NAMESPACE
