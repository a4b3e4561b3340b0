#pragma once

#include <boost/hana/filter.hpp>
#include <boost/hana/integral_constant.hpp>
#include <boost/hana/tuple.hpp>
#include <concepts>
#include <cstddef>
#include <string_view>
#include <vector>

#include <tenon/ops/matmul.hpp>
#include <tenon/optim/power_iteration.hpp>

// Penalties to add to a loss.
namespace TENON_NAMESPACE {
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

template <int Iterations>
Symbol spectral_penalty(Symbol weight) {
  const Symbol matrix = add_op<ops::Reshape>({{"shape", {weight.shape()[0], -1}}}, weight);
  return squared_spectral_norm<Iterations>(
      [&](const auto& v) { return matmul(matrix, v); },
      leading_direction_for("decay.", weight, Shape::of({matrix.shape()[1]})));
}

/// The sum of `penalty` over floating variables of at least `rank` axes, which are checked first.
Symbol total_penalty(std::string_view name, const std::vector<Symbol>& weights, int rank,
                     const auto& penalty) {
  if (weights.empty()) fail<GraphError>(concatenate(name, ": there are no weights"));
  for (const Symbol weight : weights) {
    const Text own = name_of_trained(weight);
    if (weight.rank() >= rank) continue;
    fail<GraphError>(concatenate(name, ": '", own, "' has fewer than ", rank, " axes"));
  }
  Symbol total = penalty(weights.front());
  for (std::size_t i = 1; i < weights.size(); ++i) total = total + penalty(weights[i]);
  return total;
}

}  // namespace detail

namespace optim {

/// The parameters under `Scope` that have two axes or more: no biases, and no gains.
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

/// A Symbol's parameters under `Scope` that have two axes or more.
template <Name Scope = "">
std::vector<Symbol> weights(Symbol value) {
  std::vector<Symbol> found = parameters<Scope>(value);
  std::erase_if(found, [](Symbol each) { return each.rank() < 2; });
  return found;
}

/// `weight_decay` over Symbols.
template <std::same_as<Symbol> S = Symbol>
Symbol weight_decay(const std::vector<S>& weights) {
  return detail::total_penalty("weight_decay", weights, 0, [](S w) { return sum(square(w)); });
}

/// `spectral_decay` over Symbols.
template <int Iterations = 1>
Symbol spectral_decay(const std::vector<Symbol>& weights) {
  return detail::total_penalty("spectral_decay", weights, 2,
                               [](Symbol w) { return detail::spectral_penalty<Iterations>(w); });
}

}  // namespace optim
}  // namespace TENON_NAMESPACE
