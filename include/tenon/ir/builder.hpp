#pragma once

#include <cstddef>
#include <initializer_list>
#include <span>
#include <string_view>
#include <utility>

#include <tenon/ir/value_graph.hpp>

namespace TENON_NAMESPACE {
namespace detail {
class Builder;
}

/// A tensor in a graph that is being built at run time. Every op that takes typed expressions
/// takes Symbols too. It is valid for as long as its graph.
class Symbol {
 public:
  using is_tensor_expression = void;

  Symbol() = default;

  /// Tenon's own: users get Symbols from a Graph and from ops.
  constexpr Symbol(detail::Builder& builder, int node) : builder_(&builder), node_(node) {}

  /// What its elements are.
  constexpr ElementType element_type() const;

  /// The number of axes.
  constexpr int rank() const;

  /// Its Extents, as a range.
  constexpr detail::Shape shape() const;

  /// Tenon's own: what it was added to.
  constexpr detail::Builder& builder() const { return *builder_; }

  /// Tenon's own: its number there.
  constexpr int node() const { return node_; }

 private:
  detail::Builder* builder_;
  int node_;
};

namespace detail {

/// A node that is about to be added.
struct NodeSpec {
  const OpDef* op;
  const int* inputs;
  int arity;
  int type;
  int attributes;
  int label;
};

/// Whether the node's identity is its name: true of leaves and random ops.
constexpr bool is_named(const NodeSpec& spec) {
  return spec.op->max_arity == 0 && spec.label != none;
}

/// Adds nodes to a graph. A pass overrides add(), and so sees the nodes that rules make just as
/// it sees those of the graph it reads.
class Builder {
 public:
  ValueGraph graph;

  constexpr Builder() { graph.tables.attributes.intern({}); }
  constexpr explicit Builder(Tables&& tables) { graph.tables = std::move(tables); }
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  /// Returns a node with the value that `spec` describes.
  constexpr virtual int add(const NodeSpec& spec) { return append(spec); }

  struct Definition {
    const ValueGraph* graph;
    int node;
  };

  /// Where all that `node` reads can be seen. Good until the next call, or the next node.
  constexpr virtual Definition definition(int node) { return {&graph, node}; }

  /// The name that a user or a file gave to a node of a definition's graph, or nothing.
  constexpr virtual std::string_view given_name(int /*defined*/) { return {}; }

  /// A node with the value of operand i of that definition.
  constexpr virtual int defined_operand(int node, int i) { return graph.input(node, i); }

  constexpr int append(const NodeSpec& spec) {
    const int first = graph.edges.size();
    for (int i = 0; i < spec.arity; ++i) graph.edges.push(spec.inputs[i]);
    return graph.nodes.push({spec.op, first, spec.arity, spec.type, spec.attributes, spec.label});
  }

  constexpr int intern(const Attributes& attributes) {
    return graph.tables.attributes.intern(attributes);
  }

  constexpr int intern(const TensorInfo& type) {
    for (const Extent& extent : type.shape) {
      if (extent.is_static()) continue;
      mention(extent);
      if (extent.smallest() < 0) require({extent, 0, false, "a length cannot be negative"});
    }
    return graph.tables.types.intern(type);
  }

  /// Notes the sizes in a length, each of which must have one bound.
  constexpr void mention(const Extent& extent) {
    if (const Text fault = graph.tables.sizes.mention(extent); !fault.empty()) graph.reject(fault);
  }

  /// Has each call check a condition.
  constexpr void require(const Condition& condition) {
    if (const Text fault = graph.tables.sizes.require(condition); !fault.empty())
      graph.reject(fault);
  }

  /// Adds `op` over `inputs`, with the type that its rule gives.
  constexpr int apply(const OpDef& op, const int* inputs, int arity, int attributes) {
    const Node* const nodes = graph.nodes.data();
    Hash key = mix(op.id, both(attributes, arity > 0 ? nodes[inputs[0]].type : none));
    for (int i = 1; i < arity; ++i) key = mix(key, nodes[inputs[i]].type);
    int type = graph.tables.inferred.find(key);
    NodeSpec spec{&op, inputs, arity, type, attributes, none};
    if (type == none) spec.type = graph.tables.inferred.insert(key, infer(spec, 0).type);
    return add(spec);
  }

  struct Inference {
    int type;
    int output_count;
  };

