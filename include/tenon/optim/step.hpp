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

template <class T>
constexpr auto as_element(const auto& x) {
  if constexpr (std::same_as<T, typename std::remove_cvref_t<decltype(x)>::value_type>) {
    return x;
  } else {
    return cast<T>(x);
  }
}

}  // namespace tenon::detail
