#include <tenon/bulk.hpp>
#include <tenon/io.hpp>
#include <tenon/workload.hpp>

#include <cmath>
#include <numeric>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "device/watched.hpp"
#include "docs/context.hpp"
#include "io/files.hpp"
#include "support/devices.hpp"
#include "support/run_graph.hpp"
#include "support/scratch_folder.hpp"

using namespace tenon;
using Catch::Matchers::ContainsSubstring;
using support::Watched;
using testing::content_of;
using Floats = std::vector<float>;

namespace {

template <int Bound>
struct Classifier {
  static constexpr auto x = input<"x", float, upto<Bound>, 6>;
  static constexpr auto heat = input<"heat", float>;
  static constexpr auto scores = softmax(nn::linear<"out", 3>(tanh(nn::linear<"in", 8>(x))) / heat);
  static constexpr auto best = argmax<1>(scores);
};

Floats waves(std::size_t count) {
  Floats values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = 3 * std::sin(float(i));
  return values;
}

/// Why the rows of `make(graph, x)` cannot be split, for x of [n, 4, 6].
std::string obstacle_of(const auto& make) {
  Graph graph;
  graph.add_output(make(graph, graph.input<float>("x", {upto<5>, 4, 6})));
  const detail::ValueGraph primitives = detail::optimized_graph(graph);
  return std::string(detail::RowAnalysis(primitives).obstacle().view());
}

void check_split(const Watched& device) {
  using Whole = Classifier<200>;
  using Part = Classifier<16>;
  const testing::ScratchFolder folder;
  const auto path = folder.path() / "classifier.tenon";
  Workspace ws;
  const auto whole = support::compile_on_cpu(support::graph_of(Whole::scores, Whole::best), ws);
  save_package<Part::scores, Part::best>(ws, path);
  const DevContext context{device, device};
  for (const std::size_t rows : {0U, 1U, 16U, 17U, 199U}) {
    CAPTURE(rows);
    const Floats x = waves(6 * rows);
    const Floats heat{0.5F};
    Floats scores(3 * rows, -1);
    std::vector<std::int64_t> best(rows, -1);
    BulkLayer layer;
    layer.configure({{"x", x}, {"heat", heat}}, {scores, best}, path, context);
    layer.prepare();
    layer.run();
    const GraphInput feeds[] = {{"x", x}, {"heat", heat}};
    const GraphResults expected = whole->run(feeds);
    CHECK(std::ranges::equal(scores, expected.get<float>(0),
                             [](float a, float b) { return std::abs(a - b) < 1e-6F; }));
    CHECK(std::ranges::equal(best, expected.get<std::int64_t>(1)));
  }
}

void check_device_failures(Watched device) {
  const testing::ScratchFolder folder;
  device.cache_folder.clear();
  DevContext context{device};
  const auto package = [&](const char* name, const Graph& graph) {
    save_package(graph, Workspace{}, folder.path() / name);
    return folder.path() / name;
  };
  constexpr auto pairs = input<"x", float, upto<(1 << 20)>, 2>;
  const auto vast =
      package("vast", support::graph_of(sum<1>(tanh(matmul(pairs, ones<float, 2, 1 << 20>)))));
  const auto small = package("small", support::graph_of(input<"x", float, upto<2>> * constant<2>));
  CHECK_THROWS_WITH(context.register_model(vast), ContainsSubstring("out of"));
  Watched::Record& record = Watched::start_counting();
  record.breaks_source = true;
  CHECK_THROWS_WITH(context.register_model(small), ContainsSubstring("did not build"));
  record.breaks_source = false;

  const ModelId id = context.register_model(small);
  const Floats x{1, 2, 3, 4, 5};
  Floats y(5);
  record.fails_next_finish = true;
  CHECK_THROWS_WITH(context.request_run(id, {{"x", x}}, {y}), "a planted fault");
  context.request_run(id, {{"x", x}}, {y});
  CHECK(y == Floats{2, 4, 6, 8, 10});
}

const bool are_registered = [] {
  for (const std::string_view device : {"opencl", "cuda"}) {
    support::add_device_test("a split batch equals the whole", device,
                             [device] { check_split(Watched::named(device)); });
    support::add_device_test("device failures leave the context usable", device,
                             [device] { check_device_failures(Watched::named(device)); });
  }
  return true;
}();

struct Twice {
  static constexpr std::string_view name = "twice";
  static constexpr auto compose(auto x) { return x + x; }
};

}  // namespace

