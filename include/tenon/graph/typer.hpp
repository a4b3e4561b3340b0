#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/expr/streaming.hpp>
#include <tenon/graph/graph.hpp>
#include <tenon/graph/leaf_rules.hpp>
#include <tenon/graph/loop_rules.hpp>
#include <tenon/ops/registry.hpp>
#include <tenon/ranks/ops.hpp>

namespace TENON_NAMESPACE::detail {

using CustomOps = std::vector<const OpDef*>;

/// The op that Graph::apply finds under this name, or null.
inline const OpDef* find_applicable(std::string_view name, const CustomOps& custom_ops) {
  const auto found = std::ranges::find(custom_ops, name, &OpDef::name);
  if (found != custom_ops.end()) return *found;
  if (const OpDef* def = ops::RankOps::find(name)) return def;
  return name == ops::Streaming::name ? &op_def<ops::Streaming> : ops::find_op(name);
}

/// The op that a node can name, or null. The primitives that only expansions make are not among
/// them, since their type rules trust their attributes.
inline const OpDef* find_nameable(std::string_view name, const CustomOps& custom_ops) {
  using Structure = ops::OpList<ops::Row, ops::Carry, ops::Scan, ops::Final, ops::Stacked,
                                ops::Subgraph, ops::Identity>;
  if (const OpDef* def = find_applicable(name, custom_ops)) return def;
  if (const OpDef* def = Sources::find(name)) return def;
  return Structure::find(name);
}

/// Adds `op` to `custom_ops` if its name is free. Returns whether that name now stands for it.
inline bool claim_name(const OpDef& op, CustomOps& custom_ops) {
  if (op.name == variable_op) return false;
  const OpDef* const known = find_nameable(op.name, custom_ops);
  if (known == nullptr) custom_ops.push_back(&op);
  return known == nullptr || known->id == op.id;
}

/// What is wrong with an attribute `key` on an op that has `keys`, or an empty string.
inline std::string attribute_fault(std::string_view op, const Keys& keys, std::string_view key) {
  if (is_note(key) || std::ranges::count(keys, key) > 0) return "";
  std::string known;
  for (const std::string_view own : std::set(keys.begin(), keys.end())) {
    known.append(known.empty() ? "; it has " : ", ").append(own);
  }
  return spell(op, " has no attribute ", in_quotes(key), known);
}

/// A node for an output, other than the first, of `node`.
inline int further_output(Builder& builder, int node, int output) {
  const Node own = builder.graph.nodes[node];
  const NodeSpec spec{own.op,         builder.graph.edges.begin() + own.first_input,
                      own.arity,      own.type,
                      own.attributes, own.label};
  const int type = builder.infer(spec, output).type;
  const int index = builder.intern(Attributes{{"index", output}});
  return builder.add({&op_def<ops::Output>, &node, 1, type, index, none});
}

/// Turns written nodes into the ValueGraph that the passes read, and trusts nothing in them. It
/// works on demand, and remembers the nodes that it has met, so those must not change.
class Typer {
 public:
  explicit Typer(const NodeList& nodes, const CustomOps& inherited = {})
      : nodes_(&nodes), custom_ops_(nodes.custom_ops), descent_(nodes) {
    custom_ops_.insert(custom_ops_.end(), inherited.begin(), inherited.end());
  }

  bool has_met_any_from(std::size_t index) const { return index < typed_.size(); }

  /// Nothing, if the node or one that it reads is unknown, lacks a type or breaks a rule.
  std::optional<TensorInfo> try_type(const NodeEntry& entry) {
    const Typed& typed = meet(*entry.node);
    if (typed.fault != none || entry.output >= typed.outputs) return {};
    return builder_.graph.type(value(entry));
  }

  /// Throws in those cases.
  TensorInfo type(const NodeEntry& entry) {
    meet(*entry.node);
    return builder_.graph.type(value(entry));
  }

  Builder::Definition definition(const NodeEntry& entry) {
    meet(*entry.node);
    return {&builder_.graph, value(entry)};
  }

  /// The node that a value of a definition's graph is part of.
  const GraphNode& origin(int defined) const { return *origins_.at(std::size_t(defined)); }

  /// Whether the node is known to vary with the trip of a loop.
  bool is_in_loop(const GraphNode& node) {
    const Typed& typed = meet(node);
    return typed.fault == none && !loops_.is_outside(typed.value);
  }

  /// Throws for the first broken rule. To lack a type, or to have an op or an attribute that is
  /// unknown, is none.
  void check_all() {
    for (const GraphNode* node : sorted(*nodes_)) {
      const Typed& typed = meet(*node);
      if (typed.fault == none) continue;
      const Fault& fault = faults_[std::size_t(typed.fault)];
      if (fault.is_error) fail<GraphError>(fault.message);
    }
    for (const NodeEntry& head : nodes_->heads) {
      if (meet(*head.node).fault == none) result(head);
    }
  }

