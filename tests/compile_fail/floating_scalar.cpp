// error: mul: a floating scalar needs a floating tensor
// error: int32
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr auto counts = input<"counts", std::int32_t, 3>;
constexpr auto halves = counts * 0.5f;  // here
