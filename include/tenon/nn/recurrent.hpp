#pragma once

#include <array>
#include <concepts>
#include <string_view>
#include <tuple>
#include <utility>

#include <tenon/expr/scan.hpp>
#include <tenon/nn/channels.hpp>
#include <tenon/nn/linear.hpp>
#include <tenon/nn/symbol_scope.hpp>
#include <tenon/ops/window.hpp>

namespace tenon {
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

}  // namespace nn

namespace detail {

// A cell takes its states, h first, and the projections of its input and of h, to the next states.

struct GruCell {
  static constexpr Name name = "gru";
  static constexpr int gates = 3;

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

  static constexpr auto step(const auto& states, const auto& from_input, const auto& from_h) {
    const auto [i, f, g, o] = chunk<-1, gates>(from_input + from_h);
    const auto c = sigmoid(f) * std::get<1>(states) + sigmoid(i) * tanh(g);
    return std::tuple{tanh(c) * sigmoid(o), c};
  }
};

/// The body of the loop of one layer, whose rows are its inputs, already projected.
template <class Cell>
constexpr auto body_with(auto project_h) {
  return [=](const auto& states, const auto& from_input) {
    const auto next = Cell::step(states, from_input, project_h(std::get<0>(states)));
    return std::pair{next, std::get<0>(next)};
  };
}

/// The sizes and the rules of a stack of recurrent layers.
struct RecurrentStack {
  std::string_view cell;
  int hidden;
  nn::Recurrent options;
  TensorInfo input;

  constexpr int time() const { return input.shape.rank == 3 && options.batch_first ? 1 : 0; }
  constexpr int directions() const { return options.bidirectional ? 2 : 1; }

  /// The type of h and of c, for all layers.
  constexpr TensorInfo state_type() const {
    Shape shape = Shape::of({Index{options.num_layers} * directions()});
    if (input.shape.rank == 3) shape.push(input.shape[1 - time()]);
    shape.push(hidden);
    return {input.element, shape};
  }

  /// The rule that it breaks, or an empty text.
  constexpr Text fault() const {
    const int rank = input.shape.rank;
    if (hidden < 1 || options.num_layers < 1) {
      return complaint("the hidden size and the layers must be positive");
    }
    if (is_floating(input.element) && rank >= 2 && rank <= 3 && input.shape[rank - 1].is_static()) {
      return {};
    }
    return complaint(
        "the input must be floating, with axes for time, an optional batch, and static features");
  }

  constexpr Text fault_with_state(const TensorInfo& first) const {
    if (first == state_type()) return {};
    return concatenate("a recurrent layer's first state must be ", state_type(), "; got ", first);
  }

  constexpr Text complaint(std::string_view rule) const {
    return concatenate(cell, ": ", rule, "; got ", input);
  }
};

/// A stack of recurrent layers over an input of this type.
template <Name N, class Cell, int Hidden, nn::Recurrent Options, class Type>
struct Recurrence {
  static constexpr RecurrentStack sizes{Cell::name, Hidden, Options, Type::info};
  static constexpr bool ok = sizes.fault().empty();
  static constexpr Verdict verdict{sizes.fault()};
  static constexpr TensorInfo state_type = sizes.state_type();

  /// The output at each step and the tuple of last states, given the tuple of first ones.
  template <int Layer = 0>
  static constexpr auto run(const auto& x, const auto& first, const auto&... lasts) {
    if constexpr (Layer == Options.num_layers) {
      return std::pair{x, transformed(first, [&](const auto& /*state*/, auto which) {
                         return stack<0>(std::get<decltype(which)::value>(lasts)...);
                       })};
    } else if constexpr (Options.bidirectional) {
      const auto ahead = sweep<Layer, ScanDirection::forward>(x, first);
      const auto back = sweep<Layer, ScanDirection::backward>(x, first);
      return run<Layer + 1>(concat<-1>(ahead.outputs, back.outputs), first, lasts..., ahead.carry,
                            back.carry);
    } else {
      const auto ahead = sweep<Layer, ScanDirection::forward>(x, first);
      return run<Layer + 1>(ahead.outputs, first, lasts..., ahead.carry);
    }
  }

