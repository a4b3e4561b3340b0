// Editing, passes and partitions.

#include <algorithm>
#include <cstddef>
#include <random>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "support/devices.hpp"
#include "support/fixture.hpp"
#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using Catch::Matchers::ContainsSubstring;
using support::check_values;
using support::Runner;

namespace {

using Names = std::vector<std::string>;

const support::Tensors two_numbers{{"x", {float32, {2}, {2, -3}}}};

Names names_of(const std::vector<const GraphNode*>& nodes) {
  Names names(nodes.size());
  std::ranges::transform(nodes, names.begin(), &GraphNode::name);
  return names;
}

auto count_of(const Graph& graph, std::string_view op) {
  return std::ranges::count(graph.topological_sort(), op, &GraphNode::op);
}

/// y = relu(x) + x, with the consumer added first.
Graph backwards() {
  Graph graph;
  GraphNode& y = graph.add_node("y", "add");
  GraphNode& r = graph.add_node("r", "relu");
  const GraphNode& x = graph.add_node("x", "null").set_attr("type", "float[2]");
  y.set_inputs({r.set_inputs({x}), x});
  graph.add_output(y);
  return graph;
}

std::vector<support::Tensor> run(const Graph& graph, Workspace& ws, const std::vector<float>& x) {
  const auto plan = support::compile_on("cpu", graph, ws);
  const std::vector<GraphInput> feeds{{"x", x}};
  return {support::tensor_of(plan->run(feeds).get<float>(0))};
}

/// Folds, with random statistics, and checks that the result stays. Gives the norms that are left.
auto norms_after_folding(const Graph& graph, std::size_t input_size) {
  std::mt19937 random(1);
  const auto noise = [&random](std::size_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = std::uniform_real_distribution(0.2f, 1.0f)(random);
    return values;
  };
  const auto pixels = noise(input_size);
  Workspace ws;
  run(graph, ws, pixels);
  for (const std::string& name : ws.tensors()) {
    if (name[0] == 'n' && !name.ends_with("tracked")) ws.set(name, noise(ws.value(name).size()));
  }
  const Graph folded = GraphPasses().run("fold_batch_norm", graph, ws);
  support::check_close(run(folded, ws, pixels)[0], run(graph, ws, pixels)[0]);
  CHECK(folded.output_names() == graph.output_names());
  CHECK(count_of(folded, "batch_norm_training") + count_of(folded, "call") == 0);
  const auto left = count_of(folded, "batch_norm_inference");
  const bool has_folded = left < count_of(inline_calls(graph), "batch_norm_inference");
  CHECK((ws.has_tensor("c1.weight_folded") && ws.has_tensor("c1.bias_folded")) == has_folded);
  return left;
}

}  // namespace

TEST_CASE("nodes may be added in any order, and are walked producers first") {
  Graph graph = backwards();
  graph.add_node("dead", "neg", {graph.get_node(0)});
  CHECK(names_of(graph.topological_sort()) == Names{"x", "r", "y", "dead"});
  Names visited;
  graph.dfs([&](const GraphNode& node) { visited.push_back(node.name()); });
  CHECK(visited == Names{"x", "r", "y"});
  CHECK(names_of(graph.inputs()) == Names{"x"});
  CHECK(graph.find_node("r") == &graph.get_node(1));
  CHECK(graph.find_node("absent") == nullptr);
  CHECK_THROWS_AS(graph.get_node(4), GraphError);
  check_values(Runner(graph)(two_numbers)[0], {4, -3});
}

TEST_CASE("an edit shows in the next plan, and not in a copy") {
  Graph graph = backwards();
  const Graph copy = graph;
  check_values(Runner(graph)(two_numbers)[0], {4, -3});
  graph.get_node(1).set_op("leaky_relu").set_attr({"negative_slope", 0.5});
  check_values(Runner(graph)(two_numbers)[0], {4, -4.5});
  graph.get_node(0).set_input(1, graph.get_node(1));
  check_values(Runner(graph)(two_numbers)[0], {4, -3});
  graph.set_outputs({graph.get_node(1)});
  check_values(Runner(graph)(two_numbers)[0], {2, -1.5});
  CHECK(copy.to_json() == backwards().to_json());
}

TEST_CASE("Symbols and nodes mix, and a Symbol follows the edits of its node") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {2});
  const Symbol y = -x;
  graph.add_output(y * 10);
  const Symbol z = graph.symbol(graph.add_node("z", "abs", {graph.entry(y)}));
  graph.add_output(z + y + graph.input<float>("x", {2}));
  graph.get_node(y).set_op("square");
  graph.replace_uses(graph.entry(x), graph.entry(x + 1));
  const auto outputs = Runner(graph)(two_numbers);
  check_values(outputs[0], {90, 40});
  check_values(outputs[1], {21, 6});
  CHECK(graph.inputs().size() == 1);
}

