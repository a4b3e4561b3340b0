// error: call: a temporary plan cannot be called
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr auto x = input<"x", float>;

float twice(Workspace& ws) {
  return compile<x + x>(ws)(x = 1.0f).item();  // here
}
