#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/graph/leaf_rules.hpp>
#include <tenon/graph/variable_notes.hpp>
#include <tenon/workspace/folded_weight.hpp>

namespace TENON_NAMESPACE::detail {

/// Throws GraphError if the node's notes are malformed.
inline FoldedWeight folded_weight_of(const GraphNode& node) {
  Folding folding{node.integer(FoldNotes::groups, 0), {}};
  const auto add_operand = [&](std::string_view key) {
    const std::string_view text = node.get_attr(key).value_or("");
    if (text.starts_with(FoldNotes::variable) && text != FoldNotes::variable) {
      folding.operands.push_back({std::string(text.substr(FoldNotes::variable.size())), 0});
    } else if (const auto number = parse_real(text)) {
      folding.operands.push_back({{}, *number});
    } else {
      NodeAccess::reject_attribute(node, key, "a number, or 'variable <name>'");
    }
  };
  add_operand(FoldNotes::source);
  for (std::size_t norm = 0, count = FoldNotes::norm_count(node); norm < count; ++norm) {
    for (const std::string_view part : FoldNotes::parts) add_operand(FoldNotes::key(norm, part));
  }
  const TensorInfo type = declared_type(node);
  if (!folding.suits(type)) node.reject("its notes are not those of a folded weight");
  return {node.name(), type, std::move(folding)};
}

struct NeedsValue final : Watcher {
  explicit NeedsValue(std::string own) : name(std::move(own)) {}

  bool notify(const TensorTable& table) override {
    const Entry* entry = table.find(name);
    if (entry == nullptr) return false;
    if (entry->variable->initializer.fill == Fill::unspecified) entry->variable->needs_value = true;
    return true;
  }

  std::string name;
};

/// The notes of a graph and its subgraphs.
struct VariableNotes {
  std::vector<FoldedWeight> folded;
  std::vector<std::string> needing_values;

  void collect(const Graph& graph, const TensorTable& table) {
    const auto has_note = [](const GraphNode& node, std::string_view key) {
      return node.is_variable() && node.get_attr(key);
    };
    for (std::size_t at = 0; at < graph.size(); ++at) {
      const GraphNode& node = graph.get_node(at);
      for (std::size_t i = 0; i < node.subgraph_count(); ++i) collect(node.subgraph(i), table);
      if (has_note(node, FoldNotes::source)) folded.push_back(folded_weight_of(node));
      if (has_note(node, needs_value_note) || has_note(node, FoldNotes::source))
        needing_values.push_back(node.name());
      if (node.op() != ops::Assign::name || node.inputs().empty()) continue;
      const GraphNode& target = *node.inputs()[0].node;
      if (has_note(target, FoldNotes::source) && folded_weight_of(target).has_originals_in(table)) {
        table.reject_write_of_follower(target.name());
      }
    }
  }
};

TENON_IMPL void apply_variable_notes(const Graph& graph, Workspace& ws) {
  TensorTable& table = WorkspaceAccess::table(ws);
  VariableNotes notes;
  notes.collect(graph, table);
  for (FoldedWeight& formula : notes.folded) std::move(formula).follow_in(table);
  for (const std::string& name : notes.needing_values) {
    table.watch("value " + name, std::make_shared<NeedsValue>(name));
  }
}

}  // namespace TENON_NAMESPACE::detail
