// error: assign:
// error: 'h'
// error: float[2]
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr auto h = state<"h", float, 2>;

void step(Workspace& ws) {
  auto plan = compile<assign(h, h + 1), assign(h, h + 2)>(ws);  // here
  plan.reset();
  plan();
}