 private:
  /// `x W^T + b`, with the parameters whose names end in `Suffix`.
  template <Name Suffix, class X>
  static constexpr auto project(const X& x) {
    using T = typename X::value_type;
    constexpr Index in = Features<"linear", OutputTypeOf<X>>::count;
    constexpr int out = Cell::gates * Hidden;
    constexpr auto weight = parameter<N / ("weight" + Suffix), T, out, in, default_uniform<Hidden>>;
    if constexpr (Options.bias) {
      return emit<ops::Linear>(x, weight,
                               parameter<N / ("bias" + Suffix), T, out, default_uniform<Hidden>>);
    } else {
      return emit<ops::Linear>(x, weight);
    }
  }

  template <int Layer, ScanDirection Way>
  static constexpr auto suffix = [] {
    if constexpr (Way == ScanDirection::forward) {
      return "_l" + to_name<Layer>;
    } else {
      return "_l" + to_name<Layer> + "_reverse";
    }
  }();

  /// One layer in one direction. All its inputs are projected at once, ahead of the loop.
  template <int Layer, ScanDirection Way>
  static constexpr auto sweep(const auto& x, const auto& first) {
    const auto own = transformed(first, [](const auto& all, auto /*which*/) {
      constexpr int row = Layer * sizes.directions() + (Way == ScanDirection::backward ? 1 : 0);
      return squeeze<0>(slice<0, row, row + 1>(all));
    });
    const auto body =
        body_with<Cell>([](const auto& h) { return project<"_hh" + suffix<Layer, Way>>(h); });
    const auto projected = project<"_ih" + suffix<Layer, Way>>(x);
    if constexpr (sizes.input.shape[sizes.time()] == 1) {
      // A single step needs no loop, whose carries would be copied in and out.
      const auto [last, output] = body(own, squeeze<sizes.time()>(projected));
      const auto outputs = unsqueeze<sizes.time()>(output);
      return ScanResult<decltype(last), decltype(outputs)>{last, outputs};
    } else {
      return scan<sizes.time(), Way>(body, own, projected);
    }
  }
};

template <class Layers, class State>
struct FirstStateRule {
  static constexpr bool ok =
      !Layers::ok || State::info == Layers::state_type;  // one error at a time
  static constexpr Verdict verdict{Layers::sizes.fault_with_state(State::info)};
};

template <class T, auto... Dims>
constexpr auto zeros_of(TensorType<T, Dims...> /*type*/) {
  return zeros<T, Dims...>;
}

template <std::size_t Count, class... States>
constexpr void require_all_or_none() {
  static_assert(sizeof...(States) == 0 || sizeof...(States) == Count,
                "tenon: give a GRU h or nothing, and an LSTM h and c or nothing");
}

/// Runs `Layers` from the `Count` states given, or with none from zeros.
template <class Layers, std::size_t Count, class X, class... States>
constexpr auto recur([[maybe_unused]] const X& x, [[maybe_unused]] const States&... first) {
  require_all_or_none<Count, States...>();
  if constexpr (!passes<Layers, X>() ||
                !(passes<FirstStateRule<Layers, OutputTypeOf<States>>, States>() && ...)) {
    return std::pair{Rejected{}, std::tuple<Rejected, Rejected>{}};
  } else if constexpr (sizeof...(States) > 0) {
    return Layers::run(x, std::tuple{first...});
  } else if constexpr (constexpr auto zero = zeros_of(TensorTypeOf<Layers::state_type>{});
                       Count == 1) {
    return Layers::run(x, std::tuple{zero});
  } else {
    return Layers::run(x, std::tuple{zero, zero});
  }
}

/// Recurrence over a Symbol, with sizes that are known only at run time. `X` is Symbol, and a
/// parameter so that only the programs that use this compile it.
template <class Cell, class X>
class SymbolRecurrence {
 public:
  SymbolRecurrence(std::string_view name, int hidden, const nn::Recurrent& options, X x)
      : scope{name, x}, sizes{Cell::name, hidden, options, {x.element_type(), x.shape()}} {
    require(sizes.fault());
  }

  static void require(const Text& fault) {
    if (!fault.empty()) fail<GraphError>(fault);
  }

  /// The output at each step and the tuple of last states, from the `Count` given or from zeros.
  template <std::size_t Count, class... States>
  auto run(States... first) const {
    require_all_or_none<Count, States...>();
    (require(sizes.fault_with_state({first.element_type(), first.shape()})), ...);
    if constexpr (sizeof...(States) > 0) {
      return run_from(std::tuple{first...});
    } else {
      const TensorInfo type = sizes.state_type();
      std::array<Symbol, Count> zeros{};
      zeros.fill(ops::broadcasted(constant_of(builder(), 0, type.element), type.shape));
      return run_from(std::tuple_cat(zeros));
    }
  }

