#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/graph/leaf_rules.hpp>
#include <tenon/graph/passes/graph_passes.hpp>
#include <tenon/ops/registry.hpp>

namespace TENON_NAMESPACE {
namespace detail {

inline bool is_derivative(const GraphNode& node) {
  const OpDef* const op = ops::find_op(node.op());
  return op != nullptr && ops::is_derivative(*op);
}

/// What `flatten` does to values, done to nodes, which keep their names and need no types.
class CallInliner {
 public:
  explicit CallInliner(NodeList& nodes) : nodes_(nodes) {}

  void run() {
    for (const GraphNode* node : nodes_.variables()) variables_.try_emplace(node->name(), node);
    // The list grows, and so the calls within calls have their turn.
    for (std::size_t at = 0; at < nodes_.size(); ++at) {
      if (nodes_[at].op() == ops::Subgraph::name) dissolve(nodes_[at]);
    }
    nodes_.redirect([this](const NodeEntry& entry) { return past_calls(entry); });
  }

 private:
  using Entries = std::vector<NodeEntry>;

  void dissolve(GraphNode& call) {
    if (call.subgraph_count() != 1) call.reject("call needs one subgraph");
    Entries results = paste(call.subgraph(), call);
    if (results.empty()) call.reject("the subgraph must have an output");
    if (!nodes_.is_foreign()) keep_assigns(call, results);
    results_.emplace(&call, std::move(results));
  }

  /// Every assign in a call's operands and body takes effect, whichever output is read. The call's
  /// own node becomes the with_updates that sees to it.
  void keep_assigns(GraphNode& call, Entries& results) {
    Entries kept = results;
    kept.insert(kept.end(), call.inputs().begin(), call.inputs().end());
    call.set_op(ops::WithUpdates::name).set_inputs(std::move(kept));
    NodeAccess::subgraphs(call).clear();
    results[0] = call;
    for (std::size_t i = 1; i < results.size(); ++i) {
      results[i] = add(output_name({call, i}), ops::WithUpdates::name, {results[i], call});
    }
  }

  /// Copies a body over the operands of its call, and gives its outputs.
  Entries paste(const Graph& body, const GraphNode& call) {
    const NodeList& inner = nodes_of(body);
    const std::vector<const GraphNode*> order = needed(inner);
    const auto operands = operands_by_name(
        body, call, std::ranges::any_of(order, [](auto* node) { return is_derivative(*node); }));
    std::vector<const GraphNode*> copies(inner.size());  // null for an input
    const auto translated = [&](Entries entries) {
      for (NodeEntry& entry : entries) {
        const GraphNode* const copy = copies[entry.node->index()];
        entry = copy != nullptr ? NodeEntry(*copy, entry.output) : operands.at(entry.node->name());
      }
      return entries;
    };
    for (const GraphNode* node : order) {
      if (!node->is_variable()) {
        copies[node->index()] = &nodes_.add_like(*node).set_inputs(translated(node->inputs()));
      } else if (role_of(*node) != Role::input) {
        copies[node->index()] = &variable_like(*node);
      }
    }
    for (const OpDef* op : inner.custom_ops) {
      if (std::ranges::count(nodes_.custom_ops, op) == 0) nodes_.custom_ops.push_back(op);
    }
    return translated(inner.heads);
  }

  /// If `distinct`, each has a node of its own, so that a derivative tells apart two inputs that
  /// are given one value.
  std::map<std::string_view, NodeEntry> operands_by_name(const Graph& body, const GraphNode& call,
                                                         bool distinct) {
    constexpr std::string_view rule = "operands must match the subgraph's inputs";
    std::map<std::string_view, NodeEntry> operands;
    for (const GraphNode* input : body.inputs()) {
      if (role_of(*input) != Role::input || operands.contains(input->name())) continue;
      if (operands.size() == call.inputs().size()) call.reject(rule);
      const NodeEntry operand = call.inputs()[operands.size()];
      operands.emplace(input->name(),
                       distinct ? add(input->name(), ops::Identity::name, {operand}) : operand);
    }
    if (operands.size() != call.inputs().size()) call.reject(rule);
    return operands;
  }

  /// A second node of one name is the same variable, and the type check compares the two.
  const GraphNode& variable_like(const GraphNode& model) {
    const GraphNode*& known = variables_[model.name()];
    if (known == nullptr || known->attrs() != model.attrs()) known = &nodes_.add_like(model);
    return *known;
  }

  NodeEntry add(std::string_view name, std::string_view op, Entries inputs) {
    return nodes_.add(name, op).set_inputs(std::move(inputs));
  }

  NodeEntry past_calls(NodeEntry entry) const {
    while (results_.contains(entry.node)) {
      const Entries& results = results_.at(entry.node);
      if (entry.output >= results.size()) {
        entry.node->reject(spell("it has no output ", entry.output));
      }
      if (results[entry.output] == entry) break;
      entry = results[entry.output];
    }
    return entry;
  }

  NodeList& nodes_;
  std::map<std::string, const GraphNode*> variables_;
  std::map<const GraphNode*, Entries> results_;  // of each call
};

/// Variables stay, since the inputs are how a graph is called.
inline void remove_unused_ops(Graph& graph) {
  std::vector<NodeEntry> outputs = graph.outputs();
  for (const GraphNode* variable : graph.inputs()) graph.add_output(*variable);
  graph.remove_unused();
  graph.set_outputs(std::move(outputs));
}

}  // namespace detail

TENON_IMPL Graph inline_calls(Graph graph) {
  const std::vector<std::string> names = graph.output_names();
  detail::remove_unused_ops(graph);  // which also finds cycles
  detail::CallInliner(detail::nodes_of(graph)).run();
  graph.set_output_names(names);
  detail::remove_unused_ops(graph);
  return graph;
}

}  // namespace TENON_NAMESPACE
