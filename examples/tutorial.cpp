// The program of docs/tutorial.md: it trains a classifier of digits, saves it, and deploys it.

#include <tenon/datasets.hpp>
#include <tenon/io.hpp>
#include <tenon/tenon.hpp>

#include <cstdint>
#include <cstdio>
#include <exception>
#include <span>

using namespace tenon;

namespace {

constexpr auto network(auto pixels) {
  const auto hidden = relu(nn::linear<"fc1", 32>(pixels / 255.0F));
  return nn::linear<"fc2", 10>(hidden);
}

constexpr int batch_size = 32;
constexpr auto images = input<"images", float, upto<batch_size>, 64>;
constexpr auto labels = input<"labels", std::int32_t, upto<batch_size>>;
constexpr auto logits = network(images);
constexpr auto loss = nn::cross_entropy(logits, labels);

Workspace train(const datasets::Mnist& data) {
  Workspace ws{"digits"};
  auto step = compile<optim::adam(loss)>(ws);
  ws.set("adam.lr", 0.01F);
  std::puts(nn::summary(logits).c_str());

  datasets::Batches batches{batch_size, /*seed=*/1, data.train.inputs, data.train.labels};
  for (int epoch = 1; epoch <= 10; ++epoch) {
    float total = 0;
    for (auto [x, y] : batches.shuffled()) total += step(images = x, labels = y).item();
    std::printf("epoch %2d: loss %.3f\n", epoch, total / float(batches.size()));
  }
  return ws;
}

std::int64_t count_right(Workspace& ws, const datasets::Mnist& data) {
  constexpr auto guesses = cast<std::int32_t>(argmax<1>(logits));
  auto score = compile<sum(guesses == labels)>(ws);

  datasets::Batches batches{batch_size, /*seed=*/1, data.test.inputs, data.test.labels};
  std::int64_t right = 0;
  for (auto [x, y] : batches) right += score(images = x, labels = y).item();
  return right;
}

class DigitReader {
 public:
  explicit DigitReader(const char* weights) { load(ws_, weights); }

  std::int64_t read(std::span<const float> pixels) { return plan_(image = pixels).item(); }

 private:
  static constexpr auto image = input<"image", float, 64>;

  Workspace ws_{"reader"};
  Plan<Cpu, argmax(network(image))> plan_{ws_};
};

/// Whether the model has learnt, and the reader agrees with it.
bool run(const char* folder) {
  const datasets::Mnist data = datasets::load_mnist(folder);
  Workspace ws = train(data);
  const std::int64_t right = count_right(ws, data);
  std::printf("%d of %zu held-out digits are right\n", int(right), data.test.labels.size());

  save(ws, "digits.safetensors");

  DigitReader reader{"digits.safetensors"};
  std::int64_t read_right = 0;
  for (std::size_t i = 0; i < data.test.labels.size(); ++i) {
    const std::span pixels{&data.test.inputs(i, 0), 64};
    if (reader.read(pixels) == data.test.labels(i)) ++read_right;
  }
  std::printf("the reader gets %d right\n", int(read_right));

  return read_right == right && double(right) > 0.93 * double(data.test.labels.size());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc == 2) return run(argv[1]) ? 0 : 1;
  std::fputs("Usage: tutorial FOLDER, which is examples/data/digits in Tenon's sources\n", stderr);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "tutorial: %s\n", error.what());
  return 1;
}
