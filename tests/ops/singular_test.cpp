// Values and derivatives where the plain formulas would cancel, overflow or give 0 * inf.

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using support::add_input;
using support::check_values;
using support::Runner;
using support::Tensor;

namespace {

using Values = std::vector<double>;

constexpr double inf = std::numeric_limits<double>::infinity();

/// Where some op has a pole, a kink or the edge of its domain.
const Values singular_points{0, 1, -1, 2, 0.5, inf, -inf};

Tensor vector_of(ElementType element, const Values& values) {
  return {element, {std::ssize(values)}, values};
}

// NOLINTNEXTLINE(misc-redundant-expression): it is false everywhere, in the shape of x
Symbol ones_like(Symbol x) { return where(x > x, x, 1); }

void check_same(double actual, double expected) {
  CAPTURE(actual, expected);
  const bool are_nan = std::isnan(actual) && std::isnan(expected);
  CHECK((are_nan || actual == expected ||
         std::abs(actual - expected) <= 1e-12 * (1 + std::abs(expected))));
}

/// `y` is elementwise, so along ones its jvp by each operand is the gradient of its sum.
void check_elementwise_jvp(std::string_view op, int arity) {
  CAPTURE(op);
  Graph graph;
  std::vector<Symbol> operands;
  support::Tensors inputs;
  const std::size_t base = singular_points.size();
  const auto count = std::size_t(std::pow(base, arity));
  for (std::size_t stride = 1; stride < count; stride *= base) {
    Values values(count);
    for (std::size_t at = 0; at < count; ++at) values[at] = singular_points[at / stride % base];
    const std::string name = "x" + std::to_string(operands.size());
    operands.push_back(graph.input<double>(name, {count}));
    inputs[name] = vector_of(float64, values);
  }
  const Symbol y = graph.apply(op, operands);
  for (const Symbol x : operands) {
    graph.add_output(jvp(y, x, ones_like(x)));
    graph.add_output(grad(sum(y), x));
  }
  const auto results = Runner(graph)(inputs);
  for (std::size_t by = 0; by < operands.size(); ++by) {
    for (std::size_t at = 0; at < count; ++at) {
      CAPTURE(by, singular_points[at % base], singular_points[at / base % base]);
      check_same(results[2 * by].values[at], results[2 * by + 1].values[at]);
    }
  }
}

/// Wherever the gradient of `sum(f(a, b))` is finite, the jvp along any direction is its product
/// with that direction. Each operand takes every pair of singular points.
void check_reducing_jvp(std::string_view op, int arity,
                        const std::vector<NodeAttribute>& with = {}) {
  CAPTURE(op);
  Graph graph;
  const Symbol a = graph.input<double>("a", {1, 2});
  const Symbol b = graph.input<double>("b", {1, 2});
  const Symbol y = graph.apply(op, arity == 1 ? std::vector{a} : std::vector{a, b}, with);
  const Symbol direction = graph.add(literal<std::array{3.0, -5.0}, 1, 2>);
  const Symbol total = sum(y.shape() == a.shape() ? y * direction : y);
  for (const Symbol x : {a, arity == 1 ? a : b}) {
    graph.add_output(jvp(total, x, direction));
    graph.add_output(sum(grad(total, x) * direction));
  }
  graph.add_output(b);
  Runner plan(graph);
  for (const double first : singular_points) {
    for (const double second : singular_points) {
      for (const Values& target : {Values{0, 1}, Values{1, 0}, Values{0.5, 0.5}}) {
        CAPTURE(first, second, target);
        const auto results =
            plan({{"a", {float64, {1, 2}, {first, second}}}, {"b", {float64, {1, 2}, target}}});
        for (const std::size_t at : {0U, 2U}) {
          const double expected = results[at + 1].values[0];
          if (std::isfinite(expected)) check_same(results[at].values[0], expected);
        }
      }
    }
  }
}

void check_relative(const Tensor& actual, const Values& expected, double tolerance) {
  REQUIRE(actual.values.size() == expected.size());
  for (std::size_t at = 0; at < expected.size(); ++at) {
    CAPTURE(at, actual.values[at], expected[at]);
    CHECK(std::abs(actual.values[at] - expected[at]) <= tolerance * std::abs(expected[at]));
  }
}

}  // namespace

