#include <cstdio>
#include <vector>

#include "mlp.hpp"

int main() {
  tenon::Workspace ws;
  mlp::load(ws);
  auto model = mlp::compile(ws);

  const std::vector<float> rows{1, 2, 3, 4, 5, 6};
  for (const float y : model(mlp::inputs::x = rows)) std::printf("%.3f ", double(y));
}
