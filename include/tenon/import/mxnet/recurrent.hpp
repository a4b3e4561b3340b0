#pragma once

#include <cstddef>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <tenon/import/mxnet/layers.hpp>
#include <tenon/import/mxnet/upgrade.hpp>
#include <tenon/nn/recurrent.hpp>

// MXNet's ops over sequences.
namespace TENON_NAMESPACE::detail::importing::mx {

/// The op RNN, over [time, batch, features]. Its gates are in PyTorch's order.
class Rnn {
 public:
  static Symbol translate(Node& node) { return Rnn(node).run(); }

  struct Sizes {
    Index hidden;
    Index layers;
    Index directions;
    Index unpacked;           // see unpacked_key
    std::size_t states;       // h, and for an LSTM c
    std::size_t first_state;  // its place among the operands

    explicit Sizes(Options& options)
        : hidden(options.count("state_size", Index{1} << 20)),
          layers(options.count("num_layers", most_layers)),
          directions(options.flag("bidirectional") ? 2 : 1),
          unpacked(options.integer(unpacked_key, 0)),
          states(options.text("mode") == "lstm" ? 2 : 1),
          first_state(unpacked > 0 ? 1 : 2) {}
  };

 private:
  static constexpr Index most_layers = 1024;

  explicit Rnn(Node& node) : node_(&node), x_(node[0]), mode_(node.text("mode")), sizes_(node) {
    node.choice("mode", {"lstm", "gru", "rnn_tanh", "rnn_relu"});
    node.require_off("use_sequence_length");
    node.ignore({"lstm_state_clip_nan"});  // it matters only with the limits, which are refused
    if (node.has("projection_size")) node.unsupported("projection_size");
    require(x_.rank() == 3, "the input must be [time, batch, features]; got ", x_.shape());
  }

  Symbol run() {
    const Symbols weights = parameters();
    const Symbols first = first_states();
    const double p = node_->real("p", 0);
    std::vector<Symbols> last(first.size());
    Symbol x = x_;
    for (Index layer = 0; layer < sizes_.layers; ++layer) {
      if (layer > 0 && p != 0) {
        x = if_training(apply("dropout", {x, node_->draw(x, x.shape())}, {{"p", p}}), x);
      }
      Symbols outputs;
      for (Index direction = 0; direction < sizes_.directions; ++direction) {
        const auto [states, output] =
            sweep(x, layer * sizes_.directions + direction, first, weights);
        outputs.push_back(output);
        for (std::size_t i = 0; i < last.size(); ++i) last[i].push_back(states[i]);
      }
      x = sizes_.directions == 1 ? outputs[0] : joined(outputs, 2);
    }
    if (node_->flag("state_outputs")) {
      for (const Symbols& states : last) node_->add_output(apply("stack", states, {}));
    }
    return x;
  }

  /// One layer in one direction, which is this `row` of the states.
  ScanResult<Symbols, Symbol> sweep(Symbol x, Index row, const Symbols& first,
                                    const Symbols& weights) const {
    const auto project = [&](Symbol from, std::size_t which) {
      const std::size_t at = 2 * std::size_t(row) + which;
      return apply("linear", {from, weights[at], weights[weights.size() / 2 + at]});
    };
    const auto body = [&](const Symbols& states, Symbol from_input) {
      const Symbols next = step(states, from_input, project(states[0], 1));
      return std::pair{next, next[0]};
    };
    Symbols own;
    for (const Symbol all : first) own.push_back(part_at(all, 0, row));
    return scan_symbols(body, own, project(x, 0), 0, row % sizes_.directions == 1);
  }

  Symbols step(const Symbols& states, Symbol from_input, Symbol from_h) const {
    if (mode_ == "lstm") {
      const auto [h, c] = LstmCell::step(std::tuple{states[0], states[1]}, from_input, from_h);
      return {h, c};
    }
    if (mode_ == "gru") {
      return {std::get<0>(GruCell::step(std::tuple{states[0]}, from_input, from_h))};
    }
    return {apply(mode_ == "rnn_tanh" ? "tanh" : "relu", {from_input + from_h})};
  }

