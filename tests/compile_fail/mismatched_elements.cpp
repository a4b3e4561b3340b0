// error: add: element types must agree
// error: float[3] and double[3]
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr auto a = input<"a", float, 3>;
constexpr auto b = input<"b", double, 3>;
constexpr auto total = a + b;  // here
