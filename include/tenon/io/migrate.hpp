#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tenon::detail {

/// A checkpoint may give Adam one count of steps, `N.step`, for all its parameters. Each then has
/// that count, so the run goes on with the bits it would have had. Returns the missing `N.step.p`,
/// each with the name to read it from. `has_state` tells which of the keys of `by_name` are state.
std::vector<std::pair<std::string, std::string>> missing_step_counts(const auto& by_name,
                                                                     const auto& has_state) {
  constexpr std::string_view moment = ".exp_avg_sq.";
  std::vector<std::pair<std::string, std::string>> missing;
  for (const auto& entry : by_name) {
    const std::string& name = entry.first;
    const std::size_t at = name.find(moment);
    if (at == std::string::npos || !has_state(name)) continue;
    const std::string total = name.substr(0, at) + ".step";
    std::string own = total + "." + name.substr(at + moment.size());
    if (has_state(total) && !has_state(own)) missing.emplace_back(std::move(own), total);
  }
  return missing;
}

}  // namespace tenon::detail
