#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/core/error.hpp>
#include <tenon/core/quoting.hpp>
#include <tenon/graph/spelling.hpp>
#include <tenon/ir/op_def.hpp>

namespace TENON_NAMESPACE {

class Graph;
class GraphNode;

/// Settings as text, by key.
using TextMap = std::map<std::string, std::string, std::less<>>;

/// One output of a node. A node on its own stands for its first.
struct NodeEntry {
  const GraphNode* node;
  std::size_t output;

  /// Output number `which` of a node.
  NodeEntry(const GraphNode& producer, std::size_t which = 0) : node(&producer), output(which) {}

  friend bool operator==(const NodeEntry&, const NodeEntry&) = default;
};

namespace detail {

class NodeList;
struct NodeAccess;

inline constexpr std::size_t nowhere = std::numeric_limits<std::size_t>::max();
inline constexpr std::string_view variable_op = "null";

/// What the nodes of one graph tell it.
struct EditLog {
  bool has_edits = false;        // since the last expression or leaf was added
  std::size_t lowest = nowhere;  // the first node to have changed since the types were worked out
};

inline std::optional<std::string_view> text_at(const TextMap& texts, std::string_view key) {
  const auto found = texts.find(key);
  if (found == texts.end()) return {};
  return found->second;
}

/// Whether an attribute is a note for other tools, as `__lr_mult__` is, and means nothing to an op.
inline bool is_note(std::string_view key) { return key.starts_with("__") && key.ends_with("__"); }

}  // namespace detail

/// A node of a Graph as it was written: any op, with attributes as text. An edit is checked when
/// the graph is next asked for a type or a plan. A reference is valid as long as the Graph.
class GraphNode {
 public:
  GraphNode(const GraphNode&) = delete;
  GraphNode& operator=(const GraphNode&) = delete;

  /// The name of its op.
  const std::string& op() const { return op_; }

  /// Its own name, which need not be unique.
  const std::string& name() const { return name_; }

  /// The outputs that it reads.
  const std::vector<NodeEntry>& inputs() const { return inputs_; }

  /// Its attributes, as text.
  const TextMap& attrs() const { return attrs_; }

  /// Its place among the graph's nodes, for Graph::get_node.
  std::size_t index() const { return index_; }

  /// Whether it is an input, parameter, buffer or state, all of which have the op "null".
  bool is_variable() const { return op_ == detail::variable_op; }

  /// The call of a member of Graph that added it. Its line is 0 if there was none.
  const std::source_location& location() const { return location_; }

  /// The number of graphs that it holds.
  std::size_t subgraph_count() const { return subgraphs_.size(); }

  /// One of the graphs that it holds. Throws GraphError if there is none.
  const Graph& subgraph(std::size_t i = 0) const {
    if (i >= subgraphs_.size()) reject(detail::spell("it has no subgraph ", i));
    return *subgraphs_[i];
  }

  /// An attribute's text, or nothing.
  std::optional<std::string_view> get_attr(std::string_view key) const {
    return detail::text_at(attrs_, key);
  }

  // These give `otherwise` for an absent attribute, and throw for one of another kind.

  /// From "(3, 3)", "[3,3]", "(3L, 3L)" or "3".
  std::vector<std::int64_t> integers(std::string_view key,
                                     std::vector<std::int64_t> otherwise = {}) const {
    const auto text = get_attr(key);
    if (!text) return otherwise;
    const auto extents = detail::parse_extents(*text);
    if (!extents || !std::ranges::all_of(*extents, &Extent::is_static)) {
      reject_attribute(key, "made of integers");
    }
    std::vector<std::int64_t> values(extents->size());
    std::ranges::transform(*extents, values.begin(), &Extent::fixed);
    return values;
  }

  /// From "3" or "(3)".
  std::int64_t integer(std::string_view key, std::int64_t otherwise = 0) const {
    const auto values = integers(key, {otherwise});
    if (values.size() != 1) reject_attribute(key, "one integer");
    return values[0];
  }

  /// From "True", "true" or "1", and their opposites.
  bool flag(std::string_view key, bool otherwise = false) const {
    const std::int64_t value = integer(key, otherwise ? 1 : 0);
    if (value != 0 && value != 1) reject_attribute(key, "True or False");
    return value == 1;
  }

  /// From "0.5" or "1e-5".
  double number(std::string_view key, double otherwise = 0) const {
    const auto text = get_attr(key);
    const auto value = text ? detail::parse_real(*text) : otherwise;
    if (!value) reject_attribute(key, "a number");
    return *value;
  }

