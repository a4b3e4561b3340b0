// Trains a 784-256-128-10 network on MNIST-format images, and reports its held-out accuracy.

#include <tenon/datasets.hpp>
#include <tenon/tenon.hpp>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>

#include "train_options.hpp"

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
void resample(xt::xtensor<float, 2>& images, std::size_t height, std::size_t width) {
  if (height == side && width == side) return;
  auto resampled = xt::xtensor<float, 2>::from_shape({images.shape(0), side * side});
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
double train(const TrainOptions& options) {
  auto data = datasets::load_mnist(options.folder);
  if (data.train.images.size() == 0 || data.test.images.size() == 0) {
    throw DataError(options.folder + " has no images to train on, or none to test on");
  }
  resample(data.train.images, data.height, data.width);
  resample(data.test.images, data.height, data.width);
  datasets::Batches lessons{batch_size, options.seed, data.train.images, data.train.labels};
  datasets::Batches held_out{batch_size, options.seed, data.test.images, data.test.labels};

  Workspace ws{"mlp"};
  ws.seed(options.seed);
  auto step = compile<optim::adam(loss)>(ws);
  auto score = compile<hits>(ws);
  if (options.explain) std::printf("%s\n", step.explain().c_str());

  std::printf("Training on %zu images, testing on %zu\n", lessons.rows(), held_out.rows());
  std::chrono::duration<double> elapsed{};
  double accuracy = 0;
  for (unsigned epoch = 1; epoch <= options.epochs; ++epoch) {
    const auto start = std::chrono::steady_clock::now();
    double total_loss = 0;
    for (const auto [x, y] : lessons.shuffled()) {
      total_loss += step(image = x, label = y).item() * double(y.size());
    }
    elapsed += std::chrono::steady_clock::now() - start;

    std::int64_t correct = 0;
    for (const auto [x, y] : held_out) correct += score(image = x, label = y).item();
    accuracy = 100 * double(correct) / double(held_out.rows());
    std::printf("epoch %2u/%u  loss %.4f  held-out %.1f%%\n", epoch, options.epochs,
                total_loss / double(lessons.rows()), accuracy);
    std::fflush(stdout);
  }
  std::printf("Held-out accuracy %.2f%%, at %.0f samples per second\n", accuracy,
              double(lessons.rows()) * options.epochs / elapsed.count());
  return accuracy;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const TrainOptions options = parse_train_options({argv + 1, argv + argc}, TENON_DIGITS_DIR);
    if (options.help) {
      std::printf("Usage: train_mlp %s", TrainOptions::usage);
      return 0;
    }
    if (train(options) >= options.min_accuracy) return 0;
    std::fprintf(stderr, "train_mlp: the accuracy is below %g%%\n", options.min_accuracy);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "train_mlp: %s\n", error.what());
  }
  return 1;
}
