// The copies that fold_batch_norm makes follow the weights that they were made from.

#include <tenon/io.hpp>

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "support/devices.hpp"
#include "support/fixture.hpp"
#include "support/scratch_folder.hpp"

using namespace tenon;
using Catch::Matchers::ContainsSubstring;

namespace {

constexpr auto x = input<"x", float, 4, 2, 3>;
constexpr auto features = relu(nn::batch_norm<"a">(nn::conv1d<"conv", 3, 2>(x)));
constexpr auto scores =
    nn::batch_norm<"z">(nn::batch_norm<"b">(nn::linear<"fc", 2>(nn::flatten(features))));

support::Tensor run(support::AnyPlan& plan) {
  std::vector<float> values(x.volume());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(float(i * i));
  const std::vector<GraphInput> feeds{{"x", values}};
  return support::tensor_of(plan.run(feeds).get<float>(0));
}

Graph training_step(Graph graph) {
  const Symbol loss = mean(exp(graph.symbol(graph.outputs()[0])));
  graph.set_outputs({graph.entry(optim::sgd<optim::Sgd{.lr = 0.1}>(loss))});
  return graph;
}

/// A Workspace that holds only the copies of a folded graph, set to zero.
Workspace zero_copies(const Graph& folded) {
  Workspace ws;
  support::compile_on("cpu", folded, ws);
  for (const char* name :
       {"conv.weight_folded", "conv.bias_folded", "fc.weight_folded", "fc.bias_folded"}) {
    ws.set(name, std::vector<float>(ws.value(name).size()));
  }
  return ws;
}

/// The plans of a model and of its folded form, on one Workspace.
struct Pair {
  Pair(const Graph& folded, Workspace& ws, std::string_view device = "cpu")
      : fast(support::compile_on(device, folded, ws)),
        plain(support::compile_on("cpu", to_graph<scores>(), ws)),
        last(run(*plain)) {}

  void check_follows() {
    const support::Tensor expected = run(*plain);
    CHECK(expected.values != last.values);
    support::check_close(run(*fast), expected);
    last = expected;
  }

  std::unique_ptr<support::AnyPlan> fast;
  std::unique_ptr<support::AnyPlan> plain;
  support::Tensor last;
};

Graph fold(Workspace& ws) {
  declare<scores>(ws);
  return GraphPasses().run("fold_batch_norm", to_graph<scores>(), ws);
}

void check_follows_on(std::string_view folded_device, std::string_view training_device) {
  const testing::ScratchFolder folder;
  Workspace other;
  other.seed(5);
  declare<scores>(other);
  save(other, folder.path() / "other");

  Workspace ws;
  Pair pair(fold(ws), ws, folded_device);
  const auto train = support::compile_on(training_device, training_step(to_graph<scores>()), ws);
  for (int step = 0; step < 2; ++step) {
    run(*train);
    pair.check_follows();
  }
  load(ws, folder.path() / "other");  // which has no copies
  pair.check_follows();
  ws.set("z.running_mean", {1.0f, 2.0f});
  pair.check_follows();
  std::vector<float> gain(2);
  ws.set_buffer("b.weight", gain);
  for (const float value : {2.0f, 3.0f}) {
    gain[1] = value;
    pair.check_follows();
  }
}

}  // namespace

TEST_CASE("folded weights follow training, loading and setting") { check_follows_on("cpu", "cpu"); }

TEST_CASE("folded weights follow to and from OpenCL") {
  check_follows_on("opencl", "cpu");
  check_follows_on("cpu", "opencl");
}

TEST_CASE("a folded graph from a file follows the originals, whichever is declared first") {
  const testing::ScratchFolder folder;
  Workspace first;
  const Graph folded = Graph::from_json(fold(first).to_json());
  save(first, folder.path() / "both");

  Workspace ws;
  const bool loads_first = GENERATE(false, true);
  if (loads_first) load(ws, folder.path() / "both");
  Pair pair(folded, ws);
  if (!loads_first) load(ws, folder.path() / "both");
  run(*support::compile_on("cpu", training_step(to_graph<scores>()), ws));
  pair.check_follows();
}

TEST_CASE("copies that are loaded beside their originals follow them, with no folded graph") {
  const testing::ScratchFolder folder;
  Workspace first;
  const Graph folded = fold(first);
  save(first, folder.path() / "both");

  Workspace trainer;
  load(trainer, folder.path() / "both");
  run(*support::compile_on("cpu", training_step(to_graph<scores>()), trainer));
  const support::Tensor expected = run(*support::compile_on("cpu", to_graph<scores>(), trainer));
  save(trainer, folder.path() / "trained");

  Workspace lean;
  const auto plan = support::compile_on("cpu", folded, lean);
  load(lean, folder.path() / "trained", {.allow_unexpected = true});
  support::check_close(run(*plan), expected);

  Workspace renamed;
  load(renamed, folder.path() / "trained",
       {.rename = [](const std::string& name) { return "m." + name; }});
  renamed.set("m.z.weight", {0.0f, 0.0f});
  renamed.set("m.z.bias", {3.0f, 4.0f});
  CHECK(renamed.value("m.fc.bias_folded")[1] == 4);
}

