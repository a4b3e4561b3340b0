// What the passes make of a graph: which kernels, what is in them, and how much memory.

#include <cmath>
#include <functional>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using Catch::Matchers::ContainsSubstring;
using support::check_graph;
using support::check_values;
using support::Runner;

namespace {

void check_kernels(const Graph& graph, std::size_t expected, const support::Trial& trial = {}) {
  const Runner plan(graph);
  INFO(plan.explain());
  CHECK(plan.kernel_count() == expected);
  check_graph(graph, trial);
}

/// How many nodes of an op the optimised graph runs.
int count_of(const Graph& graph, std::string_view op) {
  const detail::ValueGraph optimized = detail::optimized_graph(graph);
  const auto uses = count_uses(optimized);
  int count = 0;
  for (int at = 0; at < optimized.nodes.size(); ++at) {
    count += int(uses[at] > 0 && optimized.op_name(at) == op);
  }
  return count;
}

support::Tensors scalar(double x) { return {{"x", {float32, {}, {x}}}}; }

Graph stack_of_layers(int depth) {
  Graph graph;
  Symbol x = graph.input<float>("x", {8, 32});
  for (int i = 0; i < depth; ++i) {
    const std::string name = std::to_string(i);
    x = x + tanh(graph.apply("linear", {x, graph.parameter<float>(name + ".w", {32, 32}),
                                        graph.parameter<float>(name + ".b", {32})}));
  }
  graph.add_output(x);
  return graph;
}

}  // namespace

TEST_CASE("GELU of an affine map is one kernel") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {upto<9>, 20});
  graph.add_output(gelu(x * graph.input<float>("a", {20}) + graph.input<float>("b")));
  check_kernels(graph, 1);
}

TEST_CASE("an Adam update with three outputs is one kernel") {
  for (const bool in_place : {false, true}) {
    Graph graph;
    const Symbol g = graph.input<float>("g", {5, 20});
    const Symbol p = graph.parameter<float>("p", {5, 20});
    const Symbol mean = graph.state<float>("m", {5, 20});
    const Symbol power = graph.state<float>("v", {5, 20});
    const Symbol m = 0.9 * mean + 0.1 * g;
    const Symbol v = 0.999 * power + 0.001 * g * g;
    const Symbol next = p - graph.input<float>("lr") * m / (sqrt(v) + 1e-8);
    if (in_place) {
      graph.add_output(with_updates(assign(p, next), assign(mean, m), assign(power, v)));
    } else {
      for (const Symbol y : {next, m, v}) graph.add_output(y);
    }
    check_kernels(graph, 1, {0.5, 2});
  }
}

TEST_CASE("softmax, layer_norm, reductions and views are one kernel with their neighbours") {
  const std::vector<std::function<Symbol(Symbol, Symbol)>> functions{
      [](Symbol x, Symbol) { return softmax(x); },
      [](Symbol x, Symbol) { return softmax<0>(x); },
      [](Symbol x, Symbol) { return log_softmax(x); },
      [](Symbol x, Symbol w) { return layer_norm(x, w, w); },
      [](Symbol x, Symbol w) { return softmax(x * 0.125 + w) * 2; },
      [](Symbol x, Symbol w) { return sqrt(sum<1>(square(x - w))); },
      [](Symbol x, Symbol w) {
        return transpose(slice<1, 1>(x)) * reshape<-1, 1>(slice<0, 1>(w));
      }};
  for (const auto& function : functions) {
    Graph graph;
    const Symbol x = graph.input<float>("x", {upto<9>, 20});
    graph.add_output(function(x, graph.input<float>("w", {20})));
    INFO(graph);
    check_kernels(graph, 1);
  }
}

TEST_CASE("linear, bias and relu are one kernel") {
  for (const auto& shape : {std::vector<Extent>{upto<9>, 20}, {upto<9>, 3, 20}, {2, 3, 20}, {20}}) {
    Graph graph;
    const Symbol x = graph.input<float>("x", shape);
    graph.add_output(relu(graph.apply(
        "linear", {x, graph.parameter<float>("w", {7, 20}), graph.parameter<float>("b", {7})})));
    check_kernels(graph, 1);
    CHECK_THAT(Runner(graph).explain(), ContainsSubstring("matmul, add, maximum"));
  }
}

