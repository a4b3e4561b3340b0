#pragma once

#include <cstddef>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/graph/graph.hpp>
#include <tenon/graph/json/limits.hpp>

namespace TENON_NAMESPACE::detail {

/// Version 2 has named sizes and formulas of sizes.
inline constexpr std::uint64_t graph_format_version = 2;
inline constexpr std::string_view graph_version_key = "tenon_version";
inline constexpr std::size_t most_graph_nodes = 1'000'000;

/// Reads one graph, or one subgraph, of a graph file.
template <class = void>
class GraphReader {
  using Json = nlohmann::json;

 public:
  static Graph read(const Json& root, bool within_tenon = false) {
    Graph graph;
    GraphReader(root, nodes_of(graph)).fill(within_tenon);
    return graph;
  }

 private:
  GraphReader(const Json& root, NodeList& nodes) : root_(root), nodes_(nodes) {}

  [[noreturn]] static void reject(const std::string& cause) { fail<GraphError>(cause); }

  /// Null if it is absent.
  static const Json& member(const Json& object, std::string_view key) {
    static const Json absent;
    const auto found = object.find(key);
    return found == object.end() ? absent : *found;
  }

  static std::string text_of(const Json& value) {
    return value.is_string() ? value.get<std::string>() : value.dump();
  }

  static std::string shown(const Json& value) { return in_quotes(value.dump()); }

  const Json& list(std::string_view key, bool is_required) const {
    const Json& value = member(root_, key);
    if (!value.is_array() && (is_required || !value.is_null())) {
      reject(spell("a graph needs an array '", key, "'"));
    }
    return value;
  }

  void fill(bool within_tenon) {
    if (!root_.is_object()) reject("a graph must be a JSON object");
    nodes_.dialect = within_tenon ? "" : unversioned_dialect;
    read_attrs();
    const Json& nodes = list("nodes", true);
    if (nodes.size() > most_graph_nodes) reject("a graph has at most 1,000,000 nodes");
    for (const Json& node : nodes) read_node(node);
    read_output_counts();
    for (std::size_t at = 0; at < nodes.size(); ++at) read_inputs(nodes[at], nodes_[at]);
    for (const Json& head : list("heads", true)) {
      if (const auto fault = edge_fault(head); !fault.empty()) reject("the head " + fault);
      nodes_.heads.push_back(edge(head));
    }
    for (const Json& index : list("arg_nodes", false)) {
      if (!is_node(index) || !nodes_[index.get<std::size_t>()].is_variable()) {
        reject("'arg_nodes' lists " + shown(index) + ", which is not a variable");
      }
    }
    sorted(nodes_);  // finds cycles
  }

  /// Comes first, since a later version may go on to something that this reader refuses.
  void read_attrs() {
    const Json& attrs = member(root_, "attrs");
    if (attrs.is_null()) return;
    if (!attrs.is_object()) reject("a graph's 'attrs' must be an object");
    for (const auto& [key, value] : attrs.get_ref<const Json::object_t&>()) {
      if (key == graph_version_key) {
        require_known_version(value);
        nodes_.dialect.clear();
      } else {
        nodes_.attrs.emplace(key, value.dump());
      }
    }
  }

  static void require_known_version(const Json& stamp) {
    if (!stamp.is_array() || stamp.size() != 2 || !stamp[1].is_number_unsigned() ||
        stamp[1].get<std::uint64_t>() == 0) {
      reject(spell("'", graph_version_key, "' must be like [\"int\", 1]; got ", shown(stamp)));
    }
    if (const auto version = stamp[1].get<std::uint64_t>(); version > graph_format_version) {
      reject(spell("written in Tenon's graph format version ", version,
                   ", and this release reads up to version ", graph_format_version));
    }
  }

  void read_node(const Json& source) {
    const Json& name = member(source, "name");
    const Json& op = member(source, "op");
    if (!name.is_string()) reject(spell("node number ", nodes_.size(), " needs a string 'name'"));
    GraphNode& node = nodes_.add(name.get_ref<const std::string&>(), "");
    if (!op.is_string()) node.reject("it needs a string 'op'");
    node.set_op(op.get_ref<const std::string&>());
    for (const std::string_view key : {"attr", "attrs", "param"}) {
      const Json& attrs = member(source, key);
      if (attrs.is_null()) continue;
      if (!attrs.is_object()) node.reject(spell("'", key, "' must be an object"));
      for (const auto& [own_key, value] : attrs.get_ref<const Json::object_t&>()) {
        node.set_attr(own_key, text_of(value));
      }
    }
    const Json& subgraphs = member(source, "subgraphs");
    if (!subgraphs.is_null() && !subgraphs.is_array()) node.reject("'subgraphs' must be an array");
    for (const Json& subgraph : subgraphs) {
      try {
        node.add_subgraph(read(subgraph, !nodes_.is_foreign()));
      } catch (const GraphError& error) {
        node.reject(spell("in its subgraph, ", error.what()));
      }
    }
  }

  void read_output_counts() {
    const Json& totals = list("node_row_ptr", false);
    if (totals.is_null()) return;
    has_output_counts_ = true;
    if (totals.size() != nodes_.size() + 1) {
      reject(
          spell("'node_row_ptr' must have ", nodes_.size() + 1, " numbers, one more than 'nodes'"));
    }
    for (const Json& total : totals) {
      if (!total.is_number_unsigned()) reject("'node_row_ptr' holds integers, not " + shown(total));
    }
    for (std::size_t at = 0; at < nodes_.size(); ++at) {
      const std::size_t count = totals[at + 1].get<std::size_t>() - totals[at].get<std::size_t>();
      if (count > any_number) nodes_[at].reject("'node_row_ptr' must give it 0 to 2^20 outputs");
      NodeAccess::output_count(nodes_[at]) = count;
    }
  }

  void read_inputs(const Json& source, GraphNode& node) const {
    const Json& edges = member(source, "inputs");
    if (!edges.is_null() && !edges.is_array()) node.reject("'inputs' must be an array");
    if (node.is_variable() && !edges.empty()) node.reject("a variable has no inputs");
    std::vector<NodeEntry> inputs;
    for (const Json& input : edges) {
      if (const auto fault = edge_fault(input); !fault.empty()) node.reject("its input " + fault);
      inputs.push_back(edge(input));
    }
    node.set_inputs(std::move(inputs));
  }

  bool is_node(const Json& index) const {
    return index.is_number_unsigned() && index.get<std::uint64_t>() < nodes_.size();
  }

  /// The edge and what is wrong with it, or an empty string.
  std::string edge_fault(const Json& numbers) const {
    if (!numbers.is_array() || numbers.size() < 2 || numbers.size() > 3 ||
        !numbers[1].is_number_unsigned() || !numbers.back().is_number_unsigned()) {
      return shown(numbers) + " must be [node, output] or [node, output, version]";
    }
    if (!is_node(numbers[0])) return shown(numbers) + " dangles: there is no such node";
    const auto [node, output] = edge(numbers);
    const bool is_counted = has_output_counts_ || node->is_variable();
    if (output < (is_counted ? NodeAccess::output_count(*node) : any_number)) return "";
    return spell(shown(numbers), " dangles: node ", in_quotes(node->name()), " has no such output");
  }

  NodeEntry edge(const Json& numbers) const {
    return {nodes_[numbers[0].get<std::size_t>()], numbers[1].get<std::size_t>()};
  }

  const Json& root_;
  NodeList& nodes_;
  bool has_output_counts_ = false;
};

}  // namespace TENON_NAMESPACE::detail
