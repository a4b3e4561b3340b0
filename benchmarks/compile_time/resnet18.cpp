// ResNet-18, for inference.

#include <tenon/models.hpp>
#include <tenon/tenon.hpp>

#include <vector>

using namespace tenon;

constexpr auto image = input<"image", float, 1, 3, 224, 224>;

extern "C" float resnet18(const std::vector<float>& pixels) {
  Workspace ws{"resnet18"};
  auto predict = compile<models::resnet18(image)>(ws);
  return predict(image = pixels)(0, 0);
}
