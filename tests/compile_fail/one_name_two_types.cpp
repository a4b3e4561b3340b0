// error: one name must have one type
// error: 'w'
// error: float[2]
// error: float[3]
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr auto total = sum(parameter<"w", float, 2>) + sum(parameter<"w", float, 3>);

float value(Workspace& ws) {
  auto plan = compile<total>(ws);  // here
  return plan().item();
}
