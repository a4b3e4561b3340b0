// Trains a 784-256-128-10 network on MNIST-format images, and reports its held-out accuracy.

#include <tenon/datasets.hpp>
#include <tenon/tenon.hpp>

#include <cstdint>
#include <cstdio>

#include "train_loop.hpp"

using namespace tenon;

namespace {

constexpr int batch_size = 128;
constexpr std::size_t side = 28;

constexpr auto image = input<"image", float, upto<batch_size>, side * side>;
constexpr auto label = input<"label", std::int32_t, upto<batch_size>>;
constexpr auto hidden1 = relu(nn::linear<"fc1", 256>(image / 255.0F));
constexpr auto hidden2 = relu(nn::linear<"fc2", 128>(hidden1));
constexpr auto logits = nn::linear<"fc3", 10>(hidden2);
constexpr auto loss = nn::cross_entropy(logits, label);
constexpr auto hits = sum(cast<std::int32_t>(argmax<1>(logits)) == label);

/// Shapes are fixed at compile time, so images of another size are resampled to the model's.
void resample(xt::xarray<float>& images, std::size_t height, std::size_t width) {
  if (height == side && width == side) return;
  auto resampled = xt::xarray<float>::from_shape({images.shape(0), side * side});
  for (std::size_t row = 0; row < images.shape(0); ++row) {
    for (std::size_t pixel = 0; pixel < side * side; ++pixel) {
      const std::size_t y = pixel / side * height / side;
      const std::size_t x = pixel % side * width / side;
      resampled(row, pixel) = images(row, y * width + x);
    }
  }
  images = std::move(resampled);
}

/// Returns the final held-out accuracy, in percent.
template <Device D>
double train(const TrainOptions& options, const D& device) {
  auto data = datasets::load_mnist(options.folder);
  if (data.height * data.width == 0) throw DataError(options.folder + " has empty images");
  resample(data.train.inputs, data.height, data.width);
  resample(data.test.inputs, data.height, data.width);
  datasets::Batches lessons{batch_size, options.seed, data.train.inputs, data.train.labels};
  datasets::Batches held_out{batch_size, options.seed, data.test.inputs, data.test.labels};

  Workspace ws{"mlp"};
  ws.seed(options.seed);
  auto step = compile<optim::adam(loss)>(ws, device);
  auto score = compile<hits>(ws, device);
  if (options.explain) std::printf("%s\n%s\n", nn::summary(logits).c_str(), step.explain().c_str());

  return fit(
      options, lessons, held_out,
      [&](const auto& x, const auto& y) { return step(image = x, label = y).item(); },
      [&](const auto& x, const auto& y) { return score(image = x, label = y).item(); });
}

}  // namespace

int main(int argc, char** argv) {
  const TrainProgram program{
      .name = "train_mlp",
      .data = "the four MNIST-format files, plain or .gz (default: the bundled digits)",
      .default_folder = TENON_DIGITS_DIR,
      .default_epochs = 20};
  return run_example(argc, argv, program, [](const TrainOptions& options, const auto& device) {
    return train(options, device);
  });
}
