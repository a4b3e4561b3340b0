#pragma once

#include <string_view>

#include <tenon/optim/step.hpp>

// Estimates the spectral norm of a linear map, given as a function of a tensor. The direction that
// the map stretches most is kept in a state, so the estimate improves from each step to the next.
namespace TENON_NAMESPACE::detail {

template <Name N, class T, auto... Dims>
inline constexpr auto leading_direction =
    state<"power_iteration." + N, T, Dims..., init::normal(0, 1)>;

/// The same, in the graph of `weight`, and named by `prefix` and that weight.
inline Symbol leading_direction_for(std::string_view prefix, Symbol weight, const Shape& shape) {
  return leaf(weight.builder(), Role::state,
              concatenate("power_iteration.", prefix, name_of_trained(weight)),
              {weight.element_type(), shape}, init::normal(0, 1));
}

template <int Iterations>
constexpr auto power_iterate(const auto& map, const auto& v) {
  // Up to a factor, this gradient is the map's transpose applied to map(v).
  const auto stretched = grad(sum(square(map(v))), v);
  const auto length = sqrt(sum(square(stretched)));
  // A map that is zero for now must not erase the direction for good.
  const auto next = stop_gradient(where(length > constant<0>, stretched / length, v));
  if constexpr (Iterations > 1) {
    return power_iterate<Iterations - 1>(map, next);
  } else {
    return next;
  }
}

/// Never above the true value. `direction` advances in training mode only.
template <int Iterations>
constexpr auto squared_spectral_norm(const auto& map, const auto& direction) {
  static_assert(Iterations > 0, "tenon: power iteration needs at least one iteration");
  const auto v = power_iterate<Iterations>(map, direction);
  return sum(square(map(if_training(assign(direction, v), v))));
}

}  // namespace TENON_NAMESPACE::detail
