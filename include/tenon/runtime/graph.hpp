#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/expr/custom.hpp>
#include <tenon/expr/lower.hpp>
#include <tenon/graph/print.hpp>
#include <tenon/ops/catalogue.hpp>

namespace tenon {

class Graph;

namespace detail {
const ValueGraph& value_graph(const Graph& graph);
}

/// A tensor program built at run time. It goes through the same passes as a typed one, and the
/// same functions and operators build it, from Symbols. What would be a compile error there is a
/// GraphError here.
class Graph {
 public:
  template <TensorElement T>
  Symbol input(std::string_view name, const std::vector<Extent>& shape = {}) {
    return leaf(detail::Role::input, name, detail::element_type_of<T>, shape, {});
  }

  template <TensorElement T>
  Symbol parameter(std::string_view name, const std::vector<Extent>& shape = {},
                   const Initializer& start = {}) {
    return leaf(detail::Role::parameter, name, detail::element_type_of<T>, shape, start);
  }

  template <TensorElement T>
  Symbol buffer(std::string_view name, const std::vector<Extent>& shape = {},
                const Initializer& start = {}) {
    return leaf(detail::Role::buffer, name, detail::element_type_of<T>, shape, start);
  }

  template <TensorElement T>
  Symbol state(std::string_view name, const std::vector<Extent>& shape = {},
               const Initializer& start = {}) {
    return leaf(detail::Role::state, name, detail::element_type_of<T>, shape, start);
  }

  /// Adds a typed expression. What it shares with those added before is not added again.
  template <detail::TypedExpression E>
  Symbol add(const E& expression) {
    return {parts().builder, parts().lowering.lower(E::blueprint, expression.scalars.ref())};
  }

  /// Applies an op by name, for attributes known only now: `apply("sum", {x}, {{"axes", {0, 2}}})`.
  /// Attributes that the op does not know are kept.
  Symbol apply(std::string_view op, const std::vector<Symbol>& operands,
               const std::vector<NodeAttribute>& attributes = {}) {
    return apply_all(op, operands, attributes).front();
  }

  /// The same, for an op with several outputs.
  std::vector<Symbol> apply_all(std::string_view op, const std::vector<Symbol>& operands,
                                const std::vector<NodeAttribute>& attributes = {}) {
    const detail::OpDef* def = find_op(op);
    if (def == nullptr) detail::fail<GraphError>(detail::concatenate("there is no op '", op, "'"));
    return add_node(*def, operands, parts().builder.intern(detail::Attributes(attributes)),
                    detail::none);
  }

  /// Lets `apply` find a custom op by its name.
  template <class Op>
  void define() {
    const detail::OpDef& def = detail::op_def<detail::CustomOp<Op>>;
    const detail::OpDef* known = find_op(def.name);
    if (known == nullptr) {
      parts().custom_ops.push_back(&def);
    } else if (known->id != def.id) {
      detail::fail<GraphError>(detail::concatenate("there is already an op '", def.name, "'"));
    }
  }

  /// One node that holds a copy of `body` as its subgraph. The operands are body's inputs in the
  /// order they were declared, the results are its outputs, and variables are shared by name.
  std::vector<Symbol> call(const Graph& body, const std::vector<Symbol>& operands) {
    detail::Tables& tables = parts().builder.graph.tables;
    const int label = parts().builder.label("");
    tables.labels[label].subgraph = tables.subgraphs.push(detail::value_graph(body));
    return add_node(detail::op_def<detail::ops::Subgraph>, operands, detail::no_attributes, label);
  }

  void add_output(Symbol value) { parts().builder.graph.outputs.push(node_of(value)); }

  /// The number of nodes.
  std::size_t size() const { return std::size_t(parts().builder.graph.nodes.size()); }

  std::string to_string() const { return detail::to_string(parts().builder.graph); }

 private:
  friend const detail::ValueGraph& detail::value_graph(const Graph& graph);

  /// On the heap, so that Symbols survive a move of the Graph.
  struct Parts {
    detail::PlainBuilder builder;
    detail::Lowering lowering{builder};
    std::vector<const detail::OpDef*> custom_ops;
  };

  Parts& parts() const {
    if (!parts_) detail::fail<GraphError>("a graph was used after being moved from");
    return *parts_;
  }

  const detail::OpDef* find_op(std::string_view name) const {
    for (const detail::OpDef* def : parts().custom_ops) {
      if (def->name == name) return def;
    }
    return detail::ops::find_op(name);
  }

  int node_of(Symbol value) const { return detail::node_in(parts().builder, value, {}); }

  Symbol leaf(detail::Role role, std::string_view name, ElementType element,
              const std::vector<Extent>& extents, const Initializer& start) {
    const auto require = [&](bool holds, std::string_view rule) {
      if (!holds) {
        detail::fail<GraphError>(detail::concatenate(name_of(role), " '", name, "': ", rule));
      }
    };
    require(!name.empty(), "a name cannot be empty");
    require(extents.size() <= detail::max_rank, "a tensor has at most 6 axes");
    const auto shape = detail::Shape::of(extents);
    require(shape_fault(shape).empty(), shape_fault(shape));
    require(role == detail::Role::input || shape.bound() == 0,
            "only an input can have an upto<N> extent");
    require(detail::can_fill(start, element), "the initialiser does not suit the element type");
    return detail::leaf(parts().builder, role, name, {element, shape}, start);
  }

  std::vector<Symbol> add_node(const detail::OpDef& op, const std::vector<Symbol>& operands,
                               int attributes, int label) {
    detail::Builder& builder = parts().builder;
    detail::Vector<int> inputs;
    for (const Symbol& operand : operands) inputs.push(node_of(operand));
    detail::NodeSpec spec{&op, inputs.begin(), inputs.size(), detail::none, attributes, label};
    const auto first = builder.infer(spec, 0);
    spec.type = first.type;
    const int node = builder.add(spec);
    std::vector<Symbol> outputs{{builder, node}};
    for (int i = 1; i < first.output_count; ++i) {
      const int index = builder.intern(detail::Attributes{{"index", i}});
      outputs.emplace_back(builder,
                           builder.add({&detail::op_def<detail::ops::Output>, &node, 1,
                                        builder.infer(spec, i).type, index, detail::none}));
    }
    return outputs;
  }

  std::unique_ptr<Parts> parts_ = std::make_unique<Parts>();
};

inline const detail::ValueGraph& detail::value_graph(const Graph& graph) {
  return graph.parts().builder.graph;
}

}  // namespace tenon
