#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <variant>

#include <tenon/graph/graph.hpp>
#include <tenon/graph/leaf_rules.hpp>
#include <tenon/graph/variable_notes.hpp>
#include <tenon/import/transformers/config.hpp>
#include <tenon/io/weights.hpp>

namespace TENON_NAMESPACE {

struct LanguageModelOptions {
  /// The most tokens in one call.
  int tokens = 512;
  /// The most in all, for which the cache has room. It is cut to what a GPT-2 has positions for.
  int context = 2048;
  /// The logits are [tokens, vocabulary], and not [vocabulary] for the last token alone.
  bool all_logits = false;
};

namespace detail::transformers {

/// Leaves out what old files hold beside the weights, and GPT-2's optional prefix.
inline std::string own_name(const std::string& stored) {
  if (stored.ends_with(".attn.bias") || stored.ends_with(".attn.masked_bias") ||
      stored.ends_with(".inv_freq"))
    return {};
  constexpr std::string_view prefix = "transformer.";
  return stored.starts_with(prefix) ? stored.substr(prefix.size()) : stored;
}

/// Drops from `weights` a tied head that is only a copy of the embedding table.
template <class Config>
Graph graph_of(Config config, Workspace& weights, LanguageModelOptions options) {
  constexpr bool is_llama = std::same_as<Config, models::Llama>;
  const Variable& table =
      WorkspaceAccess::get(weights, is_llama ? "model.embed_tokens.weight" : "wte.weight");
  config.weights = table.type.element;
  Entries& entries = WorkspaceAccess::table(weights).entries;
  const auto head = entries.find("lm_head.weight");
  const bool is_copy = head != entries.end() && head->second.variable->equals(table);
  if constexpr (is_llama) {
    // As in transformers, a head of its own counts whatever the config says.
    if (head != entries.end() && !is_copy) config.tie_word_embeddings = false;
    if (is_copy && config.tie_word_embeddings) entries.erase(head);
  } else {
    if (is_copy) entries.erase(head);
    options.context = std::min(options.context, config.n_positions);
  }
  const Extent past = named_size("past", options.context);
  Graph graph;
  const Symbol ids = graph.input<std::int64_t>(
      "input_ids", {named_size("tokens", std::min(options.tokens, options.context))});
  const auto wanted = [&](Symbol hidden) {
    return options.all_logits ? hidden : select<0, -1>(hidden);
  };
  if constexpr (is_llama) {
    graph.add_output(models::llama_logits(config, wanted(models::llama(config, ids, past))));
  } else {
    graph.add_output(models::gpt2_logits(config, wanted(models::gpt2(config, ids, past))));
  }
  graph.set_output_names({"logits"});
  return graph;
}

}  // namespace detail::transformers

/// The graph of the Llama or the GPT-2 in a folder, which has its config.json and its weights.
/// Those go into `ws`, in the width that they were stored in. A call takes the int64 "input_ids",
/// and the size "past": how many tokens of earlier calls come before them. It gives the logits.
///
/// Throws FileError if a file is malformed, unsupported or at odds with the other, and
/// WorkspaceError if `ws` has one of the weights' names already. `ws` is then as it was.
inline Graph load_language_model(const std::filesystem::path& folder, Workspace& ws,
                                 const LanguageModelOptions& options = {}) {
  using namespace detail;
  if (options.tokens < 1 || options.context < 1) {
    fail<GraphError>("load_language_model: tokens and context must be positive");
  }
  const auto config = transformers::config_in(folder);
  Workspace loaded("the files", &WorkspaceAccess::resource(ws));
  load(loaded, folder, {.rename = transformers::own_name, .keep_types = true});
  Graph graph;
  Entries weights;
  try {
    graph = std::visit(
        [&](const auto& own) { return transformers::graph_of(own, loaded, options); }, config);
    const TensorTable& table = WorkspaceAccess::table(loaded);
    for (const GraphNode* node : graph.inputs()) {
      if (role_of(*node) == Role::input || role_of(*node) == Role::state) continue;
      table.require_type(*table.get(node->name()).variable, declared_type(*node));
      graph.get_node(*node).erase_attr("init").set_attr(needs_value_note, "1");
      weights.emplace(node->name(), table.get(node->name()));
    }
    for (const auto& [name, entry] : table.entries) {
      if (!weights.contains(name)) {
        table.reject(spell("has ", in_quotes(name), ", which the model lacks"));
      }
    }
  } catch (const Error& error) {
    fail_file(folder,
              std::string("its config.json and its weights make no model: ") + error.what());
  }
  for (const auto& [name, entry] : weights) {
    if (ws.has_tensor(name) || WorkspaceAccess::table(ws).resolve(name) != name) {
      WorkspaceAccess::table(ws).reject(spell("has ", in_quotes(name), " already"));
    }
  }
  WorkspaceAccess::table(ws).add(weights);
  return graph;
}

}  // namespace TENON_NAMESPACE
