// Both units of one program: built with AVX2, and for any x86-64 processor, which adds `main`.
// A Workspace and an error pass between them.

#include <tenon/dispatch.hpp>
#include <tenon/io.hpp>
#include <tenon/tenon.hpp>

#include <cstdio>
#include <vector>

using namespace tenon;

namespace {

constexpr auto x = input<"x", float, 2>;
constexpr auto y = relu(nn::linear<"fc", 2>(x));

}  // namespace

/// Whether the weights, after a save and a load, take `values` to {13, 0}.
template <InstructionSet Set>
bool agrees(Workspace& ws, const std::vector<float>& values) {
  auto plan = compile<y>(ws);
  ws.set("fc.weight", {1.F, 2.F, -3.F, -4.F});
  ws.set("fc.bias", {5.F, 6.F});
  save(ws, "weights.safetensors");
  ws.set("fc.bias", {0.F, 0.F});
  load(ws, "weights.safetensors");
  const auto result = plan(x = values);
  std::puts(xsimd::default_arch::name());
  return result[0] == 13 && result[1] == 0;
}

template bool agrees<this_instruction_set>(Workspace&, const std::vector<float>&);

#ifndef __AVX2__

extern template bool agrees<InstructionSet::avx2>(Workspace&, const std::vector<float>&);

int main() {
  Workspace ws;
  const auto widest = [&](const std::vector<float>& values) {
    return dispatch([&]<InstructionSet Set>() { return agrees<Set>(ws, values); });
  };
  try {
    widest({1, 2, 3});
    return 1;
  } catch (const DataError&) {
    return agrees<InstructionSet::baseline>(ws, {2, 3}) && widest({2, 3}) ? 0 : 1;
  }
}

#endif
