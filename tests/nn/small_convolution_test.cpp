// The CPU's direct convolution, and the histories that it moves on, against plain sums.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "support/checks.hpp"
#include "support/fixture.hpp"
#include "support/oracle.hpp"
#include "support/signals.hpp"

using namespace tenon;
using Catch::Matchers::ContainsSubstring;
using support::Runner;
using support::Tensor;

namespace {

/// relu(1 + the causal convolution), of [batch, channels, time] by [out, in / groups, taps].
Tensor plain_sums(const Tensor& x, const Tensor& filter, std::int64_t dilation) {
  const std::int64_t length = x.shape[2], outputs = filter.shape[0], inputs = filter.shape[1],
                     taps = filter.shape[2], groups = x.shape[1] / inputs;
  Tensor y{x.element, {x.shape[0], outputs, length}, {}};
  for (std::int64_t at = 0; at < x.shape[0] * outputs * length; ++at) {
    const std::int64_t time = at % length, output = at / length % outputs;
    const std::int64_t first = at / length / (outputs / groups) * inputs;
    double total = 1;
    for (std::int64_t k = 0; k < inputs * taps; ++k) {
      const std::int64_t then = time - (taps - 1 - k % taps) * dilation;
      if (then < 0) continue;
      total += x.values[std::size_t((first + k / taps) * length + then)] *
               filter.values[std::size_t(output * inputs * taps + k)];
    }
    y.values.push_back(std::max(total, 0.0));
  }
  return y;
}

constexpr auto samples = input<"samples", float, 1, upto<8>>;
constexpr auto echo =
    nn::streaming_conv1d<"c", 1, 2, nn::Conv{.dilation = 200, .bias = false}>(samples);

}  // namespace

TEST_CASE("a streamed convolution is one kernel, at any geometry and in any blocks") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    const auto pick = [&](std::int64_t most) { return 1 + std::int64_t(random()) % most; };
    const std::int64_t batch = pick(2), groups = pick(2), inputs = pick(seed % 5 < 2 ? 11 : 5),
                       outputs = pick(seed % 5 < 3 ? 7 : 70), taps = 1 + pick(4),
                       dilation = pick(seed % 2 == 0 ? 4 : 70),
                       bound = pick(seed % 3 == 0 ? 500 : 20);
    CAPTURE(seed, batch, groups, inputs, outputs, taps, dilation, bound);
    Graph graph;
    const Symbol x = graph.input<float>("x", {batch, groups * inputs, named_size("time", bound)});
    const Symbol filter = graph.parameter<float>("w", {groups * outputs, inputs, taps});
    const Symbol y = graph.apply(
        "conv1d", {x, filter},
        {{"padding", {(taps - 1) * dilation, 0}}, {"dilation", dilation}, {"groups", groups}});
    // The second comes to the same, in several steps of an epilogue.
    const Symbol z = seed % 4 < 2 ? relu(1 + y) : (abs(1 + y) + y + 1) / 2;
    graph.add_output(streaming<"time">(z));
    Runner runner(graph, "cpu");
    CHECK(runner.kernel_count() == 1);

    const Tensor weights = support::noise({groups * outputs, inputs, taps}, random);
    const Tensor signal = support::noise({batch, groups * inputs, 700}, random);
    runner.set("w", weights);
    Tensor got;
    for (std::int64_t at = 0; at < 700; at = got.shape.back()) {
      const std::int64_t count = std::min(pick(3) == 1 ? 1 : pick(bound + 1) - 1, 700 - at);
      support::append_samples(got, runner({{"x", support::samples_of(signal, at, count)}})[0]);
    }
    support::check_close(got, plain_sums(signal, weights, dilation));
  }
}

TEST_CASE("a convolution takes turns with the 1x1 after it, where that changes nothing") {
  int pairs = 0;
  for (unsigned seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const auto pick = [&](int count) { return int(random() % unsigned(count)); };
    constexpr int channels = 5;
    const int batch = 1 + pick(2);
    Graph graph;
    Symbol x = sin(graph.input<float>("x", {batch, channels, named_size("time", 400)}));
    Symbol skips = x;
    const auto add_layer = [&]<Name N, int Dilation>() {
      const Symbol z =
          tanh(nn::streaming_conv1d<N, channels, 3, nn::Conv{.dilation = Dilation}>(x));
      const Symbol y = nn::conv1d<N / "out", channels, 1>(z);
      const Symbol others[] = {x, x, z, flip<2>(z), flip<2>(x), skips * 0.5};
      x = y + others[pick(6)];
      if (pick(2) == 0) skips = skips + z;
    };
    add_layer.operator()<"first", 1>();
    add_layer.operator()<"second", 40>();
    add_layer.operator()<"third", 150>();
    graph.add_output(x + skips);
    Runner paired(graph, "cpu");
    Runner plain(graph, "generic");
    pairs += paired.explain().find("+ conv") == std::string::npos ? 0 : 1;
    for (const int count : {400, 1, 150 + pick(250), pick(30)}) {
      const support::Tensors block{{"x", support::noise({batch, channels, count}, random)}};
      support::check_close(paired(block)[0], plain(block)[0]);
    }
  }
  CHECK(pairs >= 30);
}

