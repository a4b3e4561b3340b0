// Cases that tensor libraries often get wrong, and the ops that make a tensor from nothing.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using support::add_input;
using support::check_values;
using support::graph_of;
using support::Runner;
using support::Tensor;

namespace {

using Values = std::vector<double>;

constexpr double nan_value = std::numeric_limits<double>::quiet_NaN();
constexpr double inf = std::numeric_limits<double>::infinity();

/// Four of the widest packs, of 16 lanes, and one element more.
constexpr std::int64_t longest = 4 * 16 + 1;

Tensor result_of(Symbol (*function)(Symbol), const Tensor& x) {
  Graph graph;
  graph.add_output(function(add_input(graph, "x", x.element, {x.shape.begin(), x.shape.end()})));
  return Runner(graph)({{"x", x}})[0];
}

Tensor floats(const Values& values) { return {float32, {std::ssize(values)}, values}; }

/// The largest gap between the distribution of `samples` and `cdf`: Kolmogorov's statistic.
double distance_from(Values samples, double (*cdf)(double)) {
  std::ranges::sort(samples);
  double gap = 0;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    gap = std::max(gap, std::abs(cdf(samples[i]) - (double(i) + 0.5) / double(samples.size())));
  }
  return gap;
}

}  // namespace

TEST_CASE("NaN survives on every lane and tail") {
  const ElementType element = GENERATE(float32, float64);
  Graph graph;
  const Symbol x = add_input(graph, "x", element, {upto<longest>});
  const Symbol zeros = add_input(graph, "zeros", element, {upto<longest>});
  const Symbol stack = concat(reshape<1, -1>(zeros), reshape<1, -1>(x), reshape<1, -1>(zeros));
  for (const Symbol y : {relu(x), maximum(x, 0), maximum(0, x), -minimum(-x, 0), -minimum(0, -x),
                         clamp(x, 0, 9), max<0>(stack), -min<0>(-stack)}) {
    graph.add_output(y);
  }
  for (const Symbol y : {max(x), min(x), argmax(x), argmin(x)}) graph.add_output(y);
  Runner plan(graph);
  for (std::int64_t length = 1; length <= longest; ++length) {
    for (std::int64_t lane = 0; lane < length; ++lane) {
      CAPTURE(length, lane);
      const Tensor none{element, {length}, Values(std::size_t(length), 0)};
      Tensor input{element, {length}, Values(std::size_t(length), 2)};
      input.values[std::size_t(lane)] = nan_value;
      const auto outputs = plan({{"x", input}, {"zeros", none}});
      for (std::size_t i = 0; i < 8; ++i) check_values(outputs[i], input.values);
      for (std::size_t i = 8; i < 12; ++i) {
        check_values(outputs[i], {i < 10 ? nan_value : double(lane)});
      }
    }
  }
  check_values(result_of([](Symbol v) { return relu(v); }, floats({nan_value, -1, 2})),
               {nan_value, 0, 2});
}

TEST_CASE("softmax does not overflow") {
  const auto function = [](Symbol x) { return softmax(x); };
  check_values(result_of(function, floats({1000, 1001})), {0.268941, 0.731059}, 1e-6);
  check_values(result_of(function, floats({-1001, -1000})), {0.268941, 0.731059}, 1e-6);
  check_values(result_of(function, floats({0, -inf})), {1, 0});
  check_values(result_of([](Symbol x) { return log_softmax(x); }, floats({1000, 0, -inf})),
               {0, -1000, -inf});

  const auto masked_loss = [](Symbol x) {
    const Symbol loss = nn::cross_entropy(x, argmax(stop_gradient(x)));
    return concat(reshape<1>(loss), grad(loss, x));
  };
  check_values(result_of(masked_loss, floats({0, -inf})), {0, 0, 0});
}

