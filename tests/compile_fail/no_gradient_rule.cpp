// error: grad: argmax has no gradient rule
// error: float[5] to int64[]
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr auto x = input<"x", float, 5>;
constexpr auto slope = grad(cast<float>(argmax(x)), x);

float first(const std::array<float, 5>& values) {
  return evaluate<slope>(x = values)(0);  // here
}
