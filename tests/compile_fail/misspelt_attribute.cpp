// error: apply_op: the op has no such attribute
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr auto x = input<"x", float, 2, 3>;
constexpr auto y = apply_op<"sum", op_attr<"axs", 0>>(x);  // here