  /// Applies the type rule for one output. Throws GraphError if the operands break it. The keys of
  /// the op's attributes go to `keys`, unless it is null.
  constexpr Inference infer(const NodeSpec& spec, int output, Keys* keys = nullptr) {
    Vector<TensorInfo> types;
    for (int i = 0; i < spec.arity; ++i) types.push(graph.type(spec.inputs[i]));
    Signature signature{types, {graph.tables.attributes[spec.attributes], keys}};
    signature.output = output;
    if (spec.label != none && graph.tables.labels[spec.label].subgraph != none) {
      signature.subgraph = &graph.tables.subgraphs[graph.tables.labels[spec.label].subgraph];
    }
    const TensorInfo type = spec.op->check(signature);
    if (!signature.ok()) fail<GraphError>(signature.complaint(spec.op->name));
    const int id = intern(type);
    for (Condition& condition : signature.conditions) {
      condition.op = spec.op->name;
      require(condition);
    }
    return {id, signature.output_count};
  }

  constexpr int label(std::string_view name, Role role = {}, const Initializer& initializer = {}) {
    return graph.tables.labels.push(
        {graph.tables.names.intern(Text(name)), none, role, initializer});
  }

  /// The label of a call.
  constexpr int label(ValueGraph subgraph) {
    const int id = label("");
    graph.tables.labels[id].subgraph = graph.tables.subgraphs.push(std::move(subgraph));
    return id;
  }

  /// The node of a leaf or a random op, whose identity is its name: all mentions share one node.
  constexpr virtual int named(const OpDef& op, int type, int label) {
    const Label wanted = graph.tables.labels[label];
    const int known = by_name_.find(Hash(wanted.name));
    if (known == none) {
      const int node = append({&op, nullptr, 0, type, no_attributes, label});
      return by_name_.insert(Hash(wanted.name), node);
    }
    const Node& node = graph.nodes[known];
    if (node.op->id != op.id || node.type != type) {
      graph.reject(concatenate("one name must have one type; '", graph.name(known), "' is both ",
                               node.op->name, " ", graph.type(known), " and ", op.name, " ",
                               graph.tables.types[type]));
    }
    Initializer& initializer = graph.tables.labels[node.label].initializer;
    if (initializer.fill == Fill::unspecified) initializer = wanted.initializer;
    if (wanted.initializer.fill != Fill::unspecified &&
        wanted.initializer.hash() != initializer.hash()) {
      graph.reject(concatenate("'", graph.name(known), "' is given two different initialisers"));
    }
    return known;
  }

  constexpr void forget_names() { by_name_ = {}; }

  /// Adds a node from another graph. A named one becomes the node that has its name here.
  constexpr int adopt(const NodeSpec& spec) {
    return is_named(spec) ? named(*spec.op, spec.type, spec.label) : add(spec);
  }

 protected:
  constexpr ~Builder() {}  // NOLINT(modernize-use-equals-default): g++ 12 needs the body

 private:
  HashMap by_name_;
};

/// Adds nodes exactly as they are written.
class PlainBuilder final : public Builder {
 public:
  using Builder::Builder;
  constexpr ~PlainBuilder() {}  // NOLINT(modernize-use-equals-default)
};

/// One use of an op, as its expansion and its gradient see it.
struct Call {
  Builder& builder;
  NodeSpec spec;
  int node = none;  // the result, when differentiating
  int output = 0;   // the output wanted, when expanding

  constexpr Symbol operator[](int i) const { return {builder, spec.inputs[i]}; }
  constexpr int arity() const { return spec.arity; }
  constexpr Symbol result() const { return {builder, node}; }
  constexpr TensorInfo type() const { return builder.graph.tables.types[spec.type]; }

  /// Good until the next node is added.
  constexpr const Attributes& attributes() const {
    return builder.graph.tables.attributes[spec.attributes];
  }

  constexpr int axis(Index otherwise) const {
    return wrap_axis(attributes().integer("axis", otherwise), (*this)[0].rank());
  }
  constexpr AxisSet axes() const {
    return axis_set(attributes().integers("axes"), (*this)[0].rank());
  }
};

}  // namespace detail

constexpr ElementType Symbol::element_type() const { return builder_->graph.type(node_).element; }
constexpr int Symbol::rank() const { return builder_->graph.type(node_).shape.rank; }
constexpr detail::Shape Symbol::shape() const { return builder_->graph.type(node_).shape; }

}  // namespace TENON_NAMESPACE
