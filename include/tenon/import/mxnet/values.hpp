#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tenon/graph/graph.hpp>
#include <tenon/import/mxnet/options.hpp>
#include <tenon/workspace/workspace_access.hpp>

namespace TENON_NAMESPACE::detail::importing::mx {

/// What the edges of a symbol stand for in the Graph that is being built. A variable is declared
/// when an op first asks for it, since that op is what knows its shape.
class Values {
 public:
  Values(const Graph& symbol, const Workspace* weights)
      : symbol_(&symbol), weights_(weights), results_(symbol.size()) {}

  Graph& graph() { return graph_; }

  /// With no `element` it is fed as float, and converted if the file declares it as an integer.
  void add_input(const std::string& name, const Extents& shape,
                 std::optional<ElementType> element) {
    const auto variables = symbol_->inputs();
    const auto found = std::ranges::find(variables, name, &GraphNode::name);
    require(found != variables.end(), "the graph has no variable ", in_quotes(name),
            " to take as an input");
    require(!variables_.contains(name), "input ", in_quotes(name), " is given twice");
    const Symbol fed = declare(name, Role::input, element.value_or(ElementType::float32), shape);
    if (element) return;
    blaming(**found, [&] {
      const ElementType declared = Options((*found)->attrs()).declared_element();
      if (!is_floating(declared)) variables_[name] = cast_to(fed, declared);
    });
  }

  void set(const GraphNode& node, Symbols outputs) { results_[node.index()] = std::move(outputs); }

  /// The shape that `at(edge)` has with none suggested, if it has one. It declares no variable.
  std::optional<Extents> known_shape(const NodeEntry& edge) {
    const GraphNode& node = *edge.node;
    if (node.is_variable() && !variables_.contains(node.name())) return recorded_shape(node);
    return extents_of(at(edge));
  }

  Symbol at(const NodeEntry& edge) {
    const GraphNode& node = *edge.node;
    require(edge.output < (node.is_variable() ? 1 : results_[node.index()].size()), "output ",
            edge.output, " of ", in_quotes(node.name()), " is absent or not supported");
    if (!node.is_variable()) return results_[node.index()][edge.output];
    if (variables_.contains(node.name())) return variables_.at(node.name());
    const std::optional<Extents> shape = recorded_shape(node);
    require(shape.has_value(), in_quotes(node.name()),
            weights_ != nullptr ? " is neither an input nor among the weights"
                                : " is not an input, and its shape does not follow from theirs");
    return add_weight(node.name(), Role::parameter, Options(node.attrs()).declared_element(),
                      *shape);
  }

  /// The value at `edge`, which must have this shape, in this element type.
  Symbol at(const NodeEntry& edge, const Extents& shape, ElementType element, Role role) {
    const GraphNode& node = *edge.node;
    const Shape wanted = shape_of(shape);
    if (node.is_variable() && !variables_.contains(node.name())) {
      require(weights_ == nullptr || weights_->has_tensor(node.name()), in_quotes(node.name()),
              ", ", wanted, ", is neither an input nor among the weights");
      add_weight(node.name(), role, element, shape);
    }
    const Symbol value = at(edge);
    require(value.shape() == wanted, in_quotes(node.name()), " must be ", wanted, ", but is ",
            value.shape());
    require(is_floating(element) || !is_floating(value.element_type()), in_quotes(node.name()),
            " must be of ", name_of(element), ", but is of ", name_of(value.element_type()));
    return cast_to(value, element);
  }

 private:
  /// The shape of a stored weight or, with no weights, the one in the file if it has no gaps.
  std::optional<Extents> recorded_shape(const GraphNode& variable) const {
    if (weights_) {
      if (!weights_->has_tensor(variable.name())) return std::nullopt;
      return extents_of(WorkspaceAccess::get(*weights_, variable.name()).type.shape);
    }
    Extents shape = Options(variable.attrs()).integers("__shape__");
    const auto is_gap = [](const Extent& extent) { return extent.fixed <= 0; };
    if (shape.empty() || std::ranges::any_of(shape, is_gap)) return std::nullopt;
    return shape;
  }

  /// A stored weight keeps its own type.
  Symbol add_weight(const std::string& name, Role role, ElementType element, const Extents& shape) {
    if (!weights_) return declare(name, role, element, shape);
    const TensorInfo& stored = WorkspaceAccess::get(*weights_, name).type;
    return declare(name, role, stored.element, extents_of(stored.shape));
  }

  Symbol declare(const std::string& name, Role role, ElementType element, const Extents& shape) {
    return variables_[name] = visit_element(element, [&]<class T>(T /*zero*/) {
             return role == Role::input    ? graph_.input<T>(name, shape)
                    : role == Role::buffer ? graph_.buffer<T>(name, shape)
                                           : graph_.parameter<T>(name, shape);
           });
  }

  const Graph* symbol_;
  const Workspace* weights_;  // or null
  Graph graph_;
  std::vector<Symbols> results_;  // by node
  std::map<std::string, Symbol> variables_;
};

}  // namespace TENON_NAMESPACE::detail::importing::mx
