#include <cmath>
#include <cstddef>
#include <vector>

#include <runtime/allocations.hpp>
#include <tenon/tenon.hpp>

#include "support/fixture.hpp"

namespace {

using namespace tenon;

constexpr auto x = input<"x", float, upto<5>, 2, 6, 37>;
constexpr auto features = nn::conv2d<"c", 3, 3, nn::Conv{.padding = 1}>(x);
constexpr auto pooled = nn::max_pool2d<2>(relu(nn::batch_norm<"bn">(features)));
constexpr auto mixed = nn::conv2d<"d", 3, 2, nn::Conv{.groups = 3}>(pooled);
constexpr auto step = optim::sgd<optim::Sgd{.lr = 0.1}>(mean(square(mixed)));

support::Tensor images(std::int64_t rows) {
  support::Tensor batch{ElementType::float32, {rows, 2, 6, 37}, {}};
  for (std::size_t i = 0; i < support::volume(batch.shape); ++i) {
    batch.values.push_back(double(std::sin(float(i * i % 1009))));
  }
  return batch;
}

}  // namespace

TEST_CASE("a typed CNN trains as its Graph does, and allocates nothing") {
  Workspace ws;
  auto typed = compile<step>(ws);
  support::Runner graph(support::graph_of(step));
  for (const std::int64_t rows : {5, 1, 3}) {
    const support::Tensor batch = images(rows);
    const std::vector<float> pixels(batch.values.begin(), batch.values.end());
    float loss = 0;
    CHECK(checks::allocations_in([&] { loss = typed(x = pixels).item(); }) == 0);
    support::check_close({ElementType::float32, {}, {double(loss)}}, graph({{"x", batch}})[0]);
  }
  for (const char* name : {"c.weight", "bn.weight", "bn.running_var", "d.weight", "d.bias"}) {
    CAPTURE(name);
    support::check_close(support::tensor_of(ws.value<float>(name)),
                         graph.value(name, ElementType::float32));
  }
}
