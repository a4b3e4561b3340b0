// A Graph's kernels compute common runs of ops in one pass, which must change no bit.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <random>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <tenon/graph.hpp>

#include "support/oracle.hpp"

using namespace tenon;

namespace {

using Expression = std::function<Symbol(Symbol a, Symbol b, Symbol c)>;

// Spelt out, so that each op is a node of the graph.
Symbol swish(Symbol x) { return x * sigmoid(x); }
Symbol hard_swish(Symbol x) { return x * (minimum(maximum(x + 3, 0), 6) * 0.17); }

const Expression expressions[] = {
    [](Symbol a, Symbol b, Symbol /*c*/) { return (a + b) * 0.5 * (erf((a + b) * 0.7) + 1); },
    [](Symbol a, Symbol b, Symbol /*c*/) { return (a + b) * (erf((a + b) * 0.7) + 1) * 0.5; },
    [](Symbol a, Symbol b, Symbol c) { return round(a / b) + c; },
    [](Symbol a, Symbol b, Symbol c) { return (a + b) / c; },
    [](Symbol a, Symbol b, Symbol /*c*/) { return (b + a) * (0.5 * (1 + erf((b + a) * 0.7))); },
    [](Symbol a, Symbol b, Symbol c) { return swish(a + b) - swish(c); },
    [](Symbol a, Symbol b, Symbol c) { return hard_swish(a + b) - hard_swish(c); },
    [](Symbol a, Symbol b, Symbol c) { return relu(a + b + c) - relu(a + c); },
    [](Symbol a, Symbol b, Symbol c) {
      return minimum(maximum(a, b), c) - maximum(maximum(c, b), a);
    },
    [](Symbol a, Symbol b, Symbol c) { return exp(a - b) - (c - b) * a; },
    [](Symbol a, Symbol b, Symbol c) { return (0.9 * a + 0.1 * (b * b)) / (a * b + c * 0.3); },
    [](Symbol a, Symbol b, Symbol c) { return c - 0.1 * a / (sqrt(abs(b)) * 3 + 0.01); },
    [](Symbol a, Symbol b, Symbol c) { return (c + a * b) / ((a + c) * b) - a * c * b; },
    [](Symbol a, Symbol b, Symbol c) {
      return where(a <= b, 0, c) - where(cast<std::int32_t>(c) == 1, a, b);
    },
    [](Symbol a, Symbol b, Symbol c) { return tanh(a * b + c) - tanh(a + b) * sigmoid(b + c); },
    // These only look like formulas.
    [](Symbol a, Symbol b, Symbol c) { return (a + b) * sigmoid(a + c); },
    [](Symbol a, Symbol b, Symbol c) { return swish(a + b) - (a + b) * c; },
    [](Symbol a, Symbol b, Symbol c) { return maximum(a + b + c, a); },
    // In these, two parts of a formula lie on one line.
    [](Symbol a, Symbol /*b*/, Symbol /*c*/) { return a * a * 3 + a * a * 3; },
    [](Symbol a, Symbol b, Symbol /*c*/) { return (a + b) * 3 * (erf((a + b) * 3) + 1) - (a + b); },
    [](Symbol a, Symbol b, Symbol /*c*/) { return b - sqrt(a) * 3 / (sqrt(a) * 3 + 2); },
};

}  // namespace

TEST_CASE("formulas give the bits of their ops one by one") {
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 3);
  constexpr std::int64_t rows = 5;
  for (const std::int64_t columns : {3, 64, 299}) {
    for (const support::Dims& b : {support::Dims{rows, 1}, {columns}, {rows, columns}}) {
      support::Tensors inputs{{"a", {ElementType::float32, {rows, columns}, {}}},
                              {"b", {ElementType::float32, b, {}}},
                              {"c", {ElementType::float32, {rows, columns}, {}}}};
      for (auto& [name, input] : inputs) {
        input.values.resize(support::volume(input.shape));
        for (double& value : input.values) value = double(normal(random));
      }
      inputs["a"].values[1] = std::numeric_limits<double>::quiet_NaN();
      inputs["a"].values[2] = -std::numeric_limits<double>::infinity();

      for (const Expression& expression : expressions) {
        CAPTURE(columns, b, &expression - expressions);
        Graph graph;
        std::vector<Symbol> leaves;
        for (const auto& [name, input] : inputs) {
          leaves.push_back(graph.input<float>(name, {input.shape.begin(), input.shape.end()}));
        }
        graph.add_output(expression(leaves[0], leaves[1], leaves[2]));
        for (const Symbol leaf : leaves) graph.add_output(leaf);  // so that the plan takes all
        const support::Tensor fused = support::Runner(graph, Cpu{})(inputs)[0];

        // No formula takes in a value that is an output too.
        for (std::size_t at = 0; at < graph.size(); ++at) {
          graph.add_output(graph.symbol(graph.get_node(at)));
        }
        support::check_values(fused, support::Runner(graph, Cpu{})(inputs)[0].values);
      }
    }
  }
}

TEST_CASE("a result is not written over an operand that a later line still reads") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {6, 32});
  const Symbol product = matmul(x, graph.input<float>("w", {32, 32}));
  const Symbol doubled = product * 2;
  graph.add_output(doubled);
  graph.add_output(doubled * x - product);
  support::check_graph(graph);
}

TEST_CASE("a 2x2 pool of floats and its gradient are those of doubles, with ties and NaN") {
  std::mt19937 random(2);
  for (const std::int64_t width : {2, 8, 11, 24, 26, 70}) {
    support::Tensor x{ElementType::float32, {3, 7, 10, width}, {}};
    x.values.resize(support::volume(x.shape));
    for (double& value : x.values) {
      value = random() % 50 == 0 ? std::numeric_limits<double>::quiet_NaN() : double(random() % 4);
    }
    for (const bool trains : {false, true}) {
      CAPTURE(width, trains);
      const auto results = [&](ElementType element) {
        Graph graph;
        const Symbol image = support::add_input(graph, "x", element, {3, 7, 10, width});
        const Symbol y = nn::max_pool2d<2>(image);
        graph.add_output(y);
        if (trains) graph.add_output(grad(sum(y * y), image));
        return support::Runner(graph, Cpu{})({{"x", {element, x.shape, x.values}}});
      };
      const auto actual = results(ElementType::float32);
      const auto expected = results(ElementType::float64);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        support::check_values(actual[i], expected[i].values);
      }
    }
  }
}

TEST_CASE("a maximum of alternate elements that names one twice is no pool") {
  Graph graph;
  const auto alternate = [&](Symbol x, int first) {
    return graph.apply("slice", {x}, {{"axis", 0}, {"start", first}, {"stop", 40}, {"step", 2}});
  };
  const Symbol x = graph.input<float>("x", {40});
  const Symbol y = graph.input<float>("y", {40});
  const Symbol three = maximum(maximum(alternate(x, 0), alternate(x, 1)), alternate(y, 0));
  graph.add_output(maximum(three, alternate(x, 0)) + alternate(y, 1));
  support::check_graph(graph);
}
