#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include <tenon/graph/symbol_builder.hpp>

namespace TENON_NAMESPACE::detail {

inline std::string reference_to(const NodeEntry& entry) {
  const std::size_t index = entry.node->index();
  return entry.output == 0 ? spell("%", index) : spell("%", index, ".", entry.output);
}

/// As in `sum(%1; axes = 0)` or `input("x")`.
inline std::string call_text(const GraphNode& node) {
  if (node.is_variable()) {
    return spell(escaped(node.get_attr("role").value_or("input")), "(\"", escaped(node.name()),
                 "\")");
  }
  std::string inside;
  for (const NodeEntry& input : node.inputs()) {
    inside.append(inside.empty() ? "" : ", ").append(reference_to(input));
  }
  std::string_view separator = inside.empty() ? "" : "; ";
  for (const auto& [key, text] : node.attrs()) {
    if (key == "type" && parse_type(text)) continue;
    inside.append(std::exchange(separator, ", "));
    if (key != "value" || !node.inputs().empty()) inside.append(escaped(key)).append(" = ");
    inside.append(escaped(text));
  }
  return spell(escaped(node.op()), "(", inside, ")");
}

/// One line for each node, with its type if that is known and its name if it was given one, then
/// the outputs. A subgraph is listed under its node.
inline std::string listing(const NodeList& nodes, std::size_t indent) {
  std::string text;
  Typer typer(nodes);
  for (const GraphNode* node : sorted(nodes)) {
    text.append(indent, ' ').append(reference_to(*node)).append(" = ").append(call_text(*node));
    if (const auto type = typer.try_type(*node)) text.append(spell(" : ", *type));
    if (!node->is_variable() && node->name() != default_name(node->op(), node->index())) {
      text.append("  # ").append(escaped(node->name()));
    }
    text.append("\n");
    for (std::size_t i = 0; i < node->subgraph_count(); ++i) {
      text.append(listing(nodes_of(node->subgraph(i)), indent + 2));
    }
  }
  for (const NodeEntry& head : nodes.heads) {
    text.append(indent, ' ').append("output ").append(reference_to(head)).append("\n");
  }
  return text;
}

}  // namespace TENON_NAMESPACE::detail