TEST_CASE("workloads.md: a saved model runs on more rows than its bound, over two devices",
          "[opencl]") {
  support::require_device("opencl");
#ifdef TENON_WITH_OPENCL
  const docs::InScratchFolder folder;
  constexpr auto logits = input<"image", float, upto<8>> * parameter<"gain", float>;
  Workspace ws;
  declare<logits>(ws);
  ws.set("gain", 2.F);
  const Floats images = waves(100);
  Floats scores(images.size());

  save_package<logits>(ws, "digits.tenon");  // the graph and its weights, in one file

  DevContext context{Cpu{}, OpenCl{}};  // or two GPUs: Cuda{0}, Cuda{1}
  BulkLayer layer;
  layer.configure({{"image", images}}, {scores}, "digits.tenon", context);  // any number of rows
  layer.prepare();
  layer.run();

  CHECK(std::ranges::equal(scores, images, [](float y, float x) { return y == 2 * x; }));
#endif
}

TEST_CASE("rows are split only where they are independent") {
  const auto weight = [](Graph& g) { return g.parameter<float>("w", {6, 6}); };
  const auto index = [](Graph& g) { return g.input<std::int32_t>("i", {upto<5>, 4, 2}); };
  const auto add = [](Symbol total, Symbol row) { return std::pair{total + row, total}; };
  using Make = std::function<Symbol(Graph&, Symbol)>;
  const Make independent[] = {
      [&](Graph& g, Symbol x) { return softmax<1>(matmul(x, weight(g))); },
      [&](Graph& g, Symbol x) { return transpose<0, 1>(matmul(transpose<0, 1>(x), weight(g))); },
      [&](Graph&, Symbol x) { return matmul(x, transpose<1, 2>(x)); },
      [&](Graph&, Symbol x) { return reshape<-1, 3>(concat<2>(pad<1, 2>(x), slice<2, 3>(x))); },
      [&](Graph& g, Symbol x) { return gather<2>(x, index(g)); },
      [&](Graph& g, Symbol) { return nn::embedding(index(g), weight(g)); },
      [&](Graph& g, Symbol x) {
        return nn::max_pool1d<2>(conv1d(x, g.parameter<float>("f", {2, 4, 3})));
      },
      [&](Graph&, Symbol x) { return scan<1>(add, sum<1>(x), x).carry; },
      [&](Graph&, Symbol x) { return argmax<1, 2>(x); }};
  for (const Make& make : independent) {
    CAPTURE(&make - independent);
    CHECK(obstacle_of(make).empty());
  }
  const Make mixing[] = {
      [&](Graph&, Symbol x) { return x - mean<0>(x); },
      [&](Graph&, Symbol x) { return softmax<0>(x); },
      [&](Graph&, Symbol x) { return cumsum<0>(x); },
      [&](Graph&, Symbol x) { return slice<0, 1>(x); },
      [&](Graph&, Symbol x) { return concat<0>(x, x); },
      [&](Graph&, Symbol x) { return tile<2, 1, 1>(x); },
      [&](Graph&, Symbol x) { return transpose<0, 1>(x); },
      [&](Graph&, Symbol x) { return reshape<-1, 4, 6>(transpose<0, 1>(x)); },
      [&](Graph&, Symbol x) { return transpose<0, 1>(reshape<4, -1, 6>(x)); },
      [&](Graph&, Symbol x) { return reshape<-1, 6>(x) + reshape<-1, 6>(transpose<0, 1>(x)); },
      [&](Graph&, Symbol x) { return matmul(sum<1>(x), transpose(sum<1>(x))); },
      [&](Graph& g, Symbol x) { return gather<0>(x, index(g)); },
      [&](Graph& g, Symbol x) { return gather<0>(transpose(sum<1>(x)), sum<1>(index(g))); },
      [&](Graph& g, Symbol x) { return sum<1, 2>(x) + g.add(arange<float, upto<5>>); },
      [&](Graph& g, Symbol x) { return x + g.add(randu<"noise", float, 6>); },
      [&](Graph& g, Symbol x) { return with_updates(x, assign(g.state<float>("s"), 1)); },
      [&](Graph& g, Symbol x) {
        return transpose(
            conv1d<nn::Conv{.padding = 1}>(transpose(x), g.parameter<float>("f", {4, 4, 3})));
      }};
  for (const Make& make : mixing) {
    CAPTURE(&make - mixing);
    CHECK_FALSE(obstacle_of(make).empty());
  }
}