  /// In the order of the packed vector: for each layer and direction the weight for the input and
  /// that for h, and after all those the biases likewise.
  std::vector<Extents> parameter_shapes() const {
    const int gates = mode_ == "lstm" ? LstmCell::gates : mode_ == "gru" ? GruCell::gates : 1;
    std::vector<Extents> shapes;
    for (Index row = 0; row < sizes_.layers * sizes_.directions; ++row) {
      const Index in =
          row < sizes_.directions ? channels_of(x_, 2) : sizes_.directions * sizes_.hidden;
      shapes.push_back({gates * sizes_.hidden, in});
      shapes.push_back({gates * sizes_.hidden, sizes_.hidden});
    }
    shapes.resize(2 * shapes.size(), {gates * sizes_.hidden});
    return shapes;
  }

  Symbols parameters() const {
    const std::vector<Extents> shapes = parameter_shapes();
    Symbols parts;
    if (sizes_.unpacked > 0) {
      require(std::cmp_equal(sizes_.unpacked, shapes.size()) &&
                  node_->arity() == 1 + sizes_.states + shapes.size(),
              "it needs ", sizes_.states, " states, and parameters joined from ", shapes.size(),
              " variables");
      for (const Extents& shape : shapes) {
        parts.push_back(node_->weight(1 + sizes_.states + parts.size(), x_, shape));
      }
      return parts;
    }
    Index total = 0;
    for (const Extents& shape : shapes) total += shape_of(shape).largest_volume();
    const Symbol packed = node_->weight(1, x_, {total});
    Index start = 0;
    for (const Extents& shape : shapes) {
      const Index stop = start + shape_of(shape).largest_volume();
      parts.push_back(reshape_to(sliced(packed, 0, start, stop), shape));
      start = stop;
    }
    return parts;
  }

  Symbols first_states() const {
    const Extents shape{sizes_.layers * sizes_.directions, x_.shape()[1], sizes_.hidden};
    Symbols states;
    for (std::size_t i = sizes_.first_state; states.size() < sizes_.states; ++i) {
      states.push_back(node_->weight(i, x_, shape));
    }
    return states;
  }

  Node* node_;
  Symbol x_;
  std::string_view mode_;
  Sizes sizes_;
};

/// What the Sequence ops share. Time and the batch are the first two axes, in either order.
struct Sequences {
  Symbol x;
  int time;
  Symbol lengths{};  // as integers that broadcast against x

  explicit Sequences(Node& node)
      : x(node[0]), time(node.choice("axis", {"0", "1"}) == "1" ? 1 : 0) {
    require(x.rank() > 1, "the input must have axes for time and the batch; got ", x.shape());
    if (!node.flag("use_sequence_length")) {
      lengths = length_of(x.builder(), x.shape()[time]);
      return;
    }
    const Extents one_each = extents_of(x.shape().collapsed(~(1 << (1 - time))));
    lengths = reshape_to(as_int64(node[1]), one_each);
  }

  Symbol at(Symbol index, const Shape& shape) const {
    return apply("gather", {x, broadcasted(index, shape)}, {{"axis", time}});
  }
};

inline Symbol sequence_mask(Node& node) {
  const auto [x, time, lengths] = Sequences(node);
  return where(positions(x, time) < lengths, x, scalar_like(x, node.real("value", 0)));
}

inline Symbol sequence_last(Node& node) {
  const Sequences all(node);
  const Symbol last = all.at(all.lengths - 1, all.x.shape().collapsed(1 << all.time));
  return apply("squeeze", {last}, {{"axes", all.time}});
}

inline Symbol sequence_reverse(Node& node) {
  const Sequences all(node);
  const Symbol step = positions(all.x, all.time);
  return all.at(where(step < all.lengths, all.lengths - 1 - step, step), all.x.shape());
}

inline constexpr Rule sequence_rules[] = {
    {"RNN", Rnn::translate},
    {"SequenceMask", sequence_mask},
    {"SequenceLast", sequence_last},
    {"SequenceReverse", sequence_reverse},
};

}  // namespace TENON_NAMESPACE::detail::importing::mx
