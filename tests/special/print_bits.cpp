// Trains a model for a few steps, and prints the bits of its losses and of its first weights.

#include <tenon/tenon.hpp>

#include <cmath>
#include <cstdio>
#include <exception>
#include <vector>

using namespace tenon;

int main() try {
  constexpr auto x = input<"x", float, upto<70>, 90>;
  constexpr auto loss = mean(square(nn::linear<"out", 3>(relu(nn::linear<"in", 80>(x)))));
  std::vector<float> rows(std::size_t{67} * 90);
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = std::sin(float(i));

  Workspace ws;
  auto step = compile<optim::sgd(loss)>(ws);
  for (int i = 0; i < 3; ++i) std::printf("%a\n", double(step(x = rows).item()));
  for (const float weight : ws.value("in.bias")) std::printf("%a\n", double(weight));
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
