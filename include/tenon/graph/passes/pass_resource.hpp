#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <tenon/graph/graph.hpp>

namespace TENON_NAMESPACE {

/// A variable that a pass has made: its node, and its elements, which start at zero.
template <TensorElement T>
struct NewVariable {
  GraphNode& node;
  std::span<T> values;
};

/// A pass's way to the weights. What it allocates joins the Workspace only if the pass succeeds.
class PassResource {
 public:
  PassResource(const PassResource&) = delete;
  PassResource& operator=(const PassResource&) = delete;

  /// The Workspace, without what this pass has made.
  const Workspace& workspace() const { return *ws_; }

  /// The elements of a variable of the Workspace's, or of one that this pass has made.
  template <TensorElement T = float>
  TensorView<T> value(std::string_view name) const {
    for (const auto& own : made_) {
      if (own->name != name || own->type.element != detail::element_type_of<T>) continue;
      return {static_cast<const T*>(own->read()), own->type.shape.largest()};
    }
    return ws_->value<T>(name);
  }

  /// Whether neither the graph nor the Workspace has this name.
  bool is_free(std::string_view name) const {
    return !ws_->has_tensor(name) && graph_->find_node(name) == nullptr;
  }

  /// A new parameter.
  template <TensorElement T>
  NewVariable<T> alloc_arg(std::string_view name, const std::vector<Extent>& shape) {
    require_free(name);
    return allocate<T>(graph_->parameter<T>(name, shape), detail::Role::parameter);
  }

  /// A new buffer.
  template <TensorElement T>
  NewVariable<T> alloc_aux(std::string_view name, const std::vector<Extent>& shape) {
    require_free(name);
    return allocate<T>(graph_->buffer<T>(name, shape), detail::Role::buffer);
  }

 private:
  friend class GraphPasses;

  PassResource(Graph& graph, Workspace& ws) : graph_(&graph), ws_(&ws) {}

  void require_free(std::string_view name) const {
    if (is_free(name)) return;
    detail::fail<GraphError>("a pass cannot allocate " + detail::in_quotes(name) +
                             ": the name is taken");
  }

  template <class T>
  NewVariable<T> allocate(Symbol leaf, detail::Role role) {
    GraphNode& node = graph_->get_node(leaf);
    const detail::TensorInfo type{leaf.element_type(), leaf.shape()};
    made_.push_back(detail::WorkspaceAccess::make(*ws_, node.name(), role, type, {}));
    return {node,
            {static_cast<T*>(made_.back()->overwrite()), std::size_t(type.shape.largest_volume())}};
  }

  /// Adds all or none. The first declaration of each settles its role and initialiser.
  void commit() {
    detail::Entries created;
    for (const auto& variable : made_) {
      created.emplace(variable->name, detail::Entry{variable, false, true});
    }
    detail::WorkspaceAccess::table(*ws_).add(created);
  }

  Graph* graph_;
  Workspace* ws_;
  std::vector<std::shared_ptr<detail::Variable>> made_;
};

}  // namespace TENON_NAMESPACE
