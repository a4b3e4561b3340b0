#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using Catch::Matchers::ContainsSubstring;
using support::check_values;
using support::Runner;

namespace {

const support::Tensors two_numbers{{"x", {float32, {2}, {2, 3}}}};

/// (a, b) -> (a * b * scale, a - b), where the parameter "scale" starts at 10.
Graph product_and_difference() {
  Graph body;
  const Symbol a = body.input<float>("a", {2});
  const Symbol b = body.input<float>("b", {2});
  body.add_output(a * b * body.parameter<float>("scale", {}, init::constant(10)));
  body.add_output(a - b);
  return body;
}

std::string listing_of(const Graph& graph) { return (std::ostringstream() << graph).str(); }

Symbol unknown_op(std::string_view name, Symbol x) {
  detail::Builder& builder = x.builder();
  const int input = x.node();
  const int attributes = builder.intern(detail::Attributes{{"level", 3}});
  return {builder, builder.add({&detail::op_def<detail::ops::Unknown>, &input, 1,
                                builder.graph.nodes[input].type, attributes, builder.label(name)})};
}

}  // namespace

TEST_CASE("a graph prints as it was written") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {upto<4>, 3});
  graph.add_output(sum<0, keepdim>(softmax(x * 0.5)));
  CHECK(graph.size() == 5);
  CHECK(listing_of(graph) ==
        "%0 = input(\"x\") : float[upto<4>, 3]\n"
        "%1 = constant(0.5) : float[]\n"
        "%2 = mul(%0, %1) : float[upto<4>, 3]\n"
        "%3 = softmax(%2; axis = -1) : float[upto<4>, 3]\n"
        "%4 = sum(%3; axes = 0, keepdim = 1) : float[1, 3]\n"
        "output %4\n");
}

TEST_CASE("a leaf's identity is its name") {
  Graph graph;
  const int node = graph.input<float>("x", {2}).node();
  CHECK(graph.input<float>("x", {2}).node() == node);
  CHECK(graph.add(input<"x", float, 2>).node() == node);
  CHECK_THROWS_WITH(graph.input<float>("x", {3}), ContainsSubstring("one name must have one type"));
  CHECK_THROWS_AS(graph.parameter<float>("x", {2}), GraphError);
}

TEST_CASE("Symbols survive a move of their graph, and do not mix with another's") {
  Graph first;
  const Symbol x = first.input<float>("x", {2});
  Graph moved = std::move(first);
  moved.add_output(x + 1);
  check_values(Runner(moved)(two_numbers)[0], {3, 4});

  Graph other;
  CHECK_THROWS_AS(x + other.input<float>("y"), GraphError);
  CHECK_THROWS_AS(other.add_output(x), GraphError);
  CHECK_THROWS_WITH(Runner(other), ContainsSubstring("no outputs"));
}

TEST_CASE("outputs may repeat, and may be leaves or views") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {upto<3>, 4});
  const Symbol y = exp(x);
  const auto halves = graph.apply_all("split", {y}, {{"axis", 1}, {"sections", 2}});
  REQUIRE(halves.size() == 2);
  for (const Symbol output :
       {y, x, y, reshape<-1>(y), transpose(x), halves[1], graph.parameter<float>("p", {2})}) {
    graph.add_output(output);
  }
  graph.add_output(grad(sum(halves[0] * halves[1]), halves[1]));
  support::check_graph(graph);
}

TEST_CASE("a subgraph is one node with several outputs") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {2});
  const auto results = graph.call(product_and_difference(), {x, x * x});
  REQUIRE(results.size() == 2);
  CHECK_THAT(listing_of(graph),
             ContainsSubstring("%2 = call(%0, %1) : float[2]\n  %0 = input(\"a\")"));
  for (const Symbol result : results) graph.add_output(result);
  const auto outputs = Runner(graph)(two_numbers);
  check_values(outputs[0], {80, 270});
  check_values(outputs[1], {-2, -6});

  CHECK_THROWS_WITH(graph.call(product_and_difference(), {x}), ContainsSubstring("must match"));
  CHECK_THROWS_WITH(graph.call(product_and_difference(), {x, sum(x)}),
                    ContainsSubstring("must match"));
}

TEST_CASE("nested subgraphs share variables, and can be differentiated") {
  Graph middle;
  const Symbol t = middle.input<float>("t", {2});
  const auto inner = middle.call(product_and_difference(), {t, t + 1});
  middle.add_output(inner[0] + inner[1]);  // scale * t * (t + 1) - 1

  Graph graph;
  const Symbol x = graph.input<float>("x", {2});
  const Symbol result = graph.call(middle, {x})[0];
  const Symbol y = sum(2 * result);
  for (const Symbol output :
       {result, grad(y, x), grad(y, graph.parameter<float>("scale")), grad(y, result)}) {
    graph.add_output(output);
  }
  const auto outputs = Runner(graph)(two_numbers);
  check_values(outputs[0], {59, 119});
  check_values(outputs[1], {100, 140});
  check_values(outputs[2], {36});
  check_values(outputs[3], {2, 2});

  const Graph flat = inline_calls(graph);
  CHECK_THAT(flat.to_json(), !ContainsSubstring("subgraphs"));
  CHECK(flat.output_names() == graph.output_names());
  const auto inlined = Runner(flat)(two_numbers);
  for (std::size_t i = 0; i < outputs.size(); ++i) check_values(inlined[i], outputs[i].values);
}

