// error: call: only the plan's inputs can be bound
// error: no input 'c' float[2]
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr auto a = input<"a", float, 2>;
constexpr auto b = input<"b", float, 2>;

float first(Workspace& ws, const std::array<float, 2>& values) {
  return evaluate<a + b>(ws, a = values, b = values, input<"c", float, 2> = values)(0);  // here
}