  /// The variables and what the heads need, in the order they were written, since that settles the
  /// order in which gradients are summed.
  TypedGraph finish() && {
    meet_variables();
    std::vector<const GraphNode*> order = needed(*nodes_);
    std::ranges::sort(order, {}, &GraphNode::index);
    for (const GraphNode* node : order) meet(*node);
    for (const NodeEntry& head : nodes_->heads) builder_.graph.outputs.push(result(head));
    return {std::move(builder_.graph), std::move(origins_)};
  }

 private:
  struct Fault {
    std::string message;
    bool is_error;
  };

  struct Typed {
    int value = none;
    int fault = none;  // its own, or that of a node that it reads
    std::size_t outputs = 1;
  };

  /// Thrown for a node that cannot be typed, but that a graph may hold.
  struct Untyped : GraphError {
    using GraphError::GraphError;
  };

  [[noreturn]] void leave_untyped(const std::string& cause) const {
    if (!nodes_->is_foreign()) throw Untyped(cause);
    throw Untyped(spell(cause, "; a graph of ", nodes_->dialect, "'s has to be translated first"));
  }

  /// The order of a subgraph's inputs is that of its variables.
  void meet_variables() {
    for (const GraphNode* variable : nodes_->variables()) meet(*variable);
  }

  const Typed& meet(const GraphNode& root) {
    typed_.resize(nodes_->size());
    descent_.from(root, [this](const GraphNode& node) { typed_[node.index()] = attempt(node); });
    return typed_[root.index()];
  }

  /// The fault of an operand, unless the node has a graver or a more telling one of its own.
  int inherited_fault(const GraphNode& node) const {
    int lack = none;
    for (const NodeEntry& input : node.inputs()) {
      const int fault = typed_[input.node->index()].fault;
      if (fault != none && faults_[std::size_t(fault)].is_error) return fault;
      if (lack == none) lack = fault;
    }
    return lack == none || op_of(node) == nullptr || has_wrong_arity(node) ? none : lack;
  }

  Typed attempt(const GraphNode& node) {
    if (const int fault = inherited_fault(node); fault != none) return {none, fault};
    try {
      const Typed typed = translate(node);
      origins_.resize(std::size_t(builder_.graph.nodes.size()), &node);
      return typed;
    } catch (const Untyped& lack) {
      return faulty(node, lack.what(), /*is_error=*/false);
    } catch (const GraphError& error) {
      return faulty(node, error.what(), /*is_error=*/true);
    }
  }

  Typed faulty(const GraphNode& node, std::string_view cause, bool is_error) {
    const std::string prefix = NodeAccess::title(node) + ": ";
    faults_.push_back({cause.starts_with(prefix) ? spell(cause) : spell(prefix, cause), is_error});
    return {none, int(faults_.size()) - 1};
  }

  const OpDef* op_of(const GraphNode& node) const {
    const OpDef* const own = NodeAccess::custom_op(node);
    return own != nullptr ? own : find_nameable(node.op(), custom_ops_);
  }

  bool has_wrong_arity(const GraphNode& node) const {
    const OpDef& op = *op_of(node);
    const auto arity = std::ssize(node.inputs());
    return !nodes_->is_foreign() && (arity < op.min_arity || arity > op.max_arity);
  }

  Typed translate(const GraphNode& node) {
    if (node.is_variable()) return {variable(node)};
    if (nodes_->is_foreign()) leave_untyped(spell("its op is ", nodes_->dialect, "'s"));
    const OpDef* const op = op_of(node);
    if (op == nullptr) return {unknown(node)};
    if (has_wrong_arity(node)) {
      node.reject(spell(op->name, ": wrong number of operands; got ", node.inputs().size()));
    }
    if (op->max_arity == 0 && node.inputs().empty()) return {source_node(node, *op)};

    const Vector<int> inputs = operands(node);
    NodeSpec spec{op, inputs.begin(), inputs.size(), none, attributes(node), none};
    if (op->id == op_id<ops::Subgraph>) spec.label = body_of(node);
    loops_.check(spec);
    Keys keys;
    const auto [type, output_count] = builder_.infer(spec, 0, &keys);
    spec.type = type;
    // A node may have been given its type while its op was unknown.
    if (const auto given = node.get_attr("type");
        given && parse_type(*given) == builder_.graph.tables.types[type]) {
      keys.push("type");
    }
    require_known(node, keys);
    return {add(spec), none, std::size_t(output_count)};
  }

  /// What Tenon does not know may change the node's meaning, and even its type.
  void require_known(const GraphNode& node, const Keys& keys) const {
    const std::string_view op = node.is_variable() ? "a variable" : std::string_view(node.op());
    for (const auto& attribute : node.attrs()) {
      const std::string fault = attribute_fault(op, keys, attribute.first);
      if (!fault.empty()) leave_untyped(fault);
    }
    if (node.subgraph_count() > 0 && op != ops::Subgraph::name) {
      leave_untyped(spell(op, " takes no subgraph"));
    }
  }

  int add(const NodeSpec& spec) {
    const int value = builder_.add(spec);
    loops_.note(value);
    return value;
  }

  Vector<int> operands(const GraphNode& node) {
    Vector<int> inputs;
    for (const NodeEntry& input : node.inputs()) inputs.push(value(input));
    return inputs;
  }

