#include <cstdint>
#include <vector>

#include <plan/allocations.hpp>
#include <tenon/tenon.hpp>

#include "support/checks.hpp"

namespace {

using namespace tenon;
using checks::elements;

constexpr auto x = input<"x", float, upto<20, "reals">>;
constexpr auto i = input<"i", std::int32_t, upto<20, "integers">>;

}  // namespace

TEST_CASE("typed rounding, division, bits and products allocate nothing in a call") {
  constexpr auto reals = cumprod<0>(round(x) + fmod(x, 2)) + floor(log2(prod(abs(x))));
  constexpr auto integers = (floor_divide(100, i) ^ (i << 4)) >> 1;
  Workspace ws;
  auto plan = compile<reals, integers, any(isnan(x))>(ws);
  const std::vector<float> xs{2.5, -4};
  std::vector<std::int32_t> is{-7, 3, 200};
  CHECK(checks::allocations_in([&] { plan(x = xs, i = is); }) == 0);
  const auto [real, integer, has_nan] = plan(x = xs, i = is);
  CHECK(elements(real) == std::vector<float>{5.5, -7});
  CHECK(elements(integer) == std::vector<std::int32_t>{(-15 ^ -112) >> 1, (33 ^ 48) >> 1, 1600});
  CHECK_FALSE(has_nan.item());
  is[1] = 0;
  CHECK_THROWS_AS(plan(x = xs, i = is), DataError);
}
