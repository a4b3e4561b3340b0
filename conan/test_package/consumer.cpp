// Uses the package as a stranger would, and needs everything that it promises to carry.

#include <tenon/io.hpp>
#include <tenon/tenon.hpp>

#include <cstdio>

// Past the default constexpr limits of g++ and clang.
static_assert([] {
  int steps = 0;
  for (int i = 0; i < 1'100'000; ++i) ++steps;
  return steps > 0;
}());

int main() {
  constexpr auto x = tenon::input<"x", float>;
  const float slope = tenon::evaluate<grad(x * x * x, x)>(x = 2.0F)();
  std::printf("The slope of x^3 at 2 is %g\n", slope);
  return slope == 12 ? 0 : 1;
}
