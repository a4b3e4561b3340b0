#include <tenon/tenon.hpp>

#include <support/checks.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace {

using namespace tenon;
using namespace tenon::checks;

/// Kolmogorov's statistic. Samples from the distribution pass 1.95 once in a thousand times.
double distance_from(auto distribution, Floats samples) {
  std::ranges::sort(samples);
  const auto count = double(samples.size());
  double largest = 0;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const double share = distribution(double(samples[i]));
    largest = std::max({largest, share - double(i) / count, double(i + 1) / count - share});
  }
  return largest * std::sqrt(count);
}

}  // namespace

TEST_CASE("linear has PyTorch's names and layout, and works on the last axis") {
  constexpr auto x = input<"x", double, upto<2>, 2, 3>;
  Workspace ws;
  auto plan = compile<nn::linear<"fc", 2>(x), nn::linear<"raw", 1, nn::Linear{.bias = false}>(x),
                      nn::linear<"fc", 2>(sum<0, 1>(x))>(ws);
  CHECK(ws.tensors() == std::vector<std::string>{"fc.bias", "fc.weight", "raw.weight"});
  CHECK(shape_of(ws.value<double>("fc.weight")) == Sizes{2, 3});
  CHECK(shape_of(ws.value<double>("fc.bias")) == Sizes{2});
  ws.set("fc.weight", Doubles{1, 2, 3, 4, 5, 6});
  ws.set("fc.bias", Doubles{0.5, -0.5});
  ws.set("raw.weight", Doubles{1, 1, 1});
  const auto [biased, raw, vector] = plan(x = {1, 10, 100, 0, -1, 0});
  CHECK(shape_of(biased) == Sizes{1, 2, 2});
  CHECK(elements(biased) == Doubles{321.5, 653.5, -1.5, -5.5});
  CHECK(elements(raw) == Doubles{111, -1});
  CHECK(elements(vector) == Doubles{319.5, 648.5});
}

TEST_CASE("linear starts uniform within 1 / sqrt(inputs)") {
  Workspace ws;
  declare<nn::linear<"fc", 1000>(input<"x", float, 50>)>(ws);
  const double bound = 1 / std::sqrt(50.0);
  for (const char* name : {"fc.weight", "fc.bias"}) {
    const Floats values = elements(ws.value(name));
    CHECK(std::ranges::all_of(values, [&](float v) { return std::abs(v) <= float(bound); }));
    CHECK(distance_from([&](double v) { return (v + bound) / (2 * bound); }, values) < 1.95);
  }
}

TEST_CASE("initialisers give their distributions") {
  constexpr auto normal = parameter<"normal", float, 20000, init::normal(3, 2)>;
  constexpr auto uniform = buffer<"uniform", float, 20000, init::uniform(2, 6)>;
  constexpr auto count = state<"count", std::int32_t, 2, init::constant(-7)>;
  Workspace ws;
  declare<normal, uniform, count>(ws);
  CHECK(distance_from([](double v) { return std::erfc((3 - v) / std::sqrt(8.0)) / 2; },
                      elements(ws.value(normal))) < 1.95);
  CHECK(distance_from([](double v) { return (v - 2) / 4; }, elements(ws.value(uniform))) < 1.95);
  CHECK(elements(ws.value(count)) == std::vector{-7, -7});
}

TEST_CASE("losses are means over the rows given") {
  constexpr auto x = input<"x", double, upto<4>, 2>;
  constexpr auto target = input<"target", double, upto<4>, 2>;
  constexpr auto label = input<"label", std::uint8_t, upto<4>>;
  const auto [hard, soft, squared] =
      evaluate<nn::cross_entropy(x, label), nn::cross_entropy(x, target), nn::mse_loss(x, target)>(
          x = {0, 0, 1000, 1001}, label = {1, 0}, target = {0.5, 0.5, 0, 1});
  check_close(hard, {(std::log(2.0) + std::log1p(std::exp(1.0))) / 2}, 1e-14);
  check_close(soft, {(std::log(2.0) + std::log1p(std::exp(-1.0))) / 2}, 1e-14);
  CHECK(squared() == 500000.125);
}
