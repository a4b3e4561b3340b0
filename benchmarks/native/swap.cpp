// Times `swap_weights` on the thread that calls the plan, in models of several sizes. Another
// thread has just prepared the weights, and each swap is timed alone, with one reading of the
// clock.

#include <tenon/graph.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

namespace {

using namespace tenon;

constexpr std::size_t swaps = 1000;

Graph network(int layers, int width) {
  Graph graph;
  Symbol x = graph.input<float>("x", {1, width});
  for (int layer = 0; layer < layers; ++layer) {
    x = tanh(matmul(x, graph.parameter<float>(std::to_string(layer), {width, width})));
  }
  graph.add_output(x);
  return graph;
}

void report(int layers, int width) {
  using Clock = std::chrono::steady_clock;
  const Graph graph = network(layers, width);
  Workspace presets[2];
  auto plan = compile(graph, presets[0]);
  compile(graph, presets[1]);

  const std::vector<float> x(std::size_t(width), 1);
  std::vector<double> times(swaps);
  PreparedWeights weights;
  for (std::size_t at = 0; double& time : times) {
    std::jthread([&] { weights = plan.prepare_weights(presets[++at % 2]); }).join();
    plan({{"x", x}});  // which leaves the caches as a callback would find them
    const auto start = Clock::now();
    plan.swap_weights(weights);
    time = std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  }
  std::ranges::sort(times);
  std::printf("%7d%12.2f%12.2f%12.2f%13.2f\n", layers, 4.0 * layers * width * width / (1 << 20),
              times[swaps / 2], times[swaps * 99 / 100], times.back());
}

}  // namespace

int main() {
  std::puts("weights         MiB  median, us     99%, us  slowest, us");
  report(3, 64);
  report(1000, 16);
  report(32, 1024);
}
