#pragma once

#include <boost/hana/tuple.hpp>
#include <boost/hana/unpack.hpp>
#include <vector>

#include <tenon/ops/activation.hpp>
#include <tenon/ops/reduce.hpp>
#include <tenon/ops/with_gradients.hpp>
#include <tenon/optim/step.hpp>

// Clipping gives a loss of the same value and other gradients, so any optimiser can take it.
namespace TENON_NAMESPACE {
namespace detail {

template <class Parameter, class Tuple>
inline constexpr bool is_among = false;
template <class Parameter, class... Each>
inline constexpr bool is_among<Parameter, boost::hana::tuple<Each...>> =
    ((Parameter::name().view() == Each::name().view()) || ...);

/// `change(g, p)`, for which an optimiser can still tell whether g is a gradient at all.
constexpr auto changed(const auto& g, const auto& p, const auto& change) {
  return if_gradient(g, change(g, p), g);
}

/// `loss` in training mode, with the gradient g of each p among `Chosen` made `change(g, p)`.
template <TypedExpression Loss, class Chosen>
constexpr auto change_gradients(const Loss& loss, const Chosen& /*chosen*/, const auto& change) {
  const auto objective = training(loss);
  const auto gradient = [&]<class Parameter>(const Parameter& p) {
    if constexpr (is_among<Parameter, Chosen>) {
      return stop_gradient(changed(grad(objective, p), p, change));
    } else {
      return stop_gradient(grad(objective, p));
    }
  };
  return boost::hana::unpack(parameters(loss), [&](const auto&... p) {
    return emit<ops::WithGradients>(stop_gradient(objective), p..., gradient(p)...);
  });
}

Symbol change_gradients(Symbol loss, const std::vector<Symbol>& chosen, const auto& change) {
  HashMap is_chosen;
  for (const Symbol p : chosen) {
    const Hash name = name_of_trained(p).hash();
    if (is_chosen.find(name) == none) is_chosen.insert(name, 0);
  }
  const std::vector<Symbol> all = parameters(loss);
  const Symbol objective = training(loss);
  std::vector<Symbol> operands{stop_gradient(objective)};
  operands.insert(operands.end(), all.begin(), all.end());
  for (const Symbol p : all) {
    const Symbol g = grad(objective, p);
    const bool changes = is_chosen.find(name_of_trained(p).hash()) != none;
    operands.push_back(stop_gradient(changes ? changed(g, p, change) : g));
  }
  return emit_all<ops::WithGradients>(operands);
}

/// `start`, plus `term(p)` for each of the parameters.
template <class... Parameters>
constexpr auto sum_over(const boost::hana::tuple<Parameters...>& /*parameters*/, const auto& start,
                        [[maybe_unused]] const auto& term) {
  return (start + ... + term(Parameters{}));
}

Symbol sum_over(const std::vector<Symbol>& parameters, Symbol start, const auto& term) {
  for (const Symbol p : parameters) start = start + term(p);
  return start;
}

}  // namespace detail

namespace optim {

/// The L2 norm of the training gradients of all of `chosen`, taken as one vector.
template <TensorExpression Loss, class Chosen = detail::AllParameters>
constexpr auto grad_norm(const Loss& loss, const Chosen& chosen = {}) {
  const auto each = detail::chosen_for(loss, chosen);
  const auto tag = detail::element_tag(loss);
  const auto objective = training(loss);
  return sqrt(detail::sum_over(each, detail::scalar_of<0>(tag), [&](const auto& p) {
    return detail::as_element(sum(square(grad(objective, p))), tag);
  }));
}

/// `loss`, with the gradients of `chosen` scaled down together if their norm is above `max_norm`.
/// The result has gradients for `parameters(loss)`, which count as constants. Any other is an
/// error.
template <TensorExpression Loss, class Chosen = detail::AllParameters>
constexpr auto clip_grad_norm(const Loss& loss, const detail::Operand auto& max_norm,
                              const Chosen& chosen = {}) {
  const auto each = detail::chosen_for(loss, chosen);
  const auto limit = detail::limit_as(max_norm, detail::element_tag(loss));
  const auto scale = minimum(limit / (grad_norm(loss, each) + constant<1e-6>), constant<1>);
  return detail::change_gradients(loss, each, [&](const auto& g, const auto& /*p*/) {
    return g * detail::as_element(scale, detail::element_tag(g));
  });
}

/// Like clip_grad_norm, with each element of those gradients held within `max_value` of 0.
template <TensorExpression Loss, class Chosen = detail::AllParameters>
constexpr auto clip_grad_value(const Loss& loss, const detail::Operand auto& max_value,
                               const Chosen& chosen = {}) {
  return detail::change_gradients(
      loss, detail::chosen_for(loss, chosen), [&](const auto& g, const auto& /*p*/) {
        const auto limit = detail::limit_as(max_value, detail::element_tag(g));
        return clamp(g, -limit, limit);
      });
}

}  // namespace optim
}  // namespace TENON_NAMESPACE
