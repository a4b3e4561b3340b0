// The code of docs/pytorch.md, against what make_pytorch_data.py got from PyTorch.

#include <tenon/io.hpp>
#include <tenon/tenon.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>

#include <cstdint>
#include <filesystem>

using namespace tenon;

namespace {

constexpr auto x = input<"x", float, upto<64>, 4>;
constexpr auto y = input<"y", std::int64_t, upto<64>>;
constexpr auto logits = nn::linear<"fc2", 3>(relu(nn::batch_norm<"bn">(nn::linear<"fc1", 8>(x))));
constexpr auto step = optim::sgd<optim::Sgd{.lr = 0.1}>(nn::cross_entropy(logits, y));

}  // namespace

TEST_CASE("pytorch.md: a state dict takes the step that it takes in PyTorch") {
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