TEST_CASE("equal subexpressions are computed once") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {5});
  const Symbol y = graph.input<float>("y", {5});
  graph.add_output(exp(x + y) * exp(y + x) + sin(x - y) * sin(y - x));
  graph.add_output(sum<0>(x) + sum<-1>(x) + sum<keepdim>(x));
  CHECK(count_of(graph, "exp") == 1);
  CHECK(count_of(graph, "sin") == 2);
  CHECK(count_of(graph, "reduce_sum") == 1);
  check_graph(graph);
}

TEST_CASE("constants fold to what the kernels would compute") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {3});
  const Symbol two = graph.add(full<2.0f, 3>);
  graph.add_output(x * ((two + 1) / 4 - maximum(two, 7)));
  for (const char* op : {"add", "div", "sub", "maximum"}) CHECK(count_of(graph, op) == 0);

  const Symbol byte = graph.add(full<std::uint8_t{200}>);
  const Symbol large = graph.add(full<INT32_MAX>);
  for (const Symbol y :
       {byte + byte, -byte, large + 1, large * 3, two / 0, (two - 2) / 0, cast<bool>(two),
        cast<std::int32_t>(two * -1.25), cast<std::uint8_t>(large), where(two > 1, x, two)}) {
    graph.add_output(y);
  }
  check_graph(graph);
}

TEST_CASE("identities are applied only if they hold for NaN and infinity") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {1, 3});
  graph.add_output(transpose(transpose(-(-pow((x * 1 + 0) / 1 - 0, 1)))));
  for (const char* op : {"mul", "add", "div", "sub", "pow", "neg", "transpose"}) {
    CHECK(count_of(graph, op) == 0);
  }

  // NOLINTNEXTLINE(misc-redundant-expression)
  for (const Symbol y : {x * 0, x - x, x / x, x == x}) graph.add_output(y);
  check_graph(graph, {.given = {{"x", {float32, {1, 3}, {std::nan(""), HUGE_VAL, 0}}}}});
}

TEST_CASE("dead code is dropped, with its assigns") {
  Graph graph;
  const Symbol x = graph.input<float>("x");
  const Symbol total = graph.state<float>("total");
  assign(total, exp(x));
  graph.add_output(with_updates(total + x, sin(x)));
  CHECK(count_of(graph, "exp") + count_of(graph, "sin") == 0);
  Runner plan(graph);
  check_values(plan(scalar(2))[0], {2});
  check_values(plan.value("total", float32), {0});
}

TEST_CASE("the gradients of one value share a sweep, which skips what is not asked for") {
  Graph graph;
  Symbol x = graph.input<double>("x", {2, 3});
  std::vector<Symbol> weights;
  for (const char* name : {"a", "b", "c", "d"}) {
    weights.push_back(graph.parameter<double>(name, {3, 3}));
    x = tanh(matmul(x, weights.back()));
  }
  const Symbol loss = sum(x);
  for (const Symbol weight : weights) graph.add_output(grad(loss, weight));
  CHECK(count_of(graph, "gemm") == 4 + 4 + 3);  // forward, weights, and all inputs but the first
  check_graph(graph);
}

TEST_CASE("grad speaks of an inner node as it was written") {
  Graph graph;
  const Symbol x = graph.input<float>("x");
  const Symbol same = x * 1;
  const Symbol first = exp(x);
  const Symbol second = exp(x);
  const Symbol reshaped = sum(x);
  const Symbol y = 2 * same + 3 * first + 5 * second + 7 * reshaped + 11 * stop_gradient(x);
  for (const Symbol node : {same, first, second, reshaped, x, y}) {
    graph.add_output(reshape<1>(grad(y, node)));
  }
  const auto outputs = Runner(graph)(scalar(0));
  const std::vector<double> expected{2, 3, 5, 7, 17, 1};
  for (std::size_t i = 0; i < expected.size(); ++i) check_values(outputs[i], {expected[i]});
}

TEST_CASE("grad is never a silent zero") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {3});
  SECTION("of an op with no rule") {
    graph.add_output(grad(cast<float>(argmax(x)), x));
    CHECK_THROWS_WITH(Runner(graph), ContainsSubstring("argmax has no gradient rule"));
  }
  SECTION("with respect to something unused") {
    graph.add_output(grad(sum(x), graph.input<float>("other")));
    CHECK_THROWS_WITH(Runner(graph), ContainsSubstring("does not use input 'other'"));
  }
}

