#pragma once

#include <cstdint>

#include <tenon/optim/step.hpp>

namespace tenon {
namespace detail {

template <Name N, class T>
struct Adam {
  static constexpr auto rate = hyperparameter<N + ".lr", T, 1e-3>;
  static constexpr auto beta1 = hyperparameter<N + ".beta1", T, 0.9>;
  static constexpr auto beta2 = hyperparameter<N + ".beta2", T, 0.999>;
  static constexpr auto epsilon = hyperparameter<N + ".eps", T, 1e-8>;
  static constexpr auto steps = state<N + ".step", std::int64_t>;

  // 1 - beta^t, in a form that does not cancel when beta is close to 1.
  static constexpr auto t = cast<T>(assign(steps, steps + constant<1>));
  static constexpr auto step_size = rate / -expm1(t * log(beta1));
  static constexpr auto correction = rsqrt(-expm1(t * log(beta2)));

  template <class Parameter>
  static constexpr auto update(const Parameter& p, const auto& objective) {
    using P = typename Parameter::value_type;
    constexpr auto mean = state_like<N + ".exp_avg." + Parameter::name()>(Parameter::output_type());
    constexpr auto power =
        state_like<N + ".exp_avg_sq." + Parameter::name()>(Parameter::output_type());
    const auto g = grad(objective, p);
    const auto m =
        assign(mean, as_element<P>(beta1) * mean + as_element<P>(constant<1> - beta1) * g);
    const auto v =
        assign(power, as_element<P>(beta2) * power + as_element<P>(constant<1> - beta2) * (g * g));
    return assign(p, p - as_element<P>(step_size) * m /
                             (sqrt(v) * as_element<P>(correction) + as_element<P>(epsilon)));
  }
};

}  // namespace detail

namespace optim {

/// One step of Adam on `trained`, yielding the loss from before it. The variables `N.lr`,
/// `N.beta1`, `N.beta2` and `N.eps` start at PyTorch's defaults.
template <Name N = "adam", detail::TypedExpression Loss, detail::VariableLeaf... Parameters>
constexpr auto adam(const Loss& loss, const boost::hana::tuple<Parameters...>& /*trained*/) {
  static_assert(sizeof...(Parameters) > 0 || detail::any_rejected<Loss>,
                "tenon: the loss has no parameters to train");
  const auto objective = training(loss);
  return with_updates(
      objective, detail::Adam<N, typename Loss::value_type>::update(Parameters{}, objective)...);
}

template <Name N = "adam">
constexpr auto adam(const detail::TypedExpression auto& loss) {
  return adam<N>(loss, parameters(loss));
}

}  // namespace optim
}  // namespace tenon