TEST_CASE("what is added after an edit is not taken for the edited node") {
  constexpr auto a = input<"a", float, 2>;
  Graph graph;
  const Symbol first = graph.add(relu(a));
  graph.add_output(first);
  graph.input<float>("dropped", {2});
  graph.get_node(first).set_op("neg");
  graph.add_output(graph.add(relu(a)));
  graph.remove_unused();
  graph.add_output(graph.input<float>("dropped", {2}) + 1);
  const auto results =
      Runner(graph)({{"a", {float32, {2}, {2, -3}}}, {"dropped", {float32, {2}, {0, 1}}}});
  check_values(results[0], {-2, 3});
  check_values(results[1], {2, 0});
  check_values(results[2], {1, 2});
}

TEST_CASE("a layer that is added after an edit declares its variables afresh") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {1, 2});
  graph.add_output(x + 1);
  nn::linear<"fc", 3>(x);
  graph.remove_unused();
  graph.add_output(nn::linear<"fc", 4>(x));
  CHECK(graph.inputs().size() == 3);
  CHECK(Runner(graph)({{"x", {float32, {1, 2}, {2, -3}}}})[1].values.size() == 4);
}

TEST_CASE("a bad node is named, with the line that added it") {
  Graph graph = backwards();
  const auto line = std::source_location::current().line() + 1;
  GraphNode& bad = graph.add_node("bad", "softmax", {graph.get_node(0)}).set_attr("axis", "1");
  CHECK_THROWS_WITH(graph.check(),
                    ContainsSubstring("node 'bad' (added at ") &&
                        ContainsSubstring(detail::spell("edit_test.cpp:", line, ")")));
  bad.set_attr("axis", "0");
  CHECK_NOTHROW(graph.check());
  CHECK(graph.get_node(graph.apply("neg", {graph.symbol(bad)})).location().line() == __LINE__);

  graph.get_node(1).set_inputs({bad});
  CHECK_THROWS_WITH(graph.topological_sort(), ContainsSubstring("cycle"));
  CHECK_THROWS_WITH(Runner(graph), ContainsSubstring("cycle"));
  graph.get_node(1).set_inputs({graph.get_node(2)});
  graph.remove_unused();
  CHECK(graph.size() == 3);
  CHECK_THROWS_WITH(graph.add_output(bad), ContainsSubstring("removed"));
  CHECK_THROWS_WITH(graph.get_node(0).set_input(0, backwards().get_node(0)),
                    ContainsSubstring("another graph"));
  check_values(Runner(graph)(two_numbers)[0], {4, -3});
}

TEST_CASE("attributes are read as numbers, flags and tuples") {
  Graph graph;
  GraphNode& node = graph.add_node("n", "Pooling").set_attr("kernel", "[3L,2L]");
  node.set_attr("global", "True").set_attr("eps", "1e-05").set_attr({"pad", {1}});
  CHECK(node.get_attr("kernel") == "(3, 2)");
  CHECK(node.integers("kernel") == support::Dims{3, 2});
  CHECK(node.integers("stride", {1, 1}) == support::Dims{1, 1});
  CHECK((node.flag("global") && node.integer("pad") == 1 && node.number("eps") == 1e-5));
  CHECK_THROWS_WITH(node.integer("kernel"), ContainsSubstring("'kernel' must be one integer"));
  CHECK_THROWS_AS(node.number("global"), GraphError);
}

TEST_CASE("variables without a type take one from set_params or from a mention") {
  Graph graph;
  const GraphNode& scaled =
      graph.add_node("scaled", "mul", {graph.add_node("x", "null"), graph.add_node("w", "null")});
  graph.add_output(graph.add_node("y", "add", {scaled, graph.add_node("mean", "null")}));
  Workspace args;
  Workspace aux;
  declare<parameter<"w", float, 2, init::constant(3)>>(args);
  declare<buffer<"mean", float, init::constant(1)>>(aux);
  graph.set_params(args, aux);
  CHECK(graph.find_node("mean")->attrs() == TextMap{{"role", "buffer"}, {"type", "float[]"}});
  CHECK_THROWS_WITH(Runner(graph), ContainsSubstring("node 'x'") && ContainsSubstring("no type"));
  graph.input<float>("x", {2});
  args.merge_from(aux);
  check_values(run(graph, args, {2, -3})[0], {7, -8});
}

