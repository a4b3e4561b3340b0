#pragma once

#include <tenon/tenon.hpp>

#include <array>
#include <vector>

// One model, compiled by two translation units for different instruction sets.
namespace tenon::checks {

inline constexpr auto unit_input = input<"x", float, 24, 2>;
inline constexpr auto unit_output =
    tanh(nn::linear<"fc", 19, nn::Linear{.bias = false}>(unit_input));

struct UnitResult {
  std::size_t lanes;
  std::vector<float> values;

  /// (1 + 2^-12)^2 - (1 + 2^-11) from the matmul kernel: 2^-24 if it fuses multiply and add, and
  /// 0 if not. It tells whose kernel ran.
  float residue;
};

/// Internal to each unit, as a user's own function would be.
static UnitResult run_in_this_unit(const std::array<float, 48>& values) {
  Workspace ws;
  auto plan = compile<unit_output>(ws);
  ws.set("fc.weight", std::vector<float>(38, 0.125f));
  const auto result = plan(unit_input = values);
  UnitResult unit{xsimd::batch<float>::size, {result.begin(), result.end()}, 0};

  std::vector<float> weights(38);
  weights[0] = -(1 + 0x1p-11f);
  weights[1] = 1 + 0x1p-12f;
  ws.set("fc.weight", weights);
  unit.residue = plan(unit_input = std::array<float, 48>{1, 1 + 0x1p-12f})(0, 0);
  return unit;
}

UnitResult run_with_avx2(const std::array<float, 48>& values);

}  // namespace tenon::checks
