#pragma once

#include <tenon/ops/optimizer.hpp>
#include <tenon/optim/step.hpp>

namespace TENON_NAMESPACE {
namespace detail {

/// Each number is the first value of the variable `N.<its name>`. A weight decay of 0 is left out
/// of the step and has no variable.
template <bool Decoupled>
struct AdamOptions {
  static constexpr bool decoupled = Decoupled;

  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = Decoupled ? 1e-2 : 0;
  bool amsgrad = false;
};

/// With AMSGrad, the highest that `v` has been.
template <Name N, bool AmsGrad>
constexpr auto peak_of(const auto& v, [[maybe_unused]] const auto& p,
                       [[maybe_unused]] const auto& gradient) {
  if constexpr (AmsGrad) {
    const auto highest = slot<N + ".max_exp_avg_sq.">(p);
    return update(gradient, highest, maximum(highest, v));
  } else {
    return v;
  }
}

/// `p` after decoupled weight decay, unless `Decay` is 0.
template <Name N, double Decay>
constexpr auto shrunk(const auto& p, [[maybe_unused]] const auto& rate) {
  if constexpr (Decay == 0) {
    return p;
  } else {
    const auto decay = hyperparameter<N + ".weight_decay", Decay>(element_tag(rate));
    return p * as_element(constant<1> - rate * decay, element_tag(p));
  }
}

/// The function from a parameter and its gradient to its next value.
template <Name N, auto Options>
constexpr auto adam_rule(const auto& loss_tag) {
  static_assert(Options.lr >= 0 && Options.eps >= 0 && Options.weight_decay >= 0,
                "tenon: adam: lr, eps and weight_decay cannot be negative");
  static_assert(Options.beta1 >= 0 && Options.beta1 < 1 && Options.beta2 >= 0 && Options.beta2 < 1,
                "tenon: adam: beta1 and beta2 must be in [0, 1)");

  const auto rate = hyperparameter<N + ".lr", Options.lr>(loss_tag);
  const auto beta1 = hyperparameter<N + ".beta1", Options.beta1>(loss_tag);
  const auto beta2 = hyperparameter<N + ".beta2", Options.beta2>(loss_tag);
  const auto epsilon = hyperparameter<N + ".eps", Options.eps>(loss_tag);
  const auto log_beta1 = log(beta1);
  const auto log_beta2 = log(beta2);

  return [=](const auto& p, const auto& gradient) {
    constexpr double coupled = Options.decoupled ? 0 : Options.weight_decay;
    constexpr double decoupled = Options.decoupled ? Options.weight_decay : 0;
    const auto g = with_decay<N, coupled>(gradient, p, loss_tag);
    const auto steps = count_slot<N + ".step.">(p);
    const auto old_m = slot<N + ".exp_avg.">(p);
    const auto old_v = slot<N + ".exp_avg_sq.">(p);
    const auto m = update(gradient, old_m, emit<ops::MovingAverage>(old_m, g, beta1));
    const auto v = peak_of<N, bool(Options.amsgrad)>(
        update(gradient, old_v, emit<ops::MovingAverage>(old_v, g * g, beta2)), p, gradient);
    return shrunk<N, decoupled>(p, rate) -
           emit<ops::AdamDecrement>(m, v, steps, rate, log_beta1, log_beta2, epsilon);
  };
}

/// Each parameter counts the steps that it has taken part in, and `N.step` counts them all.
///
/// Scalar work shares kernels, which must not come between a gradient and the update that fuses
/// with it. So the total is counted before the backward pass, where the scalars that all updates
/// read can join it, and the parameters' counts after the last update.
template <Name N, auto Options>
constexpr auto adam_step(const auto& loss, const auto& trained) {
  const auto chosen = trained_by(loss, trained);
  const auto tag = element_tag(loss);
  const auto objective = training(loss);
  const auto total = counter<N + ".step">(tag);
  const auto counted = with_updates(objective, assign(total, total + constant<1>));
  const auto rule = adam_rule<N, Options>(tag);
  const auto count = [&](const auto& p) {
    const auto steps = count_slot<N + ".step.">(p);
    return update(grad(objective, p), steps, steps + constant<1>);
  };
  return with_each(counted, chosen, descent(objective, rule),
                   [&] { return with_each(total, chosen, count); });
}

}  // namespace detail

namespace optim {

using Adam = detail::AdamOptions<false>;
using AdamW = detail::AdamOptions<true>;

/// One step of Adam on `trained`, yielding the loss from before it. Weight decay is added to the
/// gradient.
template <Name N = "adam", Adam Options = Adam{}, TensorExpression Loss,
          class Trained = detail::AllParameters>
constexpr auto adam(const Loss& loss, const Trained& trained = {}) {
  return detail::adam_step<N, Options>(loss, trained);
}

/// `adam` with options, under its default name.
template <Adam Options>
constexpr auto adam(const TensorExpression auto& loss, const auto&... trained) {
  return adam<"adam", Options>(loss, trained...);
}

/// Like adam, but weight decay shrinks the parameters by `lr * weight_decay`, apart from the
/// gradient and its averages.
template <Name N = "adamw", AdamW Options = AdamW{}, TensorExpression Loss,
          class Trained = detail::AllParameters>
constexpr auto adamw(const Loss& loss, const Trained& trained = {}) {
  return detail::adam_step<N, Options>(loss, trained);
}

/// `adamw` with options, under its default name.
template <AdamW Options>
constexpr auto adamw(const TensorExpression auto& loss, const auto&... trained) {
  return adamw<"adamw", Options>(loss, trained...);
}

}  // namespace optim
}  // namespace TENON_NAMESPACE
