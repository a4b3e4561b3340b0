// error: add: shapes must broadcast together
// error: float[upto<32>, 16] and float[upto<32>, 17]
#include <tenon/tenon.hpp>

using namespace tenon;

template <Name N>
constexpr auto block(auto x) {
  return x + tanh(nn::linear<N + ".fc", 16>(x));
}

template <Name N>
constexpr auto stage(auto x) {
  return block<N + ".3">(block<N + ".2">(block<N + ".1">(block<N + ".0">(x))));
}

constexpr auto image = input<"image", float, upto<32>, 16>;
constexpr auto label = input<"label", std::int32_t, upto<32>>;
constexpr auto early = stage<"c">(stage<"b">(stage<"a">(image / 255.0f)));
constexpr auto wrong = early + nn::linear<"wide", 17>(early);  // here
constexpr auto late = stage<"f">(stage<"e">(stage<"d">(wrong * 0.5f)));
constexpr auto logits = nn::linear<"head", 10>(late);
constexpr auto loss = nn::cross_entropy(logits, label);

float step(Workspace& ws, std::span<const float> pixels, std::span<const std::int32_t> classes) {
  auto train = compile<optim::adam(loss)>(ws);
  auto predict = compile<logits>(ws);
  ws.set("adam.lr", 3e-4f);
  return train(image = pixels, label = classes).item() + predict(image = pixels)(0, 0);
}
