#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <ostream>
#include <source_location>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/expr/custom.hpp>
#include <tenon/expr/lower.hpp>
#include <tenon/graph/listing.hpp>
#include <tenon/workspace/workspace_access.hpp>

namespace tenon {

namespace detail {
inline const ValueGraph& value_graph(const Graph& graph);
inline const GraphNode* node_of_value(const Graph& graph, int value);
}  // namespace detail

/// A tensor program built, loaded or edited at run time. It goes through the same passes as a
/// typed one, and what would be a compile error there is a GraphError here.
///
/// It can be written in two ways, which mix. Symbols take the functions and operators of typed
/// expressions, and are checked at once. GraphNodes can hold anything, and are checked when a type
/// or a plan is asked for.
class Graph {
  using Location = std::source_location;

 public:
  Graph() = default;
  Graph(Graph&&) = default;
  Graph& operator=(Graph&&) = default;
  ~Graph() = default;

  /// A copy has nodes of its own, and takes none of the original's Symbols.
  Graph(const Graph& other) { parts_->nodes.copy_from(other.nodes()); }
  Graph& operator=(const Graph& other) { return this == &other ? *this : *this = Graph(other); }

  // Building from Symbols

  template <TensorElement T>
  Symbol input(std::string_view name, const std::vector<Extent>& shape = {},
               Location where = Location::current()) {
    return leaf(detail::Role::input, name, detail::element_type_of<T>, shape, {}, where);
  }

  template <TensorElement T>
  Symbol parameter(std::string_view name, const std::vector<Extent>& shape = {},
                   const Initializer& start = {}, Location where = Location::current()) {
    return leaf(detail::Role::parameter, name, detail::element_type_of<T>, shape, start, where);
  }

  template <TensorElement T>
  Symbol buffer(std::string_view name, const std::vector<Extent>& shape = {},
                const Initializer& start = {}, Location where = Location::current()) {
    return leaf(detail::Role::buffer, name, detail::element_type_of<T>, shape, start, where);
  }

  template <TensorElement T>
  Symbol state(std::string_view name, const std::vector<Extent>& shape = {},
               const Initializer& start = {}, Location where = Location::current()) {
    return leaf(detail::Role::state, name, detail::element_type_of<T>, shape, start, where);
  }

  /// Adds a typed expression. What it shares with those added since the last edit is not added
  /// again.
  template <detail::TypedExpression E>
  Symbol add(const E& expression, Location where = Location::current()) {
    parts().forget_what_edits_outdate();
    const int first = value_count();
    const int value = parts().lowering.lower(E::blueprint, expression.scalars.ref());
    parts().transcript.attribute(first, where);
    return {parts().builder, value};
  }

  /// Applies an op by name, for attributes known only now: `apply("sum", {x}, {{"axes", {0, 2}}})`.
  Symbol apply(std::string_view op, const std::vector<Symbol>& operands,
               const std::vector<NodeAttribute>& attributes = {},
               Location where = Location::current()) {
    return apply_all(op, operands, attributes, where).front();
  }

  /// The same, for an op with several outputs.
  std::vector<Symbol> apply_all(std::string_view op, const std::vector<Symbol>& operands,
                                const std::vector<NodeAttribute>& attributes = {},
                                Location where = Location::current()) {
    const detail::OpDef* def = detail::find_applicable(op, parts().nodes.custom_ops);
    if (def == nullptr) detail::fail<GraphError>(detail::concatenate("there is no op '", op, "'"));
    const int first = value_count();
    auto outputs = add_values(*def, operands,
                              parts().builder.intern(detail::Attributes(attributes)), detail::none);
    parts().transcript.attribute(first, where);
    return outputs;
  }

