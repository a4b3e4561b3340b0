// error: call: 'rows' float[2, 4] needs a number or a flat, contiguous range of float
// error: not nested containers
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr auto rows = input<"rows", float, 2, 4>;

float total(Workspace& ws, const std::vector<std::array<float, 4>>& values) {
  auto plan = compile<sum(rows)>(ws);
  return plan(rows = values).item();  // here
}
