#pragma once

#include <concepts>
#include <initializer_list>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <tenon/expr/scan.hpp>
#include <tenon/nn/linear.hpp>
#include <tenon/ops/sequence_mask.hpp>
#include <tenon/ops/window.hpp>

namespace TENON_NAMESPACE {
namespace nn {

struct Recurrent {
  int num_layers = 1;
  bool bias = true;
  bool batch_first = false;
  bool bidirectional = false;
};

template <class Output, class H>
struct GruResult {
  Output output;  // the last layer's h at each step
  H h;            // after the last step: [layers * directions, batch, hidden]
};

template <class Output, class H, class C>
struct LstmResult {
  Output output;
  H h;
  C c;
};

/// A batch of sequences of unequal length, in place of PyTorch's PackedSequence: `nn::Padded{x,
/// lengths}`. The lengths are integers, one for each sequence, from 0 to the steps of `x`.
template <TensorExpression X, TensorExpression Lengths>
struct Padded {
  X x;
  Lengths lengths;
};

}  // namespace nn

namespace detail {

// A cell takes its states, h first, and the projections of its input and of h, to the next states.

struct GruCell {
  static constexpr Name name = "gru";
  static constexpr int gates = 3;
  static constexpr int state_count = 1;

  static constexpr auto step(const auto& states, const auto& from_input, const auto& from_h) {
    const auto [input_r, input_z, input_n] = chunk<-1, gates>(from_input);
    const auto [hidden_r, hidden_z, hidden_n] = chunk<-1, gates>(from_h);
    const auto n = tanh(input_n + sigmoid(input_r + hidden_r) * hidden_n);
    return std::tuple{n + sigmoid(input_z + hidden_z) * (std::get<0>(states) - n)};
  }
};

struct LstmCell {
  static constexpr Name name = "lstm";
  static constexpr int gates = 4;
  static constexpr int state_count = 2;

  static constexpr auto step(const auto& states, const auto& from_input, const auto& from_h) {
    const auto [i, f, g, o] = chunk<-1, gates>(from_input + from_h);
    const auto c = sigmoid(f) * std::get<1>(states) + sigmoid(i) * tanh(g);
    return std::tuple{tanh(c) * sigmoid(o), c};
  }
};

/// The sizes of a stack of recurrent layers. Each layer makes one sweep over time in each
/// direction, and sweep number i has row i of the states.
struct RecurrentStack {
  int gates;
  int hidden;
  nn::Recurrent options;
  TensorInfo input;
  bool is_cell = false;  // one step of one layer, so the input has no axis for time

  constexpr bool has_bias() const { return options.bias; }
  constexpr int time_axis() const { return input.shape.rank == 3 && options.batch_first ? 1 : 0; }
  constexpr bool is_single_step() const { return input.shape[time_axis()] == 1; }
  constexpr int directions() const { return options.bidirectional ? 2 : 1; }
  constexpr int sweep_index(int layer, ScanDirection way) const {
    return layer * directions() + (way == ScanDirection::backward ? 1 : 0);
  }

  /// The type of h and of c, for all sweeps.
  constexpr TensorInfo state_type() const {
    Shape shape = Shape::of({Index{options.num_layers} * directions()});
    if (input.shape.rank == 3) shape.push(input.shape[1 - time_axis()]);
    if (is_cell) shape = input.shape.without(1 << (input.shape.rank - 1));
    shape.push(hidden);
    return {input.element, shape};
  }