TEST_CASE("to_dot shows types, and the nodes that share a kernel") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {upto<4>, 3});
  graph.add_output(softmax(relu(graph.apply("linear", {x, graph.parameter<float>("w", {5, 3})}))));
  CHECK(Runner(graph, "cpu").kernel_count() == 2);
  CHECK_THAT(graph.to_dot(), ContainsSubstring(R"(subgraph cluster_1 { label="kernel 1";
n2 [label="linear2\nlinear\nfloat[upto<4>, 5]"];
)") && ContainsSubstring(R"(n4 [label="softmax4\nsoftmax\nfloat[upto<4>, 5]"];
}
n0 -> n2;)"));
  graph.get_node(3).set_op("mystery");
  CHECK_THAT(graph.to_dot(),
             ContainsSubstring(R"(relu3\nmystery")") && !ContainsSubstring("kernel"));
}

TEST_CASE("a pass takes options and makes variables, or changes nothing") {
  GraphPasses passes;
  passes.add("scale", [](Graph& graph, const TextMap& options, PassResource& resource) {
    const auto gain = resource.alloc_arg<float>("gain", {2});
    const auto shift = resource.alloc_aux<float>("shift", {});
    std::ranges::fill(gain.values, std::stof(options.at("by")));
    shift.values[0] = 1;
    const GraphNode& scaled = graph.add_node("scaled", "mul", {graph.outputs()[0], gain.node});
    graph.set_outputs({graph.add_node("shifted", options.at("op"), {scaled, shift.node})});
  });
  CHECK(passes.names() == Names{"fold_batch_norm", "scale"});
  const Graph graph = backwards();
  Workspace ws;
  CHECK_THROWS_AS(passes.run("scale", graph, ws), std::out_of_range);
  CHECK_THROWS_WITH(passes.run("scale", graph, ws, {{"by", "2"}, {"op", "neg"}}),
                    ContainsSubstring("node 'shifted'"));
  CHECK_THROWS_WITH(passes.run("scael", graph, ws), ContainsSubstring("fold_batch_norm, scale"));
  CHECK(ws.tensors().empty());

  const TextMap options{{"by", "2"}, {"op", "add"}};
  check_values(run(passes.run("scale", graph, ws, options), ws, {2, -3})[0], {9, -5});
  CHECK(ws.tensors() == Names{"gain", "shift"});
  CHECK_THROWS_WITH(passes.run("scale", graph, ws, options), ContainsSubstring("is taken"));
}

TEST_CASE("batch norms fold into the layers that they alone read") {
  constexpr auto x = input<"x", float, 2, 2, 4, 4>;
  constexpr auto first = nn::batch_norm<"n1">(nn::conv2d<"c1", 3, 3, nn::Conv{.bias = false}>(x));
  constexpr auto read_twice = nn::conv2d<"c2", 3, 1>(relu(first));
  constexpr auto second = nn::batch_norm<"n2">(read_twice) + read_twice;
  constexpr auto y =
      nn::batch_norm<"n4">(nn::batch_norm<"n3">(nn::linear<"fc", 4>(nn::flatten(second))));
  const Graph graph = to_graph<y>();
  CHECK(norms_after_folding(graph, 64) == 1);
  std::mt19937 random(1);
  for (unsigned share = 2; share <= 10; share += 2) {
    const Graph parts = partition(graph, [&](const GraphNode&) { return random() % 10 < share; });
    CHECK(norms_after_folding(parts, 64) == 1);
  }
  Workspace ws;
  CHECK_THROWS_WITH(GraphPasses().run("fold_batch_norm", to_graph<training(y)>(), ws),
                    ContainsSubstring("does not train"));
}

TEST_CASE("a batch norm folds only where its channels are the layer's") {
  const auto after = [](std::string_view op, const std::vector<Extent>& input,
                        const std::vector<Extent>& weight) {
    Graph graph;
    const Symbol y = graph.apply(op,
                                 {graph.input<float>("x", input),
                                  graph.parameter<float>("c1.weight", weight, init::normal(0, 1))},
                                 {{"groups", 2}});
    const auto each = [&](const char* name) { return graph.buffer<float>(name, {y.shape()[1]}); };
    graph.add_output(batch_norm(y, each("n.mean"), each("n.var"), each("n.weight")));
    return norms_after_folding(graph, 24);
  };
  CHECK(after("conv1d", {1, 4, 6}, {6, 2, 1}) == 0);
  CHECK(after("conv_transpose1d", {1, 4, 6}, {4, 3, 2}) == 0);
  CHECK(after("conv1d", {4, 6}, {6, 2, 1}) == 1);  // with no batch, axis 1 is the length
}