TEST_CASE("the innermost mode wins, and the alternative not taken has no effect") {
  Graph graph;
  const Symbol x = graph.input<float>("x");
  const Symbol calls = graph.state<float>("calls");
  const Symbol y = if_training(with_updates(x * 2, assign(calls, calls + 1)), x * 3);
  const auto check = [&](Symbol output, double value, double count) {
    graph.add_output(output);
    Runner plan(graph);
    check_values(plan(scalar(1))[0], {value});
    check_values(plan.value("calls", float32), {count});
  };
  SECTION("by default") { check(y + calls, 3, 0); }
  SECTION("training") { check(training(y), 2, 1); }
  SECTION("nested") { check(training(inference(y) + calls), 3, 0); }
  SECTION("both") { check(inference(training(y) * 10 + y), 23, 1); }
  SECTION("a gradient in each") { check(grad(training(y), x) * 10 + grad(y, x), 23, 1); }
  SECTION("a gradient inside") { check(training(grad(y * y, y)), 4, 1); }
  SECTION("a gradient outside") { check(grad(training(y * y), y), 4, 1); }
}

TEST_CASE("an assign may read its variable in another order") {
  Graph graph;
  const Symbol a = graph.state<float>("a", {2, 2});
  graph.add_output(sum(assign(a, a + transpose(a))));
  Runner plan(graph);
  plan.set("a", {float32, {2, 2}, {1, 2, 3, 4}});
  plan();
  check_values(plan.value("a", float32), {2, 5, 5, 8});
}

TEST_CASE("the arena does not grow with depth") {
  const std::size_t one_value = sizeof(float) * 8 * 32;
  CHECK(Runner(stack_of_layers(64)).arena_bytes() <=
        Runner(stack_of_layers(1)).arena_bytes() + 2 * one_value);
}

TEST_CASE("equal layers share one kernel") {
  const Graph graph = stack_of_layers(16);
  const auto schedule = detail::schedule_of(detail::value_graph(graph));
  CHECK(schedule.steps.size() == 16);
  CHECK(schedule.kernels.size() == 1);
}

TEST_CASE("outputs that stream the same tensor share a kernel") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {5, 37});
  for (const Symbol y : {sin(x), cos(x), mean<1>(x), max<1>(x)}) graph.add_output(y);
  check_kernels(graph, 1);
}

TEST_CASE("large loop kernels match the reference, in the same bits on any threads") {
  using Shape = std::vector<Extent>;
  const std::pair<Shape, Symbol (*)(Symbol)> cases[] = {
      {{70001}, [](Symbol x) { return tanh(x) * x; }},
      {{3, 20011}, [](Symbol x) { return tanh(x) * sum<0>(x); }},
      {{2, 9001, 6}, [](Symbol x) { return sigmoid(slice<2, 1, 6, 2>(x)) + slice<2, 0, 1>(x); }},
      {{261, 259}, [](Symbol x) { return tanh(transpose(x)); }},
      {{3001, 21}, [](Symbol x) { return softmax<1>(x); }},
      {{97, 515}, [](Symbol x) { return softmax<1>(x) + layer_norm(x); }},
      {{97, 515}, [](Symbol x) { return softmax<0>(x); }},
      {{61, 7, 131}, [](Symbol x) { return exp(x) / sum<0, 2, keepdim>(exp(x)); }},
      {{Extent(0, 1, 300), 200}, [](Symbol x) { return log_softmax<1>(x); }},
      {{60001}, [](Symbol x) { return sum(exp(x)); }},
  };
  for (const auto& example : cases) {
    Graph graph;
    graph.add_output(example.second(graph.input<float>("x", example.first)));
    check_graph(graph, {}, [&](const support::Tensors& inputs) {
      const auto alone = Runner(graph, Cpu{})(inputs);
      for (const int threads : {2, 3}) {
        check_values(Runner(graph, Cpu{.threads = threads})(inputs)[0], alone[0].values);
      }
      return alone;
    });
  }
}

TEST_CASE("writes that fill each other's gaps share a kernel") {
  for (const int length : {1, 3, 4, 8, 13, 600}) {
    CAPTURE(length);
    Graph graph;
    const Symbol x = graph.input<float>("x", {5, length, 1});
    graph.add_output(graph.apply("concat", {sin(x), x * 2}, {{"axis", 2}}));
    check_kernels(graph, 1);
  }
}
