// The functions that index and resample, as typed plans. tests/ops/indexing_test.cpp has their
// cases.

#include <cstddef>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include <plan/allocations.hpp>
#include <tenon/tenon.hpp>

#include "support/fixture.hpp"

namespace {

using namespace tenon;

template <class T = float>
std::vector<T> values_of(const support::Case& expected, const std::string& name) {
  const std::vector<double>& values = expected.tensor(name).values;
  return {values.begin(), values.end()};
}

/// Checks the first outputs of a case, as a typed plan.
template <auto... Outputs>
void check_plan(const support::Case& expected, const auto&... bindings) {
  Workspace ws;
  auto plan = compile<Outputs...>(ws);
  CHECK(checks::allocations_in([&] { plan(bindings...); }) == 0);
  std::size_t at = 0;
  const auto check = [&](const auto& output) {
    support::check_close(support::tensor_of(output),
                         expected.tensor("output/" + std::to_string(at++)));
  };
  std::apply([&](const auto&... outputs) { (check(outputs), ...); }, plan(bindings...));
}

}  // namespace

TEST_CASE("a typed plan rearranges, indexes and contracts, and allocates nothing") {
  static constexpr auto x = input<"x", float, 3, 3>;
  static constexpr auto i = input<"i", std::int64_t, upto<4, "count">>;
  constexpr auto mixed = tril<1>(roll<2>(roll<{1, -1}, {0, 1}>(x))) + triu(x);
  constexpr auto put =
      index_put<0, with_accumulate>(scatter<1>(mixed, unsqueeze<0>(i), 2), i, i, diagonal(x));
  constexpr auto y = einsum<"ij,kj">(pad<"reflect", 1, 2>(put), repeat_interleave<2, 1>(x));
  constexpr auto fine = pixel_shuffle<2>(reshape<4, 3, 3>(repeat_interleave<4>(index<1>(y, i))));
  constexpr auto coarse = pixel_unshuffle<3>(fine);
  constexpr auto corner = select<0, 0>(select<0, 0>(y));

  const support::Case expected = support::Fixture("indexing")["functions"];
  const auto numbers = values_of(expected, "input/x");
  const auto positions = values_of<std::int64_t>(expected, "input/i");
  expected.check(y, coarse, index_put(diagonal<1, 1, 0>(x), select<0, 1>(i), corner));
  check_plan<y, coarse>(expected, x = numbers, i = positions);
}

TEST_CASE("a typed plan resamples and pools, and allocates nothing") {
  static constexpr auto x = input<"x", float, 1, 2, upto<6, "height">, 3>;
  static constexpr auto grid = input<"grid", float, 1, 2, 3, 2>;
  constexpr auto doubled = interpolate<with_scale_factor<2>>(x);
  constexpr auto y = interpolate<with_size<5, 3>, "bilinear", align_corners>(doubled);
  constexpr auto sampled = grid_sample(y, grid);
  constexpr auto pooled = nn::adaptive_avg_pool2d<{2, 1}>(y) + nn::adaptive_max_pool2d<2>(y);
  constexpr auto planes = select<0, 0>(y);

  const support::Case expected = support::Fixture("images")["images"];
  const auto pixels = values_of(expected, "input/x");
  const auto points = values_of(expected, "input/grid");
  expected.check(sampled, pooled, interpolate<with_scale_factor<0.5, 1.5>, "bicubic">(x),
                 grid_sample<"nearest", "border", align_corners>(y, grid),
                 nn::adaptive_avg_pool1d<2>(planes) + nn::adaptive_max_pool1d<1>(planes));
  check_plan<sampled, pooled>(expected, x = pixels, grid = points);
}

TEST_CASE("layers over volumes match PyTorch's") {
  constexpr auto x = input<"x", float, upto<2, "batch">, 2, upto<4, "depth">, 2, 3>;
  constexpr auto down = nn::conv3d<"down", 3, {2, 1, 3}, nn::Conv{.padding = {0, 0, 1}}>(x);
  constexpr auto y =
      nn::conv_transpose3d<"up", 1, 2, nn::ConvTranspose{.stride = 2, .bias = false}>(down);
  support::Fixture("images")["volumes"].check(
      nn::max_pool3d<{2, 1, 3}>(y), nn::avg_pool3d<2, nn::Pool{.stride = {1, 2, 3}}>(y),
      nn::adaptive_avg_pool3d<{1, 3, 2}>(y), nn::adaptive_max_pool3d<3>(y));
}
