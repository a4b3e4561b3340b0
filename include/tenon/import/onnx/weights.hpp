#pragma once

#include <tenon/graph/variable_notes.hpp>
#include <tenon/import/common/symbols.hpp>
#include <tenon/import/onnx/tensors.hpp>
#include <tenon/workspace/workspace_access.hpp>

#include <cstddef>
#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tenon::detail::importing::onnx {

/// Gives a model's tensors their place in a Graph. A float or double initializer with axes is a
/// parameter. Any other tensor is a literal if it is small, and else a buffer. The data of
/// variables is read last, and only if the Graph needs them.
class Weights {
 public:
  Weights(Builder& builder, TensorData& data, std::string prefix)
      : builder_(&builder), data_(&data), prefix_(std::move(prefix)) {}

  /// Keeps variables from taking the name of an input.
  void reserve(std::string_view name) { names_.emplace(name); }

  /// The same Symbol however often a function or a body asks for it.
  Symbol symbol(const TensorProto& tensor, std::string_view name, bool is_initializer) {
    constexpr Index longest_literal = 64;
    if (const auto found = symbols_.find(&tensor); found != symbols_.end()) return found->second;
    const TensorInfo type = data_->checked_type(tensor);
    const Index volume = type.shape.largest_volume();
    const bool is_trained =
        is_initializer && is_floating(type.element) && type.shape.rank > 0 && volume > 0;
    if (!is_trained && volume <= longest_literal) {
      return symbols_[&tensor] = literal(*builder_, type, data_->bits(tensor, type));
    }
    Weight weight{&tensor, free_name(name), type, is_trained ? Role::parameter : Role::buffer};
    const Symbol variable = leaf(*builder_, weight.role, weight.name, type, {});
    weights_.emplace(variable.node(), std::move(weight));
    return symbols_[&tensor] = variable;
  }

  /// Makes a buffer of `value` if it is a parameter: it is a statistic, and not to be trained.
  void freeze(Symbol value) {
    if (const auto found = weights_.find(value.node()); found != weights_.end())
      found->second.role = Role::buffer;
  }

  /// The stored elements, if this node of the builder is a variable of the model's.
  std::optional<std::vector<ElementBits>> bits(int node) {
    const auto found = weights_.find(node);
    if (found == weights_.end()) return {};
    return data_->bits(*found->second.tensor, found->second.type);
  }

  /// Puts those that the finished graph has into `ws`: all of them or, if it throws, none.
  void commit(Graph& graph, Workspace& ws) {
    std::map<std::string_view, const Weight*> by_name;
    for (const auto& [node, weight] : weights_) by_name.emplace(weight.name, &weight);
    TensorTable& table = WorkspaceAccess::table(ws);
    Entries created;
    for (const GraphNode* node : graph.inputs()) {
      const auto found = by_name.find(node->name());
      if (found == by_name.end()) continue;
      const auto& [tensor, own_name, type, role] = *found->second;
      graph.get_node(*node).set_attr("role", name_of(role)).set_attr(needs_value_note, "1");
      const std::string_view name = table.resolve(own_name);
      const auto variable = WorkspaceAccess::make(ws, name, role, type, {});
      data_->read(*tensor, type, variable->overwrite());
      variable->publish();
      const Entry* present = table.find(name);
      if (present == nullptr) {
        present =
            &created.emplace(name, Entry{variable, /*is_merged=*/false, /*is_undeclared=*/true})
                 .first->second;
      }
      if (!are_equal(*present->variable, *variable)) {
        table.reject(concatenate("holds another ", in_quotes(name),
                                 " than the model does; the option prefix keeps them apart"));
      }
    }
    table.add(created);
  }

 private:
  struct Weight {
    const TensorProto* tensor;
    std::string name;
    TensorInfo type;
    Role role;
  };

  static bool are_equal(const Variable& a, const Variable& b) {
    return &a == &b ||
           (a.type == b.type && std::memcmp(a.read(), b.read(), std::size_t(a.bytes)) == 0);
  }

  /// Two branches or two functions may each have a tensor of one name.
  std::string free_name(std::string_view own) {
    std::string name = spell(prefix_, own.empty() ? "constant" : own);
    while (!names_.insert(name).second) name = spell(prefix_, own, "_", ++renamed_);
    return name;
  }

  Builder* builder_;
  TensorData* data_;
  std::string prefix_;
  std::map<const TensorProto*, Symbol> symbols_;
  std::map<int, Weight> weights_;  // by the builder's node
  std::set<std::string> names_;
  std::size_t renamed_ = 0;
};

}  // namespace tenon::detail::importing::onnx
