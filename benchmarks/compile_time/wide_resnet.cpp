// A training step of WideResNet-16-4, by SGD with momentum and weight decay.

#include <tenon/models.hpp>
#include <tenon/tenon.hpp>

#include <cstdint>
#include <vector>

using namespace tenon;

constexpr auto image = input<"image", float, upto<128>, 3, 32, 32>;
constexpr auto label = input<"label", std::int32_t, upto<128>>;
constexpr auto loss = nn::cross_entropy(models::wide_resnet<16, 4>(image), label);
constexpr optim::Sgd settings{.lr = 0.1, .momentum = 0.9, .weight_decay = 5e-4};

extern "C" float wide_resnet(const std::vector<float>& pixels,
                             const std::vector<std::int32_t>& classes) {
  Workspace ws{"wide_resnet"};
  auto train = compile<optim::sgd<settings>(loss)>(ws);
  return train(image = pixels, label = classes).item();
}