TEST_CASE("SIMD tails are right at every length") {
  const ElementType element = GENERATE(float32, float64, int32, int64, uint8, boolean);
  for (std::int64_t length = 1; length <= longest; ++length) {
    Graph graph;
    const Symbol x = add_input(graph, "x", element, {length});
    const Symbol rows = add_input(graph, "rows", element, {2, length});
    for (const Symbol y :
         {where(x == rows, x, rows), sum(x), max(x), min<1>(rows), sum<0>(rows), transpose(rows)}) {
      graph.add_output(y);
    }
    if (detail::is_floating(element)) {
      for (const Symbol y : {log_softmax(x), softmax<0>(rows), mean(1 / exp(x)), matmul(rows, x)}) {
        graph.add_output(y);
      }
    }
    support::check_graph(graph);
  }
  check_values(result_of([](Symbol x) { return log_softmax(x); }, floats(Values(10, 0))),
               Values(10, -2.302585), 1e-6);
}

TEST_CASE("max and min start from the right identity") {
  const auto largest = [](Symbol x) { return max(x); };
  const auto least = [](Symbol x) { return min(x); };
  for (const ElementType element : {float32, float64, int32, int64}) {
    check_values(result_of(largest, {element, {3}, {-3, -1, -2}}), {-1});
    check_values(result_of(least, {element, {3}, {3, 1, 2}}), {1});
  }
  check_values(result_of(largest, floats({-inf, -inf})), {-inf});
  check_values(result_of(least, floats({inf, inf})), {inf});
  check_values(result_of([](Symbol x) { return argmax(x); }, floats({-inf, -inf})), {0});
}

