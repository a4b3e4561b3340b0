#pragma once

#include <boost/hana/tuple.hpp>
#include <boost/hana/unpack.hpp>

#include <tenon/expr/leaves.hpp>
#include <tenon/expr/parameters.hpp>
#include <tenon/ops/directives.hpp>

// What optimisers share. Like them, it is written with Tenon's public functions.
namespace tenon::detail {

/// A variable that a step reads and `ws.set` changes. As state that no plan writes, it is left out
/// of saved weights and kept by reset().
template <Name N, class T, double Default>
inline constexpr auto hyperparameter = state<N, T, init::constant(Default)>;

/// State of a parameter's type, starting at zero.
template <Name N, class T, auto... Dims>
constexpr auto state_like(TensorType<T, Dims...> /*type*/) {
  return state<N, T, Dims...>;
}

/// What an optimiser keeps for one parameter: the state `Prefix` + its name.
template <Name Prefix, class Parameter>
inline constexpr auto slot = state_like<Prefix + Parameter::name()>(Parameter::output_type());

template <class T>
constexpr auto as_element(const auto& x) {
  if constexpr (std::same_as<T, typename std::remove_cvref_t<decltype(x)>::value_type>) {
    return x;
  } else {
    return cast<T>(x);
  }
}

/// A limit, given as a number or as a tensor of rank 0, for use beside tensors of `T`.
template <class T, Operand Limit>
constexpr auto limit_as(const Limit& limit) {
  if constexpr (TensorExpression<Limit>) {
    static_assert(Limit::rank() == 0, "tenon: a limit must be a number, or a tensor of rank 0");
    return as_element<T>(limit);
  } else {
    if (!(number_in(limit) > 0)) fail<GraphError>("a limit must be positive");
    return ones<T> * limit;
  }
}

template <class E>
using ParametersOf = decltype(parameters(E{}));

/// The gradient `g` of `p`, plus that of an L2 penalty unless `Decay` is 0.
template <Name N, class T, double Decay, class Parameter>
constexpr auto with_decay(const auto& g, [[maybe_unused]] const Parameter& p) {
  if constexpr (Decay == 0) {
    return g;
  } else {
    using P = typename Parameter::value_type;
    return g + as_element<P>(hyperparameter<N + ".weight_decay", T, Decay>) * p;
  }
}

/// Yields the loss, and gives each parameter p with gradient g the value `Rule::next(p, g)`.
template <class Rule, class Loss, VariableLeaf... Parameters>
constexpr auto descend(const Loss& loss, const boost::hana::tuple<Parameters...>& /*trained*/) {
  static_assert(sizeof...(Parameters) > 0 || any_rejected<Loss>,
                "tenon: the loss has no parameters to train");
  const auto objective = training(loss);
  return with_updates(
      objective, assign(Parameters{}, Rule::next(Parameters{}, grad(objective, Parameters{})))...);
}

}  // namespace tenon::detail