  /// The weight or the bias, such as "weight_ih", with which a sweep projects `x` to its gates.
  template <Name Kind>
  constexpr VariableSpec parameter(int sweep, const TensorInfo& x) const {
    Shape shape = Shape::of({Index{gates} * hidden});
    if (Kind.view().starts_with("weight")) shape.push(features_of(x));
    const std::string_view direction = sweep % directions() == 0 ? "" : "_reverse";
    Text name(Kind.view());
    if (!is_cell) name << "_l" << sweep / directions() << direction;
    return {Role::parameter, name, {x.element, shape}, default_uniform(hidden)};
  }
};

// The last states of the sweeps are gathered in a std::vector if their number is chosen at run
// time. Otherwise their types may differ, and they form a StateList that starts as an empty tuple.

template <class Earlier, class States>
struct StateList {
  Earlier earlier;
  States last;
};

template <class List, class States>
constexpr auto appended(const List& list, const States& states) {
  return StateList<List, States>{list, states};
}

template <class States>
std::vector<States> appended(std::vector<States> list, const States& states) {
  list.push_back(states);
  return list;
}

/// Stacks state number `Which` of all the sweeps.
template <int Which, class Earlier, class States>
constexpr auto stack_states(const StateList<Earlier, States>& list, const auto&... later) {
  if constexpr (std::same_as<Earlier, std::tuple<>>) {
    return stack<0>(std::get<Which>(list.last), later...);
  } else {
    return stack_states<Which>(list.earlier, std::get<Which>(list.last), later...);
  }
}

template <int Which, class States>
Symbol stack_states(const std::vector<States>& list) {
  Vector<Symbol> rows;
  for (const States& each : list) rows.push(std::get<Which>(each));
  return add_op_over<ops::Stack>({{"axis", 0}}, rows);
}

/// The row of a stacked state that belongs to one sweep.
template <class Sweep>
constexpr auto state_of([[maybe_unused]] Sweep sweep, const auto& all) {
  if constexpr (StaticValue<Sweep>) {
    return squeeze<0>(slice<0, Sweep::value, Sweep::value + 1>(all));
  } else {
    return squeeze<0>(add_op<ops::Slice>({{"start", sweep}, {"stop", sweep + 1}}, all));
  }
}

/// A stack of layers of `Cell`, under PyTorch's parameter names.
template <class Cell>
class RecurrentLayer {
 public:
  static constexpr RecurrentStack sizes_of(int hidden, const nn::Recurrent& options,
                                           const TensorInfo& x) {
    return {Cell::gates, hidden, options, x};
  }

  static constexpr Text fault(int hidden, const nn::Recurrent& options, const TensorInfo& x,
                              const auto&... first) {
    if (hidden < 1 || options.num_layers < 1) {
      return input_fault(Cell::name, "the hidden size and the layers must be positive", x);
    }
    if (x.shape.rank < 2 || x.shape.rank > 3 || !can_size_by(x, x.shape.rank - 1)) {
      return input_fault(
          Cell::name,
          "the input must be floating, with axes for time, an optional batch, and static features",
          x);
    }
    return states_fault(sizes_of(hidden, options, x), first...);
  }

  static constexpr auto forward(auto scope, auto hidden, auto options, const auto& x,
                                const auto&... given) {
    const auto sizes = compute<sizes_of>(hidden, options, x);
    return run_layers(scope, options, sizes, first_states(scope, sizes, given...), x);
  }

 protected:
  static constexpr Text states_fault(const RecurrentStack& sizes, const auto&... first) {
    static_assert(sizeof...(first) == 0 || sizeof...(first) == Cell::state_count,
                  "tenon: give a GRU h or nothing, and an LSTM h and c or nothing");
    const TensorInfo wanted = sizes.state_type();
    for (const TensorInfo& given : std::initializer_list<TensorInfo>{first...}) {
      // The ops that take the state have each call check the lengths that might differ.
      if (given == wanted || Signature{{}, Attributes{}}.agree(given, wanted, "state")) continue;
      return concatenate("a recurrent layer's first state must be ", wanted, "; got ", given);
    }
    return {};
  }

  /// An optional `mask` is false at the steps to skip.
  static constexpr auto run_layers(auto scope, auto options, auto sizes, const auto& first,
                                   const auto& x, const auto&... mask) {
    // `below` is the output of the layer below, and the last states of all sweeps so far.
    const auto run_layer = [&](const auto& below, auto layer) {
      const auto ahead =
          sweep<ScanDirection::forward>(scope, sizes, layer, first, below.first, mask...);
      const auto both_ways = [&](const auto& layer_input) {
        const auto back =
            sweep<ScanDirection::backward>(scope, sizes, layer, first, layer_input, mask...);
        return std::pair{concat<-1>(ahead.outputs, back.outputs),
                         appended(appended(below.second, ahead.carry), back.carry)};
      };
      const auto one_way = [&](const auto& /*layer_input*/) {
        return std::pair{ahead.outputs, appended(below.second, ahead.carry)};
      };
      return cond(compute<&nn::Recurrent::bidirectional>(options), both_ways, one_way, below.first);
    };
    using Lasts = std::conditional_t<StaticValue<decltype(options)>, std::tuple<>,
                                     std::vector<std::remove_cvref_t<decltype(first)>>>;
    const auto [output, lasts] =
        fold_over(compute<&nn::Recurrent::num_layers>(options), std::pair{x, Lasts{}}, run_layer);
    if constexpr (Cell::state_count == 1) {
      return nn::GruResult{output, stack_states<0>(lasts)};
    } else {
      return nn::LstmResult{output, stack_states<0>(lasts), stack_states<1>(lasts)};
    }
  }

