#include "docs/context.hpp"

using namespace tenon;
using namespace tenon::checks;

namespace {

constexpr auto dynamics(auto x, auto u) { return (u - x) * x; }

}  // namespace

TEST_CASE("programs.md: a step of a system, with its two Jacobians") {
  Workspace ws;

  constexpr auto x = input<"x", double, 4>;
  constexpr auto u = input<"u", double, 1>;
  constexpr auto next = x + 0.01 * dynamics(x, u);
  auto linearise = compile<next, jacobian(next, x), jacobian(next, u)>(ws);  // [4], [4, 4], [4, 1]

  const auto [value, by_x, by_u] = linearise(x = {1, 2, 3, 4}, u = 5.0);
  CHECK(shape_of(by_x) == Sizes{4, 4});
  CHECK(shape_of(by_u) == Sizes{4, 1});
  check_close(value, {1.04, 2.06, 3.06, 4.04}, 1e-15);
  check_close(by_x, {1.03, 0, 0, 0, 0, 1.01, 0, 0, 0, 0, 0.99, 0, 0, 0, 0, 0.97}, 1e-15);
  check_close(by_u, {0.01, 0.02, 0.03, 0.04}, 1e-15);
}
