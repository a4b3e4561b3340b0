#pragma once

#include <concepts>
#include <string_view>
#include <tuple>

#include <tenon/nn/recurrent.hpp>

// One step of a recurrent layer, for a loop that is the caller's own.
namespace TENON_NAMESPACE {
namespace nn {

struct RecurrentCell {
  bool bias = true;
};

template <class H, class C>
struct LstmCellResult {
  H h;
  C c;
};

}  // namespace nn

namespace detail {

template <class Cell>
struct CellLayer : RecurrentLayer<Cell> {
  using Base = RecurrentLayer<Cell>;

  static constexpr RecurrentStack sizes_of(int hidden, nn::RecurrentCell options,
                                           const TensorInfo& x) {
    return {Cell::gates, hidden, {.bias = options.bias}, x, true};
  }

  static constexpr Text fault(int hidden, nn::RecurrentCell options, const TensorInfo& x,
                              const auto&... states) {
    constexpr auto layer = Cell::name + "_cell";
    if (hidden < 1) return input_fault(layer, "the hidden size must be positive", x);
    if (x.shape.rank > 2 || !can_size_by(x, x.shape.rank - 1)) {
      return input_fault(
          layer, "the input must be floating, with an optional batch and static features", x);
    }
    return Base::states_fault(sizes_of(hidden, options, x), states...);
  }

  static constexpr auto forward(auto scope, auto hidden, auto options, const auto& x,
                                const auto&... given) {
    const auto sizes = compute<sizes_of>(hidden, options, x);
    const auto states = Base::first_states(scope, sizes, given...);
    const auto from_input = Base::template project<"_ih">(scope, sizes, Static<0>{}, x);
    const auto from_h =
        Base::template project<"_hh">(scope, sizes, Static<0>{}, std::get<0>(states));
    const auto next = Cell::step(states, from_input, from_h);
    if constexpr (Cell::state_count == 1) {
      return std::get<0>(next);
    } else {
      return nn::LstmCellResult{std::get<0>(next), std::get<1>(next)};
    }
  }
};

}  // namespace detail

namespace nn {

/// PyTorch's GRUCell: the next h, from `x` [batch, features] or [features] and an optional `h`,
/// which replaces zeros. Declares `N.weight_ih`, `N.weight_hh`, `N.bias_ih` and `N.bias_hh`.
template <Name N, int Hidden, RecurrentCell Options = RecurrentCell{}>
constexpr auto gru_cell(const TensorExpression auto& x, const TensorExpression auto&... h) {
  using namespace detail;
  return apply_layer<N, CellLayer<GruCell>>(Static<Hidden>{}, Static<Options>{}, x, h...);
}

/// PyTorch's LSTMCell: the next h and c, likewise.
template <Name N, int Hidden, RecurrentCell Options = RecurrentCell{}>
constexpr auto lstm_cell(const TensorExpression auto& x, const TensorExpression auto&... h_and_c) {
  using namespace detail;
  return apply_layer<N, CellLayer<LstmCell>, LstmCellResult<Rejected, Rejected>>(
      Static<Hidden>{}, Static<Options>{}, x, h_and_c...);
}

/// A GRU cell over Symbols, with its name, size and options chosen at run time.
auto gru_cell(std::string_view name, int hidden, const RecurrentCell& options,
              std::same_as<Symbol> auto x, std::same_as<Symbol> auto... h) {
  using namespace detail;
  return add_layer<CellLayer<GruCell>>(name, hidden, options, x, h...);
}

/// An LSTM cell over Symbols, with its name, size and options chosen at run time.
auto lstm_cell(std::string_view name, int hidden, const RecurrentCell& options,
               std::same_as<Symbol> auto x, std::same_as<Symbol> auto... h_and_c) {
  using namespace detail;
  return add_layer<CellLayer<LstmCell>>(name, hidden, options, x, h_and_c...);
}

}  // namespace nn
}  // namespace TENON_NAMESPACE