  int attributes(const GraphNode& node) {
    std::vector<NodeAttribute> parsed;
    for (const auto& [key, text] : node.attrs()) {
      // A scope such as "0" is a name, and not a number. An empty one is spelt "()".
      const bool is_name = node.op() == ops::Frozen::name && key == "scope" && text != "()";
      parsed.push_back(is_name ? NodeAttribute(key, text) : parse_attribute(key, text));
    }
    return builder_.intern(Attributes(parsed));
  }

  int variable(const GraphNode& node) {
    if (!node.inputs().empty()) node.reject("a variable has no inputs");
    if (!node.get_attr("type")) leave_untyped("the variable has no type");
    const Role role = role_of(node);
    const TensorInfo type = declared_type(node);
    const Initializer start = initializer_of(node);
    const std::string_view fault = leaf_fault(role, node.name(), type, start);
    if (!fault.empty()) node.reject(fault);
    require_known(node, {"init", "role", "type"});
    return leaf(builder_, role, node.name(), type, start).node();
  }

  /// With a "type" it is carried along, and is an error only if the passes leave it to be run.
  int unknown(const GraphNode& node) {
    const auto is_typed = [this](const NodeEntry& input) {
      return typed_[input.node->index()].fault == none;
    };
    if (!parse_type(node.get_attr("type").value_or("")) ||
        !std::ranges::all_of(node.inputs(), is_typed)) {
      leave_untyped("there is no op " + in_quotes(node.op()));
    }
    const Vector<int> inputs = operands(node);
    const NodeSpec spec{&op_def<ops::Unknown>, inputs.begin(),
                        inputs.size(),         builder_.intern(declared_type(node)),
                        attributes(node),      builder_.label(node.op())};
    loops_.check(spec);
    return add(spec);
  }

  int source_node(const GraphNode& node, const OpDef& op) {
    const TensorInfo type = declared_type(node);
    if (const auto fault = source_fault(op.id, type); !fault.empty()) node.reject(fault);
    require_known(node, source_keys(op.id));
    const int type_id = builder_.intern(type);
    Attributes settings;
    switch (op.id) {
      case op_id<ops::RandomUniform>:
      case op_id<ops::RandomNormal>:
        if (node.name().empty()) node.reject("a name cannot be empty");
        return builder_.named(op, type_id, builder_.label(node.name()));
      case op_id<ops::Constant>:
      case op_id<ops::Literal>: settings = elements_of(node, type); break;
      case op_id<ops::Length>:
        settings = {{"extent", length_in(node, "extent")}};
        builder_.mention(settings.integers("extent")[0]);
        break;
      case op_id<ops::Trip>:
        settings = {{"trips", length(node, "trips")}, {"reversed", node.flag("reversed")}};
        break;
      default: break;
    }
    return add({&op, nullptr, 0, type_id, builder_.intern(settings), none});
  }

  /// Holds the extent to the bounds of the graph's sizes, as if a tensor had it.
  Extent length(const GraphNode& node, std::string_view key) {
    const Extent extent = length_in(node, key);
    builder_.intern(TensorInfo{ElementType::boolean, Shape::of({extent})});
    return extent;
  }

  /// The label that holds the subgraph of a call.
  int body_of(const GraphNode& node) {
    if (node.subgraph_count() != 1) node.reject("call needs one subgraph");
    Typer body(nodes_of(node.subgraph()), custom_ops_);
    body.meet_variables();
    if (!body.faults_.empty()) body.raise(0);
    return builder_.label(std::move(body).finish().values);
  }

  [[noreturn]] void raise(int fault) const {
    const auto& [message, is_error] = faults_[std::size_t(fault)];
    if (is_error) fail<GraphError>(message);
    throw Untyped(message);
  }

  int result(const NodeEntry& head) {
    meet(*head.node);
    const int node = value(head);
    if (!loops_.is_outside(node) || builder_.graph.is<ops::Scan>(node) ||
        builder_.graph.is<ops::Uninitialized>(node)) {
      head.node->reject(
          "a value of a loop's body can leave it only through what it returns, by scan_final or "
          "scan_output");
    }
    return node;
  }

  /// Of a node that has been met. A further output gets its node when it is first read.
  int value(const NodeEntry& entry) {
    const auto [first, fault, outputs] = typed_[entry.node->index()];
    if (fault != none) raise(fault);
    if (entry.output >= outputs) entry.node->reject(spell("it has no output ", entry.output));
    if (entry.output == 0) return first;
    const Hash key = mix(0, first, entry.output);
    if (const int known = further_outputs_.find(key); known != none) return known;
    const int node = further_output(builder_, first, int(entry.output));
    loops_.note(node);
    origins_.resize(std::size_t(node) + 1, entry.node);
    return further_outputs_.insert(key, node);
  }

  const NodeList* nodes_;
  CustomOps custom_ops_;
  Descent descent_;
  PlainBuilder builder_;
  LoopRules loops_{builder_.graph};
  std::vector<Typed> typed_;  // by written node
  std::vector<const GraphNode*> origins_;
  std::vector<Fault> faults_;
  HashMap further_outputs_;
};

}  // namespace TENON_NAMESPACE::detail
