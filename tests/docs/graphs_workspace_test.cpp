#include <tenon/graph.hpp>

#include "docs/context.hpp"

using namespace tenon;
using namespace tenon::checks;

TEST_CASE("programs.md: tensors are created and written by name") {
  Workspace ws;
  declare<parameter<"fc.bias", float, 2, init::constant(3)>>(ws);

  NamedTensor x = ws.create_tensor<float>("x", {2, 3});
  std::ranges::fill(x.write(), 1.0f);
  ws.get_tensor("fc.bias").write()[0] = 0.5f;

  CHECK(elements(ws.value("x")) == Floats(6, 1));
  CHECK(elements(ws.value("fc.bias")) == Floats{0.5F, 3});
}

TEST_CASE("graphs.md: a stored graph runs on the Workspace's tensors") {
  Workspace ws;
  ws.create_tensor<float>("w", {3});
  ws.set("w", {1.F, -1.F, 2.F});

  Graph graph;
  const Symbol y = relu(graph.input<float>("x", {upto<64>, 3}) * graph.parameter<float>("w", {3}));
  graph.get_node(y).set_name("y");
  graph.add_output(y);

  std::ranges::fill(ws.create_tensor<float>("x", {2, 3}).write(), 1.0f);
  const std::string net = ws.create_graph(graph, "net");  // or (graph, "net", Cuda{})
  ws.run_graph(net);
  auto result = ws.value("y");

  CHECK(net == "net");
  CHECK(shape_of(result) == Sizes{2, 3});
  CHECK(elements(result) == Floats{1, 0, 2, 1, 0, 2});
}

TEST_CASE("graphs.md: a step is computed by one filter and applied by another") {
  Workspace ws;
  const std::string step = ws.create_graph(to_graph<optim::sgd(parameter<"w", float> * 50)>());

  ws.run_graph(step, "", "assign");  // computes a training step, and stores the new values
  ws.run_graph(step, "assign");      // applies them

  docs::check_all(ws.value("w"), 1, -0.05);
  ws.run_graph(step, "", "assign");
  docs::check_all(ws.value("w"), 1, -0.05);
}

TEST_CASE("graphs.md: single operators") {
  Workspace ws;
  std::ranges::copy(Floats{1, 2, 3, 4}, ws.create_tensor<float>("a", {2, 2}).write().begin());
  std::ranges::fill(ws.create_tensor<float>("b", {2, 2}).write(), 10.F);

  ws.run_operator({"add", {"a", "b"}, {"c"}});
  ws.run_operator({.op = "sum",
                   .inputs = {"c"},
                   .outputs = {"total"},
                   .attributes = {{"axes", {0}}},
                   .cache_key = "columns"});

  CHECK(elements(ws.value("total")) == Floats{24, 26});
}
