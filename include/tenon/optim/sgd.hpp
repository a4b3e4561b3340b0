#pragma once

#include <tenon/optim/step.hpp>

namespace TENON_NAMESPACE {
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

/// The function from a parameter and its gradient to its next value.
template <Name N, optim::Sgd Options>
constexpr auto sgd_rule(const auto& loss_tag) {
  static_assert(Options.lr >= 0 && Options.momentum >= 0 && Options.weight_decay >= 0,
                "tenon: sgd: lr, momentum and weight_decay cannot be negative");
  static_assert(!Options.nesterov || Options.momentum > 0, "tenon: sgd: nesterov needs momentum");

  return [loss_tag](const auto& p, const auto& gradient) {
    const auto tag = element_tag(p);
    const auto rate = as_element(hyperparameter<N + ".lr", Options.lr>(loss_tag), tag);
    const auto g = with_decay<N, Options.weight_decay>(gradient, p, loss_tag);
    if constexpr (Options.momentum == 0) {
      return p - rate * g;
    } else {
      const auto momentum =
          as_element(hyperparameter<N + ".momentum", Options.momentum>(loss_tag), tag);
      const auto old = slot<N + ".momentum_buffer.">(p);
      const auto velocity = update(gradient, old, momentum * old + g);
      if constexpr (Options.nesterov) {
        return p - rate * (g + momentum * velocity);
      } else {
        return p - rate * velocity;
      }
    }
  };
}

}  // namespace detail

namespace optim {

/// One step of gradient descent on `trained`, yielding the loss from before it.
template <Name N = "sgd", Sgd Options = Sgd{}, TensorExpression Loss,
          class Trained = detail::AllParameters>
constexpr auto sgd(const Loss& loss, const Trained& trained = {}) {
  using namespace detail;
  const auto chosen = trained_by(loss, trained);
  const auto rule = sgd_rule<N, Options>(element_tag(loss));
  const auto objective = training(loss);
  return with_each(objective, chosen, descent(objective, rule));
}

/// `sgd` with options, under its default name.
template <Sgd Options>
constexpr auto sgd(const TensorExpression auto& loss, const auto&... trained) {
  return sgd<"sgd", Options>(loss, trained...);
}

}  // namespace optim
}  // namespace TENON_NAMESPACE
