// Trains WideResNet-16-4 or VGG-16 on CIFAR-10: SGD with momentum and a cosine schedule, on images
// that are cropped and flipped at random.

#include <tenon/datasets.hpp>
#include <tenon/models.hpp>
#include <tenon/tenon.hpp>

#include <array>
#include <cstdint>
#include <cstdio>

#include "../train_loop.hpp"

using namespace tenon;

namespace {

constexpr int batch_size = 128;

constexpr auto image = input<"image", std::uint8_t, upto<batch_size>, 3, 32, 32>;
constexpr auto label = input<"label", std::int32_t, upto<batch_size>>;
constexpr auto cifar_mean = literal<std::array{125.3F, 123.0F, 113.9F}, 3, 1, 1>;
constexpr auto cifar_deviation = literal<std::array{63.0F, 62.1F, 66.7F}, 3, 1, 1>;
constexpr auto whitened = (cast<float>(image) - cifar_mean) / cifar_deviation;

constexpr models::Vgg small_vgg{.num_classes = 10, .batch_norm = true, .hidden_size = 512};
constexpr optim::Sgd settings{.lr = 0.05, .momentum = 0.9, .weight_decay = 5e-4, .nesterov = true};

/// Returns the final held-out accuracy, in percent.
template <auto Logits, Device D>
double train(const TrainOptions& options, const D& device) {
  const auto data = datasets::load_cifar10(options.folder);
  datasets::Batches lessons{batch_size, options.seed, data.train.inputs, data.train.labels};
  datasets::Batches held_out{batch_size, options.seed, data.test.inputs, data.test.labels};
  datasets::Augmenter augment{
      batch_size, options.seed, data.train.inputs, {.padding = 4, .flip = true}};

  Workspace ws{options.model};
  ws.seed(options.seed);
  auto step = compile<optim::sgd<settings>(nn::cross_entropy(Logits, label))>(ws, device);
  auto score = compile<sum(cast<std::int32_t>(argmax<1>(Logits)) == label)>(ws, device);
  if (options.explain) std::printf("%s\n%s\n", nn::summary(Logits).c_str(), step.explain().c_str());

  const auto steps = std::int64_t((lessons.rows() + batch_size - 1) / batch_size * options.epochs);
  optim::Scheduler<"sgd"> rate{ws, settings.lr, optim::cosine_annealing_lr(steps)};
  const auto learn = [&](const auto& x, const auto& y) {
    const float loss = step(image = augment(x), label = y).item();
    rate.step();
    return loss;
  };
  return fit(options, lessons, held_out, learn,
             [&](const auto& x, const auto& y) { return score(image = x, label = y).item(); });
}

}  // namespace

int main(int argc, char** argv) {
  const TrainProgram program{.name = "train_cifar",
                             .data = "the binary version of CIFAR-10",
                             .default_epochs = 200,
                             .models = {"wrn", "vgg"}};
  return run_example(argc, argv, program, [](const TrainOptions& options, const auto& device) {
    return options.model == "vgg" ? train<models::vgg16<small_vgg>(whitened)>(options, device)
                                  : train<models::wide_resnet<16, 4>(whitened)>(options, device);
  });
}
