#include <tenon/tenon.hpp>

#include <support/checks.hpp>

#include <array>
#include <cmath>
#include <latch>
#include <thread>

namespace {

using namespace tenon;
using namespace tenon::checks;

constexpr auto x = input<"x", float, 4, 24>;
constexpr auto memory = state<"memory", float, 4, 24>;
constexpr auto mixed = nn::conv1d<"conv", 4, 3, nn::Conv{.padding = 1}>(x + memory);
constexpr auto normalized = nn::batch_norm<"norm">(nn::linear<"fc", 24>(mixed));
constexpr auto step = assign(memory, tanh(normalized + randu<"noise", float, 24>));

constexpr std::size_t thread_count = 4;

Floats run_stream(const Workspace& weights, std::size_t stream) {
  Workspace ws;
  ws.merge_from(weights);
  ws.seed(stream);
  auto plan = compile<step>(ws);
  Floats history;
  std::array<float, 96> values{};
  for (std::size_t call = 0; call < 200; ++call) {
    values.fill(std::sin(float(call + stream)));
    const auto result = plan(x = values);
    history.insert(history.end(), result.begin(), result.end());
  }
  return history;
}

}  // namespace

TEST_CASE("four threads on one set of weights are bit-equal to one") {
  Workspace weights;
  declare<step>(weights);
  init::fill(weights, "norm.running_mean", init::uniform(-1, 1));
  init::fill(weights, "norm.running_var", init::uniform(1, 2));
  std::array<Floats, thread_count> histories;
  std::latch start(thread_count);
  std::vector<std::thread> threads;
  threads.reserve(thread_count);
  for (std::size_t i = 0; i < thread_count; ++i) {
    threads.emplace_back([&, i] {
      start.arrive_and_wait();
      histories[i] = run_stream(weights, i);
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (std::size_t i = 0; i < thread_count; ++i) {
    CHECK(bool(histories[i] == run_stream(weights, i)));
  }
  CHECK(bool(histories[0] != histories[1]));
}
