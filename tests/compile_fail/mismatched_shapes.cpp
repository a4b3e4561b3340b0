// error: matmul: inner sizes must agree
// error: float[4, 8] and float[7, 2]
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr auto a = input<"a", float, 4, 8>;
constexpr auto b = input<"b", float, 7, 2>;
constexpr auto product = matmul(a, b);  // here