  SymbolScope scope;
  RecurrentStack sizes;

 private:
  Builder& builder() const { return scope.like.builder(); }

  template <class... States>
  auto run_from(const std::tuple<States...>& first) const {
    Symbol x = scope.like;
    std::array<Vector<int>, sizeof...(States)> lasts;
    for (int layer = 0; layer < sizes.options.num_layers; ++layer) {
      const auto outputs = [&](bool reversed) {
        const auto swept = sweep(layer, reversed, x, first);
        transformed(swept.carry,
                    [&](Symbol last, auto which) { return lasts[which].push(last.node()); });
        return swept.outputs;
      };
      const Symbol ahead = outputs(false);
      x = sizes.options.bidirectional ? concat<-1>(ahead, outputs(true)) : ahead;
    }
    return std::pair{x, transformed(first, [&](Symbol /*state*/, auto which) {
                       const Vector<int>& rows = lasts[which];
                       return Symbol(builder(), builder().apply(op_def<ops::Stack>, rows.begin(),
                                                                rows.size(), no_attributes));
                     })};
  }

  Symbol project(std::string_view suffix, X x) const {
    const Index out = Index{Cell::gates} * sizes.hidden;
    const auto parameter = [&](std::string_view kind, const Shape& shape) {
      const double limit = inverse_root(sizes.hidden);
      return scope.declare(Role::parameter, concatenate(kind, suffix), shape,
                           init::uniform(-limit, limit));
    };
    const Symbol weight = parameter("weight", Shape::of({out, x.shape()[x.rank() - 1]}));
    return sizes.options.bias ? emit<ops::Linear>(x, weight, parameter("bias", Shape::of({out})))
                              : emit<ops::Linear>(x, weight);
  }

  auto sweep(int layer, bool reversed, Symbol x, const auto& first) const {
    const Index row = Index{layer} * sizes.directions() + (reversed ? 1 : 0);
    const auto own = transformed(first, [row](auto all, auto /*which*/) {
      return squeeze<0>(add_op<ops::Slice>({{"start", row}, {"stop", row + 1}}, all));
    });
    const Text suffix = concatenate("_l", layer, reversed ? "_reverse" : "");
    const auto body =
        body_with<Cell>([&](Symbol h) { return project(concatenate("_hh", suffix), h); });
    return scan_symbols(body, own, project(concatenate("_ih", suffix), x), sizes.time(), reversed);
  }
};

}  // namespace detail

namespace nn {

/// PyTorch's GRU over `x`, which is [time, batch, features] or [time, features]. An optional `h`
/// replaces zeros as the first state. Declares `N.weight_ih_l0` and the rest.
template <Name N, int Hidden, Recurrent Options = Recurrent{}, detail::TypedExpression X>
constexpr auto gru(const X& x, const detail::TypedExpression auto&... h) {
  using namespace detail;
  const auto [output, last] =
      recur<Recurrence<N, GruCell, Hidden, Options, OutputTypeOf<X>>, 1>(x, h...);
  return GruResult{output, std::get<0>(last)};
}

/// PyTorch's LSTM, likewise. Its optional first states are h and c.
template <Name N, int Hidden, Recurrent Options = Recurrent{}, detail::TypedExpression X>
constexpr auto lstm(const X& x, const detail::TypedExpression auto&... h_and_c) {
  using namespace detail;
  const auto [output, last] =
      recur<Recurrence<N, LstmCell, Hidden, Options, OutputTypeOf<X>>, 2>(x, h_and_c...);
  return LstmResult{output, std::get<0>(last), std::get<1>(last)};
}

/// `gru` over Symbols, with sizes chosen at run time. Its parameters are declared in their graph.
auto gru(std::string_view name, int hidden, const Recurrent& options, std::same_as<Symbol> auto x,
         std::same_as<Symbol> auto... h) {
  using namespace detail;
  const auto [output, last] =
      SymbolRecurrence<GruCell, decltype(x)>(name, hidden, options, x).template run<1>(h...);
  return GruResult{output, std::get<0>(last)};
}

auto lstm(std::string_view name, int hidden, const Recurrent& options, std::same_as<Symbol> auto x,
          std::same_as<Symbol> auto... h_and_c) {
  using namespace detail;
  const auto [output, last] =
      SymbolRecurrence<LstmCell, decltype(x)>(name, hidden, options, x).template run<2>(h_and_c...);
  return LstmResult{output, std::get<0>(last), std::get<1>(last)};
}

}  // namespace nn
}  // namespace tenon
