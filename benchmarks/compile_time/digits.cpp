// The README's program: a training plan and a prediction plan for a two-layer network.

#include <tenon/tenon.hpp>

#include <cstdint>
#include <vector>

using namespace tenon;

constexpr auto image = input<"image", float, upto<128>, 784>;
constexpr auto label = input<"label", std::int32_t, upto<128>>;
constexpr auto hidden = relu(nn::linear<"fc1", 256>(image / 255.0F));
constexpr auto logits = nn::linear<"fc2", 10>(hidden);
constexpr auto loss = nn::cross_entropy(logits, label);

extern "C" float digits(const std::vector<float>& pixels,
                        const std::vector<std::int32_t>& classes) {
  Workspace ws{"digits"};
  auto train = compile<optim::adam(loss)>(ws);
  auto predict = compile<logits>(ws);
  const float value = train(image = pixels, label = classes).item();
  return value + predict(image = pixels)(0, 0);
}
