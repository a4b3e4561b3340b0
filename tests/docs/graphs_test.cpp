#include <tenon/graph.hpp>
#include <tenon/io.hpp>

#include "docs/context.hpp"

using namespace tenon;
using namespace tenon::checks;

TEST_CASE("graphs.md: a step of gradient descent, built from Symbols") {
  const int features = 2;
  const Floats rows{1, 0, 0, 2};

  Graph graph;
  const Symbol x = graph.input<float>("x", {upto<64>, features});
  const Symbol w = graph.parameter<float>("w", {features}, init::normal(0, 1));
  const Symbol y = mean(square(matmul(x, w)));  // the same functions as for typed expressions
  graph.add_output(with_updates(y, assign(w, w - 0.1f * grad(y, w))));

  Workspace ws;
  auto plan = compile(graph, ws);
  float value = plan({{"x", rows}}).get<float>(0).item();

  Workspace untrained;
  declare<parameter<"w", float, 2, init::normal(0, 1)>>(untrained);
  const double a = untrained.value("w")(0);
  const double b = untrained.value("w")(1);
  CHECK(std::abs(value - (a * a + 4 * b * b) / 2) < 1e-5);
  check_close(ws.value("w"), {0.9 * a, 0.6 * b}, 1e-6);
}

TEST_CASE("graphs.md: an edit of a node reaches the Symbols that read it") {
  Graph graph;
  GraphNode& x = graph.add_node("x", "null").set_attr("type", "float[upto<8>, 3]");  // an input
  GraphNode& y = graph.add_node("y", "softmax", {x}).set_attr("axis", "0");
  graph.add_output(y);
  graph.add_output(sum(graph.symbol(y)));  // Symbols and nodes mix
  y.set_op("log_softmax");                 // changes both outputs

  Workspace ws;
  auto plan = compile(graph, ws);
  const Floats two_equal_rows{1, 2, 3, 1, 2, 3};
  const auto results = plan({{"x", two_equal_rows}});
  docs::check_all(results.get<float>(0), 6, std::log(0.5));
  docs::check_all(results.get<float>(1), 1, 6 * std::log(0.5));
}

TEST_CASE("graphs.md: a loaded graph is trained") {
  const docs::InScratchFolder folder;
  save_graph(to_graph<parameter<"w", float, 10>>(), "model.json");

  Graph graph = load_graph("model.json");
  const Symbol target = graph.input<float>("y", {10});
  const Symbol loss = mean(square(graph.symbol(graph.outputs()[0]) - target));
  graph.set_outputs({graph.entry(optim::adam(loss))});

  Workspace ws;
  auto train = compile(graph, ws);
  const Floats y(10, 3);
  docs::check_all(train({{"y", y}}).get<float>(), 1, 9);
  docs::check_all(ws.value("w"), 10, 1e-3);  // Adam's first step is its rate
}

TEST_CASE("graphs.md: a pass adds a node and a weight") {
  const Graph model = support::graph_of(input<"x", float> + 1);
  Workspace ws;

  GraphPasses passes;
  passes.add("scale", [](Graph& graph, const TextMap& options, PassResource& resource) {
    const auto gain = resource.alloc_arg<float>("gain", {});
    gain.values[0] = std::stof(options.at("by"));
    graph.set_outputs({graph.add_node("scaled", "mul", {graph.outputs()[0], gain.node})});
  });
  const Graph scaled = passes.run("scale", model, ws, {{"by", "2"}});

  CHECK(scaled.output_names() == model.output_names());
  auto plan = compile(scaled, ws);
  CHECK(plan({{"x", 4.F}}).get<float>().item() == 10);
}

TEST_CASE("graphs.md: a file with the folded model alone") {
  const docs::InScratchFolder folder;
  constexpr auto y = nn::batch_norm<"bn">(nn::linear<"fc", 1>(input<"x", float, 1, 1>));
  Workspace ws;
  declare<y>(ws);
  docs::fill_all(ws, "", 4);
  const Graph folded = GraphPasses().run("fold_batch_norm", to_graph<y>(), ws);
  const std::filesystem::path path = "both.safetensors";
  save(ws, path);

  Workspace lean;
  compile(folded, lean);  // declares what the folded graph reads
  load(lean, path, {.allow_unexpected = true});
  save(lean, "folded.safetensors");

  Workspace stored;
  load(stored, "folded.safetensors");
  CHECK(stored.tensors() == docs::Names{"fc.bias_folded", "fc.weight_folded"});
  // 4 x + 4, less a mean of 4, over a deviation of 2, times 4, plus 4.
  docs::check_all(stored.value("fc.weight_folded"), 1, 8);
  docs::check_all(stored.value("fc.bias_folded"), 1, 4);
}

TEST_CASE("graphs.md: a partition takes the supported groups that are accepted") {
  constexpr auto filter = parameter<"w", float, 1, 1, 1, 1, init::constant(3)>;
  constexpr auto features = relu(conv2d(input<"x", float, 1, 1, 1, 2>, filter));
  const Graph graph = to_graph<relu(features - 1)>();

  const Graph parts = partition(
      graph, [](const GraphNode& node) { return node.op() == "conv2d" || node.op() == "relu"; },
      [](const Graph& subgraph) { return subgraph.size() > 3; });  // optional

  docs::Names ops;
  for (std::size_t i = 0; i < parts.size(); ++i) ops.emplace_back(parts.get_node(i).op());
  CHECK(std::ranges::count(ops, "call") == 1);
  CHECK(std::ranges::count(ops, "conv2d") == 0);
  CHECK(std::ranges::count(ops, "relu") == 1);
  Workspace ws;
  auto plan = compile(parts, ws);
  const Floats x{-1, 2};
  CHECK(elements(plan({{"x", x}}).get<float>()) == Floats{0, 5});
}
