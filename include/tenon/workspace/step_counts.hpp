#pragma once

#include <cstddef>
#include <string_view>

#include <tenon/core/text.hpp>

namespace TENON_NAMESPACE::detail {

/// A checkpoint or a graph file may give Adam one count of steps, `N.step`, for all its parameters.
/// A parameter that has moments there has taken that many, so its own count `N.step.p` starts from
/// it, and the run goes on with the bits that it would have had.
///
/// Returns `N.step` if `count` is such a name, given which state there is; or else nothing.
TENON_SETUP Text shared_step_count(std::string_view count, const auto& has_state) {
  constexpr std::string_view field = ".step.";
  const std::size_t at = count.find(field);
  if (at == std::string_view::npos) return {};
  const std::string_view optimiser = count.substr(0, at);
  const Text total = concatenate(optimiser, ".step");
  const Text moment = concatenate(optimiser, ".exp_avg_sq.", count.substr(at + field.size()));
  return has_state(total.view()) && has_state(moment.view()) ? total : Text();
}

}  // namespace TENON_NAMESPACE::detail
