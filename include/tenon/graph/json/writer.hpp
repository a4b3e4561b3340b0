#pragma once

#include <algorithm>
#include <cstddef>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include <tenon/graph/json/reader.hpp>
#include <tenon/graph/typer.hpp>

namespace TENON_NAMESPACE::detail {

/// Writes one graph, or one subgraph, with a line for each node. It refuses what the reader would.
template <class = void>
class GraphWriter {
 public:
  static std::string write(const Graph& graph) {
    std::string text;
    CustomOps custom_ops;
    GraphWriter(nodes_of(graph), text, custom_ops, 0).write_graph();
    JsonLimits<>::require_size(text.size() + 1);
    return text.append("\n");
  }

 private:
  /// Each level takes four of JSON's, and so do the edges of the innermost graph.
  static constexpr std::size_t most_levels = JsonLimits<>::most_depth / 4 - 1;

  GraphWriter(const NodeList& nodes, std::string& text, CustomOps& custom_ops, std::size_t level)
      : nodes_(nodes),
        order_(sorted(nodes)),
        positions_(nodes.size()),
        output_counts_(nodes.size()),
        text_(text),
        custom_ops_(custom_ops),
        level_(level) {
    if (level >= most_levels) fail<GraphError>("a file's subgraphs nest at most 14 deep");
    if (nodes.size() > most_graph_nodes) fail<GraphError>("a file has at most 1,000,000 nodes");
    for (std::size_t at = 0; at < order_.size(); ++at) {
      positions_[order_[at]->index()] = at;
      output_counts_[at] = NodeAccess::output_count(*order_[at]);
    }
  }

  static std::string quote(const std::string& text) {
    try {
      return nlohmann::json(text).dump();
    } catch (const nlohmann::json::type_error&) {
      fail<GraphError>("a file can hold only UTF-8, which " + in_quotes(text) + " is not");
    }
  }

  static void append_item(std::string& list, const std::string& item) {
    list.append(list.empty() ? "" : ", ").append(item);
  }

  std::string& new_line(std::size_t indent) {
    return text_.append("\n").append(4 * level_ + indent, ' ');
  }

  void write_graph() {
    text_.append("{");
    new_line(2).append("\"nodes\": [");
    std::string variables;
    for (std::size_t at = 0; at < order_.size(); ++at) {
      if (at > 0) text_.append(",");
      write_node(*order_[at]);
      if (order_[at]->is_variable()) append_item(variables, spell(at));
    }
    const std::string heads = edges(nodes_.heads);
    std::string totals = "0";
    for (std::size_t total = 0; const std::size_t count : output_counts_) {
      append_item(totals, spell(total += count));
    }
    new_line(2).append("],");
    new_line(2).append("\"arg_nodes\": [").append(variables).append("],");
    new_line(2).append("\"node_row_ptr\": [").append(totals).append("],");
    new_line(2).append("\"heads\": [").append(heads).append("],");
    new_line(2).append("\"attrs\": {").append(graph_attrs()).append("}");
    new_line(0).append("}");
  }

  void write_node(const GraphNode& node) {
    require_telling_name(node);
    std::string attrs;
    for (const auto& [key, text] : node.attrs())
      append_item(attrs, quote(key) + ": " + quote(text));
    new_line(4).append(spell("{\"op\": ", quote(node.op()), ", \"name\": ", quote(node.name())));
    if (!attrs.empty()) text_.append(", \"attrs\": {").append(attrs).append("}");
    text_.append(", \"inputs\": [").append(edges(node.inputs())).append("]");
    for (std::size_t i = 0; i < node.subgraph_count(); ++i) {
      text_.append(i == 0 ? ", \"subgraphs\": [" : ", ");
      GraphWriter(nodes_of(node.subgraph(i)), text_, custom_ops_, level_ + 1).write_graph();
    }
    text_.append(node.subgraph_count() > 0 ? "]}" : "}");
  }

  /// A file knows a custom op by its name alone.
  void require_telling_name(const GraphNode& node) {
    const OpDef* const own = NodeAccess::custom_op(node);
    if (own != nullptr && !claim_name(*own, custom_ops_)) {
      node.reject("a file cannot tell its custom op from another named " + in_quotes(own->name));
    }
  }

  std::string edges(const std::vector<NodeEntry>& entries) {
    std::string list;
    for (const auto& [node, output] : entries) {
      if (output >= any_number) node->reject(spell("it has no output ", output));
      const std::size_t position = positions_[nodes_.index_of(*node)];
      output_counts_[position] = std::max(output_counts_[position], output + 1);
      append_item(list, spell("[", position, ", ", output, ", 0]"));
    }
    return list;
  }

  /// The lowest that has all that the graph needs, so that as many readers as possible open it.
  static std::uint64_t version_for(const NodeList& nodes) {
    std::uint64_t version = 1;
    for (std::size_t at = 0; at < nodes.size(); ++at) {
      for (const auto& [key, text] : nodes[at].attrs()) {
        visit_lengths(text, [&version](const Extent& extent) {
          if (extent.id != 0) version = 2;
        });
      }
      for (std::size_t i = 0; i < nodes[at].subgraph_count(); ++i) {
        version = std::max(version, version_for(nodes_of(nodes[at].subgraph(i))));
      }
    }
    return version;
  }

  std::string graph_attrs() const {
    std::string list;
    if (!nodes_.is_foreign()) {
      list = spell("\"", graph_version_key, R"(": ["int", )", version_for(nodes_), "]");
    }
    for (const auto& [key, value] : nodes_.attrs) {
      if (key == graph_version_key) continue;
      if (!nlohmann::json::accept(value)) {
        fail<GraphError>("the graph's attribute " + in_quotes(key) + " must be JSON text; got " +
                         in_quotes(value));
      }
      append_item(list, quote(key) + ": " + value);
    }
    return list;
  }

  const NodeList& nodes_;
  std::vector<const GraphNode*> order_;
  std::vector<std::size_t> positions_;      // in the file, by index
  std::vector<std::size_t> output_counts_;  // by position
  std::string& text_;
  CustomOps& custom_ops_;  // those met so far in the whole file
  std::size_t level_;
};

}  // namespace TENON_NAMESPACE::detail
