#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/graph/typer.hpp>
#include <tenon/passes/pipeline.hpp>

namespace TENON_NAMESPACE {
namespace detail {

/// For each node of a graph, the kernels that do its work, numbered as in a plan's explain().
template <class = void>
std::vector<std::vector<int>> kernels_by_node(const Graph& graph) {
  auto [written, written_nodes] = typed_graph(graph);
  for (int at = 0; at < written.nodes.size(); ++at) written.origins.push(at);
  ValueGraph optimized = optimize(std::move(written));
  const Vector<int> origins = optimized.origins;
  WorkList work = itemize(std::move(optimized));
  fuse(work);
  place_updates(work);

  std::map<std::pair<int, int>, std::vector<int>> steps;  // the values of each, in running order
  for (const Item& item : work.items) {
    if (item.group == none) continue;
    auto& values = steps[{work.groups[item.group].segment, item.group}];
    if (item.node != none) values.push_back(origins[item.node]);
  }
  std::vector<std::vector<int>> kernels(graph.size());
  for (int number = 0; const auto& step : steps) {
    ++number;
    for (const int value : step.second) {
      auto& own = kernels[written_nodes[std::size_t(value)]->index()];
      if (own.empty() || own.back() != number) own.push_back(number);
    }
  }
  return kernels;
}

template <class = void>
class DotWriter {
 public:
  static std::string write(const Graph& graph) {
    std::vector<std::vector<int>> kernels(graph.size());
    try {
      kernels = kernels_by_node(graph);
    } catch (const GraphError&) {  // NOLINT(bugprone-empty-catch): drawn without kernels
    }
    DotWriter writer;
    writer.write_graph(nodes_of(graph), "n", kernels);
    return "digraph {\nnode [shape=box];\n" + writer.text_ + "}\n";
  }

 private:
  /// Graphviz gives a meaning to backslashes and to entities such as "&amp;".
  static std::string label(std::string_view text) {
    std::string result;
    for (const char c : text) {
      if (c == '"' || c == '\\' || c == '\n') {
        result.append({'\\', c == '\n' ? 'n' : c});
      } else if (c == '&') {
        result.append("&amp;");
      } else {
        result.push_back(static_cast<unsigned char>(c) < ' ' ? '?' : c);
      }
    }
    return "label=\"" + result + "\"";
  }

  void line(const auto&... parts) { text_.append(spell(parts..., "\n")); }

  /// A node that takes several kernels is drawn in the last.
  void write_graph(const NodeList& nodes, const std::string& prefix,
                   const std::vector<std::vector<int>>& kernels) {
    Typer typer(nodes);
    std::map<int, std::vector<const GraphNode*>> groups;
    for (const GraphNode* node : sorted(nodes)) {
      const std::vector<int>& own = kernels[node->index()];
      groups[own.empty() ? none : own.back()].push_back(node);
    }
    for (const auto& [kernel, members] : groups) {
      if (kernel != none) line("subgraph cluster_", kernel, " { label=\"kernel ", kernel, "\";");
      for (const GraphNode* node : members) {
        write_node(*node, prefix, typer, kernels[node->index()].size());
      }
      if (kernel != none) line("}");
    }
    const auto write_edge = [&](const NodeEntry& from, const std::string& to) {
      line(prefix, from.node->index(), " -> ", to,
           from.output == 0 ? "" : " [" + label(described(from, spell(from.output), typer)) + "]",
           ";");
    };
    for (std::size_t at = 0; at < nodes.size(); ++at) {
      for (const NodeEntry& input : nodes[at].inputs()) write_edge(input, spell(prefix, at));
      for (std::size_t i = 0; i < nodes[at].subgraph_count(); ++i) {
        const NodeList& body = nodes_of(nodes[at].subgraph(i));
        const std::string inner = spell(prefix, at, "_", i, "_");
        line("subgraph cluster_", inner, " { style=dashed; ", label(nodes[at].name()), ";");
        write_graph(body, inner, std::vector<std::vector<int>>(body.size()));
        line("}");
      }
    }
    for (std::size_t i = 0; i < nodes.heads.size(); ++i) {
      line(prefix, "out", i, " [shape=plaintext, label=\"output ", i, "\"];");
      write_edge(nodes.heads[i], spell(prefix, "out", i));
    }
  }

  static std::string described(const NodeEntry& entry, const std::string& title, Typer& typer) {
    const auto type = typer.try_type(entry);
    return type ? spell(title, "\n", *type) : title;
  }

  void write_node(const GraphNode& node, const std::string& prefix, Typer& typer,
                  std::size_t kernel_count) {
    const std::string_view kind =
        node.is_variable() ? node.get_attr("role").value_or("variable") : node.op();
    std::string text = described(node, spell(node.name(), "\n", kind), typer);
    if (kernel_count > 1) text.append(spell("\nthe last of ", kernel_count, " kernels"));
    line(prefix, node.index(), " [", node.is_variable() ? "shape=ellipse, " : "", label(text),
         "];");
  }

  std::string text_;
};

}  // namespace detail

template <class Late>
std::string Graph::to_dot() const {
  return detail::DotWriter<Late>::write(*this);
}

}  // namespace TENON_NAMESPACE
