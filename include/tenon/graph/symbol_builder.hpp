#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/expr/lower.hpp>
#include <tenon/graph/typer.hpp>
#include <tenon/graph/variable_notes.hpp>

namespace TENON_NAMESPACE::detail {

inline std::string default_name(std::string_view op, std::size_t index) { return spell(op, index); }

/// What the Symbols of a Graph belong to. It writes each op down as a GraphNode at once, and keeps
/// its own values only to know their types.
class SymbolBuilder final : public Builder {
 public:
  explicit SymbolBuilder(NodeList& nodes) : nodes_(nodes) {}

  int add(const NodeSpec& spec) override {
    const bool had_edits = nodes_.log.has_edits;
    const int value = append(spec);
    entries_.push_back(graph.is<ops::Output>(value) ? write_output(value)
                                                    : NodeEntry(write_op(value)));
    nodes_.log.has_edits = had_edits;
    return value;
  }

  int named(const OpDef& op, int type, int label) override {
    forget_what_edits_outdate();
    const int value = Builder::named(op, type, label);
    if (value == std::ssize(entries_)) entries_.emplace_back(write_named(value));
    // Any mention of a variable may be the one that gives its initialiser.
    const std::string start = spell_initializer(graph.label(value).initializer);
    if (GraphNode& node = node_of(value); !start.empty() && !node.get_attr("init")) {
      node.set_attr("init", start);
    }
    if (graph.label(value).initializer.fill == Fill::required) {
      node_of(value).set_attr(needs_value_note, "1");
    }
    nodes_.log.has_edits = false;
    return value;
  }

  Definition definition(int value) override { return typer().definition(entry(value)); }

  std::string_view given_name(int defined) override {
    const GraphNode& node = typer().origin(defined);
    return node.name().starts_with(node.op()) ? std::string_view() : node.name();
  }

  int defined_operand(int value, int i) override {
    return symbol(entry(value).node->inputs()[std::size_t(i)]).node();
  }

  /// Adds what a typed expression does not share with those added since the last edit.
  int lower(const Blueprint& root, const ScalarsRef& scalars) {
    forget_what_edits_outdate();
    return lowering_.lower(root, scalars);
  }

  /// Adds an op and gives all its outputs. Throws for an attribute that the op does not have.
  std::vector<Symbol> apply_all(const OpDef& op, const std::vector<Symbol>& operands,
                                int attributes, int label_id, const std::source_location& where) {
    Vector<int> inputs;
    for (const Symbol& operand : operands) inputs.push(node_in(*this, operand, {}));
    NodeSpec spec{&op, inputs.begin(), inputs.size(), none, attributes, label_id};
    Keys keys;
    const auto [type, output_count] = infer(spec, 0, &keys);
    spec.type = type;
    const Attributes& given = graph.tables.attributes[attributes];
    for (int i = 0; i < given.size(); ++i) {
      const std::string fault = attribute_fault(op.name, keys, given.key(i));
      if (!fault.empty()) fail<GraphError>(fault);
    }
    const int node = add(spec);
    NodeAccess::location(node_of(node)) = where;
    std::vector<Symbol> outputs{{*this, node}};
    for (int i = 1; i < output_count; ++i) {
      outputs.emplace_back(*this, further_output(*this, node, i));
    }
    return outputs;
  }

  /// A Symbol for a node that is there already.
  Symbol symbol(const NodeEntry& output) {
    const int type = intern(typer().type(output));
    entries_.push_back(output);
    return {*this, append({&op_def<ops::Uninitialized>, nullptr, 0, type, no_attributes, none})};
  }

  const NodeEntry& entry(int value) const { return entries_[std::size_t(value)]; }
  GraphNode& node_of(int value) { return nodes_[nodes_.index_of(*entry(value).node)]; }

  /// Calls `add`, and gives the nodes that it adds this location.
  auto at_location(const std::source_location& where, const auto& add) {
    int value = graph.nodes.size();
    auto result = add();
    for (; value < graph.nodes.size(); ++value) NodeAccess::location(node_of(value)) = where;
    return result;
  }