  /// Lets `apply`, and nodes that were loaded or added by name, find a custom op.
  template <class Op>
  void define() {
    const detail::OpDef& def = detail::op_def<detail::CustomOp<Op>>;
    const detail::OpDef* known = detail::find_nameable(def.name, parts().nodes.custom_ops);
    if (known == nullptr && def.name != detail::variable_op) {
      parts().nodes.custom_ops.push_back(&def);
      parts().typer.reset();
    } else if (known == nullptr || known->id != def.id) {
      detail::fail<GraphError>(detail::concatenate("there is already an op '", def.name, "'"));
    }
  }

  /// One node that holds a copy of `body` as its subgraph. The operands are body's inputs in the
  /// order they were declared, the results are its outputs, and variables are shared by name.
  std::vector<Symbol> call(const Graph& body, const std::vector<Symbol>& operands,
                           Location where = Location::current()) {
    auto copy = std::make_shared<const Graph>(body);
    detail::Tables& tables = parts().builder.graph.tables;
    const int subgraph = tables.subgraphs.push(
        body.parts().nodes.log.has_edits ? detail::value_graph(*copy) : detail::value_graph(body));
    const int label = parts().builder.label("");
    tables.labels[label].subgraph = subgraph;
    const int first = value_count();
    auto outputs =
        add_values(detail::op_def<detail::ops::Subgraph>, operands, detail::no_attributes, label);
    parts().transcript.attribute(first, where, std::move(copy));
    return outputs;
  }

  void add_output(Symbol value) { parts().builder.graph.outputs.push(value_of(value)); }

  // Between Symbols and nodes

  NodeEntry entry(Symbol value) const {
    const int own = value_of(value);
    nodes();
    return parts().transcript.entry(own);
  }

  GraphNode& get_node(Symbol value) { return get_node(*entry(value).node); }

  /// Checks the node and all that it reads. The Symbol keeps the type that the node has now.
  Symbol symbol(const NodeEntry& output) { return parts().symbol(output); }

  // Editing

  /// A node of any op, known or not. The op "null" makes a variable.
  GraphNode& add_node(std::string_view name, std::string_view op,
                      std::vector<NodeEntry> inputs = {}, Location where = Location::current()) {
    for (const NodeEntry& input : inputs) nodes().index_of(*input.node);
    GraphNode& node = nodes().add(name, op);
    detail::NodeAccess::location(node) = where;
    return node.set_inputs(std::move(inputs));
  }

  void add_output(const NodeEntry& output) {
    nodes().index_of(*output.node);
    nodes().heads.push_back(output);
    nodes().log.has_edits = true;
  }

  void set_outputs(std::vector<NodeEntry> outputs) {
    for (const NodeEntry& output : outputs) nodes().index_of(*output.node);
    nodes().heads = std::move(outputs);
    nodes().log.has_edits = true;
  }

  /// Gives each output the name at its position, by an "identity" node where it has another.
  void set_output_names(const std::vector<std::string>& names) {
    std::vector<NodeEntry> heads = outputs();
    if (names.size() != heads.size()) {
      detail::fail<GraphError>(detail::spell(
          "the graph has ", heads.size(), " output(s), but is given ", names.size(), " name(s)"));
    }
    std::map<std::string_view, const GraphNode*> added;
    for (std::size_t i = 0; i < heads.size(); ++i) {
      if (detail::output_name(heads[i]) == names[i]) continue;
      const GraphNode*& node = added[names[i]];
      if (node == nullptr || node->inputs()[0] != heads[i]) {
        node = &add_node(names[i], detail::ops::Identity::name, {heads[i]}, Location());
      }
      heads[i] = *node;
    }
    set_outputs(std::move(heads));
  }

  /// Makes the outputs and the nodes that read `old` read `next`, but for those that `next` needs.
  void replace_uses(NodeEntry old, NodeEntry next) {
    detail::NodeList& all = nodes();
    all.index_of(*old.node);
    std::vector<bool> spared(all.size());
    detail::Descent(all).from(*next.node,
                              [&](const GraphNode& node) { spared[node.index()] = true; });
    for (std::size_t at = 0; at < all.size(); ++at) {
      for (std::size_t i = 0; !spared[at] && i < all[at].inputs().size(); ++i) {
        if (all[at].inputs()[i] == old) all[at].set_input(i, next);
      }
    }
    std::ranges::replace(all.heads, old, next);
    all.log.has_edits = true;
  }

