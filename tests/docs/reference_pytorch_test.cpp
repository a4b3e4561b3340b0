// "Coming from PyTorch" in docs/reference.md, against what make_pytorch_data.py got from PyTorch.

#include <tenon/io.hpp>
#include <tenon/tenon.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

using namespace tenon;

namespace {

constexpr auto x = input<"x", float, upto<64>, 4>;
constexpr auto y = input<"y", std::int64_t, upto<64>>;
constexpr auto logits = nn::linear<"fc2", 3>(relu(nn::batch_norm<"bn">(nn::linear<"fc1", 8>(x))));
constexpr auto step = optim::sgd<optim::Sgd{.lr = 0.1}>(nn::cross_entropy(logits, y));

template <Name N>
constexpr auto q_values(auto observation) {
  return nn::linear<N / "fc", 2>(observation);
}

constexpr auto before = input<"before", float, upto<64>, 4>;
constexpr auto after = input<"after", float, upto<64>, 4>;
constexpr auto action = input<"action", std::int64_t, upto<64>, 1>;
constexpr auto reward = input<"reward", float, upto<64>, 1>;
constexpr auto taken = gather<1>(q_values<"online">(before), action);
constexpr auto goal = reward + 0.99f * max<1, keepdim>(q_values<"target">(after));
constexpr auto error = nn::smooth_l1_loss(taken, stop_gradient(goal));
constexpr auto learn = optim::adamw(frozen<"target">(error));

void copy_to_target(Workspace& ws) {
  for (const std::string& name : ws.tensors()) {
    if (name.starts_with("online.")) ws.set("target." + name.substr(7), ws.value(name));
  }
}

}  // namespace

TEST_CASE("reference.md: a state dict takes the step that it takes in PyTorch") {
  using Catch::Matchers::WithinAbs;
  const std::filesystem::path folder = TENON_SOURCE_DIR "/tests/docs/data";
  Workspace pytorch;
  load(pytorch, folder / "net_results.safetensors");
  const auto rows = pytorch.value("rows");
  const auto classes = pytorch.value<std::int64_t>("classes");

  Workspace ws;
  auto train = compile<step>(ws);
  auto predict = compile<logits>(ws);

  load(ws, folder / "net.safetensors");

  const float loss = train(x = rows, y = classes).item();
  const auto scores = predict(x = rows);

  CHECK_THAT(loss, WithinAbs(pytorch.value("loss").item(), 1e-5));
  const auto expected = pytorch.value("scores");
  REQUIRE(scores.size() == expected.size());
  for (std::size_t i = 0; i < scores.size(); ++i) {
    CHECK_THAT(scores.data()[i], WithinAbs(expected.data()[i], 1e-5));
  }
}

TEST_CASE("reference.md: a target network changes only when it is copied") {
  Workspace ws;
  auto plan = compile<learn>(ws);
  const auto weights = [&ws](const std::string& net) {
    return std::vector{ws.value(net + ".fc.weight").to_vector(),
                       ws.value(net + ".fc.bias").to_vector()};
  };
  CHECK(weights("target") != weights("online"));
  copy_to_target(ws);
  const auto copied = weights("online");
  CHECK(weights("target") == copied);

  plan(before = {1, 2, 3, 4}, after = {2, 3, 4, 5}, action = {1}, reward = {10});
  CHECK(weights("online") != copied);
  CHECK(weights("target") == copied);
}