TEST_CASE("a file's formula is checked, and is applied again if the file may have been edited") {
  const auto load_with = [](Workspace& ws, const std::string& formula) {
    const std::string header =
        R"({"__metadata__": {"tenon.version": "1", "tenon.kind": "weights", "tenon.fold.copy": ")" +
        formula +
        R"("}, "b": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]},)"
        R"("copy": {"dtype": "F32", "shape": [1], "data_offsets": [4, 8]}})";
    std::vector<unsigned char> file(8 + header.size() + 8);
    file[0] = static_cast<unsigned char>(header.size() % 256);
    file[1] = static_cast<unsigned char>(header.size() / 256);
    std::ranges::copy(header, file.begin() + 8);
    load(ws, file);
  };
  Workspace ws;
  for (const char* formula : {"", "[]", "[0]", "[0, 1, 2]", "[0, true]", "[-1, 1]", "[2, 1]"}) {
    CHECK_THROWS_WITH(load_with(ws, formula), ContainsSubstring("malformed 'copy'"));
    CHECK(ws.tensors().empty());
  }
  load_with(ws, R"([0, \"b\", 1, 4, 6, 5, 0])");
  CHECK(ws.value("copy")[0] == (0.0f - 1) * 6 / 2 + 5);
}

TEST_CASE("a folded graph compiles after a load of the originals alone") {
  const testing::ScratchFolder folder;
  Workspace first;
  const Graph folded = fold(first);
  Workspace other;
  other.seed(5);
  const support::Tensor expected = run(*support::compile_on("cpu", to_graph<scores>(), other));
  save(other, folder.path() / "originals");

  Workspace ws;
  load(ws, folder.path() / "originals");
  support::check_close(run(*support::compile_on("cpu", folded, ws)), expected);
}

TEST_CASE("originals that have only their first values replace no copy that was given one") {
  const testing::ScratchFolder folder;
  Workspace trained;
  const Graph folded = fold(trained);
  run(*support::compile_on("cpu", training_step(to_graph<scores>()), trained));
  const support::Tensor expected = run(*support::compile_on("cpu", folded, trained));
  save(trained, folder.path() / "both");
  const auto copies_alone = [](const std::string& name) {
    return name.ends_with("_folded") ? name : "";
  };

  Workspace ws;
  const bool has_originals = GENERATE(false, true);
  if (has_originals) declare<scores>(ws);
  const auto plan = support::compile_on("cpu", folded, ws);
  load(ws, folder.path() / "both", {.allow_missing = true, .rename = copies_alone});
  declare<scores>(ws);
  CHECK(run(*plan).values == expected.values);
  save(ws, folder.path() / "beside_first_values");
  Workspace reloaded;
  load(reloaded, folder.path() / "beside_first_values");
  CHECK(run(*support::compile_on("cpu", folded, reloaded)).values == expected.values);
  load(ws, folder.path() / "both");
  CHECK(run(*plan).values == expected.values);
}

TEST_CASE("folded weights can be trained only where they follow nothing") {
  Workspace ws;
  const Graph step = training_step(fold(ws));
  CHECK_THROWS_WITH(support::compile_on("cpu", step, ws), ContainsSubstring("_folded' from other"));

  Workspace originals;
  declare<scores>(originals);
  CHECK_THROWS_AS(support::compile_on("cpu", step, originals), WorkspaceError);
  CHECK(!originals.has_tensor("fc.bias_folded"));

  Workspace lean = zero_copies(step);
  run(*support::compile_on("cpu", step, lean));
  CHECK(lean.value("fc.bias_folded")[0] < 0);
}

TEST_CASE("notes that are not a fold's are refused, and a weight never follows itself") {
  Workspace ws;
  Graph folded = fold(ws);
  GraphNode& bias = *folded.find_node("fc.bias_folded");
  bias.set_attr("__fold__", "variable fc.bias_folded");
  for (const auto* key : {"mean", "variance", "gain", "shift"}) {
    for (const auto* norm : {"0", "1"}) {
      bias.set_attr(std::string("__fold_") + norm + "_" + key + "__", "1");
    }
  }
  Workspace lean = zero_copies(folded);
  support::check_close(run(*support::compile_on("cpu", folded, lean)),
                       {ElementType::float32, {4, 2}, std::vector<double>(8)});
  bias.set_attr("__fold_0_mean__", "what");
  CHECK_THROWS_WITH(support::compile_on("cpu", folded, lean), ContainsSubstring("__fold_0_mean__"));
}

TEST_CASE("a folded graph never runs on weights that were not loaded") {
  Graph imported =
      to_graph<nn::batch_norm<"n">(nn::linear(nn::flatten(x), parameter<"w", float, 2, 6>))>();
  imported.get_node(*imported.find_node("w")).set_attr(detail::needs_value_note, "1");
  Workspace ws;
  const auto plain = support::compile_on("cpu", imported, ws);
  const Graph folded = GraphPasses().run("fold_batch_norm", imported, ws);
  const auto fast = support::compile_on("cpu", folded, ws);
  const auto has_no_value = ContainsSubstring("has no value");
  CHECK_THROWS_WITH(run(*fast), has_no_value);
  ws.set("w", std::vector(12, 0.5F));
  support::check_close(run(*fast), run(*plain));

  Workspace empty;
  CHECK_THROWS_WITH(run(*support::compile_on("cpu", Graph::from_json(folded.to_json()), empty)),
                    has_no_value);
}
