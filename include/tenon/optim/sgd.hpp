#pragma once

#include <tenon/optim/step.hpp>

namespace tenon {
namespace optim {

/// Each number is the first value of the variable `N.<its name>`. One that is 0 here is left out of
/// the step and has no variable, except for the rate.
struct Sgd {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

}  // namespace optim

namespace detail {

template <Name N, optim::Sgd Options, class T>
struct SgdRule {
  static_assert(Options.lr >= 0 && Options.momentum >= 0 && Options.weight_decay >= 0,
                "tenon: sgd: lr, momentum and weight_decay cannot be negative");
  static_assert(!Options.nesterov || Options.momentum > 0, "tenon: sgd: nesterov needs momentum");

  template <class Parameter>
  static constexpr auto next(const Parameter& p, const auto& g) {
    constexpr auto rate =
        as_element<typename Parameter::value_type>(hyperparameter<N + ".lr", T, Options.lr>);
    return p - rate * direction<Parameter>(with_decay<N, T, Options.weight_decay>(g, p));
  }

  template <class Parameter>
  static constexpr auto direction(const auto& g) {
    if constexpr (Options.momentum == 0) {
      return g;
    } else {
      constexpr auto momentum = as_element<typename Parameter::value_type>(
          hyperparameter<N + ".momentum", T, Options.momentum>);
      constexpr auto buffer = slot<N + ".momentum_buffer.", Parameter>;
      const auto velocity = assign(buffer, momentum * buffer + g);
      if constexpr (Options.nesterov) {
        return g + momentum * velocity;
      } else {
        return velocity;
      }
    }
  }
};

}  // namespace detail

namespace optim {

/// One step of gradient descent on `trained`, yielding the loss from before it.
template <Name N = "sgd", Sgd Options = Sgd{}, detail::TypedExpression Loss,
          class Trained = detail::ParametersOf<Loss>>
constexpr auto sgd(const Loss& loss, const Trained& trained = {}) {
  return detail::descend<detail::SgdRule<N, Options, typename Loss::value_type>>(loss, trained);
}

template <Sgd Options>
constexpr auto sgd(const detail::TypedExpression auto& loss, const auto&... trained) {
  return sgd<"sgd", Options>(loss, trained...);
}

}  // namespace optim
}  // namespace tenon
