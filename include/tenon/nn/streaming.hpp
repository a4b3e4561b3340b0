#pragma once

#include <concepts>
#include <string_view>

#include <tenon/nn/convolution.hpp>
#include <tenon/nn/recurrent.hpp>
#include <tenon/ops/directives.hpp>

// Layers that take a signal a block at a time, and keep what they need of its past in `state`.
// Each declares the parameters of the layer that it streams, and gives that layer's results however
// the signal is cut.
namespace tenon {
namespace detail {

/// The rule that these layers break as a stream, or an empty text.
constexpr Text stream_fault(const RecurrentStack& sizes) {
  if (!sizes.fault().empty()) return sizes.fault();
  if (sizes.options.bidirectional) return sizes.complaint("a stream cannot be bidirectional");
  if (sizes.state_type().shape.bound() == 0) return {};
  return sizes.complaint("a stream's batch must be of static length");
}

template <class Layers>
struct StreamRule {
  static constexpr bool ok = stream_fault(Layers::sizes).empty();
  static constexpr Verdict verdict{stream_fault(Layers::sizes)};
};

/// What a stream keeps of its past.
template <Name N, class T, auto... Dims>
constexpr auto memory_of(TensorType<T, Dims...> /*type*/) {
  return state<N, T, Dims...>;
}

Symbol memory_of(const auto& layers, std::string_view name) {
  layers.require(stream_fault(layers.sizes));
  return layers.scope.declare(Role::state, name, layers.sizes.state_type().shape);
}

template <int Kernel, nn::Conv Options, class Type>
struct CausalRule {
  static constexpr Shape shape = Type::info.shape;
  static constexpr int history = (Kernel - 1) * Options.dilation.values[0];
  static constexpr std::string_view fault =
      shape.rank < 2 || shape.without(1 << (shape.rank - 1)).bound() != 0
          ? "the input must be [batch, channels, time], with only time of run-time length"
      : Options.stride.values[0] != 1 || Options.padding.values[0] != 0 ||
              Options.padding.values[1] != 0
          ? "it takes no stride and no padding"
          : "";
  static constexpr bool ok = fault.empty();
  static constexpr Verdict verdict{concatenate("streaming_conv1d: ", fault, "; got ", Type::info)};
  static constexpr TensorInfo history_type = [] {
    TensorInfo type = Type::info;
    if (ok) type.shape[shape.rank - 1] = history;
    return type;
  }();
};

}  // namespace detail

namespace nn {

/// The output of `gru`, which goes on from the state `N.h`.
template <Name N, int Hidden, Recurrent Options = Recurrent{}, detail::TypedExpression X>
constexpr auto streaming_gru([[maybe_unused]] const X& x) {
  using namespace detail;
  using Layers = Recurrence<N, GruCell, Hidden, Options, OutputTypeOf<X>>;
  if constexpr (!passes<StreamRule<Layers>, X>()) {
    return Rejected{};
  } else {
    constexpr auto h = memory_of<N / "h">(TensorTypeOf<Layers::state_type>{});
    const auto block = gru<N, Hidden, Options>(x, h);
    return with_updates(block.output, assign(h, block.h));
  }
}

/// The output of `lstm`, which goes on from the states `N.h` and `N.c`.
template <Name N, int Hidden, Recurrent Options = Recurrent{}, detail::TypedExpression X>
constexpr auto streaming_lstm([[maybe_unused]] const X& x) {
  using namespace detail;
  using Layers = Recurrence<N, LstmCell, Hidden, Options, OutputTypeOf<X>>;
  if constexpr (!passes<StreamRule<Layers>, X>()) {
    return Rejected{};
  } else {
    constexpr auto h = memory_of<N / "h">(TensorTypeOf<Layers::state_type>{});
    constexpr auto c = memory_of<N / "c">(TensorTypeOf<Layers::state_type>{});
    const auto block = lstm<N, Hidden, Options>(x, h, c);
    return with_updates(block.output, assign(h, block.h), assign(c, block.c));
  }
}

/// Those two over a Symbol, with sizes chosen at run time.
template <std::same_as<Symbol> X>
Symbol streaming_gru(std::string_view name, int hidden, const Recurrent& options, X x) {
  using namespace detail;
  const Symbol h = memory_of(SymbolRecurrence<GruCell, X>(name, hidden, options, x), "h");
  const auto block = gru(name, hidden, options, x, h);
  return with_updates(block.output, assign(h, block.h));
}

template <std::same_as<Symbol> X>
Symbol streaming_lstm(std::string_view name, int hidden, const Recurrent& options, X x) {
  using namespace detail;
  const SymbolRecurrence<LstmCell, X> layers(name, hidden, options, x);
  const Symbol h = memory_of(layers, "h");
  const Symbol c = memory_of(layers, "c");
  const auto block = lstm(name, hidden, options, x, h, c);
  return with_updates(block.output, assign(h, block.h), assign(c, block.c));
}

/// A causal `conv1d`: one whose input is padded on the left with (Kernel - 1) * dilation zeros. The
/// state `N.history` holds that many of the latest samples.
template <Name N, int Out, int Kernel, Conv Options = Conv{}, detail::TypedExpression X>
constexpr auto streaming_conv1d([[maybe_unused]] const X& x) {
  using namespace detail;
  using Rule = CausalRule<Kernel, Options, OutputTypeOf<X>>;
  if constexpr (!passes<Rule, X>()) {
    return Rejected{};
  } else if constexpr (Rule::history <= 0) {
    return conv1d<N, Out, Kernel, Options>(x);
  } else {
    constexpr auto history = memory_of<N / "history">(TensorTypeOf<Rule::history_type>{});
    const auto joined = concat<-1>(history, x);
    return with_updates(conv1d<N, Out, Kernel, Options>(joined),
                        assign(history, slice<-1, -Rule::history>(joined)));
  }
}

}  // namespace nn
}  // namespace tenon
