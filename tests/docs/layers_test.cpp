#include <array>

#include "docs/context.hpp"

using namespace tenon;
using namespace tenon::checks;

namespace {

/// Makes rows of a weight that is 64 wide, from `first` on, the identity matrix.
void set_identity(Workspace& ws, std::string_view name, std::size_t first = 0) {
  auto weight = ws.get_tensor(name).write();
  for (std::size_t i = 0; i < 64; ++i) weight[(first + i) * 64 + i] = 1;
}

}  // namespace

TEST_CASE("layers.md: attention sees the keys so far, but for the padding") {
  constexpr auto x = input<"x", float, 8, upto<128>, 64>;  // batch, length, features
  constexpr auto padding = input<"padding", bool, 8, upto<128>>;
  constexpr nn::MultiHeadAttention causal{.is_causal = true};
  constexpr auto y = nn::multi_head_attention<"attn", 4, causal>(x, padding);

  // With no queries and keys to tell them apart, the result is the mean of the values seen.
  Workspace ws;
  auto plan = compile(to_graph<y>(), ws);
  docs::fill_all(ws, "attn", 0);
  set_identity(ws, "attn.in_proj_weight", 2 * 64);
  set_identity(ws, "attn.out_proj.weight");
  Floats values;
  std::array<bool, 8 * 3> left_out{};
  for (std::size_t i = 0; i < left_out.size(); ++i)
    values.insert(values.end(), 64, float(i % 3 * 6));
  left_out[3] = true;
  const auto result = plan({{"x", values}, {"padding", left_out}}).get<float>();
  const auto sequence = [&](int i) {
    return Floats{result(i, 0, 63), result(i, 1, 63), result(i, 2, 63)};
  };
  check_close(sequence(0), {0, 3, 6}, 1e-6);
  check_close(sequence(1), {0, 6, 9}, 1e-6);
}

namespace {

template <int Width>
constexpr auto dense = []<Name N>(auto x) { return nn::linear<N, Width>(x); };

constexpr auto mlp = []<Name N, int I>(auto x) {
  const auto wide = gelu(nn::linear<N / "up", 256>(nn::layer_norm<N / "norm">(x)));
  return nn::dropout<N / "drop", 0.02 * I>(nn::linear<N / "down", 64>(wide));
};

}  // namespace

TEST_CASE("layers.md: blocks make a stack, and number its parameters") {
  using docs::digits::image;

  constexpr auto net = nn::sequential(dense<64>, nn::repeat<3>(nn::residual(mlp)), dense<10>);
  constexpr auto logits = nn::scope<"net">(net)(image);  // net.0.weight, net.1.2.up.weight, ...

  Workspace ws;
  auto plan = compile(to_graph<logits>(), ws);
  CHECK(ws.tensors().size() == 2 + 3 * 6 + 2);
  CHECK(shape_of(ws.value("net.0.weight")) == Sizes{64, 784});
  CHECK(shape_of(ws.value("net.1.2.up.weight")) == Sizes{256, 64});

  // Each feature starts at 5, and the last block adds 2 to it.
  docs::fill_all(ws, "net", 0);
  docs::fill_all(ws, "net.0.bias", 5);
  docs::fill_all(ws, "net.1.2.down.bias", 2);
  docs::fill_all(ws, "net.2.weight", 1);
  const Floats pixels = docs::digits::sample_images(1);
  docs::check_all(plan({{"image", pixels}}).get<float>(), 10, 64 * 7);
}

TEST_CASE("layers.md: a shared block has one weight, and a mask for each use") {
  constexpr auto block = []<Name N>(auto x) {
    return nn::dropout<N / "drop", 0.1>(nn::linear<N / "fc", 64>(x));
  };

  constexpr auto twice = nn::repeat<2>(nn::shared<"layer">(block))(ones<float, 100, 64>);
  Workspace ws;
  auto plan = compile(to_graph<training(twice)>(), ws);
  docs::fill_all(ws, "layer", 0);
  set_identity(ws, "layer.fc.weight");
  const auto dropped = std::ranges::count(plan().get<float>(), 0.F);
  CHECK(std::abs(double(dropped) / 6400 - (1 - 0.9 * 0.9)) < 0.02);  // four standard errors
}

TEST_CASE("layers.md: optimisers leave frozen parameters alone") {
  constexpr auto image = ones<float, 1>;
  constexpr auto s = ones<float>;
  constexpr auto backbone = [](auto x) {
    return x * parameter<"backbone", float, init::constant(1)>;
  };
  constexpr auto actor = [](auto x) { return x * parameter<"actor", float, init::constant(1)>; };
  constexpr auto critic = [](auto x) { return x * parameter<"critic", float, init::constant(1)>; };

  constexpr auto logits = nn::linear<"head", 10>(frozen(backbone(image)));       // trains the head
  constexpr auto step = optim::adam(frozen<"critic">(-mean(critic(actor(s)))));  // trains the actor

  Workspace ws;
  auto plan = compile(to_graph<step, optim::sgd(sum(logits))>(), ws);
  docs::fill_all(ws, "head", 1);
  plan();
  CHECK(ws.value("backbone").item() == 1);
  CHECK(ws.value("critic").item() == 1);
  docs::check_all(ws.value("head.weight"), 10, 1 - 1e-3);
  docs::check_all(ws.value("actor"), 1, 1 + 1e-3);
}
