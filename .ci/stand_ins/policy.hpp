#pragma once

// For clang-tidy, the names that make_header writes for the benchmarks' policy. The real header
// needs PyTorch and a build.

#include <tenon/tenon.hpp>

#include <tuple>

namespace policy {
namespace inputs {

inline constexpr auto observation = tenon::input<"observation", float, 1, 48>;
inline constexpr auto h = tenon::input<"h", float, 1, 1, 64>;
inline constexpr auto c = tenon::input<"c", float, 1, 1, 64>;

}  // namespace inputs

inline constexpr std::tuple all_outputs{inputs::observation, inputs::h, inputs::c};

void load(tenon::Workspace& ws);

inline auto compile(tenon::Workspace& ws, const tenon::Cpu& device = {}) {
  return tenon::compile<inputs::observation, inputs::h, inputs::c>(ws, device);
}

}  // namespace policy
