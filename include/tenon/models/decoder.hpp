#pragma once

#include <functional>
#include <string_view>

#include <tenon/nn/cache.hpp>
#include <tenon/nn/embedding.hpp>
#include <tenon/nn/lora.hpp>
#include <tenon/nn/rotary.hpp>
#include <tenon/ops/attention.hpp>

// What language models share. A config has `weights`, their element type, and `lora`.
namespace TENON_NAMESPACE::detail {

/// Only floats with no adapter beside them are trained. Any other weight has to be loaded.
constexpr VariableSpec decoder_weight(const auto& config, std::string_view name, const Shape& shape,
                                      const Initializer& start = init::normal(0, 0.02)) {
  const bool is_trained = config.weights == ElementType::float32 && config.lora.rank == 0;
  return {is_trained ? Role::parameter : Role::buffer,
          name,
          {config.weights, shape},
          is_trained ? start : init::required()};
}

constexpr Text decoder_fault(std::string_view model, const auto& config, const Extent& past,
                             const TensorInfo& ids) {
  if (config.weights != ElementType::float32 && !is_half(config.weights)) {
    return concatenate(model, ": the weights must be float, bfloat16 or float16");
  }
  if (config.lora.rank < 0) return concatenate(model, ": the rank of lora cannot be negative");
  if (past.is_static() && past.fixed != 0)
    return concatenate(model, ": the past must be 0, or a run-time size");
  if (!is_integer(ids.element) || ids.shape.rank == 0) {
    return input_fault(model, "the ids must be integers [..., length]", ids);
  }
  if (past.is_static() || ids.shape.without(1 << (ids.shape.rank - 1)).is_static()) return {};
  return input_fault(model,
                     "with a cache, only the last axis of the ids can have a run-time length", ids);
}

constexpr bool has_cache(const Extent& past) { return !past.is_static(); }

/// `y`, which a layer made of `x`, with any adapter.
template <class Config>
constexpr auto adapted(const auto& scope, auto config, const auto& x, const auto& y) {
  const auto options = compute<&Config::lora>(config);
  const auto adapt = [&](const auto& plain) {
    return LoraLayer::forward(scope, options, x, plain);
  };
  return cond(compute<&nn::Lora::rank>(options), adapt, std::identity{}, y);
}

constexpr auto in_heads(auto heads, const auto& x) {
  return emit_with<ops::SplitHeads, "heads">(heads, x);
}

/// Causal attention of tensors [..., heads, length, features], after any cached keys and values.
constexpr auto attend_causally(const auto& scope, auto past, const auto& query, const auto& key,
                               const auto& value) {
  const auto all = [&](const auto& own, const auto& fresh) {
    const auto after_cache = [&](const auto& x) { return CacheLayer::forward(own, past, x); };
    return cond(compute<has_cache>(past), after_cache, std::identity{}, fresh);
  };
  const auto keys = all(within<"key">(scope), key);
  const auto values = all(within<"value">(scope), value);
  constexpr nn::Attention options{.is_causal = true, .enable_gqa = true, .lower_right = true};
  return emit<ops::MergeHeads>(scaled_dot_product_attention<options>(query, keys, values));
}

/// The logits of hidden states, by the weight that `Head(config)` specifies.
template <auto Head>
struct LogitsLayer {
  static constexpr Text fault(const auto& /*config*/, const TensorInfo& /*hidden*/) { return {}; }

  static constexpr auto forward(const auto& scope, auto config, const auto& hidden) {
    return nn::linear(hidden, declare_in<Head>(scope, config));
  }
};

}  // namespace TENON_NAMESPACE::detail
