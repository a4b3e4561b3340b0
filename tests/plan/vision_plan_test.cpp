#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include <plan/allocations.hpp>
#include <tenon/models.hpp>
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

/// The most bytes that any step has live, from nothing but what each step reads and writes.
std::int64_t peak_live_bytes(const detail::Schedule& schedule) {
  std::map<int, std::pair<int, int>> lives;
  for (int at = 0; at < schedule.steps.size(); ++at) {
    const detail::Step& kernel = schedule.steps[at];
    for (int i = 0; i < kernel.operand_count; ++i) {
      const int buffer = schedule.operands[kernel.first_operand + i].buffer;
      if (buffer == detail::none || !schedule.buffers[buffer].in_arena()) continue;
      lives.try_emplace(buffer, at, at).first->second.second = at;
    }
  }
  for (const int output : schedule.outputs) lives.at(output).second = schedule.steps.size();
  std::int64_t peak = 0;
  for (int at = 0; at < schedule.steps.size(); ++at) {
    std::int64_t live = 0;
    for (const auto& [buffer, life] : lives) {
      if (life.first <= at && at <= life.second) live += schedule.type(buffer).largest_bytes();
    }
    peak = std::max(peak, live);
  }
  return peak;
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

TEST_CASE("ResNet-18's arena is within 1.15 times its largest set of live tensors") {
  const Graph graph = support::graph_of(models::resnet18(input<"x", float, 1, 3, 224, 224>));
  const auto schedule = detail::schedule_of(detail::value_graph(graph));
  const std::int64_t peak = peak_live_bytes(schedule);
  CAPTURE(peak, schedule.limits.arena_bytes);
  CHECK(schedule.limits.arena_bytes * 100 <= peak * 115);

  // Op by op, with nothing fused, the peak is the first batch norm's operand and result.
  const std::int64_t stem = std::int64_t{4} * 2 * 64 * 112 * 112;
  CHECK(schedule.limits.arena_bytes * 100 <= stem * 115);
}
