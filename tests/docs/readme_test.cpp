#include "docs/context.hpp"

#include <tenon/tenon.hpp>
using namespace tenon;

namespace {

// clang-format off
constexpr auto image  = input<"image", float, upto<128>, 784>;  // 0 to 128 rows at each call
constexpr auto label  = input<"label", std::int32_t, upto<128>>;
constexpr auto hidden = relu(nn::linear<"fc1", 256>(image / 255.0f));
constexpr auto logits = nn::linear<"fc2", 10>(hidden);
constexpr auto loss   = nn::cross_entropy(logits, label);
// clang-format on

// Or the other pages would speak of another model, and compile its plans again.
static_assert(std::same_as<Plan<Cpu, loss>, Plan<Cpu, docs::digits::loss>>);

}  // namespace

TEST_CASE("README.md: a step of training, and a prediction with the new weights") {
  const auto pixels = docs::digits::sample_images(3);
  const std::vector<std::int32_t> classes{7, 0, 4};

  // clang-format off
  Workspace ws{"digits"};                         // owns the weights
  auto train   = compile<optim::adam(loss)>(ws);  // forward, backward and update in one plan
  auto predict = compile<logits>(ws);
  // clang-format on

  const double before = docs::digits::plain_loss(ws, pixels, classes);

  float value = train(image = pixels, label = classes).item();  // xtensors, spans or vectors
  auto scores = predict(image = pixels);                        // a view, good until the next call

  CHECK(std::abs(value - before) < 1e-5);
  CHECK(docs::digits::plain_loss(ws, pixels, classes) < before);
  checks::check_close(scores, docs::digits::plain_logits(ws, pixels), 1e-5);
}
