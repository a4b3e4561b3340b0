#pragma once

#include <tenon/optim/step.hpp>

namespace tenon {
namespace detail {

template <class Parameter>
constexpr auto sgd_update(const Parameter& p, const auto& objective, const auto& rate) {
  return assign(p, p - as_element<typename Parameter::value_type>(rate) * grad(objective, p));
}

}  // namespace detail

namespace optim {

/// One step of gradient descent on `trained`, yielding the loss from before it. The rate is the
/// variable `N.lr`, at first 0.001.
template <Name N = "sgd", detail::TypedExpression Loss, detail::VariableLeaf... Parameters>
constexpr auto sgd(const Loss& loss, const boost::hana::tuple<Parameters...>& /*trained*/) {
  static_assert(sizeof...(Parameters) > 0 || detail::any_rejected<Loss>,
                "tenon: the loss has no parameters to train");
  [[maybe_unused]] constexpr auto rate =
      detail::hyperparameter<N + ".lr", typename Loss::value_type, 1e-3>;
  const auto objective = training(loss);
  return with_updates(objective, detail::sgd_update(Parameters{}, objective, rate)...);
}

template <Name N = "sgd">
constexpr auto sgd(const detail::TypedExpression auto& loss) {
  return sgd<N>(loss, parameters(loss));
}

}  // namespace optim
}  // namespace tenon
