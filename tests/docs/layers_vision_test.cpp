#include "docs/context.hpp"

using namespace tenon;
using namespace tenon::checks;

TEST_CASE("layers.md: a convolution, a norm, a pool and a classifier") {
  constexpr auto image = input<"image", float, upto<64>, 3, 32, 32>;
  constexpr auto features = nn::conv2d<"conv", 32, 3, nn::Conv{.stride = 2, .padding = 1}>(image);
  constexpr auto pooled = nn::max_pool2d<2>(relu(nn::batch_norm<"bn">(features)));
  constexpr auto logits = nn::linear<"fc", 10>(nn::flatten(pooled));

  Workspace ws;
  auto plan = compile(to_graph<logits>(), ws);
  CHECK(shape_of(ws.value("fc.weight")) == Sizes{10, 32 * 8 * 8});

  // Each pool has a place whose window lies wholly in the image: 27 pixels, and the bias.
  docs::fill_all(ws, "conv", 1);
  docs::fill_all(ws, "fc.weight", 1.0 / 2048);
  docs::fill_all(ws, "fc.bias", 0);
  const Floats white(2 * 3 * 32 * 32, 1);
  docs::check_all(plan({{"image", white}}).get<float>(), 20, 28 / std::sqrt(1 + 1e-5));
}