TEST_CASE("every elementwise op's jvp agrees with its gradient at singular points") {
  for (const auto* op :
       {"neg",  "abs",   "sign", "square",  "sqrt",     "rsqrt",     "exp",       "expm1",
        "log",  "log1p", "erf",  "sin",     "cos",      "tan",       "asin",      "acos",
        "atan", "sinh",  "cosh", "tanh",    "asinh",    "acosh",     "atanh",     "relu",
        "elu",  "silu",  "gelu", "sigmoid", "softplus", "gelu_tanh", "leaky_relu"}) {
    check_elementwise_jvp(op, 1);
  }
  for (const auto* op : {"add", "sub", "mul", "div", "pow", "atan2", "maximum", "minimum"}) {
    check_elementwise_jvp(op, 2);
  }
  check_elementwise_jvp("clamp", 3);
}

TEST_CASE("the jvp of each reduction, norm and loss agrees with its gradient at singular points") {
  for (const auto* op : {"sum", "mean", "max", "min", "var", "stddev", "norm", "logsumexp",
                         "softmax", "log_softmax", "safe_softmax", "layer_norm", "rms_norm"}) {
    check_reducing_jvp(op, 1);
  }
  check_reducing_jvp("norm", 1, {{"ord", 1}});
  check_reducing_jvp("norm", 1, {{"ord", inf}});
  check_reducing_jvp("cumsum", 1, {{"axis", 1}});
  for (const auto* op : {"cross_entropy", "mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss",
                         "binary_cross_entropy", "binary_cross_entropy_with_logits"}) {
    check_reducing_jvp(op, 2);
  }
}

TEST_CASE("pow and atan2 have derivatives of 0 where their formulas give 0 * inf") {
  Graph graph;
  const Symbol a = graph.input<float>("a", {2});
  const Symbol b = graph.input<float>("b", {2});
  for (const Symbol x : {a, b}) graph.add_output(jvp(pow(a, b), x, ones_like(x)));
  graph.add_output(jvp(atan2(a, b), a, ones_like(a)));
  const auto y =
      Runner(graph)({{"a", vector_of(float32, {0, 0})}, {"b", vector_of(float32, {2, 0})}});
  check_values(y[0], {0, 0});
  check_values(y[1], {0, 0});
  check_values(y[2], {0.5, 0});
}

TEST_CASE("equal values have no deviation, however small epsilon is") {
  const ElementType element = GENERATE(float32, float64);
  Graph graph;
  const Symbol x = add_input(graph, "x", element, {2, 2, upto<5000>});
  const Symbol by_batch = graph.apply("batch_norm_training", {x}, {{"eps", 1e-12}});
  for (const Symbol y : {layer_norm<1e-12>(x), layer_norm<1e-12>(x * 2), group_norm<1, 1e-12>(x),
                         by_batch, var<2, with_correction<0>>(x), stddev(x), grad(stddev(x), x)}) {
    graph.add_output(max(abs(y)));
  }
  Runner plan(graph);
  std::mt19937 random(1);
  for (const std::int64_t length : {3, 7, 100, 768, 1000, 4999}) {
    const double drawn = std::uniform_real_distribution(-9.0, 9.0)(random);
    for (const double value : {0.7, 0.1, -1234.567, 1e-20, 3e30, drawn}) {
      CAPTURE(length, value);
      const Tensor same{element, {2, 2, length}, Values(std::size_t(4 * length), value)};
      for (const Tensor& y : plan({{"x", same}})) check_values(y, {0});
    }
  }
}

TEST_CASE("stddev and norm neither overflow nor vanish on the way") {
  const ElementType element = GENERATE(float32, float64);
  Graph graph;
  const Symbol x = add_input(graph, "x", element, {2});
  for (const Symbol y : {stddev(x), grad(stddev(x), x), norm(x), grad(norm(x), x)}) {
    graph.add_output(y);
  }
  Runner plan(graph);
  const int most = element == float32 ? 37 : 306;
  for (int power = -most; power <= most; power += element == float32 ? 1 : 6) {
    const double unit = std::pow(10.0, power);
    CAPTURE(unit);
    const auto y = plan({{"x", vector_of(element, {3 * unit, -4 * unit})}});
    constexpr double half_root = std::numbers::sqrt2 / 2;
    check_relative(y[0], {7 * half_root * unit}, 1e-6);
    check_relative(y[1], {half_root, -half_root}, 1e-6);
    check_relative(y[2], {5 * unit}, 1e-6);
    check_relative(y[3], {0.6, -0.8}, 1e-6);
  }
}

