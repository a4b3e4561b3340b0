#pragma once

#include <cstdint>

#include <tenon/optim/step.hpp>

namespace tenon {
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

template <Name N, auto Options, class T>
struct AdamRule {
  static_assert(Options.lr >= 0 && Options.eps >= 0 && Options.weight_decay >= 0,
                "tenon: adam: lr, eps and weight_decay cannot be negative");
  static_assert(Options.beta1 >= 0 && Options.beta1 < 1 && Options.beta2 >= 0 && Options.beta2 < 1,
                "tenon: adam: beta1 and beta2 must be in [0, 1)");

  static constexpr double coupled_decay = Options.decoupled ? 0 : Options.weight_decay;

  static constexpr auto rate = hyperparameter<N + ".lr", T, Options.lr>;
  static constexpr auto beta1 = hyperparameter<N + ".beta1", T, Options.beta1>;
  static constexpr auto beta2 = hyperparameter<N + ".beta2", T, Options.beta2>;
  static constexpr auto epsilon = hyperparameter<N + ".eps", T, Options.eps>;
  static constexpr auto steps = state<N + ".step", std::int64_t>;

  // 1 - beta^t, in a form that does not cancel when beta is close to 1.
  static constexpr auto t = cast<T>(assign(steps, steps + constant<1>));
  static constexpr auto step_size = rate / -expm1(t * log(beta1));
  static constexpr auto correction = rsqrt(-expm1(t * log(beta2)));

  template <class Parameter>
  static constexpr auto next(const Parameter& p, const auto& gradient) {
    using P = typename Parameter::value_type;
    const auto g = with_decay<N, T, coupled_decay>(gradient, p);
    const auto m = average(slot<N + ".exp_avg.", Parameter>, beta1, g);
    const auto v = peak<Parameter>(average(slot<N + ".exp_avg_sq.", Parameter>, beta2, g * g));
    return shrunk(p) - as_element<P>(step_size) * m /
                           (sqrt(v) * as_element<P>(correction) + as_element<P>(epsilon));
  }

  template <class Average>
  static constexpr auto average(const Average& old, const auto& beta, const auto& sample) {
    using P = typename Average::value_type;
    return assign(old, as_element<P>(beta) * old + as_element<P>(constant<1> - beta) * sample);
  }

  template <class Parameter>
  static constexpr auto peak(const auto& v) {
    if constexpr (Options.amsgrad) {
      constexpr auto highest = slot<N + ".max_exp_avg_sq.", Parameter>;
      return assign(highest, maximum(highest, v));
    } else {
      return v;
    }
  }

  template <class Parameter>
  static constexpr auto shrunk(const Parameter& p) {
    if constexpr (Options.decoupled && Options.weight_decay != 0) {
      constexpr auto decay = hyperparameter<N + ".weight_decay", T, Options.weight_decay>;
      return p * as_element<typename Parameter::value_type>(constant<1> - rate * decay);
    } else {
      return p;
    }
  }
};

}  // namespace detail

namespace optim {

using Adam = detail::AdamOptions<false>;
using AdamW = detail::AdamOptions<true>;

/// One step of Adam on `trained`, yielding the loss from before it. Weight decay is added to the
/// gradient.
template <Name N = "adam", Adam Options = Adam{}, detail::TypedExpression Loss,
          class Trained = detail::ParametersOf<Loss>>
constexpr auto adam(const Loss& loss, const Trained& trained = {}) {
  return detail::descend<detail::AdamRule<N, Options, typename Loss::value_type>>(loss, trained);
}

template <Adam Options>
constexpr auto adam(const detail::TypedExpression auto& loss, const auto&... trained) {
  return adam<"adam", Options>(loss, trained...);
}

/// Like adam, but weight decay shrinks the parameters by `lr * weight_decay`, apart from the
/// gradient and its averages.
template <Name N = "adamw", AdamW Options = AdamW{}, detail::TypedExpression Loss,
          class Trained = detail::ParametersOf<Loss>>
constexpr auto adamw(const Loss& loss, const Trained& trained = {}) {
  return detail::descend<detail::AdamRule<N, Options, typename Loss::value_type>>(loss, trained);
}

template <AdamW Options>
constexpr auto adamw(const detail::TypedExpression auto& loss, const auto&... trained) {
  return adamw<"adamw", Options>(loss, trained...);
}

}  // namespace optim
}  // namespace tenon
