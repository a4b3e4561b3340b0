// The graphs and operators that a Workspace runs on its own tensors.

#include <tenon/graph.hpp>
#include <tenon/io.hpp>

#include <support/scratch_folder.hpp>
#include <workspace/by_name.hpp>

#include <cmath>
#include <cstdint>
#include <memory_resource>
#include <string>
#include <utility>

namespace {

using namespace tenon;
using namespace tenon::checks;
using namespace tenon::checks::by_name;

Symbol named(Graph& graph, const std::string& name, Symbol value) {
  graph.get_node(value).set_name(name);
  return value;
}

/// y = relu(x * w) + 1
Graph scaler() {
  Graph graph;
  const Symbol x = graph.input<float>("x", {upto<4>});
  const Symbol w = graph.parameter<float>("w", {}, init::constant(2));
  const Symbol h = named(graph, "h", relu(named(graph, "scaled", x * w)));
  graph.add_output(named(graph, "y", h + 1.0f));
  return graph;
}

TEST_CASE("a stored graph reads and writes the workspace's tensors") {
  Workspace ws;
  CHECK_THAT(fault([&] { ws.create_graph(scaler()); }), ContainsSubstring("no variable 'x'"));
  put(ws, "long", {1, 2, 3, 4, 5});
  ws.set_alias("long", "x");
  CHECK_THROWS_AS(ws.create_graph(scaler()), DataError);
  CHECK(ws.tensors() == Names{"long"});
  CHECK(ws.graphs().empty());

  put(ws, "short", {-1, 3});
  ws.set_alias("short", "x");
  CHECK(ws.create_graph(scaler(), "net_1") == "net_1");
  CHECK(ws.create_graph(scaler(), "net") == "net");
  CHECK(ws.create_graph(scaler(), "net") == "net_2");
  CHECK(ws.graphs() == Names{"net", "net_1", "net_2"});
  ws.run_graph("net");
  CHECK(values(ws, "y") == Floats{1, 7});
  const float* const address = ws.value("y").data();
  ws.set("w", -1);
  Workspace moved = std::move(ws);
  moved.run_graph("net", "", "", 3);
  CHECK(values(moved, "y") == Floats{2, 1});
  CHECK(moved.value("y").data() == address);

  Workspace thread;
  put(thread, "short", {-5, 0});
  thread.merge_from(moved);
  thread.run_graph(thread.create_graph(scaler()));
  CHECK(values(thread, "y") == Floats{6, 1});
  CHECK(values(moved, "y") == Floats{2, 1});

  CHECK_THAT(fault([&] { moved.run_graph("nett"); }), ContainsSubstring("mean 'net'?"));
  CHECK_THROWS_AS(moved.run_graph("net", "("), GraphError);
  CHECK_THROWS_AS(moved.run_graph("net", "", "", -1), DataError);
  moved.clear();
  CHECK(moved.graphs().empty());
}

TEST_CASE("a stored graph follows aliases on every stream, and its results follow n") {
  Workspace ws;
  put(ws, "two", {-1, 3});
  put(ws, "three", {1, 2, 3});
  ws.create_tensor<float>("low").write()[0] = 2;
  ws.create_tensor<float>("high").write()[0] = 10;
  ws.set_alias("two", "x");
  ws.set_alias("low", "w");
  const std::string net = ws.create_graph(scaler());
  ws.run_graph(net);
  const NamedTensor first = ws.get_tensor("y");

  ws.set_alias("three", "x");
  ws.set_alias("high", "w");
  for (const int stream : {0, 1}) {
    ws.run_graph(net, "", "", stream);
    CHECK(values(ws, "y") == Floats{11, 21, 31});
  }
  CHECK(elements(first.value()) == Floats{1, 7});

  Floats own(3);
  ws.set_buffer("y", own);
  ws.set_alias("two", "x");
  CHECK_THAT(fault([&] { ws.run_graph(net); }), ContainsSubstring("holds 'y' as float[3]"));
}

TEST_CASE("a filter sees the ops within a call, under their own names") {
  Workspace ws;
  put(ws, "x", {-1, 3});
  const std::string net = ws.create_graph(partition(scaler(), [](const auto&) { return true; }));
  ws.run_graph(net, "mul|relu");
  CHECK(ws.tensors() == Names{"h", "w", "x"});
  ws.set("h", {10.0f, 20.0f});
  ws.run_graph(net, "add");
  CHECK(values(ws, "y") == Floats{11, 21});
  ws.run_graph(net);
  CHECK(values(ws, "y") == Floats{1, 7});
}

TEST_CASE("run_graph filters whole op types before fusing") {
  Workspace ws;
  put(ws, "x", {-1, 3});
  const std::string net = ws.create_graph(scaler());

  CHECK_THAT(fault([&] { ws.run_graph(net, "", "mul"); }),
             ContainsSubstring("no 'scaled'") && ContainsSubstring("leaves out the mul"));
  ws.run_graph(net, "mu");
  ws.run_graph(net, "mul", "m.*");
  CHECK(ws.tensors() == Names{"w", "x"});

  ws.run_graph(net, "mul|relu");
  CHECK(ws.tensors() == Names{"h", "w", "x"});
  CHECK(values(ws, "h") == Floats{0, 6});
  ws.set("h", {10.0f, 20.0f});
  ws.run_graph(net, "", "mul|relu");
  CHECK(values(ws, "y") == Floats{11, 21});
}

TEST_CASE("a filter can hold back updates, and keeps modes and gradients right") {
  Graph graph;
  const Symbol w = graph.parameter<float>("w", {}, init::constant(3));
  const Symbol modal = named(graph, "modal", square(if_training(w, exp(w))));
  const Symbol loss = training(named(graph, "loss", modal * 2.0f));
  const Symbol next = named(graph, "next", w - grad(loss, w));
  graph.add_output(named(graph, "step", with_updates(loss, assign(w, next))));
  Workspace ws;
  const std::string step = ws.create_graph(graph);

  ws.run_graph(step, "square");
  CHECK(ws.tensors() == Names{"modal", "w"});
  CHECK(ws.value("modal").item() == 9);
  CHECK_THAT(message_of<GraphError>([&] { ws.run_graph(step, "", "square"); }),
             ContainsSubstring("goes through square 'modal'"));

  ws.run_graph(step, "", "assign");
  CHECK(ws.value("step").item() == 18);
  CHECK(ws.value("w").item() == 3);
  ws.run_graph(step, "assign");
  CHECK(ws.value("w").item() == 3 - 12);
  ws.run_graph(step);
  CHECK(ws.value("w").item() == -9 + 36);
}

TEST_CASE("a filter can hold back the updates of an optimiser that reads them") {
  Graph graph;
  const Symbol w = graph.parameter<float>("w", {}, init::constant(1));
  const Symbol unused = graph.parameter<float>("unused", {}, init::constant(1));
  graph.add_output(optim::adam(with_updates(w * 5, unused)));
  Workspace ws;
  const std::string step = ws.create_graph(graph);
  ws.set("adam.lr", 0.25);
  ws.run_graph(step, "", "assign");
  CHECK(ws.value("w").item() == 1);
  ws.run_graph(step, "assign");
  CHECK(std::abs(ws.value("w").item() - 0.75F) < 1e-5F);  // Adam's first step is the rate
}

TEST_CASE("a stored graph's result does not replace a parameter") {
  Workspace ws;
  declare<parameter<"y", float, init::constant(7)>>(ws);
  Graph graph;
  graph.add_output(named(graph, "y", exp(graph.parameter<float>("w"))));
  CHECK_THAT(message_of<WorkspaceError>([&] { ws.run_graph(ws.create_graph(graph)); }),
             ContainsSubstring("'y' as a parameter"));
  CHECK(ws.value("y").item() == 7);
}

TEST_CASE("a filter takes a loop with its body as one op") {
  Graph graph;
  const Symbol doubled = graph.input<float>("x", {3}) * 2.0f;
  const auto body = [](Symbol total, Symbol item) { return std::pair{total + item, total * item}; };
  const Symbol last = scan(body, graph.parameter<float>("start"), doubled).carry;
  graph.add_output(named(graph, "y", last * 10.0f));
  Workspace ws;
  put(ws, "x", {1, 2, 3});
  const std::string loop = ws.create_graph(graph);

  CHECK_THAT(fault([&] { ws.run_graph(loop, "scan"); }), ContainsSubstring("leaves out the mul"));
  ws.run_graph(loop, "", "add");
  CHECK(ws.value("y").item() == 120);
}

TEST_CASE("run_operator runs one op, and its cache never serves another") {
  Workspace ws;
  ws.create_tensor<float>("m", {2, 2});
  ws.set("m", {1.0f, 2.0f, 3.0f, 4.0f});
  put(ws, "v", {5, 6});
  ws.run_operator({"sum", {"m"}, {"s"}, {{"axes", {0}}}, "key"});
  CHECK(values(ws, "s") == Floats{4, 6});
  ws.run_operator({"sum", {"m"}, {"s"}, {{"axes", {1}}}, "key"});
  CHECK(values(ws, "s") == Floats{3, 7});
  ws.run_operator({"sub", {"v", "s"}, {"d"}, {}, "key"});
  ws.run_operator({"sub", {"s", "d"}, {"s"}, {}, "key"});
  CHECK(values(ws, "s") == Floats{1, 8});
  ws.run_operator({"sub", {"m", "v"}, {"m"}, {}, "key"});
  CHECK(values(ws, "m") == Floats{-4, -4, -2, -2});
  ws.run_operator({"split", {"v"}, {"", "right"}, {{"sections", 2}}});
  CHECK(values(ws, "right") == Floats{6});

  const Names before = ws.tensors();
  ws.create_tensor<std::int64_t>("index", {1}).write<std::int64_t>()[0] = 2;
  CHECK_THROWS_AS(ws.run_operator({"gather", {"v", "index"}, {"new"}}), DataError);
  CHECK_THROWS_AS(ws.run_operator({"neg", {"v"}, {"new"}, {{"axis", 0}}}), GraphError);
  CHECK_THROWS_AS(ws.run_operator({"nonsense", {"v"}, {"new"}}), GraphError);
  CHECK_THROWS_AS(ws.run_operator({"neg", {"v"}, {"new", "extra"}}), GraphError);
  CHECK_THROWS_AS(ws.run_operator({"neg", {"absent"}, {"new"}}), WorkspaceError);
  CHECK_THROWS_AS(ws.run_operator({"split", {"v"}, {"new", "m"}, {{"sections", 2}}}),
                  WorkspaceError);
  CHECK_THROWS_AS(ws.run_operator({"split", {"v"}, {"new", "new"}, {{"sections", 2}}}),
                  WorkspaceError);
  CHECK(ws.tensors().size() == before.size() + 1);
}

TEST_CASE("a cached operator or filter is compiled once") {
  struct Counter final : std::pmr::memory_resource {
    int count = 0;
    void* do_allocate(std::size_t bytes, std::size_t alignment) override {
      ++count;
      return std::pmr::new_delete_resource()->allocate(bytes, alignment);
    }
    void do_deallocate(void* memory, std::size_t bytes, std::size_t alignment) override {
      std::pmr::new_delete_resource()->deallocate(memory, bytes, alignment);
    }
    bool do_is_equal(const memory_resource& other) const noexcept override {
      return this == &other;
    }
  } arenas;
  Workspace ws{&arenas};
  put(ws, "x", {1, 2});
  const std::string net = ws.create_graph(scaler());
  const auto compiles = [&](auto call) {
    call();
    const int before = arenas.count;
    call();
    return arenas.count > before;
  };
  CHECK(compiles([&] { ws.run_operator({"neg", {"x"}, {"z"}}); }));
  CHECK(!compiles([&] { ws.run_operator({"neg", {"x"}, {"z"}, {}, "negation"}); }));
  CHECK(!compiles([&] { ws.run_graph(net, "mul"); }));
  CHECK(compiles([&, stream = 0]() mutable { ws.run_graph(net, "mul", "", ++stream); }));
}

TEST_CASE("files hold a model's tensors once, and no inputs or results") {
  const testing::ScratchFolder folder;
  const auto path = folder.path() / "weights.safetensors";
  Workspace ws;
  put(ws, "x", {1, 2});
  put(ws, "gain", {3, 4});
  ws.set_alias("gain", "tied");
  ws.run_graph(ws.create_graph(scaler()));
  save(ws, path);
  load(ws, path);

  Workspace fresh;
  load(fresh, path);
  CHECK(fresh.tensors() == Names{"gain", "w"});

  Workspace renamed;
  put(renamed, "own", {0, 0});
  renamed.create_tensor<float>("w");
  renamed.set_alias("own", "gain");
  load(renamed, path);
  CHECK(values(renamed, "own") == Floats{3, 4});

  put(fresh, "tied", {3, 4});
  save(fresh, path);
  ws.set("gain", {0.0f, 0.0f});
  load(ws, path);
  CHECK(values(ws, "tied") == Floats{3, 4});
}

}  // namespace
