#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <variant>

#include <tenon/files/byte_source.hpp>
#include <tenon/graph/spelling.hpp>
#include <tenon/models/gpt2.hpp>
#include <tenon/models/llama.hpp>

namespace TENON_NAMESPACE::detail::transformers {

/// An object of a config.json. Whatever is wrong with it is a FileError.
class Settings {
  using Json = nlohmann::json;

 public:
  static Settings in(const std::filesystem::path& path) {
    constexpr std::uint64_t most_bytes = 1 << 20;
    constexpr int most_depth = 32;
    ByteSource source(path);
    if (source.size() > most_bytes) source.reject("a config has at most 1 MiB");
    const auto limit_depth = [&](int depth, auto /*event*/, const Json& /*value*/) {
      if (depth > most_depth) source.reject("it nests over 32 deep");
      return true;
    };
    try {
      return {source.name(),
              Json::parse(source.text(0, std::size_t(source.size()), "it"), limit_depth)};
    } catch (const Json::exception& error) {
      source.reject(std::string("it is not JSON in UTF-8: ") + error.what());
    }
  }

  bool has(const std::string& key) const {
    return object_.contains(key) && !object_[key].is_null();
  }

  Settings inner(const std::string& key) const {
    return {file_, has(key) ? object_[key] : Json::object()};
  }

  /// It must be there, unless there is an `otherwise`.
  int count(const std::string& key, int otherwise = -1, int most = 1 << 24) const {
    if (!has(key) && otherwise >= 0) return otherwise;
    if (!has(key) || !object_[key].is_number_integer() || object_[key] < 1 || object_[key] > most) {
      reject(spell(in_quotes(key), " must be an integer from 1 to ", most));
    }
    return object_[key].get<int>();
  }

  /// A number, a bool or a string.
  template <class T>
  T value(const std::string& key, T otherwise) const {
    if (!has(key)) return otherwise;
    if (object_[key].type() != Json(otherwise).type() &&
        !(object_[key].is_number() && Json(otherwise).is_number())) {
      reject(spell(in_quotes(key), " must be a ", Json(otherwise).type_name()));
    }
    return object_[key].get<T>();
  }

  /// For a setting that would make it another model.
  void require(const std::string& key, const Json& usual) const {
    if (has(key) && object_[key] != usual)
      reject(spell(in_quotes(key), " is supported only as ", usual.dump()));
  }

  [[noreturn]] void reject(const std::string& cause) const { fail_file(file_, cause); }

 private:
  Settings(std::string file, Json object) : file_(std::move(file)), object_(std::move(object)) {
    if (!object_.is_object()) reject("it has a value where it needs an object");
  }

  std::string file_;
  Json object_;
};

inline constexpr int most_layers = 1024;

/// Newer files have rope_parameters, and older ones rope_theta and rope_scaling.
inline nn::Rotary rotary_in(const Settings& all) {
  const Settings rope = all.inner(all.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  all.require("partial_rotary_factor", 1);
  rope.require("partial_rotary_factor", 1);
  nn::Rotary rotary{.theta = rope.value("rope_theta", all.value("rope_theta", 10000.0))};
  const std::string type = rope.value("rope_type", rope.value<std::string>("type", "default"));
  if (type == "default") return rotary;
  if (type != "llama3") all.reject("the rope type " + in_quotes(type) + " is not supported");
  rotary.factor = rope.value("factor", 0.0);
  rotary.low_freq_factor = rope.value("low_freq_factor", rotary.low_freq_factor);
  rotary.high_freq_factor = rope.value("high_freq_factor", rotary.high_freq_factor);
  rotary.original_length = rope.count("original_max_position_embeddings");
  return rotary;
}

inline models::Llama llama_in(const Settings& all) {
  all.require("hidden_act", "silu");
  all.require("attention_bias", false);
  all.require("mlp_bias", false);
  all.require("rope_interleaved", false);
  const int heads = all.count("num_attention_heads");
  return {.vocab_size = all.count("vocab_size"),
          .hidden_size = all.count("hidden_size"),
          .intermediate_size = all.count("intermediate_size"),
          .num_hidden_layers = all.count("num_hidden_layers", -1, most_layers),
          .num_attention_heads = heads,
          .num_key_value_heads = all.count("num_key_value_heads", heads),
          .head_dim = all.count("head_dim", 0),
          .rms_norm_eps = all.value("rms_norm_eps", 1e-6),
          .rope = rotary_in(all),
          .tie_word_embeddings = all.value("tie_word_embeddings", false)};
}

inline models::Gpt2 gpt2_in(const Settings& all) {
  all.require("activation_function", "gelu_new");
  all.require("add_cross_attention", false);
  all.require("scale_attn_by_inverse_layer_idx", false);
  all.require("scale_attn_weights", true);
  all.require("tie_word_embeddings", true);
  const models::Gpt2 usual;
  return {.vocab_size = all.count("vocab_size", usual.vocab_size),
          .n_positions = all.count("n_positions", usual.n_positions),
          .n_embd = all.count("n_embd", usual.n_embd),
          .n_layer = all.count("n_layer", usual.n_layer, most_layers),
          .n_head = all.count("n_head", usual.n_head),
          .n_inner = all.count("n_inner", 0),
          .layer_norm_epsilon = all.value("layer_norm_epsilon", usual.layer_norm_epsilon)};
}

inline std::variant<models::Llama, models::Gpt2> config_in(const std::filesystem::path& folder) {
  const Settings all = Settings::in(folder / "config.json");
  if (all.has("quantization_config"))
    all.reject("a model that another program has quantised is not supported");
  const auto type = all.value<std::string>("model_type", "");
  if (type == "llama") return llama_in(all);
  if (type == "gpt2") return gpt2_in(all);
  all.reject("the model_type is " + in_quotes(type) + ", and not 'llama' or 'gpt2'");
}

}  // namespace TENON_NAMESPACE::detail::transformers