TEST_CASE("a subgraph's result is a node of its own for grad") {
  Graph body;
  body.add_output(body.input<float>("a", {2}));
  Graph graph;
  const Symbol x = graph.input<float>("x", {2});
  const Symbol copy = graph.call(body, {x})[0];
  const Symbol section = graph.apply_all("split", {x}, {{"sections", 1}})[0];
  const Symbol y = sum(2 * copy + 3 * section + 5 * x);
  graph.add_output(concat(grad(y, copy), grad(y, section), grad(y, x)));
  check_values(Runner(graph)(two_numbers)[0], {2, 2, 3, 3, 10, 10});
}

TEST_CASE("a subgraph may hold a gradient, an assign and a mode") {
  Graph body;
  const Symbol a = body.input<float>("a", {2});
  const Symbol total = body.state<float>("total", {2});
  body.add_output(with_updates(grad(sum(a * a), a), assign(total, total + a)));
  body.add_output(if_training(a * 0, a));

  Graph graph;
  const Symbol x = graph.input<float>("x", {2});
  const auto results = graph.call(body, {x});
  graph.add_output(concat(results[0], results[1], training(results[1])));
  Runner plan(graph);
  plan(two_numbers);
  check_values(plan(two_numbers)[0], {4, 6, 2, 3, 0, 0});
  check_values(plan.value("total", float32), {4, 6});
}

TEST_CASE("a gradient inside a subgraph tells its inputs apart") {
  Graph body;
  const Symbol a = body.input<float>("a", {2});
  body.add_output(grad(sum(a * body.input<float>("b", {2})), a));
  Graph graph;
  const Symbol x = graph.input<float>("x", {2});
  graph.add_output(graph.call(body, {x, x})[0]);
  check_values(Runner(inline_calls(graph))(two_numbers)[0], {2, 3});
  check_values(Runner(graph)(two_numbers)[0], {2, 3});
}

TEST_CASE("a subgraph may have no inputs") {
  Graph body;
  const Symbol count = body.state<float>("count");
  body.add_output(assign(count, count + 1));
  body.add_output(body.add(ones<float, 2>));
  Graph other;
  other.add_output(other.add(ones<float>) * 7);
  Graph graph;
  const auto results = graph.call(body, {});
  graph.add_output(results[1] * results[0] + graph.call(other, {})[0]);
  for (const Graph& form : {Graph::from_json(graph.to_json()), inline_calls(graph)}) {
    check_values(Runner(form)()[0], {8, 8});
  }
  Runner plan(graph);
  plan();
  check_values(plan()[0], {9, 9});
}

TEST_CASE("apply refuses an attribute that the op does not have, and keeps a note") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {1, 2});
  CHECK_THROWS_WITH(graph.apply("sum", {x}, {{"keepdims", 1}}),
                    "sum has no attribute 'keepdims'; it has axes, keepdim");
  CHECK_THROWS_WITH(graph.apply("max_pool1d", {x}, {{"kernel", 1}, {"count_include_pad", 0}}),
                    ContainsSubstring("no attribute 'count_include_pad'"));
  graph.add_output(graph.apply("neg", {x}, {{"__origin__", "import"}, {"__hint__", {1, 2}}}));
  CHECK_THAT(listing_of(graph),
             ContainsSubstring("neg(%0; __hint__ = (1, 2), __origin__ = import)"));
  check_values(Runner(graph)({{"x", {float32, {1, 2}, {2, 3}}}})[0], {-2, -3});
}

TEST_CASE("an unknown op fails by name, and only if it has to run") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {2});
  const Symbol y = unknown_op("vendor.fft", x);
  CHECK_THAT(listing_of(graph), ContainsSubstring("vendor.fft(%0; level = 3) : float[2]"));
  graph.add_output(if_training(y, x + 1));
  check_values(Runner(graph)(two_numbers)[0], {3, 4});

  SECTION("run") { graph.add_output(y); }
  SECTION("differentiated") { graph.add_output(grad(sum(y), x)); }
  CHECK_THROWS_WITH(Runner(graph), ContainsSubstring("vendor.fft"));
}

TEST_CASE("a chain of 20,000 nodes compiles, with its gradient") {
  Graph graph;
  const Symbol x = graph.input<double>("x", {2});
  Symbol y = x;
  for (int i = 0; i < 10'000; ++i) y = sin(y) + x;
  graph.add_output(y);
  graph.add_output(grad(sum(y), x));
  support::check_graph(graph, {0.5, 2});
}

TEST_CASE("a call keeps the assigns in operands and outputs that go unread") {
  Graph body;
  const Symbol inner = body.state<float>("inner");
  body.add_output(body.input<float>("used", {2}));
  body.input<float>("ignored");
  body.add_output(assign(inner, inner + 2));
  Graph graph;
  const Symbol outer = graph.state<float>("outer");
  graph.add_output(graph.call(body, {graph.input<float>("x", {2}), assign(outer, outer + 1)})[0]);
  for (const Graph& form : {graph, inline_calls(graph)}) {
    Runner run(form);
    run(two_numbers);
    CHECK(run.value("outer", float32).values == std::vector{1.0});
    CHECK(run.value("inner", float32).values == std::vector{2.0});
  }
}

TEST_CASE("a frozen scope that looks like a number is still a name") {
  Graph graph;
  const Symbol first = graph.parameter<float>("0.weight");
  const Symbol second = graph.parameter<float>("1.weight");
  const std::vector<Symbol> trained = parameters(frozen<"1">(first * second));
  REQUIRE(trained.size() == 1);
  CHECK(graph.get_node(trained[0]).name() == "0.weight");
}