TEST_CASE("models that cannot be split run whole, and one of a single row runs on many") {
  const testing::ScratchFolder folder;
  const auto path = folder.path() / "model.tenon";
  DevContext context{Cpu{}, Cpu{}};
  constexpr auto x = input<"x", float, upto<4>>;
  constexpr auto calls = state<"calls", float>;
  save_package<with_updates(x - mean(x) + calls, assign(calls, calls + constant<1>))>(Workspace{},
                                                                                      path);
  const ModelId centre = context.register_model(path);
  const Floats four{1, 2, 3, 6};
  const Floats six{1, 2, 3, 4, 5, 6};
  Floats y(4);
  Floats longer(6);
  for (int call = 0; call < 5; ++call) context.request_run(centre, {{"x", four}}, {y});
  CHECK(y == Floats{2, 3, 4, 7});
  CHECK_THROWS_WITH(context.request_run(centre, {{"x", six}}, {longer}),
                    "the model takes at most 4 rows, and cannot be run on 6 in parts: it writes "
                    "the variable 'calls'");
  save_package<x - mean(x)>(Workspace{}, path);
  CHECK_THROWS_WITH(context.request_run(context.register_model(path), {{"x", six}}, {longer}),
                    ContainsSubstring("it mixes rows"));

  CHECK_THROWS_WITH(context.request_run(centre, {}, {y}), "input 'x' is missing");
  CHECK_THROWS_WITH(context.request_run(centre, {{"x", four}}, {}),
                    ContainsSubstring("has 1 outputs"));
  CHECK_THROWS_WITH(context.request_run(centre, {{"x", four}}, {longer}),
                    ContainsSubstring("output 0 is float[upto<4>] with n = 4"));
  CHECK_THROWS_WITH(context.request_run(centre, {{"x", y}}, {y}), ContainsSubstring("overlaps"));

  save_package<sum<1, keepdim>(input<"x", float, 1, 2>)>(Workspace{}, path);
  Floats three(3);
  context.request_run(context.register_model(path), {{"x", six}}, {three});
  CHECK(three == Floats{3, 7, 11});
}

TEST_CASE("a BulkLayer is a task of a workload") {
  const testing::ScratchFolder folder;
  save_package<input<"x", float, upto<2>> * constant<3>>(Workspace{}, folder.path() / "model");
  Floats x(5);
  Floats y(5);
  BulkLayer layer;
  ExecutionWorkload workload;
  workload.add_task({"fill", [&x] { std::iota(x.begin(), x.end(), x.back()); }});
  workload.add_task({"bulk", std::ref(layer)});
  CHECK_THROWS_WITH(workload.prepare(), ContainsSubstring("before being configured"));
  layer.configure({{"x", x}}, {y}, folder.path() / "model", DevContext{Cpu{}, Cpu{}});
  workload.run_once();
  workload.run_once();
  CHECK(y == Floats{12, 15, 18, 21, 24});
}

TEST_CASE("a model package that could not be opened is not written") {
  const testing::ScratchFolder folder;
  const auto path = folder.path() / "custom.tenon";
  Graph graph;
  graph.add_output(custom<Twice>(graph.input<float>("x", {3})));
  CHECK_THROWS_WITH(save_package(graph, Workspace{}, path),
                    ContainsSubstring("only Tenon's own ops") && ContainsSubstring("'twice'"));
  CHECK(!exists(path));
}