TEST_CASE("long sums stay accurate on every axis") {
  const auto tenths = [](const support::Dims& shape) {
    return Tensor{float32, shape, Values(support::volume(shape), 0.1)};
  };
  check_values(result_of([](Symbol x) { return sum(x); }, tenths({1'000'000})), {100000}, 1);
  check_values(result_of([](Symbol x) { return sum<0>(x); }, tenths({1'000'000, 2})),
               {100000, 100000}, 1);
  check_values(result_of([](Symbol x) { return sum<0, 2>(x); }, tenths({250'000, 2, 4})),
               {100000, 100000}, 1);
  check_values(result_of([](Symbol x) { return mean(transpose(x)); }, tenths({1000, 1000})), {0.1},
               1e-6);
}

TEST_CASE("layer_norm does not cancel") {
  check_values(
      result_of([](Symbol x) { return layer_norm(x); }, floats({40000, 40001, 40002, 40003})),
      {-1.341635, -0.447212, 0.447212, 1.341635}, 1e-6);
}

TEST_CASE("a broadcast operand's gradient is summed") {
  Graph graph;
  const Symbol a = graph.input<float>("a", {2, 3});
  const Symbol b = graph.input<float>("b", {2, 1});
  graph.add_output(grad(sum(a * b), b));
  const Tensor db = Runner(graph)(
      {{"a", {float32, {2, 3}, {1, 2, 3, 4, 5, 6}}}, {"b", {float32, {2, 1}, {10, 20}}}})[0];
  CHECK(db.shape == support::Dims{2, 1});
  check_values(db, {6, 15});
}

TEST_CASE("a value used twice gets both gradients") {
  const auto slope = [](Symbol x) {
    const Symbol u = x * x;
    return grad(u + u * x, x);
  };
  check_values(result_of(slope, {float32, {}, {3}}), {33});

  Graph graph;
  const Symbol p = graph.parameter<float>("p", {2}, init::constant(1));
  const Symbol q = graph.parameter<float>("q", {2}, init::constant(1));
  const Symbol loss = sum(2 * p + 3 * q);
  graph.add_output(concat(grad(loss, p), grad(loss, q)));
  check_values(Runner(graph)()[0], {2, 2, 3, 3});
}

TEST_CASE("constant tensors") {
  const auto outputs = Runner(graph_of(
      zeros<float, 2>, ones<std::uint8_t, 1, 2>, full<2.5, 2>, full<true>, arange<std::int64_t, 3>,
      eye<float, 2, 3>, eye<bool, 2>, literal<std::array{1.5f, -2.f, 3.f, 4.f}, 2, 2>,
      transpose(literal<std::array{1, -2, 3, 4}, 2, 2>) * 2, arange<float, 0>,
      sum(arange<double, 1000>), literal<std::array{true, false}>))();
  const std::vector<Tensor> expected{
      {float32, {2}, {0, 0}},          {uint8, {1, 2}, {1, 1}},
      {float64, {2}, {2.5, 2.5}},      {boolean, {}, {1}},
      {int64, {3}, {0, 1, 2}},         {float32, {2, 3}, {1, 0, 0, 0, 1, 0}},
      {boolean, {2, 2}, {1, 0, 0, 1}}, {float32, {2, 2}, {1.5, -2, 3, 4}},
      {int32, {2, 2}, {2, 6, -4, 8}},  {float32, {0}, {}},
      {float64, {}, {499500}},         {boolean, {2}, {1, 0}}};
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(i);
    CHECK(outputs[i].element == expected[i].element);
    CHECK(outputs[i].shape == expected[i].shape);
    check_values(outputs[i], expected[i].values);
  }
}

TEST_CASE("constant tensors follow the run-time size") {
  constexpr auto x = input<"x", float, upto<5>>;
  Runner plan(graph_of(x + arange<float, upto<5>>, eye<float, upto<5>>,
                       sum(ones<float, upto<5>, upto<5>>)));
  const auto outputs = plan({{"x", floats({10, 10})}});
  check_values(outputs[0], {10, 11});
  check_values(outputs[1], {1, 0, 0, 1});
  check_values(outputs[2], {4});
}

TEST_CASE("Philox gives Random123's known answers") {
  using Word = std::uint64_t;
  STATIC_CHECK(detail::philox<Word>(0, 0, 0) == 0xe169c58d'6627e8d5);
  STATIC_CHECK(detail::philox(~Word{0}, ~Word{0}, ~Word{0}) == 0x41c83b0e'408f276d);
  STATIC_CHECK(detail::philox<Word>(0x85a308d3'243f6a88, 0x03707344'13198a2e,
                                    0x299f31d0'a4093822) == 0x94fdcceb'd16cfe09);
}

TEST_CASE("a uniform draw is Philox of its index, the call count, the seed and its name") {
  Runner plan(graph_of(transpose(randu<"a", float, 37, 2>), randu<"b", double, 37>));
  plan.seed(5);
  const auto word = [](std::uint64_t index, std::uint64_t call, std::string_view name) {
    return detail::philox(index, call, 5 + detail::Text(name).hash());
  };
  for (std::uint64_t call = 0; call < 3; ++call) {
    Values a;
    Values b;
    for (std::uint64_t i = 0; i < 74; ++i) {
      a.push_back(double(word(i % 37 * 2 + i / 37, call, "a") >> 40) * 0x1p-24);
    }
    for (std::uint64_t i = 0; i < 37; ++i) b.push_back(double(word(i, call, "b") >> 11) * 0x1p-53);
    const auto outputs = plan();
    check_values(outputs[0], a);
    check_values(outputs[1], b);
  }
}

TEST_CASE("draws have their distribution, and are told apart by name") {
  constexpr auto a = randn<"a", float, 20000>;
  constexpr auto b = randn<"b", float, 20000>;
  const auto outputs = Runner(graph_of(randu<"u", float, 20000>, a, randn<"c", double, 20000>,
                                       mean(a * b), mean(slice<0, 1>(a) * slice<0, 0, -1>(a)),
                                       max(abs(a - randn<"a", float, 20000>))))();
  const auto normal = [](double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; };
  const double critical = 1.95 / std::sqrt(20000.0);  // exceeded by chance once in 1000
  CHECK(distance_from(outputs[0].values, [](double x) { return x; }) < critical);
  CHECK(distance_from(outputs[1].values, normal) < critical);
  CHECK(distance_from(outputs[2].values, normal) < critical);
  check_values(outputs[3], {0}, 2 * critical);
  check_values(outputs[4], {0}, 2 * critical);
  check_values(outputs[5], {0});
}
