#pragma once

#include <tuple>
#include <utility>

#include <tenon/expr/scan.hpp>
#include <tenon/nn/channels.hpp>
#include <tenon/nn/linear.hpp>
#include <tenon/ops/window.hpp>

namespace tenon {
namespace nn {

struct Recurrent {
  int layers = 1;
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
    return std::tuple{sigmoid(o) * tanh(c), c};
  }
};

/// A stack of recurrent layers over an input of this type.
template <Name N, class Cell, int Hidden, nn::Recurrent Options, class Type>
struct Recurrence {
  static constexpr Shape shape = Type::info.shape;
  static constexpr int time = shape.rank == 3 && Options.batch_first ? 1 : 0;
  static constexpr int directions = Options.bidirectional ? 2 : 1;

  static constexpr std::string_view fault =
      Hidden < 1 || Options.layers < 1 ? "the hidden size and the layers must be positive"
      : !is_floating(Type::element_type()) || shape.rank < 2 || shape.rank > 3 ||
              !shape[shape.rank - 1].is_static()
          ? "the input must be floating, with axes for time, an optional batch, and static features"
          : "";
  static constexpr bool ok = fault.empty();
  static constexpr Verdict verdict =
      ok ? Verdict() : Verdict(concatenate(Cell::name, ": ", fault, "; got ", Type::info));

  /// The type of h and of c, for all layers.
  static constexpr TensorInfo state_type{
      Type::element_type(), shape.rank == 3
                                ? Shape::of({Options.layers * directions, shape[1 - time], Hidden})
                                : Shape::of({Options.layers * directions, Hidden})};

  /// The output at each step and the tuple of last states, given the tuple of first ones.
  template <int Layer = 0>
  static constexpr auto run(const auto& x, const auto& first, const auto&... lasts) {
    if constexpr (Layer == Options.layers) {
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
      constexpr int row = Layer * directions + (Way == ScanDirection::backward ? 1 : 0);
      return squeeze<0>(slice<0, row, row + 1>(all));
    });
    const auto body = [](const auto& states, const auto& from_input) {
      const auto from_h = project<"_hh" + suffix<Layer, Way>>(std::get<0>(states));
      const auto next = Cell::step(states, from_input, from_h);
      return std::pair{next, std::get<0>(next)};
    };
    return scan<time, Way>(body, own, project<"_ih" + suffix<Layer, Way>>(x));
  }
};

template <class Layers, class State>
struct FirstStateRule {
  static constexpr bool ok =
      !Layers::ok || State::info == Layers::state_type;  // one error at a time
  static constexpr Verdict verdict{concatenate("a recurrent layer's first state must be ",
                                               Layers::state_type, "; got ", State::info)};
};

template <class T, auto... Dims>
constexpr auto zeros_of(TensorType<T, Dims...> /*type*/) {
  return zeros<T, Dims...>;
}

/// Runs `Layers` from the `Count` states given, or with none from zeros.
template <class Layers, std::size_t Count, class X, class... States>
constexpr auto recur([[maybe_unused]] const X& x, [[maybe_unused]] const States&... first) {
  static_assert(sizeof...(States) == 0 || sizeof...(States) == Count,
                "tenon: give a GRU h or nothing, and an LSTM h and c or nothing");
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

}  // namespace nn
}  // namespace tenon