 private:
  /// The types of the nodes as they are now.
  Typer& typer() {
    const std::size_t changed = std::exchange(nodes_.log.lowest, nowhere);
    return typer_ && !typer_->has_met_any_from(changed) ? *typer_ : typer_.emplace(nodes_);
  }

  /// An edited node may no longer be the expression or the name that it was made for.
  void forget_what_edits_outdate() {
    if (!std::exchange(nodes_.log.has_edits, false)) return;
    lowering_.forget_nodes();
    forget_names();
    named_.clear();
    for (std::size_t at = 0; at < nodes_.size(); ++at) {
      if (nodes_[at].inputs().empty()) named_.try_emplace(nodes_[at].name(), &nodes_[at]);
    }
  }

  GraphNode* find(std::string_view name, std::string_view op) const {
    const auto found = named_.find(name);
    return found != named_.end() && found->second->op() == op ? found->second : nullptr;
  }

  NodeEntry write_output(int at) {
    GraphNode& producer = node_of(graph.input(at, 0));
    const auto output = std::size_t(graph.attributes(at).integer("index"));
    NodeAccess::output_count(producer) = output + 1;
    return {producer, output};
  }

  /// Its identity is its name, so it may be a node that was loaded, with its type or without.
  GraphNode& write_named(int at) {
    const bool is_leaf = graph.nodes[at].op->kind == OpKind::leaf;
    const std::string_view op = is_leaf ? variable_op : graph.op_name(at);
    const std::string_view role = name_of(graph.label(at).role);
    const std::string type = spell(graph.type(at));
    GraphNode* node = find(graph.name(at), op);
    if (node != nullptr && node->get_attr("type")) {
      const bool agrees = parse_type(node->get_attr("type").value_or("")) == graph.type(at) &&
                          node->get_attr("role").value_or(name_of(Role::input)) == role;
      if (agrees) return *node;
      node = nullptr;  // a second node of the name, which the type check reports
    }
    if (node == nullptr) node = &nodes_.add(graph.name(at), op);
    named_.insert_or_assign(node->name(), node);
    if (is_leaf) node->set_attr("role", role);
    return node->set_attr("type", type);
  }

  GraphNode& write_op(int at) {
    const OpDef& op = *graph.nodes[at].op;
    const std::string_view op_name = graph.op_name(at);
    GraphNode& node = nodes_.add(default_name(op_name, nodes_.size()), op_name);
    if (op.id != hash_of(op.name)) NodeAccess::custom_op(node) = &op;
    std::vector<NodeEntry> inputs;
    inputs.reserve(std::size_t(graph.nodes[at].arity));
    for (int i = 0; i < graph.nodes[at].arity; ++i) {
      inputs.push_back(entry(graph.input(at, i)));
    }
    if (op.max_arity == 0 || op.kind == OpKind::unknown) {
      node.set_attr("type", spell(graph.type(at)));
    }
    const Attributes& attributes = graph.attributes(at);
    if (graph.is<ops::Constant>(at) || graph.is<ops::Literal>(at)) {
      return node.set_attr("value", spell_elements(attributes, graph.type(at)));
    }
    for (int i = 0; i < attributes.size(); ++i) {
      const std::string_view key = attributes.key(i);
      // A Trip's tag only keeps types apart, and differs from one compiler to the next.
      if (key == "tag" && graph.is<ops::Trip>(at)) continue;
      node.set_attr(key, spell_attribute(attributes, key));
    }
    return node.set_inputs(std::move(inputs));
  }

  NodeList& nodes_;
  Lowering lowering_{*this};
  std::optional<Typer> typer_;
  std::vector<NodeEntry> entries_;  // by value
  std::map<std::string, GraphNode*, std::less<>> named_;
};

}  // namespace TENON_NAMESPACE::detail