TEST_CASE("a typed convolution in groups takes single samples among longer blocks") {
  constexpr auto x = input<"x", float, 2, 4, upto<3>>;
  constexpr nn::Conv options{.dilation = 2, .groups = 2};
  Workspace ws;
  auto plan = compile<relu(nn::streaming_conv1d<"c", 10, 3, options>(x))>(ws);
  std::mt19937 random(0);  // NOLINT(*-msc32-c, *-msc51-cpp, *-random-generator-seed)
  const Tensor weights = support::noise({10, 2, 3}, random);
  const Tensor signal = support::noise({2, 4, 30}, random);
  ws.set("c.weight", checks::Floats(weights.values.begin(), weights.values.end()));
  ws.set("c.bias", checks::Floats(10, 1));
  Tensor got;
  for (std::int64_t at = 0; at < 30; at = got.shape.back()) {
    const Tensor block = support::samples_of(signal, at, at % 5 == 2 ? 3 : 1);
    const auto y = plan(x = checks::Floats(block.values.begin(), block.values.end()));
    support::append_samples(got, {signal.element, {2, 10, block.shape[2]}, {y.begin(), y.end()}});
  }
  support::check_close(got, plain_sums(signal, weights, 2));
}

TEST_CASE("a single sample meets the filter as it is now, wherever that comes from") {
  constexpr auto x = input<"x", float, 1, 2, upto<4>>;
  constexpr auto w = parameter<"w", float, 3, 2, 1>;
  const checks::Floats sample{1, 10};
  Workspace ws;
  auto plan = compile<conv1d(x, w)>(ws);
  auto computed = compile<conv1d(x, w * w)>(ws);
  ws.set(w, {1.F, 2.F, 3.F, 4.F, 5.F, 6.F});
  CHECK(checks::elements(plan(x = sample)) == checks::Floats{21, 43, 65});
  CHECK(checks::elements(computed(x = sample)) == checks::Floats{41, 169, 385});
  ws.set(w, {6.F, 5.F, 4.F, 3.F, 2.F, 1.F});
  CHECK(checks::elements(plan(x = sample)) == checks::Floats{56, 34, 12});

  checks::Floats own{1, 0, 0, 1, 1, 1};
  ws.set_buffer("w", own);
  CHECK(checks::elements(plan(x = sample)) == checks::Floats{1, 10, 11});
  own[0] = 7;
  CHECK(checks::elements(plan(x = sample)) == checks::Floats{7, 10, 11});

  Workspace preset;
  declare<conv1d(x, w)>(preset);
  preset.set(w, {0.F, 3.F, 2.F, 0.F, 4.F, 4.F});
  auto prepared = plan.prepare_weights(preset);
  plan.swap_weights(prepared);
  CHECK(checks::elements(plan(x = sample)) == checks::Floats{30, 2, 44});
}

TEST_CASE("a history that has slid can be the next block") {
  Workspace ws;
  auto plan = compile<echo>(ws);
  ws.set("c.weight", {0.F, 1.F});
  const checks::Floats block{1, 2, 3};
  for (int call = 0; call < 3; ++call) plan(samples = block);
  const auto newest = std::span<const float>(ws.value("c.history")).last(3);
  for (int call = 0; call < 3; ++call) CHECK(checks::elements(plan(samples = newest)) == block);
}

TEST_CASE("a history that slides is still the variable's value, and a view of it stays good") {
  Workspace ws;
  auto plan = compile<echo>(ws);
  auto other = compile<echo>(ws);
  ws.set("c.weight", {1.F, 0.F});
  checks::Floats all(200, 0);
  checks::Floats own(200);
  std::span<const float> view;
  for (int call = 0; call < 250; ++call) {
    if (call == 150) view = ws.value("c.history");
    if (call == 200) {
      std::ranges::copy(view, own.begin());
      ws.set_buffer("c.history", own);
      view = own;
    }
    const checks::Floats block{float(call), float(-call), 0.5F};
    const auto got = (call % 7 == 0 ? other : plan)(samples = block);
    REQUIRE(checks::elements(got) == checks::Floats(all.end() - 200, all.end() - 197));
    all.insert(all.end(), block.begin(), block.end());
    if (call >= 150) REQUIRE(std::ranges::equal(view, std::span(all).last(200)));
  }
}

TEST_CASE("a call that throws leaves a history as it was") {
  Graph graph;
  const Symbol y = graph.add(echo);
  graph.add_output(index_select<1>(y, graph.input<std::int64_t>("at", {1})));
  Runner runner(graph);
  const Tensor block{ElementType::float32, {1, 2}, {1, 2}};
  CHECK_THROWS_AS(runner({{"samples", block}, {"at", {ElementType::int64, {1}, {2}}}}), DataError);
  support::check_values(runner.value("c.history", ElementType::float32),
                        std::vector<double>(200, 0));
}