  /// The tuple of the states that are given, or else of zeros.
  static constexpr auto first_states([[maybe_unused]] auto scope, [[maybe_unused]] auto sizes,
                                     const auto&... given) {
    if constexpr (sizeof...(given) > 0) {
      return std::tuple{given...};
    } else if constexpr (const auto zero =
                             full_of<0>(scope, compute<&RecurrentStack::state_type>(sizes));
                         Cell::state_count == 1) {
      return std::tuple{zero};
    } else {
      return std::tuple{zero, zero};
    }
  }

  /// `x W^T + b`, with the parameters of sweep `index` whose kinds end in `Suffix`.
  template <Name Suffix>
  static constexpr auto project(auto scope, auto sizes, auto index, const auto& x) {
    return emit_affine<ops::Linear, &RecurrentStack::parameter<"weight" + Suffix>,
                       &RecurrentStack::parameter<"bias" + Suffix>>(
        scope, compute<&RecurrentStack::has_bias>(sizes), x, sizes, index, x);
  }

 private:
  /// One layer in one direction. All its inputs are projected at once, ahead of the loop.
  template <ScanDirection Way>
  static constexpr auto sweep(auto scope, auto sizes, auto layer, const auto& first, const auto& x,
                              const auto&... mask) {
    const auto index = compute<&RecurrentStack::sweep_index>(sizes, layer, Static<Way>{});
    const auto own =
        transformed(first, [&](const auto& all, auto /*which*/) { return state_of(index, all); });
    const auto body = [&](const auto& states, const auto& from_input) {
      const auto from_h = project<"_hh">(scope, sizes, index, std::get<0>(states));
      const auto next = Cell::step(states, from_input, from_h);
      return std::pair{next, std::get<0>(next)};
    };
    return cond(
        compute<&RecurrentStack::time_axis>(sizes),
        [&](const auto& projected) { return loop<1, Way>(sizes, body, own, projected, mask...); },
        [&](const auto& projected) { return loop<0, Way>(sizes, body, own, projected, mask...); },
        project<"_ih">(scope, sizes, index, x));
  }

  /// A scan along `Axis`. A single step needs no loop, whose carries would be copied in and out.
  template <int Axis, ScanDirection Way>
  static constexpr auto loop(auto sizes, const auto& body, const auto& first, const auto& inputs) {
    const auto once = [&](const auto& one_step) {
      const auto stepped = body(first, squeeze<Axis>(one_step));
      return ScanResult{stepped.first, unsqueeze<Axis>(stepped.second)};
    };
    const auto repeatedly = [&](const auto& all) { return scan<Axis, Way>(body, first, all); };
    return cond(compute<&RecurrentStack::is_single_step>(sizes), once, repeatedly, inputs);
  }

  /// Where `mask` is false, the states stay as they are and the output is zero.
  template <int Axis, ScanDirection Way>
  static constexpr auto loop(auto /*sizes*/, const auto& body, const auto& first,
                             const auto& inputs, const auto& mask) {
    const auto masked_body = [&](const auto& states, const auto& rows) {
      const auto& counts = std::get<1>(rows);
      const auto stepped = body(states, std::get<0>(rows));
      const auto next = transformed(stepped.first, [&](const auto& state, auto which) {
        return where(counts, state, std::get<decltype(which)::value>(states));
      });
      return std::pair{next, where(counts, stepped.second, constant<0>)};
    };
    return scan<Axis, Way>(masked_body, first, std::tuple{inputs, mask});
  }
};

/// The same over sequences of unequal length.
template <class Cell>
struct PaddedRecurrentLayer : RecurrentLayer<Cell> {
  using Base = RecurrentLayer<Cell>;

  static constexpr Text fault(int hidden, const nn::Recurrent& options, const TensorInfo& x,
                              const TensorInfo& /*lengths*/, const auto&... first) {
    return Base::fault(hidden, options, x, first...);  // the mask's op checks the lengths
  }