TEST_CASE("outputs keep their names through a pass, in whatever order it leaves them") {
  GraphPasses passes;
  passes.add("negate", [](Graph& graph, const TextMap&, PassResource&) {
    graph.set_outputs({graph.entry(-graph.symbol(graph.outputs()[0])), graph.outputs()[1]});
  });
  passes.add("swap", [](Graph& graph, const TextMap&, PassResource&) {
    graph.set_outputs({graph.outputs()[1], graph.outputs()[0]});
  });
  Graph graph = backwards();
  graph.add_output(
      {graph.add_node("s", "split", {graph.get_node(0)}).set_attr("sections", "2"), 1});
  const Names names{"y", "s_output1"};
  Workspace ws;
  CHECK(graph.output_names() == names);
  CHECK(passes.run("negate", graph, ws).output_names() == names);
  CHECK(passes.run("swap", graph, ws).output_names() == Names{"s_output1", "y"});
  CHECK(partition(graph, [](const GraphNode&) { return true; }).output_names() == names);
  CHECK_THROWS_WITH(graph.set_output_names({"z"}), ContainsSubstring("has 2 output(s)"));
}

TEST_CASE("a partition changes neither what an output uses nor what is frozen") {
  Graph graph;
  const Symbol a = exp(graph.parameter<float>("a"));
  const Symbol b = a * graph.parameter<float>("b");
  graph.add_output(frozen(a) + b);
  graph.add_output(a);
  Graph parts = partition(
      graph, [](const GraphNode& node) { return node.op() == "exp" || node.op() == "mul"; });
  REQUIRE(count_of(parts, "call") == 1);
  const auto trained = [&parts](std::size_t output) {
    Names names;
    for (const Symbol each : parameters(parts.symbol(parts.outputs()[output]))) {
      names.push_back(parts.get_node(each).name());
    }
    return names;
  };
  CHECK(trained(0) == Names{"b"});
  CHECK(trained(1) == Names{"a"});
}

TEST_CASE("a partition is cut where it would close a cycle, and may be rejected") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {2});
  const Symbol a = relu(-x);
  graph.add_output(square(a + abs(a - 5)) * relu(x));  // abs alone is not supported
  const auto supported = [](const GraphNode& node) { return node.op() != "abs"; };
  const Graph parts = Graph::from_json(partition(graph, supported).to_json());
  CHECK(count_of(parts, "call") == 2);
  CHECK(parts.size() - std::size_t(count_of(parts, "identity")) == 5);
  check_values(Runner(parts)(two_numbers)[0], {50, 0});

  const Graph one =
      partition(graph, supported, [](const Graph& body) { return count_of(body, "mul") == 0; });
  CHECK((count_of(one, "call") == 1 && count_of(one, "mul") == 1));
  check_values(Runner(one)(two_numbers)[0], {50, 0});
}

TEST_CASE("any partition of a training step computes the same") {
  constexpr auto x = input<"x", float, 4, 2>;
  constexpr auto hidden = nn::dropout<"d", 0.5f>(tanh(nn::batch_norm<"n">(nn::linear<"a", 2>(x))));
  constexpr auto loss = sum(square(nn::gru<"g", 2>(hidden + x).output * hidden));
  const Graph graph =
      to_graph<optim::adam(optim::clip_grad_norm(loss, constant<0.5>)), loss, grad(loss, hidden)>();
  const support::Tensors inputs{{"x", {float32, {4, 2}, {1, 2, -3, 4, 0.5, -1, 2, 2}}}};
  const auto second_call = [&inputs](const Graph& source) {
    Runner plan(source, "cpu");
    plan(inputs);
    return plan(inputs);
  };
  const auto expected = second_call(graph);
  std::mt19937 random(1);
  for (unsigned share = 1; share <= 10; ++share) {
    const Graph parts = partition(graph, [&](const GraphNode&) { return random() % 10 < share; });
    CHECK(count_of(parts, "call") > 0);
    for (const auto& actual : {second_call(parts), second_call(inline_calls(parts))}) {
      for (std::size_t i = 0; i < actual.size(); ++i) support::check_close(actual[i], expected[i]);
    }
  }
}

TEST_CASE("with_bound reads extents however they are spaced, and leaves notes alone") {
  Graph graph;
  GraphNode& x = graph.add_node("x", "null").set_attr("type", "float[2 * upto< 4 >]");
  x.set_attr("__origin__", "upto<4>");
  graph.add_output(graph.add_node("y", "reshape", {x}).set_attr("shape", "(upto<4>, 2)"));
  Graph wide = graph.with_bound(9);
  CHECK(wide.symbol(wide.outputs()[0]).shape() == detail::Shape::of({upto<9>, 2}));
  CHECK(wide.find_node("x")->get_attr("__origin__") == "upto<4>");
}
