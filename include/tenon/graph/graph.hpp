#pragma once

#include <cstddef>
#include <filesystem>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/expr/custom.hpp>
#include <tenon/graph/node_list.hpp>
#include <tenon/workspace/workspace_access.hpp>

namespace TENON_NAMESPACE {

/// A tensor program built, loaded or edited at run time. It goes through the same passes as a
/// typed one, and what would be a compile error there is a GraphError here.
///
/// It can be written in two ways, which mix. Symbols take the functions and operators of typed
/// expressions, and are checked at once. GraphNodes can hold anything, and are checked when a type
/// or a plan is asked for.
class Graph {
  using Location = std::source_location;

 public:
  /// A graph with no nodes.
  Graph();

  /// Takes the other's nodes.
  Graph(Graph&& other) noexcept;

  /// Drops its own nodes, and takes the other's.
  Graph& operator=(Graph&& other) noexcept;
  ~Graph();

  /// A copy has nodes of its own, and takes none of the original's Symbols.
  Graph(const Graph& other);

  /// Drops its own nodes, and copies the other's.
  Graph& operator=(const Graph& other) { return this == &other ? *this : *this = Graph(other); }

  // Building from Symbols

  /// A tensor that is fed at each call. Its extents may use upto<N>.
  template <TensorElement T>
  Symbol input(std::string_view name, const std::vector<Extent>& shape = {},
               Location where = Location::current()) {
    return leaf(detail::Role::input, name, detail::element_type_of<T>, shape, {}, where);
  }

  /// A variable that is trained, saved and shared.
  template <TensorElement T>
  Symbol parameter(std::string_view name, const std::vector<Extent>& shape = {},
                   const Initializer& start = {}, Location where = Location::current()) {
    return leaf(detail::Role::parameter, name, detail::element_type_of<T>, shape, start, where);
  }

  /// A variable that is saved and shared but not trained.
  template <TensorElement T>
  Symbol buffer(std::string_view name, const std::vector<Extent>& shape = {},
                const Initializer& start = {}, Location where = Location::current()) {
    return leaf(detail::Role::buffer, name, detail::element_type_of<T>, shape, start, where);
  }

  /// A variable that is private to its Workspace, and that a plan's reset() restores.
  template <TensorElement T>
  Symbol state(std::string_view name, const std::vector<Extent>& shape = {},
               const Initializer& start = {}, Location where = Location::current()) {
    return leaf(detail::Role::state, name, detail::element_type_of<T>, shape, start, where);
  }

  /// Adds a typed expression. What it shares with those added since the last edit is not added
  /// again.
  template <detail::TypedExpression E>
  Symbol add(const E& expression, Location where = Location::current()) {
    return add_expression(E::blueprint, expression.scalars.ref(), where);
  }

  /// Applies an op by name, for attributes known only now: `apply("sum", {x}, {{"axes", {0, 2}}})`.
  Symbol apply(std::string_view op, const std::vector<Symbol>& operands,
               const std::vector<NodeAttribute>& attributes = {},
               Location where = Location::current()) {
    return apply_all(op, operands, attributes, where).front();
  }

  /// Adds an op with several outputs, by its name.
  std::vector<Symbol> apply_all(std::string_view op, const std::vector<Symbol>& operands,
                                const std::vector<NodeAttribute>& attributes = {},
                                Location where = Location::current());

  /// Lets `apply`, and nodes that were loaded or added by name, find a custom op.
  template <class Op>
  void define() {
    define(detail::op_def<detail::CustomOp<Op>>);
  }

  /// One node that holds a copy of `body` as its subgraph. The operands are body's inputs in the
  /// order they were declared, the results are its outputs, and variables are shared by name.
  std::vector<Symbol> call(const Graph& body, const std::vector<Symbol>& operands,
                           Location where = Location::current());

  /// Makes `value` the next output.
  void add_output(Symbol value) { add_output(entry(value)); }

  // Between Symbols and nodes