  /// Drops the nodes that no output needs, and numbers the others anew.
  void remove_unused() {
    std::vector<bool> kept(size());
    for (const GraphNode* node : detail::needed(nodes())) kept[node->index()] = true;
    nodes().keep_only(kept);
    parts().transcript.forget_names();
  }

  /// Makes a buffer of each variable that `aux` holds, and a parameter of each other one that
  /// `args` holds, with the types that they have there.
  void set_params(const Workspace& args, const Workspace& aux = {}) {
    for (std::size_t at = 0; at < size(); ++at) {
      GraphNode& node = get_node(at);
      const bool is_aux = aux.has_tensor(node.name());
      if (!node.is_variable() || !(is_aux || args.has_tensor(node.name()))) continue;
      const auto& tensor = detail::WorkspaceAccess::get(is_aux ? aux : args, node.name());
      node.set_attr("role", name_of(is_aux ? detail::Role::buffer : detail::Role::parameter));
      node.set_attr("type", detail::spell(tensor.type));
    }
  }

  /// The N of its inputs' upto<N>, or 0 if their shapes are fixed.
  inline std::size_t bound() const;

  /// A copy with another N in every upto<N>.
  inline Graph with_bound(std::size_t bound) const;

  // Looking

  /// The number of nodes.
  std::size_t size() const { return nodes().size(); }

  const GraphNode& get_node(std::size_t index) const { return nodes()[checked(index)]; }
  GraphNode& get_node(std::size_t index) { return nodes()[checked(index)]; }

  /// The same node, to be edited.
  GraphNode& get_node(const GraphNode& node) { return nodes()[nodes().index_of(node)]; }

  /// The first node of this name, or null.
  const GraphNode* find_node(std::string_view name) const { return first_named(nodes(), name); }
  GraphNode* find_node(std::string_view name) { return first_named(nodes(), name); }

  /// Every variable: inputs proper, parameters, buffers and state.
  std::vector<const GraphNode*> inputs() const {
    std::vector<const GraphNode*> variables;
    for (std::size_t at = 0; at < size(); ++at) {
      if (get_node(at).is_variable()) variables.push_back(&get_node(at));
    }
    return variables;
  }

  std::vector<NodeEntry> outputs() const { return nodes().heads; }

  /// Those of their nodes, with `_output1` and so on after the name for a further output.
  std::vector<std::string> output_names() const {
    std::vector<std::string> names(nodes().heads.size());
    std::ranges::transform(nodes().heads, names.begin(), detail::output_name);
    return names;
  }

  /// The graph's own attributes. Each value is JSON text, such as `["int",10800]`.
  const TextMap& attrs() const { return parts().nodes.attrs; }
  TextMap& attrs() { return parts().nodes.attrs; }

  std::optional<std::string_view> get_attr(std::string_view key) const {
    const auto found = attrs().find(key);
    if (found == attrs().end()) return {};
    return found->second;
  }

  /// Whether it was loaded from a file without Tenon's format version, and so has MXNet's ops.
  bool is_mxnet() const { return parts().nodes.is_mxnet; }

  /// All nodes, producers first. Throws if there is a cycle.
  std::vector<const GraphNode*> topological_sort() const { return detail::sorted(nodes()); }

  /// Calls `handler` once with each node that the outputs need, depth first from the outputs and
  /// after the node's inputs. The walk is over before the first call, so `handler` may edit.
  void dfs(auto&& handler) const {
    for (const GraphNode* node : detail::needed(nodes())) handler(*node);
  }

  void dfs(auto&& handler) {
    for (const GraphNode* node : detail::needed(nodes())) handler(get_node(*node));
  }