TEST_CASE("a model package of version 1 opens, and a damaged one does not") {
  const std::filesystem::path stored = TENON_SOURCE_DIR "/tests/bulk/data/version1.tenon";
  ModelPackage package = load_package(stored);
  const Floats x{1, 2, -3, 0.5F};
  const auto plan = support::compile_on_cpu(package.graph, package.workspace);
  const GraphInput feeds[] = {{"x", x}};
  // relu(x W^T + b) * gain, with W = [[1, 2], [3, -4]], b = [0.5, 20] and the state gain = 2.
  CHECK(std::ranges::equal(plan->run(feeds).get<float>(), Floats{11, 30, 0, 18}));

  const testing::ScratchFolder folder;
  const std::string whole = content_of(stored);
  const auto refusal = [&](const std::string& content) -> std::string {
    try {
      load_package(folder.write("bad.tenon", content));
    } catch (const FileError& error) {
      return error.what();
    }
    return "";
  };
  const auto changed = [&](std::string_view from, std::string_view to) {
    return std::string(whole).replace(whole.find(from), from.size(), to);
  };
  for (std::size_t size = 0; size < whole.size(); size += 37)
    CHECK_THAT(refusal(whole.substr(0, size)), ContainsSubstring("bad.tenon"));
  CHECK_THAT(refusal(whole.substr(0, whole.size() - 1) + "x"), ContainsSubstring("checksum"));
  CHECK_THAT(refusal(changed("relu", "tanh")), ContainsSubstring("checksum"));
  CHECK_THAT(refusal(changed(R"("tenon.package":"1")", R"("tenon.package":"2")")),
             ContainsSubstring("version 2"));
  for (const auto& each : testing::failed_downloads()) {
    CHECK_THAT(refusal(each.content), ContainsSubstring(each.cause));
    CHECK_THROWS_WITH(load_graph(folder.write("graph.json", each.content)),
                      ContainsSubstring(each.cause));
    CHECK_THROWS_WITH(Graph::from_json(each.content), ContainsSubstring(each.cause));
  }

  save_package(package.graph, package.workspace, folder.path() / "again");
  for (const std::string& content : {whole, content_of(folder.path() / "again")}) {
    Workspace ws;
    load(ws, testing::in_memory(content));
    CHECK(ws.tensors() == package.workspace.tensors());
    const auto edited = folder.write("edited", content.substr(0, content.size() - 1) + "x");
    CHECK_THROWS_WITH(load(ws, edited), ContainsSubstring("ignore_checksum"));
    CHECK(load_package(edited, {.ignore_checksum = true}).workspace.tensors() == ws.tensors());
  }
  Graph grown = package.graph;
  grown.add_output(grown.parameter<float>("head"));
  CHECK_THROWS_WITH(support::compile_on_cpu(grown, package.workspace),
                    ContainsSubstring("missing 'head'"));
  CHECK_THROWS_WITH(package.workspace.create_graph(to_graph<parameter<"head", float> * 2>()),
                    ContainsSubstring("missing 'head'"));
  const auto kept = folder.write("kept", "old");
  CHECK_THROWS_AS(save_package(Graph{}, package.workspace, kept), FileError);
  CHECK_THROWS_AS(save_graph(Graph{}, kept), FileError);
  CHECK(content_of(kept) == "old");

  save(package.workspace, folder.path() / "weights");
  CHECK_THROWS_WITH(load_package(folder.path() / "weights"),
                    ContainsSubstring("not a model package"));
  CHECK_THROWS_WITH(save_package(package.graph, Workspace{}, folder.path() / "none"),
                    ContainsSubstring("has no variable"));
  CHECK_FALSE(exists(folder.path() / "none"));
}

TEST_CASE("a package with several sizes is cut along the first axis of its inputs") {
  constexpr auto x = input<"x", float, upto<4, "batch">, upto<9, "seq">, 2>;
  constexpr auto ones = parameter<"ones", float, 1, 2, init::constant(1)>;
  constexpr auto y = mean<1>(nn::linear(x, ones));
  const testing::ScratchFolder folder;
  Workspace ws;
  declare<y>(ws);
  save_package<y>(ws, folder.path() / "model.tenon");
  Floats values(std::size_t{11} * 3 * 2);
  std::iota(values.begin(), values.end(), 0.F);
  Floats means(11);
  const DevContext context{Cpu{}, Cpu{}};
  BulkLayer layer;
  layer.configure({{"x", TensorView<float>(values, {11, 3, 2})}}, {means},
                  folder.path() / "model.tenon", context);
  layer.run();
  CHECK(means == Floats{5, 17, 29, 41, 53, 65, 77, 89, 101, 113, 125});
  CHECK_THROWS_WITH(
      layer.configure({{"x", values}}, {means}, folder.path() / "model.tenon", context),
      ContainsSubstring("give them a shape"));

  constexpr auto weights = input<"weights", float, upto<9, "seq">, 1>;
  const detail::ValueGraph weighted = detail::optimized_graph(to_graph<sum<1>(weights * x)>());
  CHECK(detail::RowAnalysis(weighted).rows() == upto<4, "batch">);

  Graph mixed;
  const Symbol rows = mixed.add(x);
  mixed.add_output(reshape<upto<4, "batch">, -1>(transpose<0, 1>(rows)));
  const detail::ValueGraph primitives = detail::optimized_graph(mixed);
  CHECK_FALSE(detail::RowAnalysis(primitives).obstacle().empty());
}