  /// The output of a node that `value` stands for.
  NodeEntry entry(Symbol value) const;

  /// The node that `value` stands for, to be edited.
  GraphNode& get_node(Symbol value) { return get_node(*entry(value).node); }

  /// Checks the node and all that it reads. The Symbol keeps the type that the node has now.
  Symbol symbol(const NodeEntry& output);

  // Editing

  /// A node of any op, known or not. The op "null" makes a variable.
  GraphNode& add_node(std::string_view name, std::string_view op,
                      std::vector<NodeEntry> inputs = {}, Location where = Location::current()) {
    for (const NodeEntry& input : inputs) nodes().index_of(*input.node);
    GraphNode& node = nodes().add(name, op);
    detail::NodeAccess::location(node) = where;
    return node.set_inputs(std::move(inputs));
  }

  /// Makes `output` the next output.
  void add_output(const NodeEntry& output) {
    nodes().index_of(*output.node);
    nodes().heads.push_back(output);
  }

  /// Replaces all the outputs.
  void set_outputs(std::vector<NodeEntry> outputs) {
    for (const NodeEntry& output : outputs) nodes().index_of(*output.node);
    nodes().heads = std::move(outputs);
  }

  /// Gives each output the name at its position, by an "identity" node where it has another.
  void set_output_names(const std::vector<std::string>& names);

  /// Makes the outputs and the nodes that read `old` read `next`, but for those that `next` needs.
  void replace_uses(NodeEntry old, NodeEntry next);

  /// Drops the nodes that no output needs, and numbers the others anew.
  void remove_unused();

  /// Makes a buffer of each variable that `aux` holds, and a parameter of each other one that
  /// `args` holds, with the types that they have there.
  void set_params(const Workspace& args, const Workspace& aux = {});

  /// The bound of each of its sizes, by name. The size with no name is under "upto".
  std::map<std::string, std::size_t, std::less<>> bounds() const;

  /// The bound of its only size, or of the one with no name, or else 0.
  std::size_t bound() const;

  /// A copy with another bound for that size.
  Graph with_bound(std::size_t bound) const;

  /// A copy with another bound for the size `name`.
  Graph with_bound(std::string_view name, std::size_t bound) const;

  // Looking

  /// The number of nodes.
  std::size_t size() const { return nodes().size(); }

  /// The node with this index(). Throws GraphError if there is none.
  const GraphNode& get_node(std::size_t index) const { return nodes()[checked(index)]; }

  /// The node with this index(), to be edited.
  GraphNode& get_node(std::size_t index) { return nodes()[checked(index)]; }

  /// That node of this graph, to be edited.
  GraphNode& get_node(const GraphNode& node) { return nodes()[nodes().index_of(node)]; }

  /// The first node of this name, or null.
  const GraphNode* find_node(std::string_view name) const { return first_named(nodes(), name); }

  /// The first node of this name, to be edited, or null.
  GraphNode* find_node(std::string_view name) { return first_named(nodes(), name); }

  /// Every variable: inputs proper, parameters, buffers and state.
  std::vector<const GraphNode*> inputs() const { return nodes().variables(); }

  /// In the order they were added.
  std::vector<NodeEntry> outputs() const { return nodes().heads; }

  /// The names of the outputs' nodes, with `_output1` and so on after it for a further output.
  std::vector<std::string> output_names() const {
    std::vector<std::string> names(nodes().heads.size());
    std::ranges::transform(nodes().heads, names.begin(), detail::output_name);
    return names;
  }

  /// The graph's own attributes. Each value is JSON text, such as `["int",10800]`.
  const TextMap& attrs() const { return nodes().attrs; }

  /// The graph's own attributes, to be edited.
  TextMap& attrs() { return nodes().attrs; }

  /// One of the graph's own attributes, or nothing.
  std::optional<std::string_view> get_attr(std::string_view key) const {
    return detail::text_at(attrs(), key);
  }