  /// Throws if a node breaks a rule. An unknown op or attribute, or a missing type, breaks none.
  void check() const {
    const std::scoped_lock lock(parts().mutex);
    detail::Typer(nodes()).check_all();
  }

  // Text

  /// Writes one line for each node to the standard output.
  void print(std::size_t indent = 0) const {
    const std::string text = detail::listing(nodes(), indent);
    std::fwrite(text.data(), 1, text.size(), stdout);
  }

  friend std::ostream& operator<<(std::ostream& out, const Graph& graph) {
    return out << detail::listing(graph.nodes(), 0);
  }

  // These are templates only so that they cost a compiler nothing where they are not called.

  /// For Graphviz: with types, and with a box round the nodes of each kernel if it can be planned.
  template <class = void>
  std::string to_dot() const;

  /// The text of a graph file, which docs/graph_files.md defines.
  template <class = void>
  std::string to_json() const;
  template <class = void>
  static Graph from_json(std::string_view text);

  /// MXNet's names for those two.
  template <class = void>
  std::string to_string() const;
  template <class = void>
  static Graph from_string(std::string_view text);

 private:
  friend const detail::ValueGraph& detail::value_graph(const Graph& graph);
  friend const GraphNode* detail::node_of_value(const Graph& graph, int value);
  friend const detail::NodeList& detail::nodes_of(const Graph& graph);
  friend detail::NodeList& detail::nodes_of(Graph& graph);

  struct Parts;

  /// What Symbols belong to. After an edit, it looks up what they read in the nodes.
  class SymbolBuilder final : public detail::Builder {
   public:
    explicit SymbolBuilder(Parts& parts) : parts_(&parts) {}

    Definition definition(int value) override {
      if (!parts_->nodes.log.has_edits) return {&graph, value};
      detail::Typer& typer = parts_->current_typer();
      return typer.definition(parts_->transcript.entry(value));
    }

    int defined_operand(int value, int i) override {
      if (!parts_->nodes.log.has_edits) return graph.input(value, i);
      parts_->transcript.catch_up();
      return parts_->symbol(parts_->transcript.entry(value).node->inputs()[std::size_t(i)]).node();
    }

    void refresh_names() override { parts_->forget_what_edits_outdate(); }

   private:
    Parts* parts_;
  };

  /// On the heap, so that Symbols and nodes survive a move of the Graph.
  ///
  /// Until the first edit the builder holds the whole program, and the passes read it as it is.
  /// From then on the nodes do, and the builder only gives new Symbols their types.
  struct Parts {
    SymbolBuilder builder{*this};
    detail::Lowering lowering{builder};
    detail::NodeList nodes;
    detail::Transcript transcript{builder.graph, nodes};
    std::optional<detail::Typer> typer;
    std::recursive_mutex mutex;  // const members fill in the transcript and the typer

    detail::Typer& current_typer() {
      transcript.catch_up();
      const std::size_t changed = std::exchange(nodes.log.lowest, detail::nowhere);
      return typer && !typer->has_met_any_from(changed) ? *typer : typer.emplace(nodes);
    }

    /// An edited node may no longer be the expression or the name that it was made for.
    void forget_what_edits_outdate() {
      if (!nodes.log.has_new_edits) return;
      transcript.catch_up();
      nodes.log.has_new_edits = false;
      lowering.forget_nodes();
      builder.forget_names();
      transcript.forget_names();
    }

    Symbol symbol(const NodeEntry& output) {
      const detail::TensorInfo type = current_typer().type(output);
      const Symbol value = detail::source<detail::ops::Uninitialized>(builder, type);
      transcript.stand_for(output);
      nodes.log.has_edits = true;
      return value;
    }
  };

  Parts& parts() const {
    if (!parts_) detail::fail<GraphError>("a graph was used after being moved from");
    return *parts_;
  }

