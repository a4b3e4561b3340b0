#pragma once

#include <boost/hana/filter.hpp>
#include <boost/hana/integral_constant.hpp>
#include <boost/hana/tuple.hpp>

#include <tenon/ops/matmul.hpp>
#include <tenon/optim/power_iteration.hpp>

// Penalties to add to a loss.
namespace tenon {
namespace detail {

template <int Iterations, class Weight>
constexpr auto spectral_penalty(const Weight& weight) {
  static_assert(Weight::rank() >= 2, "tenon: spectral_decay: a weight has at least two axes");
  const auto matrix = reshape<int(Weight::shape()[0]), -1>(weight);
  constexpr auto direction =
      leading_direction<"decay." + Weight::name(), typename Weight::value_type,
                        int(decltype(matrix)::shape()[1])>;
  return squared_spectral_norm<Iterations>([&](const auto& v) { return matmul(matrix, v); },
                                           direction);
}

}  // namespace detail

namespace optim {

/// Those of `parameters<Scope>(expression)` that have two axes or more: no biases, and no gains.
template <Name Scope = "">
constexpr auto weights(const detail::TypedExpression auto& expression) {
  return boost::hana::filter(parameters<Scope>(expression), []<class Parameter>(const Parameter&) {
    return boost::hana::bool_c<(Parameter::rank() >= 2)>;
  });
}

/// The sum of the squares of all elements of a tuple of parameters.
template <detail::VariableLeaf... Weights>
constexpr auto weight_decay(const boost::hana::tuple<Weights...>& /*weights*/) {
  static_assert(sizeof...(Weights) > 0, "tenon: weight_decay: there are no weights");
  return (... + sum(square(Weights{})));
}

/// The sum of the squared spectral norms of a tuple of weights, each taken as a matrix with a row
/// for each output. Each training step improves the estimates by `Iterations` power iterations.
template <int Iterations = 1, detail::VariableLeaf... Weights>
constexpr auto spectral_decay(const boost::hana::tuple<Weights...>& /*weights*/) {
  static_assert(sizeof...(Weights) > 0, "tenon: spectral_decay: there are no weights");
  return (... + detail::spectral_penalty<Iterations>(Weights{}));
}

}  // namespace optim
}  // namespace tenon
