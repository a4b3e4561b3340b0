#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/graph/node.hpp>

namespace TENON_NAMESPACE::detail {

/// The dialect of a graph file that has no format version, as docs/formats.md defines.
inline constexpr std::string_view unversioned_dialect = "MXNet";

/// A graph as it was written. Its nodes are in the order they were added, which edits can make
/// other than topological.
class NodeList {
 public:
  std::vector<NodeEntry> heads;
  TextMap attrs;
  std::string dialect;  // the system whose ops the nodes have, or empty for Tenon
  std::vector<const OpDef*> custom_ops;
  EditLog log;

  NodeList() = default;
  NodeList(const NodeList&) = delete;
  NodeList& operator=(const NodeList&) = delete;

  /// Whether its ops are another system's, which share names with Tenon's and not always meanings.
  bool is_foreign() const { return !dialect.empty(); }

  std::size_t size() const { return nodes_.size(); }
  GraphNode& operator[](std::size_t index) { return *nodes_[index]; }
  const GraphNode& operator[](std::size_t index) const { return *nodes_[index]; }

  GraphNode& add(std::string_view name, std::string_view op) {
    std::unique_ptr<GraphNode> node(new GraphNode(name, op, size(), log));
    return nodes_.emplace_back(std::move(node))->edited();
  }

  /// Adds a node like one of any graph, but without inputs.
  GraphNode& add_like(const GraphNode& model) {
    GraphNode& node = add(model.name_, model.op_);
    node.attrs_ = model.attrs_;
    node.subgraphs_ = model.subgraphs_;
    node.location_ = model.location_;
    node.custom_op_ = model.custom_op_;
    node.output_count_ = model.output_count_;
    return node;
  }

  /// Makes an empty list equal to `other`.
  void copy_from(const NodeList& other) {
    attrs = other.attrs;
    dialect = other.dialect;
    custom_ops = other.custom_ops;
    heads = other.heads;
    for (const auto& node : other.nodes_) add_like(*node).inputs_ = node->inputs_;
    redirect([&](const NodeEntry& entry) {
      return NodeEntry((*this)[other.index_of(*entry.node)], entry.output);
    });
  }

  /// Puts `target(entry)` in place of each head, and of each input of a node.
  void redirect(const auto& target) {
    for (const auto& node : nodes_) {
      std::ranges::transform(node->inputs_, node->inputs_.begin(), target);
    }
    std::ranges::transform(heads, heads.begin(), target);
    log = {.has_edits = true, .lowest = 0};
  }

  /// The nodes whose op is "null", in their order.
  std::vector<const GraphNode*> variables() const {
    std::vector<const GraphNode*> found;
    for (const auto& node : nodes_) {
      if (node->is_variable()) found.push_back(node.get());
    }
    return found;
  }

  /// Throws unless the node is one of this list's.
  std::size_t index_of(const GraphNode& node) const {
    if (node.log_ != &log) node.reject("it belongs to another graph");
    if (node.index_ == nowhere) node.reject("it is used after being removed from its graph");
    return node.index_;
  }

  /// The others stay in memory, so that a reference to one is an error and not a fault.
  void keep_only(const std::vector<bool>& kept) {
    std::vector<std::unique_ptr<GraphNode>> rest;
    for (auto& node : nodes_) {
      node->index_ = kept[node->index_] ? rest.size() : nowhere;
      (node->index_ == nowhere ? removed_ : rest).push_back(std::move(node));
    }
    nodes_ = std::move(rest);
    log = {.has_edits = true, .lowest = 0};
  }

 private:
  std::vector<std::unique_ptr<GraphNode>> nodes_;
  std::vector<std::unique_ptr<GraphNode>> removed_;
};

/// A depth-first walk that meets each node once, whatever number of roots it is given.
class Descent {
 public:
  explicit Descent(const NodeList& nodes) : nodes_(&nodes) {}

  /// Calls `visit` with the nodes under `root` that are new, producers first. Throws at a cycle,
  /// and is then good for other roots.
  void from(const GraphNode& root, const auto& visit) {
    for (const Frame& abandoned : path_) marks_[abandoned.node->index()] = Mark::fresh;
    path_.clear();
    marks_.resize(nodes_->size(), Mark::fresh);
    enter(root);
    while (!path_.empty()) {
      auto& [node, next] = path_.back();
      if (next < node->inputs().size()) {
        enter(*node->inputs()[next++].node);
      } else {
        visit(*node);
        marks_[node->index()] = Mark::done;
        path_.pop_back();
      }
    }
  }

 private:
  enum class Mark : std::uint8_t { fresh, open, done };

  struct Frame {
    const GraphNode* node;
    std::size_t next;
  };

  void enter(const GraphNode& node) {
    Mark& mark = marks_[nodes_->index_of(node)];
    if (mark == Mark::open) node.reject("it depends on itself, and a graph cannot have a cycle");
    if (mark == Mark::done) return;
    mark = Mark::open;
    path_.push_back({&node, 0});
  }

  const NodeList* nodes_;
  std::vector<Mark> marks_;
  std::vector<Frame> path_;
};

/// All nodes, producers first. Variables keep their order, and so do all if it is such already.
inline std::vector<const GraphNode*> sorted(const NodeList& nodes) {
  std::vector<const GraphNode*> order;
  const auto append = [&order](const GraphNode& node) { order.push_back(&node); };
  bool is_sorted = true;
  for (std::size_t at = 0; at < nodes.size(); ++at) {
    for (const NodeEntry& input : nodes[at].inputs()) is_sorted &= input.node->index() < at;
  }
  Descent descent(nodes);
  if (!is_sorted) {
    for (const GraphNode* variable : nodes.variables()) descent.from(*variable, append);
  }
  for (std::size_t at = 0; at < nodes.size(); ++at) descent.from(nodes[at], append);
  return order;
}

/// The nodes that the heads need, producers first.
inline std::vector<const GraphNode*> needed(const NodeList& nodes) {
  std::vector<const GraphNode*> order;
  Descent descent(nodes);
  for (const NodeEntry& head : nodes.heads) {
    descent.from(*head.node, [&order](const GraphNode& node) { order.push_back(&node); });
  }
  return order;
}

const NodeList& nodes_of(const Graph& graph);
NodeList& nodes_of(Graph& graph);

}  // namespace TENON_NAMESPACE::detail