  detail::NodeList& nodes() const {
    const std::scoped_lock lock(parts().mutex);
    parts().transcript.catch_up();
    return parts().nodes;
  }

  detail::Typer& typer() const { return parts().current_typer(); }

  std::size_t checked(std::size_t index) const {
    if (index >= size()) detail::fail<GraphError>(detail::spell("the graph has no node ", index));
    return index;
  }

  static GraphNode* first_named(detail::NodeList& all, std::string_view name) {
    for (std::size_t at = 0; at < all.size(); ++at) {
      if (all[at].name() == name) return &all[at];
    }
    return nullptr;
  }

  int value_count() const { return parts().builder.graph.nodes.size(); }
  int value_of(Symbol value) const { return detail::node_in(parts().builder, value, {}); }

  Symbol leaf(detail::Role role, std::string_view name, ElementType element,
              const std::vector<Extent>& extents, const Initializer& start, const Location& where) {
    const auto reject = [&](std::string_view rule) {
      detail::fail<GraphError>(detail::concatenate(name_of(role), " '", name, "': ", rule));
    };
    if (extents.size() > detail::max_rank) reject("a tensor has at most 6 axes");
    const detail::TensorInfo type{element, detail::Shape::of(extents)};
    if (const auto fault = leaf_fault(role, name, type, start); !fault.empty()) reject(fault);
    const int first = value_count();
    const Symbol value = detail::leaf(parts().builder, role, name, type, start);
    parts().transcript.attribute(first, where);
    return value;
  }

  std::vector<Symbol> add_values(const detail::OpDef& op, const std::vector<Symbol>& operands,
                                 int attributes, int label) {
    detail::Builder& builder = parts().builder;
    detail::Vector<int> inputs;
    for (const Symbol& operand : operands) inputs.push(value_of(operand));
    detail::NodeSpec spec{&op, inputs.begin(), inputs.size(), detail::none, attributes, label};
    detail::Keys keys;
    const auto [type, output_count] = builder.infer(spec, 0, &keys);
    spec.type = type;
    const detail::Attributes& given = builder.graph.tables.attributes[attributes];
    for (int i = 0; i < given.size(); ++i) {
      const std::string fault = detail::attribute_fault(op.name, keys, given.key(i));
      if (!fault.empty()) detail::fail<GraphError>(fault);
    }
    const int node = builder.add(spec);
    std::vector<Symbol> outputs{{builder, node}};
    for (int i = 1; i < output_count; ++i) {
      outputs.emplace_back(builder, further_output(builder, node, i));
    }
    return outputs;
  }

  std::unique_ptr<Parts> parts_ = std::make_unique<Parts>();
};

/// The graph whose outputs are these typed expressions.
template <detail::TypedExpression auto... Outputs>
Graph to_graph(std::source_location where = std::source_location::current()) {
  Graph graph;
  (graph.add_output(graph.add(Outputs, where)), ...);
  return graph;
}

inline GraphNode& GraphNode::add_subgraph(Graph subgraph) {
  subgraphs_.push_back(std::make_shared<const Graph>(std::move(subgraph)));
  return edited();
}

namespace detail {

inline const NodeList& nodes_of(const Graph& graph) { return graph.nodes(); }
inline NodeList& nodes_of(Graph& graph) { return graph.nodes(); }

/// What the passes read. Good until the graph changes.
inline const ValueGraph& value_graph(const Graph& graph) {
  const std::scoped_lock lock(graph.parts().mutex);
  return graph.parts().nodes.log.has_edits ? graph.typer().graph() : graph.parts().builder.graph;
}

/// The GraphNode behind a node of value_graph(graph), or null.
inline const GraphNode* node_of_value(const Graph& graph, int value) {
  const std::scoped_lock lock(graph.parts().mutex);
  return graph.nodes().log.has_edits ? graph.typer().origin(value)
                                     : graph.parts().transcript.entry(value).node;
}

}  // namespace detail
}  // namespace tenon
