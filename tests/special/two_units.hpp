#pragma once

#include <tenon/tenon.hpp>

#include <array>
#include <tuple>
#include <utility>
#include <vector>

// One model, compiled by two translation units for different instruction sets.
namespace tenon::checks {

inline constexpr auto unit_input = input<"x", float, 24, 2>;

// Three ways to the same [24, 19] sums of two products.
inline constexpr auto projected = [](auto x) {
  return tanh(nn::linear<"fc", 19, nn::Linear{.bias = false}>(x));
};
inline constexpr auto by_matmul = projected(unit_input);
inline constexpr auto by_convolution =
    transpose(reshape<19, 24>(tanh(nn::conv2d<"c", 19, 3, nn::Conv{.padding = 1, .bias = false}>(
        reshape<1, 2, 4, 6>(transpose(unit_input))))));
inline constexpr auto by_scan =
    scan([](auto carry, auto rows) { return std::pair{carry, projected(rows)}; }, zeros<float>,
         reshape<2, 12, 2>(unit_input))
        .outputs;

struct UnitResult {
  std::size_t lanes;
  std::array<std::vector<float>, 3> values;

  /// a * a - a * a, for a = 1 + 2^-12: 2^-24 in size from a kernel that fuses multiply and add, and
  /// 0 from one that does not. It tells whose kernel ran.
  std::array<float, 3> residues;
};

/// Internal to each unit, as a user's own function would be.
static UnitResult run_in_this_unit(const std::array<float, 48>& values) {
  Workspace ws;
  auto plan = compile<by_matmul, by_convolution, by_scan>(ws);
  const auto run = [&](float first, float second, const std::array<float, 48>& x) {
    std::vector<float> weights(38);
    std::vector<float> filters(weights.size() * 9);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      filters[9 * i + 4] = weights[i] = i % 2 == 0 ? first : second;
    }
    ws.set("fc.weight", weights);
    ws.set("c.weight", filters);
    return std::apply(
        [](const auto&... each) { return std::array{std::vector(each.begin(), each.end())...}; },
        plan(unit_input = x));
  };
  constexpr float a = 1 + 0x1p-12f;
  const auto cancelled = run(a, -a, {a, a});
  return {xsimd::batch<float>::size,
          run(0.125f, 0.125f, values),
          {cancelled[0][0], cancelled[1][0], cancelled[2][0]}};
}

UnitResult run_with_avx2(const std::array<float, 48>& values);

}  // namespace tenon::checks
