#pragma once

#include <concepts>
#include <string_view>

#include <tenon/nn/convolution.hpp>
#include <tenon/nn/recurrent.hpp>
#include <tenon/ops/directives.hpp>

// Layers that take a signal a block at a time, and keep what they need of its past in `state`.
// Each declares the parameters of the layer that it streams, and gives that layer's results however
// the signal is cut.
namespace TENON_NAMESPACE {
namespace detail {

template <class Cell>
struct StreamingRecurrentLayer {
  using Block = RecurrentLayer<Cell>;

  static constexpr Text fault(int hidden, const nn::Recurrent& options, const TensorInfo& x) {
    if (Text of_block = Block::fault(hidden, options, x); !of_block.empty()) return of_block;
    if (options.bidirectional)
      return input_fault(Cell::name, "a stream cannot be bidirectional", x);
    if (Block::sizes_of(hidden, options, x).state_type().shape.is_static()) return {};
    return input_fault(Cell::name, "a stream's batch must be of static length", x);
  }

  template <Name Inner>
  static constexpr VariableSpec memory(int hidden, const nn::Recurrent& options,
                                       const TensorInfo& x) {
    return {Role::state, Inner, Block::sizes_of(hidden, options, x).state_type()};
  }

  static constexpr auto forward(auto scope, auto hidden, auto options, const auto& x) {
    const auto h = declare_in<memory<"h">>(scope, hidden, options, x);
    if constexpr (Cell::state_count == 1) {
      const auto block = Block::forward(scope, hidden, options, x, h);
      return with_updates(block.output, assign(h, block.h));
    } else {
      const auto c = declare_in<memory<"c">>(scope, hidden, options, x);
      const auto block = Block::forward(scope, hidden, options, x, h, c);
      return with_updates(block.output, assign(h, block.h), assign(c, block.c));
    }
  }
};

template <int Out, int Kernel, nn::Conv Options>
struct StreamingConvolutionLayer {
  using Block = ConvolutionLayer<1, Out, nn::PerAxis(Kernel), Options>;
  static constexpr int past_samples = (Kernel - 1) * Options.dilation.values[0];

  static constexpr Text fault(const TensorInfo& x) {
    constexpr std::string_view layer = "streaming_conv1d";
    if (x.shape.rank < 2 || !x.shape.without(1 << (x.shape.rank - 1)).is_static()) {
      return input_fault(
          layer, "the input must be [batch, channels, time], with only time of run-time length", x);
    }
    if (Options.stride.values[0] != 1 || Options.padding.values[0] != 0 ||
        Options.padding.values[1] != 0) {
      return input_fault(layer, "it takes no stride and no padding", x);
    }
    return Block::fault(x);
  }

  static constexpr VariableSpec history(TensorInfo x) {
    x.shape[x.shape.rank - 1] = past_samples;
    return {Role::state, "history", x};
  }

  static constexpr auto forward(auto scope, const auto& x) {
    if constexpr (past_samples <= 0) {
      return Block::forward(scope, x);
    } else {
      const auto past = declare_in<history>(scope, x);
      const auto joined = concat<-1>(past, x);
      const auto y = Block::forward(scope, joined);
      return with_updates(y, assign(past, slice<-1, -past_samples>(joined)));
    }
  }
};

}  // namespace detail

namespace nn {

/// The output of `gru`, which goes on from the state `N.h`.
template <Name N, int Hidden, Recurrent Options = Recurrent{}>
constexpr auto streaming_gru(const TensorExpression auto& x) {
  using namespace detail;
  return apply_layer<N, StreamingRecurrentLayer<GruCell>>(Static<Hidden>{}, Static<Options>{}, x);
}

/// The output of `lstm`, which goes on from the states `N.h` and `N.c`.
template <Name N, int Hidden, Recurrent Options = Recurrent{}>
constexpr auto streaming_lstm(const TensorExpression auto& x) {
  using namespace detail;
  return apply_layer<N, StreamingRecurrentLayer<LstmCell>>(Static<Hidden>{}, Static<Options>{}, x);
}

/// A streaming GRU over a Symbol, with its name, size and options chosen at run time.
template <std::same_as<Symbol> X>
Symbol streaming_gru(std::string_view name, int hidden, const Recurrent& options, X x) {
  using namespace detail;
  return add_layer<StreamingRecurrentLayer<GruCell>>(name, hidden, options, x);
}

/// A streaming LSTM over a Symbol, with its name, size and options chosen at run time.
template <std::same_as<Symbol> X>
Symbol streaming_lstm(std::string_view name, int hidden, const Recurrent& options, X x) {
  using namespace detail;
  return add_layer<StreamingRecurrentLayer<LstmCell>>(name, hidden, options, x);
}

/// A causal `conv1d`: one whose input is padded on the left with (Kernel - 1) * dilation zeros. The
/// state `N.history` holds that many of the latest samples.
template <Name N, int Out, int Kernel, Conv Options = Conv{}>
constexpr auto streaming_conv1d(const TensorExpression auto& x) {
  return detail::apply_layer<N, detail::StreamingConvolutionLayer<Out, Kernel, Options>>(x);
}

}  // namespace nn
}  // namespace TENON_NAMESPACE
