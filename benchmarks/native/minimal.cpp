// The program that `run --size` weighs: one call of a 16-64-64-4 network.

#include <array>
#include <cstdio>

#include "models.hpp"

int main() {
  constexpr auto x = benchmarks::data<1, 16>;
  tenon::Workspace ws;
  auto predict = tenon::compile<benchmarks::tiny_mlp(x)>(ws);
  const std::array<float, 16> features{1};
  std::printf("%f\n", double(predict(x = features)(0, 0)));
}
