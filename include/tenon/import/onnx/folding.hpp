#pragma once
// ONNX computes shapes, axes and limits as tensors, where Tenon's ops take attributes. Rules write
// that arithmetic into the graph as they do any other, and ask here for the value of a Symbol when
// they need one. So each op is translated once, and what only served a shape is dropped as unused.

#include <tenon/import/common/symbols.hpp>
#include <tenon/import/onnx/numbers.hpp>
#include <tenon/import/onnx/weights.hpp>

#include <cstddef>
#include <map>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace TENON_NAMESPACE::detail::importing::onnx {

using Numbers = std::vector<Number>;

/// One node of a value graph, whose operands are known.
class KnownNode {
 public:
  /// The elements of the result, or nothing if they cannot be told.
  using Result = std::optional<Numbers>;

  struct Rule {
    std::string_view names;
    Result (KnownNode::*evaluate)() const;
  };

  KnownNode(const ValueGraph& graph, int node, std::vector<const Numbers*> operands)
      : graph_(&graph),
        node_(node),
        op_(graph.op_name(node)),
        type_(graph.type(node)),
        operands_(std::move(operands)) {}

  /// Null for an op that shape arithmetic does not use.
  static const Rule* rule_for(std::string_view op) {
    static constexpr Rule table[] = {
        {"constant literal", &KnownNode::spelt},
        {"length", &KnownNode::length},
        {"iota", &KnownNode::iota},
        {"reshape squeeze unsqueeze", &KnownNode::same},
        {"broadcast_to cast where clamp neg abs relu square floor ceil sqrt logical_not add sub "
         "mul div pow trunc_divide fmod remainder minimum maximum logical_and logical_or lt le gt "
         "ge eq ne",
         &KnownNode::elementwise},
        {"slice", &KnownNode::slice},
        {"select", &KnownNode::select},
        {"index", &KnownNode::index},
        {"transpose", &KnownNode::transpose},
        {"concat stack", &KnownNode::concat},
        {"sum prod max min", &KnownNode::reduction},
    };
    static const auto rules = by_name<Rule>({table});
    const auto found = rules.find(op);
    return found == rules.end() ? nullptr : found->second;
  }

 private:
  const Attributes& attributes() const { return graph_->attributes(node_); }
  TensorInfo input(int i) const { return graph_->type(graph_->input(node_, i)); }
  const Number& at(int i, Index offset) const {
    return operands_[std::size_t(i)]->at(std::size_t(offset));
  }
  int axis(int rank) const { return wrap_axis(attributes().integer("axis"), rank); }

  /// The number of elements in the axes from `first` on.
  static Index volume_from(const Shape& shape, int first) {
    return shape.without(all_axes(first)).largest_volume();
  }

  /// The element of `from` that broadcasts to element `offset` of `to`.
  static Index broadcast_offset(Index offset, const Shape& from, const Shape& to) {
    Index result = 0;
    Index stride = 1;
    for (int back = 1; back <= from.rank; ++back) {
      const Index length = from[from.rank - back].fixed;
      if (length != 1) result += offset % length * stride;
      offset /= to[to.rank - back].fixed;
      stride *= length;
    }
    return result;
  }

  Result each(const auto& element) const {
    Numbers all;
    for (Index offset = 0, volume = type_.shape.largest_volume(); offset < volume; ++offset) {
      const MaybeNumber next = element(offset);
      if (!next) return {};
      all.push_back(*next);
    }
    return all;
  }

  Result spelt() const {
    return each(
        [this](Index i) { return Number::of(attributes().element(int(i)), type_.element); });
  }

  Result length() const { return Numbers{{attributes().integers("extent")[0], 1, true}}; }
  Result iota() const {
    return each([](Index i) { return Number{i}; });
  }
  Result same() const { return *operands_[0]; }

  Result elementwise() const {
    const ElementType element = input(0).element;
    return each([&](Index offset) -> MaybeNumber {
      const auto operand = [&](int i) {
        return at(i, broadcast_offset(offset, input(i).shape, type_.shape));
      };
      if (op_ == "broadcast_to") return operand(0);
      if (op_ == "cast") return converted(operand(0), element, type_.element);
      if (op_ == "where") return operand(operand(0).whole != 0 ? 1 : 2);
      if (operands_.size() == 1) return mapped(op_, operand(0), element);
      if (operands_.size() == 2) return combined(op_, operand(0), operand(1), element);
      const MaybeNumber raised = combined("maximum", operand(0), operand(1), element);
      return raised ? combined("minimum", *raised, operand(2), element) : std::nullopt;
    });
  }

  /// The parts of the first operand at `count` positions along the axis.
  Result picked(Index count, const auto& position) const {
    const Shape from = input(0).shape;
    const Index length = from[axis(from.rank)].fixed;
    const Index inner = volume_from(from, axis(from.rank) + 1);
    return each([&](Index offset) -> MaybeNumber {
      const Extent place = position(offset / inner % count);
      if (!place.is_static() || place.fixed < -length || place.fixed >= length) return {};
      const Index row = offset / inner / count * length + (place.fixed + length) % length;
      return at(0, row * inner + offset % inner);
    });
  }

