#pragma once

#include <tuple>

#include <tenon/nn/staging.hpp>
#include <tenon/ops/sequence.hpp>

namespace TENON_NAMESPACE {
namespace nn {

/// The last four are the rope_scaling of Llama 3, which a factor of 1 leaves out.
struct Rotary {
  double theta = 10000;
  double factor = 1;
  double low_freq_factor = 1;
  double high_freq_factor = 4;
  double original_length = 8192;
};

}  // namespace nn

namespace detail {

constexpr auto rotated(auto options, const auto& x, const auto& positions) {
  using nn::Rotary;
  return emit_with_all<ops::Rotary, "theta", "factor", "low_freq_factor", "high_freq_factor",
                       "original_length">(
      std::tuple{compute<&Rotary::theta>(options), compute<&Rotary::factor>(options),
                 compute<&Rotary::low_freq_factor>(options),
                 compute<&Rotary::high_freq_factor>(options),
                 compute<&Rotary::original_length>(options)},
      x, positions);
}

}  // namespace detail

namespace nn {

/// The rotary embedding of `x` [..., length, features] at integer `positions` [..., length]. As in
/// Hugging Face's models, feature i is paired with feature i + features / 2.
template <Rotary Options = Rotary{}>
constexpr auto rotary(const TensorExpression auto& x, const TensorExpression auto& positions) {
  return detail::rotated(detail::Static<Options>{}, x, positions);
}

/// `Past`, `Past` + 1 and so on, as int64: one for each element along the last axis of `ids`.
template <Extent Past = Extent(0)>
constexpr auto positions(const TensorExpression auto& ids) {
  return detail::emit_with<detail::ops::Positions, "past">(detail::Static<Past>{}, ids);
}

}  // namespace nn
}  // namespace TENON_NAMESPACE
