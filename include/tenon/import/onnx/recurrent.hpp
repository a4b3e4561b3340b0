#pragma once

#include <cstddef>
#include <string_view>
#include <tenon/import/onnx/node.hpp>
#include <vector>

namespace TENON_NAMESPACE::detail::importing::onnx {

/// RNN, GRU and LSTM, as a scan in each direction.
class Recurrent {
 public:
  static Symbol translate(Node& node) { return Recurrent(node).run(); }

 private:
  explicit Recurrent(Node& node)
      : node_(&node),
        is_lstm_(node.op() == "LSTM"),
        gates_(is_lstm_             ? 4
               : node.op() == "GRU" ? 3
                                    : 1),
        direction_(node.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        is_batch_first_(node.flag("layout")),
        clip_(node.real("clip", infinite)),
        x_(time_first(node[0])),
        hidden_(fixed_length(length_along(node[2], 2))) {
    require(node.integer("hidden_size", hidden_) == hidden_,
            "'hidden_size' must be that of the weights");
    require_shape(1, {directions_, gates_ * hidden_, x_.shape()[2]});
    require_shape(2, {directions_, gates_ * hidden_, hidden_});
    require_shape(3, {directions_, 2 * gates_ * hidden_});
    if (is_lstm_) require_shape(7, {directions_, 3 * hidden_});
    choose_activations();
  }

  Symbol time_first(Symbol x) const {
    require_rank(x, 3);
    return is_batch_first_ ? swap_axes(x, 0, 1) : x;
  }

  void require_shape(std::size_t i, const Extents& shape) const {
    if (!node_->has_input(i)) return;
    require((*node_)[i].shape() == shape_of(shape), "input ", i, " must be ", shape_of(shape),
            "; got ", (*node_)[i].shape());
  }

  /// Only those without parameters.
  void choose_activations() {
    using Names = std::vector<std::string_view>;
    const Names usual = is_lstm_      ? Names{"Sigmoid", "Tanh", "Tanh"}
                        : gates_ == 3 ? Names{"Sigmoid", "Tanh"}
                                      : Names{"Tanh"};
    per_direction_ = usual.size();
    for (Index i = 0; i < directions_; ++i)
      activations_.insert(activations_.end(), usual.begin(), usual.end());
    if (!node_->has("activations")) return;
    const Names& given = node_->attribute("activations", AttributeProto::texts).text_values;
    require(given.size() >= activations_.size(), "it needs ", activations_.size(), " activations");
    activations_ = given;
  }

  Symbol activated(Index direction, std::size_t which, Symbol x, bool clips = true) const {
    const std::string_view name = activations_[std::size_t(direction) * per_direction_ + which];
    if (clips && clip_ != infinite) x = clamp(x, -clip_, clip_);
    if (name == "Sigmoid") return sigmoid(x);
    if (name == "Tanh") return tanh(x);
    require(name == "Relu", "the activation ", in_quotes(name), " is not supported");
    return relu(x);
  }

  Symbol gate(Symbol all, Index which, Index count = 1) const {
    return part_of(all, -1, which * hidden_, count * hidden_);
  }

  /// One direction's part of an operand.
  Symbol own(std::size_t i, Index direction) const { return part_at((*node_)[i], 0, direction); }

  /// PyTorch's exporter puts the gates of a large layer in ONNX's order by joining parts of its
  /// weights, which would copy them all in each call. These are the parts, if input `i` is such.
  Symbols joined_gates(std::size_t i) const {
    Builder& builder = node_->builder();
    const auto is = [&]<class Op>(Op /*op*/, int value) {
      const auto [graph, at] = builder.definition(value);
      return graph->template is<Op>(at);
    };
    if (directions_ != 1 || !is(ops::Reshape{}, (*node_)[i].node())) return {};
    const int whole = builder.defined_operand((*node_)[i].node(), 0);
    if (!is(ops::Concat{}, whole) || Symbol(builder, whole).shape() != own(i, 0).shape()) return {};
    const auto [graph, at] = builder.definition(whole);
    if (graph->nodes[at].arity != gates_) return {};
    Symbols parts;
    for (int gate = 0; gate < gates_; ++gate) {
      parts.emplace_back(builder, builder.defined_operand(whole, gate));
      if (parts.back().shape()[0] != hidden_) return {};
    }
    return parts;
  }

  /// `x` times the weights of input 1 or 2, for `count` gates from `first` on, with their biases.
  Symbol projected(Symbol x, std::size_t i, Index direction, Index first, Index count) const {
    const auto product = [&](Symbol weights, Index from, Index gates) {
      Symbols operands{x, weights};
      if (node_->has_input(3))
        operands.push_back(gate(own(3, direction), (i == 1 ? 0 : gates_) + from, gates));
      return apply("linear", operands, {});
    };
    // Over many steps, one copy of the weights costs less than more products.
    const Symbols parts = x_.shape()[0] == 1 ? joined_gates(i) : Symbols();
    if (parts.empty()) {
      return product(part_of(own(i, direction), 0, first * hidden_, count * hidden_), first, count);
    }
    Symbols results;
    for (Index k = first; k < first + count; ++k)
      results.push_back(product(parts[std::size_t(k)], k, 1));
    return joined(results, -1);
  }

  /// Its gates are input, output, forget and cell, in that order.
  Symbols lstm_step(Index direction, Symbol from_input, Symbol h, Symbol c) const {
    const Symbol all = from_input + projected(h, 2, direction, 0, 4);
    const auto opened = [&](Index which, Symbol cell) {
      const Symbol sum = gate(all, which);
      return activated(direction, 0,
                       node_->has_input(7) ? sum + gate(own(7, direction), which) * cell : sum);
    };
    const Symbol input = opened(0, c);
    const Symbol kept = node_->flag("input_forget") ? 1 - input : opened(2, c);
    const Symbol next = kept * c + input * activated(direction, 1, gate(all, 3));
    return {opened(1, next) * activated(direction, 2, next, /*clips=*/false), next};
  }

  /// Its gates are update, reset and new.
  Symbol gru_step(Index direction, Symbol from_input, Symbol h) const {
    const bool resets_last = node_->flag("linear_before_reset");
    const Symbol from_h = projected(h, 2, direction, 0, resets_last ? 3 : 2);
    const Symbol update = activated(direction, 0, gate(from_input, 0) + gate(from_h, 0));
    const Symbol reset = activated(direction, 0, gate(from_input, 1) + gate(from_h, 1));
    const Symbol recalled =
        resets_last ? reset * gate(from_h, 2) : projected(reset * h, 2, direction, 2, 1);
    return (1 - update) * activated(direction, 1, gate(from_input, 2) + recalled) + update * h;
  }

  Symbols step(Index direction, Symbol from_input, const Symbols& states) const {
    if (is_lstm_) return lstm_step(direction, from_input, states[0], states[1]);
    if (gates_ == 3) return {gru_step(direction, from_input, states[0])};
    return {activated(direction, 0, from_input + projected(states[0], 2, direction, 0, 1))};
  }

  /// Of the sequences, as a column.
  Symbol lengths() const { return along(as_int64((*node_)[4]), 0, 2); }

  Symbol first_state(std::size_t i, Index direction) const {
    const Shape shape = shape_of({x_.shape()[1], hidden_});
    return broadcasted(
        node_->has_input(i) ? part_at(time_first((*node_)[i]), 0, direction) : scalar_like(x_, 0),
        shape);
  }

  /// The output at each step, and then the last states.
  Symbols sweep(Index direction) const {
    const Symbol from_input = projected(x_, 1, direction, 0, gates_);
    Symbols firsts{first_state(5, direction)};
    if (is_lstm_) firsts.push_back(first_state(6, direction));
    if (x_.shape()[0] == 1 && !node_->has_input(4)) {
      Symbols results = step(direction, part_at(from_input, 0, 0), firsts);
      results.insert(results.begin(), with_unit_axis(results[0], 0));
      return results;
    }
    ops::LoopWriter loop(node_->builder(), x_.shape()[0],
                         direction == 1 || direction_ == "reverse");
    Symbols states;
    for (const Symbol first : firsts) states.push_back(loop.carry(first));
    Symbols next = step(direction, loop.row(from_input, 0), states);
    Symbol output = next[0];
    if (node_->has_input(4)) {
      const Symbol counts = loop.row(counting(node_->builder(), x_.shape()[0]), 0) < lengths();
      for (std::size_t i = 0; i < next.size(); ++i) next[i] = where(counts, next[i], states[i]);
      output = where(counts, output, 0);
    }
    for (const Symbol state : next) loop.pass_on(state);
    loop.keep(output);
    const Symbol scan = loop.close();
    Symbols results{ops::stacked(output, scan, 0)};
    for (const Symbol state : states) {
      // As in ONNX Runtime, an empty sequence ends with zeros.
      const Symbol last = emit<ops::Final>(state, scan);
      results.push_back(node_->has_input(4) ? where(lengths() > 0, last, 0) : last);
    }
    return results;
  }

  Symbol run() const {
    std::vector<Symbols> parts(is_lstm_ ? 3 : 2);
    for (Index direction = 0; direction < directions_; ++direction) {
      const Symbols results = sweep(direction);
      for (std::size_t i = 0; i < parts.size(); ++i) parts[i].push_back(results[i]);
    }
    for (std::size_t i = 1; i < parts.size(); ++i)
      node_->add_output(apply("stack", parts[i], {{"axis", is_batch_first_ ? 1 : 0}}));
    const Symbol y = apply("stack", parts[0], {{"axis", 1}});
    return is_batch_first_ ? permute(y, {2, 0, 1, 3}) : y;
  }

  Node* node_;
  bool is_lstm_;
  Index gates_;
  std::string_view direction_;
  Index directions_;
  bool is_batch_first_;
  double clip_;
  Symbol x_;  // [time, batch, features]
  Index hidden_;
  std::vector<std::string_view> activations_;
  std::size_t per_direction_ = 0;
};

inline constexpr Rule recurrent_rules[] = {
    {"RNN", Recurrent::translate, "activations clip direction hidden_size layout"},
    {"GRU", Recurrent::translate,
     "activations clip direction hidden_size layout linear_before_reset"},
    {"LSTM", Recurrent::translate, "activations clip direction hidden_size input_forget layout"},
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
