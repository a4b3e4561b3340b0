#pragma once

#include <boost/hana/tuple.hpp>
#include <boost/hana/unpack.hpp>

#include <tenon/ops/with_gradients.hpp>
#include <tenon/optim/step.hpp>

// Clipping gives a loss of the same value and other gradients, so any optimiser can take it.
namespace tenon {
namespace detail {

template <class Parameter, class Tuple>
inline constexpr bool is_among = false;
template <class Parameter, class... Each>
inline constexpr bool is_among<Parameter, boost::hana::tuple<Each...>> =
    ((Parameter::name().view() == Each::name().view()) || ...);

/// `loss` in training mode, with the gradient g of each parameter among `Chosen` made `change(g)`.
template <class Chosen, class Loss>
constexpr auto change_gradients(const Loss& loss, const auto& change) {
  const auto objective = training(loss);
  const auto gradient = [&]<class Parameter>(const Parameter& p) {
    if constexpr (is_among<Parameter, Chosen>) {
      return stop_gradient(change(grad(objective, p)));
    } else {
      return stop_gradient(grad(objective, p));
    }
  };
  return boost::hana::unpack(parameters(loss), [&](const auto&... p) {
    return emit<ops::WithGradients>(stop_gradient(objective), p..., gradient(p)...);
  });
}

}  // namespace detail

namespace optim {

/// The L2 norm of the training gradients of all of `chosen`, taken as one vector.
template <detail::TypedExpression Loss, class Chosen = detail::ParametersOf<Loss>>
constexpr auto grad_norm(const Loss& loss, const Chosen& chosen = {}) {
  using T = typename Loss::value_type;
  const auto objective = training(loss);
  return boost::hana::unpack(chosen, [&](const auto&... p) {
    return sqrt((zeros<T> + ... + detail::as_element<T>(sum(square(grad(objective, p))))));
  });
}

/// `loss`, with the gradients of `chosen` scaled down together if their norm is above `max_norm`.
/// The result has gradients for `parameters(loss)` only, and they count as constants.
template <detail::TypedExpression Loss, class Chosen = detail::ParametersOf<Loss>>
constexpr auto clip_grad_norm(const Loss& loss, const detail::Operand auto& max_norm,
                              const Chosen& chosen = {}) {
  const auto limit = detail::limit_as<typename Loss::value_type>(max_norm);
  const auto scale = minimum(limit / (grad_norm(loss, chosen) + constant<1e-6>), constant<1>);
  return detail::change_gradients<Chosen>(loss, [&]<class G>(const G& g) {
    return g * detail::as_element<typename G::value_type>(scale);
  });
}

/// Like clip_grad_norm, with each element of those gradients held within `max_value` of 0.
template <detail::TypedExpression Loss, class Chosen = detail::ParametersOf<Loss>>
constexpr auto clip_grad_value(const Loss& loss, const detail::Operand auto& max_value,
                               const Chosen& /*chosen*/ = {}) {
  return detail::change_gradients<Chosen>(loss, [&]<class G>(const G& g) {
    const auto limit = detail::limit_as<typename G::value_type>(max_value);
    return clamp(g, -limit, limit);
  });
}

}  // namespace optim
}  // namespace tenon