TEST_CASE("var is finite wherever its value is, and so is its gradient") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {4});
  graph.add_output(var<with_correction<0>>(x));
  graph.add_output(grad(var<with_correction<0>>(x), x));
  Runner plan(graph);
  const auto y = plan({{"x", vector_of(float32, {1e19, -1e19, 1e19, -1e19})}});
  check_relative(y[0], {1e38}, 1e-6);
  check_relative(y[1], {5e18, -5e18, 5e18, -5e18}, 1e-6);
  check_values(plan({{"x", vector_of(float32, {3e38, 3e38, 3e38, 3e38})}})[0], {0});
}

TEST_CASE("a target of 0 cancels an infinite logit") {
  Graph graph;
  const Symbol logits = graph.input<float>("logits", {1, 3});
  const Symbol target = graph.input<float>("target", {1, 3});
  const Symbol loss = nn::cross_entropy(logits, target);
  const Symbol binary = nn::binary_cross_entropy_with_logits(logits, target);
  for (const Symbol y : {loss, grad(loss, logits), binary, grad(binary, logits)})
    graph.add_output(y);
  Runner plan(graph);
  const auto run = [&plan](const Values& z, const Values& t) {
    return plan({{"logits", {float32, {1, 3}, z}}, {"target", {float32, {1, 3}, t}}});
  };
  const auto y = run({0, -inf, 0}, {0.5, 0, 0.5});
  check_values(y[0], {std::numbers::ln2}, 1e-6);
  check_values(y[1], {0, 0, 0}, 1e-6);
  check_values(y[2], {2 * std::numbers::ln2 / 3}, 1e-6);
  check_values(y[3], {0, 0, 0}, 1e-6);
  check_values(run({inf, -inf, inf}, {1, 0, 1})[2], {0});
  CHECK(run({0, -inf, 0}, {0, 1, 0})[0].values[0] == inf);
}

TEST_CASE("norms over no elements have gradients of 0, and leave the running statistics") {
  constexpr auto x = input<"x", float, upto<4>, 2>;
  constexpr auto y = sum(training(nn::batch_norm<"bn">(x)));
  constexpr auto weight = parameter<"bn.weight", float, 2>;
  constexpr auto grouped = sum(group_norm<1>(unsqueeze<0>(transpose(x)), weight));
  Runner plan(support::graph_of(grad(y, weight), grad(y, parameter<"bn.bias", float, 2>),
                                grad(grouped, weight)));
  for (const Tensor& g : plan({{"x", {float32, {0, 2}, {}}}})) check_values(g, {0, 0});
  check_values(plan.value("bn.running_mean", float32), {0, 0});
  check_values(plan.value("bn.running_var", float32), {1, 1});
  plan({{"x", {float32, {1, 2}, {10, 20}}}});  // which has no unbiased variance
  check_values(plan.value("bn.running_mean", float32), {0, 0});
  check_values(plan.value("bn.running_var", float32), {1, 1});
}

TEST_CASE("index_copy gives no gradient to a row that a later one overwrites") {
  Graph graph;
  const Symbol x = graph.parameter<double>("x", {2, 3});
  const Symbol index = graph.input<std::int32_t>("index", {upto<4>});
  const Symbol source = graph.input<double>("source", {2, upto<4>});
  const Symbol y = index_copy<1>(x, index, source);
  const Symbol slope = grad(sum(y * y), source);
  for (const Symbol each : {y, slope, grad(sum(slope), source), jvp(y, source, source)}) {
    graph.add_output(each);
  }
  const auto results = Runner(graph)({{"index", vector_of(int32, {0, 0, 1, 0})},
                                      {"source", {float64, {2, 4}, {1, 2, 3, 4, 5, 6, 7, 8}}}});
  check_values(results[0], {4, 3, 0, 8, 7, 0});
  check_values(results[1], {0, 0, 6, 8, 0, 0, 14, 16});
  check_values(results[2], {0, 0, 2, 2, 0, 0, 2, 2});
  check_values(results[3], {4, 3, 0, 8, 7, 0});
}

TEST_CASE("argmax and argmin of narrow elements keep no wider copy") {
  const ElementType element = GENERATE(uint8, boolean);
  Graph graph;
  const Symbol x = add_input(graph, "x", element, {upto<1 << 20>});
  graph.add_output(argmax(x));
  graph.add_output(argmin(x));
  CHECK(Runner(graph, "cpu").arena_bytes() < 4096);
  Values values(100, 0);
  values[0] = values[70] = 1;
  const auto y = Runner(graph)({{"x", vector_of(element, values)}});
  check_values(y[0], {0});
  check_values(y[1], {1});
}