  Result slice() const {
    const int along = axis(type_.shape.rank);
    const Extent start = ops::Slice::start_on(input(0).shape[along], attributes());
    return picked(type_.shape[along].fixed,
                  [&](Index i) { return start + i * attributes().integer("step", 1); });
  }

  Result select() const {
    return picked(1, [this](Index /*i*/) { return attributes().integer("index"); });
  }

  Result index() const {
    if (operands_.size() != 2) return {};
    return picked(std::ssize(*operands_[1]), [this](Index i) { return at(1, i).whole; });
  }

  Result transpose() const {
    const Shape from = input(0).shape;
    const auto order = ops::Transpose::order(attributes(), from.rank);
    return each([&](Index offset) {
      Index source = 0;
      for (int i = from.rank - 1; i >= 0; offset /= type_.shape[i--].fixed) {
        source += offset % type_.shape[i].fixed * volume_from(from, order.from[i] + 1);
      }
      return at(0, source);
    });
  }

  Result concat() const {
    const Index rows = type_.shape.without(~all_axes(axis(type_.shape.rank))).largest_volume();
    Numbers all;
    for (Index row = 0; row < rows; ++row) {
      for (const Numbers* part : operands_) {
        const Index width = std::ssize(*part) / rows;
        all.insert(all.end(), part->data() + row * width, part->data() + (row + 1) * width);
      }
    }
    return all;
  }

  /// The rules keep the axes that they reduce.
  Result reduction() const {
    const std::string_view step = op_ == "sum"    ? "add"
                                  : op_ == "prod" ? "mul"
                                  : op_ == "max"  ? "maximum"
                                                  : "minimum";
    const Shape from = input(0).shape;
    if (from.rank != type_.shape.rank) return {};
    std::map<Index, Number> totals;
    for (Index offset = 0; offset < from.largest_volume(); ++offset) {
      const auto [total, is_first] =
          totals.emplace(broadcast_offset(offset, type_.shape, from), at(0, offset));
      const MaybeNumber next =
          is_first ? total->second : combined(step, total->second, at(0, offset), type_.element);
      if (!next) return {};
      total->second = *next;
    }
    return each(
        [&](Index offset) { return totals.empty() ? Number{op_ == "prod"} : totals.at(offset); });
  }

  const ValueGraph* graph_;
  int node_;
  std::string_view op_;
  TensorInfo type_;
  std::vector<const Numbers*> operands_;
};

/// Works out the small tensors of a graph that is being built, on demand and each once.
class Folder {
 public:
  struct Folded {
    Numbers elements{};
    int obstacle = none;         // the node that could not be worked out, if there is one
    bool reads_weights = false;  // whose values may change after the import
  };

  explicit Folder(Weights& weights) : weights_(&weights) {}

  const Folded& fold(Symbol value) {
    const ValueGraph& graph = value.builder().graph;
    // A stack of its own, since a chain may be as long as the file.
    for (std::vector<int> pending{value.node()}; !pending.empty();) {
      const int node = pending.back();
      const std::size_t waiting = pending.size();
      const bool is_new = !folded_.contains(node);
      for (int i = 0; is_new && is_foldable(graph, node) && i < graph.nodes[node].arity; ++i) {
        if (!folded_.contains(graph.input(node, i))) pending.push_back(graph.input(node, i));
      }
      if (pending.size() > waiting) continue;
      if (is_new) folded_.emplace(node, evaluate(graph, node));
      pending.pop_back();
    }
    return folded_.at(value.node());
  }

 private:
  static bool is_small(const Shape& shape) {
    return shape.is_static() && shape.largest_volume() <= limits::folded_volume;
  }

  static bool is_foldable(const ValueGraph& graph, int node) {
    return is_small(graph.type(node).shape) && KnownNode::rule_for(graph.op_name(node)) != nullptr;
  }

  Folded evaluate(const ValueGraph& graph, int node) {
    const TensorInfo type = graph.type(node);
    if (!is_small(type.shape)) return {.obstacle = node};
    if (type.shape.largest_volume() == 0) return {};
    Folded result;
    std::vector<const Numbers*> operands;
    for (int i = 0; is_foldable(graph, node) && i < graph.nodes[node].arity; ++i) {
      const Folded& operand = folded_.at(graph.input(node, i));
      if (operand.obstacle != none) return {.obstacle = operand.obstacle};
      result.reads_weights = result.reads_weights || operand.reads_weights;
      operands.push_back(&operand.elements);
    }
    if (const KnownNode::Rule* rule = KnownNode::rule_for(graph.op_name(node))) {
      KnownNode::Result elements = (KnownNode(graph, node, std::move(operands)).*rule->evaluate)();
      if (!elements) return {.obstacle = node};
      result.elements = std::move(*elements);
    } else if (const auto stored = weights_->bits(node)) {
      for (const ElementBits bits : *stored)
        result.elements.push_back(Number::of(bits, type.element));
      result.reads_weights = true;
    } else {
      return {.obstacle = node};
    }
    total_ += result.elements.size();
    require(total_ <= limits::folded_total, "its shape arithmetic has over ", limits::folded_total,
            " elements");
    return result;
  }

  Weights* weights_;
  std::unordered_map<int, Folded> folded_;
  std::size_t total_ = 0;
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
