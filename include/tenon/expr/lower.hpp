#pragma once

#include <utility>

#include <tenon/expr/make.hpp>

namespace TENON_NAMESPACE::detail {

/// Adds typed expressions to a graph. What several of them share is added once.
class Lowering {
 public:
  constexpr explicit Lowering(Builder& builder) : builder_(builder) {}

  constexpr int lower(const Blueprint& root, const ScalarsRef& scalars) {
    return walker_.walk(root, scalars,
                        [this](const Blueprint& node, Hash fingerprint, const int* inputs) {
                          return add(node, fingerprint, inputs);
                        });
  }

  constexpr void forget_nodes() { walker_ = {}; }

 private:
  constexpr int add(const Blueprint& node, Hash fingerprint, const int* inputs) {
    const OpBlueprint& op = *node.op;
    if (node.arity == 0 && node.has_scalars) {
      return constant_of_bits(builder_, fingerprint, node.type->element).node();
    }
    if (!op.name.empty()) {
      return builder_.named(*op.def, type_of(node),
                            builder_.label(op.name, op.role, op.initializer));
    }
    int attributes = attributes_.find(op.hash);
    if (attributes == none) {
      attributes = attributes_.insert(op.hash, builder_.intern(op.attributes()));
    }
    if (op.def->id == op_id<ops::Length>) {
      return length_of(builder_, op.attributes().integers("extent")[0]).node();
    }
    if (node.arity == 0) return builder_.add({op.def, inputs, 0, type_of(node), attributes, none});
    // The type rule runs again, once for each signature, to learn what it asks of the sizes.
    return builder_.apply(*op.def, inputs, node.arity, attributes);
  }

  constexpr int type_of(const Blueprint& node) {
    const int known = types_.find(node.type_hash);
    return known != none ? known : types_.insert(node.type_hash, builder_.intern(*node.type));
  }

  Builder& builder_;
  Walker walker_;
  HashMap attributes_;
  HashMap types_;
};

/// The graph whose outputs are these expressions.
template <class... Es>
constexpr ValueGraph lower(const Es&... outputs) {
  PlainBuilder builder;
  Lowering lowering(builder);
  (builder.graph.outputs.push(lowering.lower(Es::blueprint, outputs.scalars.ref())), ...);
  return std::move(builder.graph);
}

}  // namespace TENON_NAMESPACE::detail
