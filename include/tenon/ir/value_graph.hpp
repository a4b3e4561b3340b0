#pragma once

#include <string_view>
#include <type_traits>

#include <tenon/core/error.hpp>
#include <tenon/core/hash.hpp>
#include <tenon/core/initializer.hpp>
#include <tenon/core/shape.hpp>
#include <tenon/core/text.hpp>
#include <tenon/core/vector.hpp>
#include <tenon/ir/attributes.hpp>
#include <tenon/ir/instruction.hpp>
#include <tenon/ir/op_def.hpp>
#include <tenon/ir/size_conditions.hpp>

namespace TENON_NAMESPACE::detail {

/// One value of a graph. A node with several outputs stands for its first, and each further one
/// is a node of the op Output that reads it.
struct Node {
  const OpDef* op;
  int first_input;  // into ValueGraph::edges
  int arity;
  int type;        // into Tables::types
  int attributes;  // into Tables::attributes
  int label;       // into Tables::labels, or none
};

/// What only some nodes have.
struct Label {
  int name;      // into Tables::names: a leaf's or a random op's identity, or an unknown op's name
  int subgraph;  // into Tables::subgraphs, or none
  Role role;
  Initializer initializer;
};

/// A variable's leaf, and the node whose value it takes when a call ends.
struct Update {
  int variable;
  int value;
};

inline constexpr int no_attributes = 0;

/// What nodes refer to by number. A pass moves the tables from the graph it reads to the one it
/// writes, so the numbers stay good and nothing in them is copied.
struct Tables {
  Pool<TensorInfo> types;
  Pool<Attributes> attributes;
  Pool<Text> names;
  Vector<Label> labels;
  Vector<ValueGraph> subgraphs;
  Vector<Instruction> instructions;  // of ScalarPrograms
  HashMap inferred;                  // op, attributes and operand types -> type
  HashMap constants;                 // an element's bits -> attributes
  SizeConditions sizes;
  bool has_loops = false;     // settled by simplify, and spares other programs the search for them
  bool is_for_cpu = false;    // so that expansions may use what only the CPU runs
  bool is_typed = false;      // so that small kernels are inlined, and one more costs no launch
  bool saves_memory = false;  // so that a matmul becomes a loop, which needs no scratch
  bool has_second_derivatives = false;  // or forward-mode ones, which are made of those
  bool shares_batch = false;            // with other ranks, so that this one may have no rows
  bool has_cache = false;               // of keys or values, as a decoder has
  bool are_loops_final = false;  // after vectorize, which some rewrites of simplify would hinder
  bool awaits_loops = false;     // one of those was put off
  Text error;                    // the first error met during constant evaluation

  /// If it is set, `simplify` leaves the composites that it picks as they are.
  bool (*stays_composite)(const Call&) = nullptr;
};

/// A tensor program as a value. Nodes come after those they read, so index order is a topological
/// order and no pass recurses over the graph.
struct ValueGraph {
  Vector<Node> nodes;
  Vector<int> edges;
  Vector<int> outputs;
  Vector<Update> updates;
  Vector<int> effects;  // nodes that must run, though nothing reads them
  Tables tables;
  Vector<int> origins;  // if not empty, a mark for each node that passes hand on to what they make

  constexpr int input(int node, int i) const { return edges[nodes[node].first_input + i]; }
  constexpr const TensorInfo& type(int node) const { return tables.types[nodes[node].type]; }
  constexpr const Attributes& attributes(int node) const {
    return tables.attributes[nodes[node].attributes];
  }
  constexpr const Label& label(int node) const { return tables.labels[nodes[node].label]; }
  constexpr std::string_view name(int node) const { return tables.names[label(node).name]; }

  constexpr std::string_view op_name(int node) const {
    return nodes[node].op->kind == OpKind::unknown ? name(node) : nodes[node].op->name;
  }

  template <class Op>
  constexpr bool is(int node) const {
    return nodes[node].op->id == op_id<Op>;
  }

  /// Throws GraphError. Constant evaluation cannot, so there the message is kept and the caller
  /// goes on to return something harmless.
  constexpr void reject(const Text& message) {
    if (!std::is_constant_evaluated()) fail<GraphError>(message);
    if (tables.error.empty()) tables.error = message;
  }

  /// Whether a rewrite that could keep a loop from being batched may be made now. If not, it will
  /// get another turn.
  constexpr bool allows_late_rewrite() {
    tables.awaits_loops = !tables.are_loops_final;
    return tables.are_loops_final;
  }

  constexpr bool rejected() const { return !tables.error.empty(); }
};

/// A node and all that it reads, directly or not.
class Ancestry {
 public:
  constexpr Ancestry() = default;
  constexpr Ancestry(const ValueGraph& graph, int root) : reached_(root + 1, false) {
    reached_[root] = true;
    for (int at = root; at >= 0; --at) {
      if (!reached_[at]) continue;
      const Node& node = graph.nodes[at];
      for (int i = 0; i < node.arity; ++i) reached_[graph.edges[node.first_input + i]] = true;
    }
  }

  constexpr int root() const { return reached_.size() - 1; }
  constexpr bool includes(int node) const { return node < reached_.size() && reached_[node]; }

 private:
  Vector<bool> reached_;
};

/// For each node, how often it is read by the outputs, updates and effects, and the nodes these
/// need. Zero marks dead code.
constexpr Vector<int> count_uses(const ValueGraph& graph) {
  Vector<int> uses(graph.nodes.size(), 0);
  for (const int output : graph.outputs) ++uses[output];
  for (const Update& update : graph.updates) ++uses[update.value];
  for (const int effect : graph.effects) ++uses[effect];
  int* const counts = uses.begin();
  const int* const edges = graph.edges.data();
  for (int at = graph.nodes.size() - 1; at >= 0; --at) {
    if (counts[at] == 0) continue;
    const Node& node = graph.nodes[at];
    for (int i = 0; i < node.arity; ++i) ++counts[edges[node.first_input + i]];
  }
  return uses;
}

}  // namespace TENON_NAMESPACE::detail