  /// Whether it was loaded from a file without Tenon's format version, and so has MXNet's ops.
  bool is_mxnet() const { return nodes().dialect == detail::unversioned_dialect; }

  /// All nodes, producers first. Throws if there is a cycle.
  std::vector<const GraphNode*> topological_sort() const { return detail::sorted(nodes()); }

  /// Calls `handler` once with each node that the outputs need, depth first from the outputs and
  /// after the node's inputs. The walk is over before the first call, so `handler` may edit.
  void dfs(auto&& handler) const {
    for (const GraphNode* node : detail::needed(nodes())) handler(*node);
  }

  /// Calls `handler` once with each node that the outputs need, after its inputs. It may edit them.
  void dfs(auto&& handler) {
    for (const GraphNode* node : detail::needed(nodes())) handler(get_node(*node));
  }

  /// Throws if a node breaks a rule. An unknown op or attribute, or a missing type, breaks none.
  void check() const;

  // Text

  /// Writes one line for each node to the standard output.
  void print(std::size_t indent = 0) const;

  /// Writes the same lines to a stream.
  template <class Traits>
  friend auto& operator<<(std::basic_ostream<char, Traits>& out, const Graph& graph) {
    return out << graph.listing(0);
  }

  // These are templates only so that they cost a compiler nothing where they are not called.

  /// For Graphviz: with types, and with a box round the nodes of each kernel if it can be planned.
  template <class = void>
  std::string to_dot() const;

  /// The text of a graph file, which docs/formats.md defines.
  template <class = void>
  std::string to_json() const;

  /// Reads such a text. Throws GraphError if it is malformed, or if a node breaks a rule.
  template <class = void>
  static Graph from_json(std::string_view text);

  /// Another name for to_json.
  template <class Late = void>
  std::string to_string() const {
    return to_json<Late>();
  }

  /// Another name for from_json.
  template <class Late = void>
  static Graph from_string(std::string_view text) {
    return from_json<Late>(text);
  }

 private:
  friend const detail::NodeList& detail::nodes_of(const Graph& graph);
  friend detail::NodeList& detail::nodes_of(Graph& graph);

  struct Parts;

  Parts& parts() const;
  detail::NodeList& nodes() const;
  std::string listing(std::size_t indent) const;
  void define(const detail::OpDef& def);
  Symbol add_expression(const detail::Blueprint& root, const detail::ScalarsRef& scalars,
                        const Location& where);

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

  Symbol leaf(detail::Role role, std::string_view name, ElementType element,
              const std::vector<Extent>& extents, const Initializer& start, const Location& where);

  std::unique_ptr<Parts> parts_;  // on the heap, so that Symbols and nodes survive a move
};

/// The graph whose outputs are these typed expressions.
template <detail::TypedExpression auto... Outputs>
Graph to_graph(std::source_location where = std::source_location::current()) {
  Graph graph;
  (graph.add_output(graph.add(Outputs, where)), ...);
  return graph;
}

/// Writes a graph file. It replaces the file whole, or throws FileError and leaves it as it was.
template <class Late = void>
void save_graph(const Graph& graph, const std::filesystem::path& path);

/// Like Graph::from_json, but what is wrong is a FileError that names the file.
template <class Late = void>
Graph load_graph(const std::filesystem::path& path);

namespace detail {

inline const NodeList& nodes_of(const Graph& graph) { return graph.nodes(); }
inline NodeList& nodes_of(Graph& graph) { return graph.nodes(); }

/// A graph as the passes read it.
struct TypedGraph {
  ValueGraph values;
  std::vector<const GraphNode*> origins;  // of each value
};

// These throw GraphError unless all that the outputs need can be typed.
TypedGraph typed_graph(const Graph& graph);
inline ValueGraph value_graph(const Graph& graph) { return typed_graph(graph).values; }
ValueGraph optimized_graph(const Graph& graph);
Schedule schedule_of(ValueGraph written, Target target = Target::any_device);

}  // namespace detail
}  // namespace TENON_NAMESPACE
