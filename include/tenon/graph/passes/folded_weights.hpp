#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/graph/graph.hpp>

// The weights that fold_batch_norm makes are functions of the originals, and follow them in any
// Workspace that holds both. The function is written in notes on the new variable's node, so that
// it survives a graph file:
//
//   __fold__            the layer's own weight or bias
//   __fold_groups__     of a transposed convolution, for its weight
//   __fold_<i>_<part>__ for norm i, its mean, variance, gain, shift and eps
//
// Each operand is a number or `variable <name>`.
namespace tenon::detail {

/// Writes and reads those notes.
struct FoldNotes {
  static constexpr std::string_view source = "__fold__";
  static constexpr std::string_view groups = "__fold_groups__";
  static constexpr std::string_view parts[] = {"mean", "variance", "gain", "shift", "eps"};
  static constexpr std::string_view variable = "variable ";

  static std::string key(std::size_t norm, std::string_view part) {
    return spell("__fold_", norm, "_", part, "__");
  }

  static std::size_t norm_count(const GraphNode& folded) {
    std::size_t count = 0;
    while (folded.get_attr(key(count, parts[0]))) ++count;
    return count;
  }
};

class FoldedWeight final : public Formula {
 public:
  /// Throws GraphError if the node's notes are malformed.
  explicit FoldedWeight(const GraphNode& node)
      : name_(node.name()),
        type_(declared_type(node)),
        groups_(node.integer(FoldNotes::groups, 0)) {
    const Shape& shape = type_.shape;
    if (!is_floating(type_.element) || shape.rank == 0 || shape.bound() != 0 || groups_ < 0 ||
        (groups_ > 0 && (shape.rank < 2 || shape[0].fixed % groups_ != 0))) {
      node.reject("its notes are not those of a folded weight");
    }
    const Index channels = groups_ > 0 ? groups_ * shape[1].fixed : shape[0].fixed;
    add_operand(node, FoldNotes::source, type_);
    for (std::size_t norm = 0, count = FoldNotes::norm_count(node); norm < count; ++norm) {
      for (const std::string_view part : FoldNotes::parts) {
        add_operand(node, FoldNotes::key(norm, part), {type_.element, Shape::of({channels})});
      }
    }
  }

  /// Makes the variable follow `formula`, unless it or an original is yet to be declared. Returns
  /// whether that is settled.
  static bool try_attach(const std::shared_ptr<FoldedWeight>& formula, const TensorTable& table) {
    const Entry* folded = table.find(formula->name_);
    if (folded == nullptr) return false;
    // Workspaces on several threads may share the variables.
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    Variable& variable = *folded->variable;
    if (variable.has_formula() || variable.is_followed || variable.type != formula->type_)
      return true;
    for (const Operand& operand : formula->operands_) {
      if (operand.name.empty()) continue;
      const Entry* entry = table.find(operand.name);
      if (entry == nullptr || entry->variable == folded->variable) return false;
      if (entry->variable->type != operand.type || entry->variable->has_formula()) return false;
    }
    for (Operand& operand : formula->operands_) {
      if (operand.name.empty()) continue;
      operand.variable = table.find(operand.name)->variable;
      operand.variable->is_followed = true;
    }
    variable.follow(formula);
    return true;
  }

  std::uint64_t version() const override {
    std::uint64_t total = 1;
    for (const Operand& operand : operands_) {
      if (operand.variable == nullptr) continue;
      if (operand.variable->is_borrowed()) return unknown;
      operand.variable->read();  // which may fetch it from an accelerator, and so write it
      total += operand.variable->version();
    }
    return total;
  }

  bool evaluate(void* value) const override {
    return visit_floating(type_.element,
                          [&]<class T>(T /*zero*/) { return fill(static_cast<T*>(value)); });
  }

 private:
  struct Operand {
    std::string name;  // empty for a number
    double number;
    TensorInfo type;
    std::shared_ptr<Variable> variable;

    template <class T>
    double at(Index i) const {
      return variable ? double(static_cast<const T*>(variable->read())[i]) : number;
    }
  };

  void add_operand(const GraphNode& node, std::string_view key, const TensorInfo& type) {
    const std::string_view text = node.get_attr(key).value_or("");
    if (text.starts_with(FoldNotes::variable) && text != FoldNotes::variable) {
      operands_.push_back({std::string(text.substr(FoldNotes::variable.size())), 0, type, {}});
    } else if (const auto number = parse_real(text)) {
      operands_.push_back({{}, *number, type, {}});
    } else {
      NodeAccess::reject_attribute(node, key, "a number, or 'variable <name>'");
    }
  }

  /// Writes only what differs, since other threads may be reading a value that is up to date.
  template <class T>
  bool fill(T* values) const {
    const Shape& shape = type_.shape;
    const Index rows = groups_ > 0 ? shape[0].fixed * shape[1].fixed : shape[0].fixed;
    const Index length = rows == 0 ? 0 : shape.largest_volume() / rows;
    bool has_changed = false;
    for (Index row = 0; row < rows; ++row) {
      const Index c = channel_of(row);
      double scale = 1;
      double bias = shape.rank == 1 ? operands_[0].at<T>(row) : 0;
      for (std::size_t at = 1; at < operands_.size(); at += std::size(FoldNotes::parts)) {
        const auto part = [&](std::size_t i) { return operands_[at + i].template at<T>(c); };
        const double own = part(2) / std::sqrt(part(1) + part(4));
        scale *= own;
        bias = (bias - part(0)) * own + part(3);
      }
      for (Index at = row * length; at < (row + 1) * length; ++at) {
        const T next = T(shape.rank == 1 ? bias : operands_[0].at<T>(at) * scale);
        if (to_bits(next, type_.element) == to_bits(values[at], type_.element)) continue;
        values[at] = next;
        has_changed = true;
      }
    }
    return has_changed;
  }

  /// The rows of a transposed layer's weight are [group, input, output], and any other's [output].
  Index channel_of(Index row) const {
    if (groups_ == 0) return row;
    const Index inputs = type_.shape[0].fixed / groups_;
    const Index outputs = type_.shape[1].fixed;
    return row / (inputs * outputs) * outputs + row % outputs;
  }

  std::string name_;
  TensorInfo type_;
  Index groups_;
  std::vector<Operand> operands_;  // the source, and then the parts of each norm
};

/// Has each folded weight of `graph` follow its originals, from when `ws` holds them all.
inline Workspace& follow_originals(const Graph& graph, Workspace& ws) {
  for (std::size_t at = 0; at < graph.size(); ++at) {
    const GraphNode& node = graph.get_node(at);
    for (std::size_t i = 0; i < node.subgraph_count(); ++i) follow_originals(node.subgraph(i), ws);
    if (!node.is_variable() || !node.get_attr(FoldNotes::source)) continue;
    WorkspaceAccess::table(ws).watch(
        node.name(), [formula = std::make_shared<FoldedWeight>(node)](const TensorTable& table) {
          return FoldedWeight::try_attach(formula, table);
        });
  }
  return ws;
}

}  // namespace tenon::detail
