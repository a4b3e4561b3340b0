#pragma once

#include <algorithm>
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

  const std::string& name() const { return name_; }

  bool has_originals_in(const TensorTable& table) const {
    return std::ranges::all_of(operands_, [&](const Operand& operand) {
      if (operand.name.empty()) return true;
      const Entry* entry = table.find(operand.name);
      return entry != nullptr && entry != table.find(name_) &&
             entry->variable->type == operand.type && !entry->variable->has_formula();
    });
  }

  /// Makes the variable follow `formula`, unless it or an original is yet to be declared. Returns
  /// whether that is settled. Originals that have only their first values do not replace a copy
  /// that has been given one.
  static bool try_attach(const std::shared_ptr<FoldedWeight>& formula, const TensorTable& table) {
    const Entry* folded = table.find(formula->name_);
    if (folded == nullptr) return false;
    // Workspaces on several threads may share the variables.
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    Variable& variable = *folded->variable;
    if (variable.has_formula() || variable.is_followed || variable.type != formula->type_) {
      return true;
    }
    if (!formula->has_originals_in(table)) return false;
    bool keeps_value = !variable.has_first_value();
    for (Operand& operand : formula->operands_) {
      if (operand.name.empty()) continue;
      operand.variable = table.find(operand.name)->variable;
      operand.variable->is_followed = true;
      keeps_value = keeps_value && operand.variable->has_first_value();
    }
    variable.follow(formula, keeps_value);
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

/// The folded weights of a graph that is about to be compiled.
class FoldedWeights {
 public:
  /// Changes nothing. Throws if a note is malformed, or if the graph would train a copy beside its
  /// originals, whose next change would undo that.
  FoldedWeights(const Graph& graph, const Workspace& ws) {
    find(graph, WorkspaceAccess::table(ws));
  }

  /// Has each follow its originals, from when `ws` holds them all.
  void follow_in(Workspace& ws) const {
    for (const auto& formula : formulas_) {
      WorkspaceAccess::table(ws).watch(formula->name(), [formula](const TensorTable& table) {
        return FoldedWeight::try_attach(formula, table);
      });
    }
  }

 private:
  static bool is_folded(const GraphNode& node) {
    return node.is_variable() && node.get_attr(FoldNotes::source);
  }

  void find(const Graph& graph, const TensorTable& table) {
    for (std::size_t at = 0; at < graph.size(); ++at) {
      const GraphNode& node = graph.get_node(at);
      for (std::size_t i = 0; i < node.subgraph_count(); ++i) find(node.subgraph(i), table);
      if (is_folded(node)) formulas_.push_back(std::make_shared<FoldedWeight>(node));
      if (node.op() != ops::Assign::name || node.inputs().empty()) continue;
      const GraphNode& target = *node.inputs()[0].node;
      if (is_folded(target) && FoldedWeight(target).has_originals_in(table)) {
        table.reject_write_of_follower(target.name());
      }
    }
  }

  std::vector<std::shared_ptr<FoldedWeight>> formulas_;
};

}  // namespace tenon::detail