  /// The padding is zeroed first, or a NaN in it would reach the gradients.
  static constexpr auto forward(auto scope, auto hidden, auto options, const auto& x,
                                const auto& lengths, const auto&... given) {
    const auto sizes = compute<Base::sizes_of>(hidden, options, x);
    const auto mask = emit_with<ops::SequenceMask, "axis">(
        compute<&RecurrentStack::time_axis>(sizes), x, lengths);
    if constexpr (any_rejected<decltype(mask)>) {
      return Base::forward(scope, hidden, options, x, given...);
    } else {
      const auto first = Base::first_states(scope, sizes, given...);
      return Base::run_layers(scope, options, sizes, first, where(mask, x, constant<0>), mask);
    }
  }
};

}  // namespace detail

namespace nn {

/// PyTorch's GRU over `x`, which is [time, batch, features] or [time, features]. An optional `h`
/// replaces zeros as the first state. Declares `N.weight_ih_l0` and the rest.
template <Name N, int Hidden, Recurrent Options = Recurrent{}>
constexpr auto gru(const TensorExpression auto& x, const TensorExpression auto&... h) {
  using namespace detail;
  return apply_layer<N, RecurrentLayer<GruCell>, GruResult<Rejected, Rejected>>(
      Static<Hidden>{}, Static<Options>{}, x, h...);
}

/// PyTorch's LSTM over `x`, which is [time, batch, features] or [time, features]. An optional h and
/// c replace zeros as the first states. Declares `N.weight_ih_l0` and the rest.
template <Name N, int Hidden, Recurrent Options = Recurrent{}>
constexpr auto lstm(const TensorExpression auto& x, const TensorExpression auto&... h_and_c) {
  using namespace detail;
  return apply_layer<N, RecurrentLayer<LstmCell>, LstmResult<Rejected, Rejected, Rejected>>(
      Static<Hidden>{}, Static<Options>{}, x, h_and_c...);
}

/// A GRU over sequences of unequal length. Past the end of each its outputs are zero, and its last
/// state is that at its own end. A call throws DataError if a length is out of range.
template <Name N, int Hidden, Recurrent Options = Recurrent{}, class X, class Lengths>
constexpr auto gru(const Padded<X, Lengths>& batch, const TensorExpression auto&... h) {
  using namespace detail;
  return apply_layer<N, PaddedRecurrentLayer<GruCell>, GruResult<Rejected, Rejected>>(
      Static<Hidden>{}, Static<Options>{}, batch.x, batch.lengths, h...);
}

/// An LSTM over sequences of unequal length, likewise.
template <Name N, int Hidden, Recurrent Options = Recurrent{}, class X, class Lengths>
constexpr auto lstm(const Padded<X, Lengths>& batch, const TensorExpression auto&... h_and_c) {
  using namespace detail;
  return apply_layer<N, PaddedRecurrentLayer<LstmCell>, LstmResult<Rejected, Rejected, Rejected>>(
      Static<Hidden>{}, Static<Options>{}, batch.x, batch.lengths, h_and_c...);
}

/// A GRU over Symbols, with its name, size and options chosen at run time.
auto gru(std::string_view name, int hidden, const Recurrent& options, std::same_as<Symbol> auto x,
         std::same_as<Symbol> auto... h) {
  using namespace detail;
  return add_layer<RecurrentLayer<GruCell>>(name, hidden, options, x, h...);
}

/// An LSTM over Symbols, with its name, size and options chosen at run time.
auto lstm(std::string_view name, int hidden, const Recurrent& options, std::same_as<Symbol> auto x,
          std::same_as<Symbol> auto... h_and_c) {
  using namespace detail;
  return add_layer<RecurrentLayer<LstmCell>>(name, hidden, options, x, h_and_c...);
}

/// A GRU over Symbols, for sequences of unequal length.
template <std::same_as<Symbol> X>
auto gru(std::string_view name, int hidden, const Recurrent& options, const Padded<X, X>& batch,
         std::same_as<Symbol> auto... h) {
  using namespace detail;
  return add_layer<PaddedRecurrentLayer<GruCell>>(name, hidden, options, batch.x, batch.lengths,
                                                  h...);
}

/// An LSTM over Symbols, for sequences of unequal length.
template <std::same_as<Symbol> X>
auto lstm(std::string_view name, int hidden, const Recurrent& options, const Padded<X, X>& batch,
          std::same_as<Symbol> auto... h_and_c) {
  using namespace detail;
  return add_layer<PaddedRecurrentLayer<LstmCell>>(name, hidden, options, batch.x, batch.lengths,
                                                   h_and_c...);
}

}  // namespace nn
}  // namespace TENON_NAMESPACE
