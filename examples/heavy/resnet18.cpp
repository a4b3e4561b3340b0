// Classifies images with timm/resnet18.a1_in1k, from its own model.safetensors.
// check_resnet18.py compares the result with that of timm.

#include <tenon/io.hpp>
#include <tenon/models.hpp>
#include <tenon/tenon.hpp>

#include <array>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <span>

using namespace tenon;

namespace {

constexpr const char* usage = R"(Usage: resnet18 MODEL.safetensors IMAGES.npy [LOGITS.npy]

IMAGES is [n, 3, 224, 224] for n up to 16: red, green and blue, from 0 to 255.
Prints each image's likeliest ImageNet class, and writes all the logits if given a file for them.
)";

constexpr auto image = input<"image", float, upto<16>, 3, 224, 224>;
constexpr auto imagenet_mean = literal<std::array{0.485F, 0.456F, 0.406F}, 3, 1, 1>;
constexpr auto imagenet_deviation = literal<std::array{0.229F, 0.224F, 0.225F}, 3, 1, 1>;
constexpr auto logits = models::resnet18((image / 255.0F - imagenet_mean) / imagenet_deviation);

void classify(std::span<char*> files) {
  Workspace ws{"resnet18"};
  auto predict = compile<logits, argmax<1>(logits), max<1>(softmax(logits))>(ws);
  load(ws, files[0]);
  const auto [scores, classes, confidence] = predict(image = read_npy<float>(files[1]));
  for (std::size_t i = 0; i < classes.size(); ++i) {
    std::printf("image %zu: class %d, %.1f%%\n", i, int(classes(i)), 100 * double(confidence(i)));
  }
  if (files.size() > 2) write_npy(files[2], scores);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) {
    std::fputs(usage, stderr);
    return 1;
  }
  try {
    classify({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "resnet18: %s\n", error.what());
    return 1;
  }
}
