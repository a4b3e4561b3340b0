// DEPTH residual blocks of WIDTH features, with a plain scalar on the input, trained by Adam.

#include <tenon/tenon.hpp>

#include <vector>

#ifndef DEPTH
#define DEPTH 2
#endif
#ifndef WIDTH
#define WIDTH 64
#endif

using namespace tenon;

namespace {

template <Name N, int Count>
constexpr auto blocks(const auto& x) {
  if constexpr (Count == 1) {
    return x + tanh(nn::linear<N, WIDTH>(x));
  } else {
    return blocks<N + ".1", Count - Count / 2>(blocks<N + ".0", Count / 2>(x));
  }
}

constexpr auto features = input<"features", float, upto<32>, WIDTH>;
constexpr auto target = input<"target", float, upto<32>, WIDTH>;
constexpr auto loss = nn::mse_loss(blocks<"block", DEPTH>(features * 0.5F), target);

}  // namespace

extern "C" float residual(const std::vector<float>& from, const std::vector<float>& to) {
  Workspace ws;
  auto train = compile<optim::adam(loss)>(ws);
  return train(features = from, target = to).item();
}
