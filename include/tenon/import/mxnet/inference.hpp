#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include <tenon/import/mxnet/constraints.hpp>
#include <tenon/import/mxnet/upgrade.hpp>

namespace TENON_NAMESPACE::detail::importing::mx {

/// Decides when each node is translated.
///
/// A filler (`_zeros`, `_ones` or `_full`) may leave lengths unknown, as an RNN's first state does
/// with the batch, and only later nodes tell them. So such a filler waits, with every node that
/// depends on it, while the constraints carry lengths back to it. Once its shape is complete they
/// are all translated, and no rule ever sees an unknown length.
class ShapeInference {
 public:
  /// It is given the shape of a filler, and an empty one for any other node.
  using Translate = std::function<void(const GraphNode&, Extents)>;

  ShapeInference(const Graph& symbol, Values& values, Translate translate)
      : values_(&values),
        translate_(std::move(translate)),
        zero_is_unknown_(!has_numpy_shapes(symbol)),
        waits_(symbol.size()) {}

  /// Takes the ops in topological order.
  void add(const GraphNode& node) {
    waits_[node.index()] = true;
    if (is_filler(node)) blaming(node, [&] { known(node) = written_shape(node); });
    advance(node);
    resume();
  }

  /// Throws for a filler whose shape nothing has settled.
  void finish() {
    // Guesses come last and one at a time, so that none takes the place of a fact.
    for (const GraphNode* node : std::vector(waiting_)) {
      if (waits(*node)) propagate(*node, true);
      resume();
    }
    if (waiting_.empty()) return;
    waiting_.front()->reject("its shape has an unknown length that cannot be inferred");
  }

 private:
  static bool is_filler(const GraphNode& node) {
    const bool fills = node.op() == "_zeros" || node.op() == "_ones" || node.op() == "_full";
    return fills && node.inputs().empty();
  }

  PartialShape written_shape(const GraphNode& filler) const {
    const Extents dims = Options(filler.attrs()).integers("shape");
    PartialShape shape;
    if (!dims.empty() || !zero_is_unknown_) shape.learn_rank(Index(dims.size()));
    for (std::size_t i = 0; i < dims.size(); ++i) {
      if (dims[i] == -1 || (dims[i] == 0 && zero_is_unknown_)) continue;
      shape.learn(Index(i), shape_of({dims[i]})[0]);
    }
    return shape;
  }

  bool waits(const NodeEntry& edge) const { return waits_[edge.node->index()]; }

  /// The shape of a waiting node's output. Only an RNN has outputs of different shapes.
  PartialShape& known(const NodeEntry& edge) {
    return shapes_[{edge.node->index(), edge.node->op() == "RNN" ? edge.output : 0}];
  }

  /// Translates `node` if it can be, and otherwise queues it.
  void advance(const GraphNode& node) {
    const std::optional<Extents> filled_shape = is_filler(node) ? known(node).dims() : Extents{};
    const auto is_waiting = [this](const NodeEntry& edge) { return waits(edge); };
    if (filled_shape && std::ranges::none_of(node.inputs(), is_waiting)) {
      blaming(node, [&] { translate_(node, *filled_shape); });
      waits_[node.index()] = false;
      return;
    }
    waiting_.push_back(&node);
    propagate(node, false);
  }

  /// Carries what is known at `node` back towards the fillers. See `constrain` for `guesses`.
  void propagate(const GraphNode& node, bool guesses) {
    std::vector<const GraphNode*> changed{&node};
    while (!changed.empty()) {
      const GraphNode& next = *changed.back();
      changed.pop_back();
      if (is_filler(next) && known(next).dims()) can_resume_ = true;
      if (!next.inputs().empty()) blaming(next, [&] { apply_constraint(next, guesses, changed); });
    }
  }

  void resume() {
    while (std::exchange(can_resume_, false)) {
      for (const GraphNode* node : std::exchange(waiting_, {})) advance(*node);
    }
  }

  /// Adds to `changed` the operands of `node` that learn from its constraint.
  void apply_constraint(const GraphNode& node, bool guesses,
                        std::vector<const GraphNode*>& changed) {
    NodeShapes shapes{Options(node.attrs()), {}, known(node)};
    for (const NodeEntry& edge : node.inputs()) {
      const std::optional<Extents> dims = waits(edge) ? std::nullopt : values_->known_shape(edge);
      shapes.operands.push_back(dims ? PartialShape(*dims) : known(edge));
    }
    constrain(node.op(), shapes, guesses);
    known(node) = shapes.result;
    for (std::size_t i = 0; i < shapes.operands.size(); ++i) {
      const NodeEntry& edge = node.inputs()[i];
      if (!waits(edge)) continue;
      const PartialShape before = known(edge);
      known(edge).learn(shapes.operands[i]);
      if (known(edge) != before) changed.push_back(edge.node);
    }
  }

  Values* values_;
  Translate translate_;
  bool zero_is_unknown_;
  bool can_resume_ = false;                // whether a waiting filler's shape has become complete
  std::vector<bool> waits_;                // by node
  std::vector<const GraphNode*> waiting_;  // in topological order
  std::map<std::pair<std::size_t, std::size_t>, PartialShape> shapes_;  // by node and output
};

}  // namespace TENON_NAMESPACE::detail::importing::mx
