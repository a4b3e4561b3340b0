#include "docs/context.hpp"

using namespace tenon;
using namespace tenon::checks;

namespace {

template <Name N>
constexpr auto block(auto x) {
  constexpr auto gain = parameter<N / "gain", float, 64, init::constant(1)>;
  return x + gain * tanh(nn::linear<N / "fc", 64>(x));
}

}  // namespace

TEST_CASE("programs.md: a block declares its parameters under its name") {
  Workspace ws;
  auto plan = compile(support::graph_of(block<"first">(input<"x", float, 64>)), ws);
  CHECK(ws.tensors() == docs::Names{"first.fc.bias", "first.fc.weight", "first.gain"});
  docs::fill_all(ws, "first.fc", 0.01);
  const Floats x(64, 2);
  docs::check_all(plan({{"x", x}}).get<float>(), 64, 2 + std::tanh(64 * 0.02 + 0.01));
}

TEST_CASE("programs.md: a plan with two outputs") {
  using namespace docs::digits;
  const Floats pixels = sample_images(2);
  const std::vector<std::int32_t> classes{9, 1};

  Workspace ws{"model"};
  auto plan = compile<loss, logits>(ws);  // or Plan<Cpu, loss, logits> plan{ws};
  auto [l, scores] = plan(image = pixels, label = classes);

  STATIC_CHECK(std::same_as<decltype(plan), Plan<Cpu, loss, logits>>);
  check_close(l, {plain_loss(ws, pixels, classes)}, 1e-5);
  check_close(scores, plain_logits(ws, pixels), 1e-5);
}
