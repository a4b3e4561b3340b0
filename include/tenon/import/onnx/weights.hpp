#pragma once

#include <tenon/graph/variable_notes.hpp>
#include <tenon/import/common/symbols.hpp>
#include <tenon/import/onnx/matrix_view.hpp>
#include <tenon/import/onnx/tensors.hpp>
#include <tenon/workspace/workspace_access.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace TENON_NAMESPACE::detail::importing::onnx {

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
    const Symbol value =
        is_trained || volume > longest_literal
            ? declare({&tensor, free_name(name), type, is_trained ? Role::parameter : Role::buffer})
            : constant(type, data_->bits(tensor, type));
    if (has_four_bits(tensor.type)) mark_four_bit(value);
    return symbols_[&tensor] = value;
  }

  /// Notes that the bytes of `value` stand for an int4 or uint4 tensor.
  void mark_four_bit(Symbol value) { four_bit_.insert(value.node()); }
  bool is_four_bit(Symbol value) const { return four_bit_.contains(value.node()); }

  /// Whether it is a variable of 4 bits, and so has `codes`.
  bool is_packed(Symbol value) const {
    return is_four_bit(value) && weights_.contains(value.node());
  }

  /// A buffer with its MatrixView as `dequantize` takes it, in rows of whole groups.
  Symbol codes(Symbol value, bool transposes, Index group) {
    const MatrixView view(value.shape(), transposes);
    const Shape shape = Shape::of({view.rows(), round_up(view.columns(), group) / 2});
    return rearranged(value, ".codes", {ElementType::uint8, shape}, transposes);
  }

  /// The transpose of a matrix. That of a variable, widened or not, is a buffer made at the import.
  Symbol transposed(Symbol value) {
    const ValueGraph& graph = builder_->graph;
    if (graph.is<ops::Cast>(value.node())) {
      const Symbol stored{*builder_, graph.input(value.node(), 0)};
      if (is_half(stored.element_type())) value = stored;
    }
    const Symbol view = permute(value, {1, 0});
    if (!weights_.contains(value.node())) return view;
    return rearranged(value, ".transposed", {view.element_type(), view.shape()}, true);
  }

  /// Makes a buffer of `value` if it is a parameter: it is a statistic, and not to be trained.
  void freeze(Symbol value) {
    if (const auto found = weights_.find(value.node()); found != weights_.end())
      found->second.role = Role::buffer;
  }

  /// The stored elements, if this node of the builder is a variable of the model's.
  std::optional<std::vector<ElementBits>> bits(int node) {
    const auto found = weights_.find(node);
    if (found == weights_.end() || found->second.view) return {};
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
      const Weight& weight = *found->second;
      graph.get_node(*node).set_attr("role", name_of(weight.role)).set_attr(needs_value_note, "1");
      const std::string_view name = table.resolve(weight.name);
      const auto variable = WorkspaceAccess::make(ws, name, weight.role, weight.type, {});
      read(weight, static_cast<std::uint8_t*>(variable->overwrite()));
      variable->publish();
      variable->constants = constants_;
      const Entry* present = table.find(name);
      if (present == nullptr) {
        present =
            &created.emplace(name, Entry{variable, /*is_merged=*/false, /*is_undeclared=*/true})
                 .first->second;
      }
      if (!present->variable->equals(*variable)) {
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
    std::optional<MatrixView> view{};  // of the tensor, if the variable holds it rearranged
  };

  Symbol constant(const TensorInfo& type, const std::vector<ElementBits>& bits) {
    if (is_real(type.element)) {
      for (const ElementBits each : bits) constants_ = mix(constants_, each);
    }
    return literal(*builder_, type, bits);
  }

  Symbol declare(Weight weight) {
    const Symbol variable = leaf(*builder_, weight.role, weight.name, weight.type, {});
    weights_.emplace(variable.node(), std::move(weight));
    return variable;
  }

  /// The variable `value` itself is dropped, unless something else reads it.
  Symbol rearranged(Symbol value, std::string_view suffix, const TensorInfo& type,
                    bool transposes) {
    const auto key = std::tuple{value.node(), transposes, type.shape[1].fixed};
    if (const auto found = rearranged_.find(key); found != rearranged_.end()) return found->second;
    const Weight& own = weights_.at(value.node());
    return rearranged_[key] =
               declare({own.tensor, free_name(spell(own.name.substr(prefix_.size()), suffix)), type,
                        Role::buffer, MatrixView(value.shape(), transposes)});
  }

  void read(const Weight& weight, std::uint8_t* into) {
    const TensorProto& tensor = *weight.tensor;
    if (!weight.view) {
      data_->read(tensor, weight.type, into);
      return;
    }
    const MatrixView& view = *weight.view;
    const TensorInfo all{weight.type.element, Shape::of({view.rows() * view.columns()})};
    if (has_four_bits(tensor.type)) {
      view.pack(data_->nibbles(tensor, all), weight.type.shape[1].fixed, into);
    } else {
      std::vector<std::uint8_t> stored(std::size_t(all.largest_bytes()));
      data_->read(tensor, all, stored.data());
      view.copy(stored.data(), bytes_of(all.element), into);
    }
  }

  /// Two branches or two functions may each have a tensor of one name.
  std::string free_name(std::string_view own) {
    std::string name = spell(prefix_, own.empty() ? "constant" : own);
    while (!names_.insert(name).second) name = spell(prefix_, own, "_", ++renamed_);
    return name;
  }

  Hash constants_ = 0;  // of the real ones in the graph, which a swap of weights cannot change
  Builder* builder_;
  TensorData* data_;
  std::string prefix_;
  std::map<const TensorProto*, Symbol> symbols_;
  std::map<int, Weight> weights_;  // by the builder's node
  std::map<std::tuple<int, bool, Index>, Symbol> rearranged_;
  std::set<int> four_bit_;  // nodes
  std::set<std::string> names_;
  std::size_t renamed_ = 0;
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
