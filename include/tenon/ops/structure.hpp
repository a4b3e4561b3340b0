#pragma once

#include <tenon/ops/directives.hpp>
#include <tenon/ops/elementwise/cast.hpp>
#include <tenon/ops/emit.hpp>
#include <tenon/ops/reshape.hpp>

// Ops that give a graph its structure: further outputs, subgraphs, and ops from elsewhere.
namespace TENON_NAMESPACE::detail::ops {

/// The output numbered "index" of the node that it reads.
struct Output : OfKind<OpKind::directive, 1> {
  static constexpr std::string_view name = "output";
};

/// An op that Tenon has no definition of. Its name is in its label and its type is given.
struct Unknown : OfKind<OpKind::unknown, 0, any_number> {
  static constexpr std::string_view name = "unknown";
};

/// Copies the nodes of another graph into `builder`, and returns where each went. Its inputs, in
/// order, become `arguments`; its variables are the builder's of the same names.
constexpr Vector<int> import_graph(Builder& builder, const ValueGraph& from, const int* arguments) {
  Vector<int> copies;
  for (const Condition& condition : from.tables.sizes.all()) builder.require(condition);
  for (int at = 0; at < from.nodes.size(); ++at) {
    const Node& node = from.nodes[at];
    if (from.is<Leaf<Role::input>>(at)) {
      // A node of its own, so that grad tells apart two inputs that are given one value.
      copies.push(emit<Identity>(broadcasted({builder, *arguments++}, from.type(at).shape)).node());
      continue;
    }
    int label = none;
    if (node.label != none) {
      const Label& old = from.label(at);
      label = old.subgraph != none ? builder.label(from.tables.subgraphs[old.subgraph])
                                   : builder.label(from.name(at), old.role, old.initializer);
    }
    Vector<int> inputs;
    for (int i = 0; i < node.arity; ++i) inputs.push(copies[from.input(at, i)]);
    const int type = builder.intern(from.type(at));
    const NodeSpec spec{
        node.op, inputs.begin(), node.arity, type, builder.intern(from.attributes(at)), label};
    copies.push(builder.adopt(spec));
  }
  return copies;
}

/// Runs its subgraph on its operands, and has that graph's outputs.
struct Subgraph : Moving<0, any_number> {
  static constexpr std::string_view name = "call";
  static constexpr bool is_expanded_first = true;
  static constexpr TensorInfo infer(Signature& s) {
    const ValueGraph& body = *s.subgraph;
    int count = 0;
    for (int at = 0; at < body.nodes.size(); ++at) {
      if (!body.is<Leaf<Role::input>>(at)) continue;
      if (count < s.arity())
        s.agree(s[count], body.type(at), "operands must match the subgraph's inputs");
      ++count;
    }
    s.require(count == s.arity(), "operands must match the subgraph's inputs");
    if (!s.require(!body.outputs.empty(), "the subgraph must have an output")) return {};
    s.output_count = body.outputs.size();
    return body.type(body.outputs[s.output]);
  }
  static constexpr Symbol expand(const Call& call) {
    const Tables& tables = call.builder.graph.tables;
    const ValueGraph body = tables.subgraphs[tables.labels[call.spec.label].subgraph];
    const Vector<int> copies = import_graph(call.builder, body, call.spec.inputs);
    // Every assign in the operands and the body takes effect, whichever output is read.
    Vector<int> kept{copies[body.outputs[0]]};
    for (const int output : body.outputs) kept.push(copies[output]);
    for (int i = 0; i < call.arity(); ++i) kept.push(call[i].node());
    return joined(call.builder, kept);
  }

  /// Another output, from the one copy of the body that `expand` has made.
  static constexpr Symbol further_output(Symbol first, int output) {
    Builder& builder = first.builder();
    return joined(builder, {builder.graph.input(first.node(), 1 + output), first.node()});
  }

  /// Whether the node is an output of an expanded call. It uses only its first operand, and has the
  /// others for their assigns.
  static constexpr bool is_result(const ValueGraph& graph, int node) {
    return graph.is<WithUpdates>(node) && graph.attributes(node).has(name);
  }

 private:
  static constexpr Symbol joined(Builder& builder, const Vector<int>& operands) {
    const int mark = builder.intern(Attributes{{name, 1}});
    return {builder, builder.apply(op_def<WithUpdates>, operands.begin(), operands.size(), mark)};
  }
};

}  // namespace TENON_NAMESPACE::detail::ops
