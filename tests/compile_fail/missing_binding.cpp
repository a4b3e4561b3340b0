// error: call: every input must be bound
// error: 'b' float[2] is missing
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr auto a = input<"a", float, 2>;
constexpr auto b = input<"b", float, 2>;

float first(Workspace& ws, const std::array<float, 2>& values) {
  auto plan = compile<a + b>(ws);
  return plan(a = values)(0);  // here
}