  /// Changes its op, and keeps its inputs and attributes.
  GraphNode& set_op(std::string_view op) {
    op_ = op;
    custom_op_ = nullptr;
    output_count_ = 1;
    return edited();
  }

  /// Renames it.
  GraphNode& set_name(std::string_view name) {
    name_ = name;
    return edited();
  }

  /// Replaces all its inputs, with nodes of the same graph.
  GraphNode& set_inputs(std::vector<NodeEntry> inputs) {
    for (const NodeEntry& input : inputs) require_neighbour(input);
    inputs_ = std::move(inputs);
    return edited();
  }

  /// Replaces input `i`, with a node of the same graph.
  GraphNode& set_input(std::size_t i, NodeEntry input) {
    if (i >= inputs_.size()) reject(detail::spell("it has no input ", i));
    require_neighbour(input);
    inputs_[i] = input;
    return edited();
  }

  /// `set_attr("axes", "(0, 2)")`. Every way to write a tuple of integers is kept as that one.
  GraphNode& set_attr(std::string_view key, std::string_view text) {
    attrs_.insert_or_assign(std::string(key), detail::normalized(text));
    return edited();
  }

  /// `set_attr({"axes", {0, 2}})`, as for Graph::apply.
  GraphNode& set_attr(const NodeAttribute& attribute) {
    const detail::Attributes only{attribute};
    return set_attr(only.key(0), detail::spell_attribute(only, only.key(0)));
  }

  /// Removes an attribute, if it has it.
  GraphNode& erase_attr(std::string_view key) {
    attrs_.erase(std::string(key));
    return edited();
  }

  /// Adds a graph to those that it holds.
  GraphNode& add_subgraph(Graph subgraph);

  /// Throws a GraphError that names this node.
  [[noreturn]] void reject(std::string_view cause) const {
    detail::fail<GraphError>(title().append(": ").append(cause));
  }

 private:
  friend class detail::NodeList;
  friend struct detail::NodeAccess;

  GraphNode(std::string_view name, std::string_view op, std::size_t index, detail::EditLog& log)
      : op_(op), name_(name), index_(index), log_(&log) {}

  std::string title() const {
    std::string text = detail::spell("node ", detail::in_quotes(name_));
    if (location_.line() == 0) return text;
    return detail::spell(text, " (added at ", location_.file_name(), ":", location_.line(), ")");
  }

  [[noreturn]] void reject_attribute(std::string_view key, std::string_view wanted) const {
    reject(detail::spell("the attribute ", detail::in_quotes(key), " must be ", wanted, "; got ",
                         detail::in_quotes(get_attr(key).value_or(""))));
  }

  void require_neighbour(const NodeEntry& input) const {
    if (input.node->log_ != log_) reject("its input belongs to another graph");
  }

  GraphNode& edited() {
    log_->has_edits = true;
    log_->lowest = std::min(log_->lowest, index_);
    return *this;
  }

  std::string op_;
  std::string name_;
  std::vector<NodeEntry> inputs_;
  TextMap attrs_;
  std::vector<std::shared_ptr<const Graph>> subgraphs_;
  std::source_location location_;
  const detail::OpDef* custom_op_ = nullptr;  // of one that was applied by type, not by name
  std::size_t output_count_ = 1;              // as far as is known without a type rule
  std::size_t index_;                         // or nowhere, once it is removed
  detail::EditLog* log_;
};

namespace detail {

/// Its node's name, with `_output1` and so on after it for a further output.
inline std::string output_name(const NodeEntry& entry) {
  const std::string& stem = entry.node->name().empty() ? entry.node->op() : entry.node->name();
  return entry.output == 0 ? stem : spell(stem, "_output", entry.output);
}

/// What the parts of a Graph may do with a node and users may not.
struct NodeAccess {
  static auto& subgraphs(auto& node) { return node.subgraphs_; }
  static auto& location(auto& node) { return node.location_; }
  static auto& custom_op(auto& node) { return node.custom_op_; }
  static auto& output_count(auto& node) { return node.output_count_; }
  static std::string title(const GraphNode& node) { return node.title(); }

  [[noreturn]] static void reject_attribute(const GraphNode& node, std::string_view key,
                                            std::string_view wanted) {
    node.reject_attribute(key, wanted);
  }
};

}  // namespace detail
}  // namespace TENON_NAMESPACE
