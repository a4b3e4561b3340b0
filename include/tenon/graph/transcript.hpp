#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <source_location>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/graph/node_list.hpp>
#include <tenon/ops/loop.hpp>
#include <tenon/ops/structure.hpp>

namespace tenon::detail {

inline std::string default_name(std::string_view op, std::size_t index) { return spell(op, index); }

/// Writes down, as GraphNodes, the values that Symbols have added to a builder. It does so only
/// when asked, so a graph that nobody looks into pays nothing.
class Transcript {
 public:
  Transcript(const ValueGraph& values, NodeList& nodes) : values_(&values), nodes_(&nodes) {}

  /// Says where the values from `first` to the latest came from.
  void attribute(int first, const std::source_location& location,
                 std::shared_ptr<const Graph> subgraph = {}) {
    if (first == values_->nodes.size()) return;
    sources_.push_back({first, values_->nodes.size(), location, std::move(subgraph)});
  }

  /// Says that the one value not yet written down stands for a node that is there.
  void stand_for(const NodeEntry& entry) { entries_.push_back(entry); }

  const NodeEntry& entry(int value) const { return entries_[std::size_t(value)]; }

  /// Writes nothing if nothing is new.
  void catch_up() {
    if (std::ssize(entries_) == values_->nodes.size() && heads_ == values_->outputs.size() &&
        labels_ == values_->tables.labels.size()) {
      return;
    }
    const EditLog before = nodes_->log;
    for (; indexed_ < nodes_->size(); ++indexed_) {
      named_.try_emplace((*nodes_)[indexed_].name(), &(*nodes_)[indexed_]);
    }
    for (auto at = int(entries_.size()); at < values_->nodes.size(); ++at) {
      entries_.push_back(write(at));
    }
    for (; heads_ < values_->outputs.size(); ++heads_) {
      nodes_->heads.push_back(entry(values_->outputs[heads_]));
    }
    for (; labels_ < values_->tables.labels.size(); ++labels_) note_initializer(labels_);
    sources_.clear();
    indexed_ = nodes_->size();
    nodes_->log.has_edits = before.has_edits;
    nodes_->log.has_new_edits = before.has_new_edits;
  }

  /// For when nodes have been removed.
  void forget_names() {
    named_.clear();
    indexed_ = 0;
  }

 private:
  struct Source {
    int first;
    int end;
    std::source_location location;
    std::shared_ptr<const Graph> subgraph;
  };

  GraphNode* find(std::string_view name, std::string_view op) const {
    const auto found = named_.find(name);
    if (found == named_.end()) return nullptr;
    GraphNode* const node = found->second;
    return node->name() == name && node->op() == op ? node : nullptr;
  }

  NodeEntry write(int at) {
    if (values_->is<ops::Output>(at)) {
      GraphNode& producer = (*nodes_)[entry(values_->input(at, 0)).node->index()];
      const auto output = std::size_t(values_->attributes(at).integer("index"));
      NodeAccess::output_count(producer) = output + 1;
      return {producer, output};
    }
    const Node& value = values_->nodes[at];
    const bool has_name = value.op->max_arity == 0 && value.label != none;
    GraphNode& node = has_name ? write_named(at) : write_op(at);
    const auto source = std::ranges::upper_bound(sources_, at, {}, &Source::end);
    if (source != sources_.end() && source->first <= at) {
      NodeAccess::location(node) = source->location;
      if (source->subgraph) NodeAccess::subgraphs(node).push_back(source->subgraph);
    }
    return node;
  }

  /// Its identity is its name, so it may be a node that was loaded, with its type or without.
  GraphNode& write_named(int at) {
    const bool is_leaf = values_->nodes[at].op->kind == OpKind::leaf;
    const std::string_view op = is_leaf ? variable_op : values_->op_name(at);
    const std::string_view role = name_of(values_->label(at).role);
    const std::string type = spell(values_->type(at));
    GraphNode* node = find(values_->name(at), op);
    if (node != nullptr && node->get_attr("type")) {
      const bool agrees = parse_type(node->get_attr("type").value_or("")) == values_->type(at) &&
                          node->get_attr("role").value_or(name_of(Role::input)) == role;
      if (agrees) return *node;
      node = nullptr;  // a second node of the name, which the type check reports
    }
    if (node == nullptr) node = &nodes_->add(values_->name(at), op);
    named_.insert_or_assign(node->name(), node);
    if (is_leaf) node->set_attr("role", role);
    return node->set_attr("type", type);
  }

  GraphNode& write_op(int at) {
    const OpDef& op = *values_->nodes[at].op;
    const std::string_view op_name = values_->op_name(at);
    GraphNode& node = nodes_->add(default_name(op_name, nodes_->size()), op_name);
    if (op.id != hash_of(op.name)) NodeAccess::custom_op(node) = &op;
    std::vector<NodeEntry> inputs;
    inputs.reserve(std::size_t(values_->nodes[at].arity));
    for (int i = 0; i < values_->nodes[at].arity; ++i) {
      inputs.push_back(entry(values_->input(at, i)));
    }
    if (op.max_arity == 0 || op.kind == OpKind::unknown) {
      node.set_attr("type", spell(values_->type(at)));
    }
    const Attributes& attributes = values_->attributes(at);
    if (values_->is<ops::Constant>(at) || values_->is<ops::Literal>(at)) {
      return node.set_attr("value", spell_elements(attributes, values_->type(at)));
    }
    for (int i = 0; i < attributes.size(); ++i) {
      const std::string_view key = attributes.key(i);
      // A Trip's tag only keeps types apart, and differs from one compiler to the next.
      if (key == "tag" && values_->is<ops::Trip>(at)) continue;
      node.set_attr(key, spell_attribute(attributes, key));
    }
    return node.set_inputs(std::move(inputs));
  }

  /// Any mention of a variable may be the one that gives its initialiser.
  void note_initializer(int id) const {
    const Label& label = values_->tables.labels[id];
    const std::string text = spell_initializer(label.initializer);
    GraphNode* const node = find(values_->tables.names[label.name], variable_op);
    if (node != nullptr && !text.empty() && !node->get_attr("init") &&
        node->get_attr("role") == name_of(label.role)) {
      node->set_attr("init", text);
    }
  }

  const ValueGraph* values_;
  NodeList* nodes_;
  std::vector<NodeEntry> entries_;  // by value
  std::vector<Source> sources_;     // of the values not yet written down
  std::map<std::string, GraphNode*, std::less<>> named_;
  std::size_t indexed_ = 0;  // how many nodes, values' outputs and labels have been seen
  int heads_ = 0;
  int labels_ = 0;
};

}  // namespace tenon::detail
