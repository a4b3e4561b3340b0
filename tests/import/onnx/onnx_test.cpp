// The models and ONNX Runtime's results come from tests/fixtures/onnx_models.py. node_tests.py and
// compare_models.py, beside this file, try far more.

#include <catch2/catch_test_macros.hpp>

#ifdef TENON_WITH_ONNX

#include <tenon/import/onnx/outline.hpp>
#include <tenon/import/onnx/reader.hpp>
#include <tenon/onnx.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <numbers>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_exception.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "fuzz/onnx.hpp"
#include "support/fixture.hpp"
#include "support/oracle.hpp"
#include "support/scratch_folder.hpp"
#include "support/signals.hpp"

namespace {

using namespace tenon;
using Catch::Matchers::ContainsSubstring;
using Names = std::vector<std::string>;

const std::filesystem::path folder = TENON_SOURCE_DIR "/tests/import/onnx/data";

const std::map<std::string, OnnxOptions> models{
    {"mlp", {.sizes = {{"batch", upto<8>}}}},
    {"encoder", {.sizes = {{"batch", upto<4>}, {"seq", upto<8>}}}},
    {"images", {.sizes = {{"batch", upto<2>}, {"h", upto<9>}, {"w", upto<8>}}}},
    {"oldest", {.sizes = {{"batch", upto<3>}}}},
    {"recurrent", {.sizes = {{"steps", upto<6>}}}},
    {"idioms", {.sizes = {{"n", upto<64>}}}},
    {"edges", {.sizes = {{"n", upto<8>}}}},
    {"step", {.sizes = {{"batch", upto<3>}}}},
    {"control", {.sizes = {{"n", upto<5>}}}},
};

std::string bytes_of(const std::string& name) {
  std::ifstream file(folder / name, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::span<const unsigned char> content(const std::string& file) {
  return {reinterpret_cast<const unsigned char*>(file.data()), file.size()};
}

std::string replaced(std::string text, const std::string& old, const std::string& next) {
  return text.replace(text.find(old), old.size(), next);
}

/// A field that holds a message, of fewer than 2^14 bytes.
std::string field(int number, const std::string& message) {
  return std::string{char(number << 3 | 2), char(message.size() | 0x80),
                     char(message.size() >> 7)} +
         message;
}

/// The message of the error that an import must throw. It must leave the Workspace empty.
template <class Failure>
std::string refusal(const auto& model, const OnnxOptions& options = {}) {
  Workspace ws;
  try {
    load_onnx(model, ws, options);
  } catch (const Failure& error) {
    CHECK(ws.tensors().empty());
    return error.what();
  }
  return "it was imported";
}

void check_calls(const Graph& graph, const Workspace& weights,
                 const std::vector<support::Case>& calls) {
  support::Runner run(graph);
  run.set_all(weights);
  for (const support::Case& call : calls) {
    const auto outputs = run(call.tensors("input"));
    REQUIRE(outputs.size() == call.tensors("output").size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      INFO("output " << graph.output_names()[i]);
      support::check_close(outputs[i], call.tensor("output/" + graph.output_names()[i]));
    }
  }
}

}  // namespace

TEST_CASE("ONNX: models give ONNX Runtime's results, at named sizes and from a graph file") {
  const support::Fixture fixture("onnx_models");
  for (const auto& [name, options] : models) {
    INFO(name);
    Workspace ws;
    const Graph graph = load_onnx(folder / (name + ".onnx"), ws, options);
    CHECK(graph.bounds().size() == options.sizes.size());
    check_calls(Graph::from_json(graph.to_json()), ws,
                {fixture[name + "_0"], fixture[name + "_1"]});
  }
}

TEST_CASE("ONNX: a causal model streams what ONNX Runtime gives for the whole signal") {
  // A sample waits for the other of its frame, or for the two that the padding reflects.
  const auto [name, delay] = GENERATE(table<std::string, int>({{"causal", 1}, {"mirrored", 2}}));
  Workspace ws;
  Graph graph = load_onnx(folder / (name + ".onnx"), ws, {.sizes = {{"time", upto<5>}}});
  const Symbol stream = streaming("time", graph.symbol(graph.outputs()[0]));
  graph.set_outputs({graph.get_node(stream)});
  REQUIRE(latency(stream) == delay);

  support::Runner run(graph);
  run.set_all(ws);
  const support::Fixture fixture("onnx_models");
  const support::Case whole = fixture[name + "_0"];
  support::Tensor got;
  for (int at = 0, count = 0; at < 40; at += count) {
    count = std::min((count + 1) % 6, 40 - at);
    const support::Tensor block = support::samples_of(whole.tensor("input/x"), at, count);
    support::append_samples(got, run({{"x", block}})[0]);
  }
  support::check_close(support::samples_of(got, delay, 40 - delay),
                       support::samples_of(whole.tensor("output/y"), 0, 40 - delay));
}

TEST_CASE("ONNX: models give the same at fixed sizes") {
  const support::Fixture fixture("onnx_models");
  for (const auto& [name, unused] : models) {
    INFO(name);
    const support::Case call = fixture[name + "_1"];
    OnnxOptions options;
    for (const auto& [input, tensor] : call.tensors("input"))
      options.shapes[input].assign(tensor.shape.begin(), tensor.shape.end());
    Workspace ws;
    const Graph graph = load_onnx(content(bytes_of(name + ".onnx")), ws, options);
    CHECK(graph.bounds().empty());
    check_calls(graph, ws, {call});
  }
}

TEST_CASE("ONNX: a plan takes no weights that belong with another learned scalar") {
  const OnnxOptions options{.sizes = {{"n", upto<8>}}};
  const std::string file = bytes_of("edges.onnx");
  Workspace ws;
  Workspace same;
  Workspace louder;
  auto plan = compile(load_onnx(content(file), ws, options), ws);
  load_onnx(content(file), same, options);
  // The bytes of the floats 1.5 and 6.
  load_onnx(content(replaced(file, {0, 0, '\xc0', '\x3f'}, {0, 0, '\xc0', '\x40'})), louder,
            options);
  CHECK_NOTHROW(plan.prepare_weights(same));
  CHECK_THROWS_WITH(plan.prepare_weights(louder), ContainsSubstring("learned scalar"));
  CHECK_THROWS_AS(plan.use_weights(louder), WorkspaceError);
}

TEST_CASE("ONNX: a model runs from its Workspace, and its weights can be trained") {
  const std::filesystem::path path = folder / "mlp.onnx";
  const std::vector<float> rows{1, 2, 3, -4, 5, 6};

  Workspace ws;
  Graph graph = load_onnx(path, ws, {.sizes = {{"batch", upto<16>}}});
  auto plan = compile(graph, ws);
  auto y = plan({{"x", rows}}).get<float>();

  CHECK(y.size() == 2 * 4);
  CHECK(ws.tensors() == Names{"fc_bias", "fc_weight", "gain", "mean", "shift", "variance"});
  CHECK(graph.find_node("fc_weight")->get_attr("role") == "parameter");
  CHECK(graph.find_node("variance")->get_attr("role") == "buffer");

  // The gradient of the sum by the shift counts the rows that pass the ReLU.
  graph.add_output(
      grad(sum(graph.symbol(graph.outputs()[0])), graph.symbol(*graph.find_node("shift"))));
  auto trainer = compile(graph, ws);
  const auto gradient = trainer({{"x", rows}}).get<float>(1);
  for (std::size_t i = 0; i < 4; ++i)
    CHECK(gradient.data()[i] == float(y.data()[i] > 0) + float(y.data()[4 + i] > 0));

  Workspace empty;
  auto unloaded = compile(graph, empty);
  CHECK_THROWS_AS(unloaded({{"x", rows}}), WorkspaceError);
}

TEST_CASE("ONNX: log-probabilities near 0 keep their digits, and have the right gradient") {
  const std::string node = field(1, "x") + field(2, "y") + field(4, "LogSoftmax");
  const std::string floats = field(2, field(1, "\x08\x01"));
  const std::string model =
      "\x08\x08" + field(8, "\x10\x0d") +
      field(7, field(1, node) + field(11, field(1, "x") + floats) + field(12, field(1, "y")));
  Workspace ws;
  Graph graph = load_onnx(content(model), ws, {.shapes = {{"x", {2, 3}}}});
  const Symbol first = select<1, 0>(graph.symbol(graph.outputs()[0]));
  graph.add_output(grad(sum(first), graph.symbol(*graph.find_node("x"))));
  const auto results =
      support::Runner(graph)({{"x", {ElementType::float32, {2, 3}, {0, -18, -18, 4, 4, -200}}}});
  CHECK(std::abs(results[0].values[0] / (-2 * std::exp(-18.0)) - 1) < 1e-6);
  CHECK(std::abs(results[0].values[3] + std::numbers::ln2) < 1e-6);
  support::check_values(results[1], {0, 0, 0, 0.5, -0.5, 0}, 1e-6);
}

TEST_CASE("ONNX: weights never replace others") {
  const auto path = folder / "mlp.onnx";
  Workspace ws;
  ws.create_tensor<float>("variance", {4});
  CHECK_THROWS_AS(load_onnx(path, ws, models.at("mlp")), WorkspaceError);
  CHECK(ws.tensors() == Names{"variance"});
  for (const int batch : {1, 2}) load_onnx(path, ws, {.sizes = {{"batch", batch}}, .prefix = "a."});
  CHECK(ws.tensors().size() == 7);
  CHECK(ws.has_tensor("a.variance"));
}

TEST_CASE("ONNX: sizes are given under the file's names, whatever those hold") {
  const auto path = folder / "odd_names.onnx";
  CHECK_THAT(refusal<GraphError>(path), ContainsSubstring("for 'past + 1', 'past - 1', 'x:2'"));
  CHECK_THAT(refusal<GraphError>(path, {.sizes = {{"batch", 1}}}),
             ContainsSubstring("no size 'batch'; it has 'past + 1'"));
  CHECK_THAT(refusal<GraphError>(path, {.shapes = {{"x", {1, 2}}}}),
             ContainsSubstring("has 3 axes, not 2"));
  Workspace ws;
  const Graph graph = load_onnx(
      path, ws,
      {.sizes = {{"past + 1", upto<3>}, {"past - 1", upto<4>}, {"x:2", upto<5, "n"> * 2}}});
  CHECK(graph.bounds() == decltype(graph.bounds()){{"n", 5}, {"past___1", 3}, {"past___1_1", 4}});
  CHECK(graph.find_node("spare") == nullptr);  // an input that nothing reads
}

TEST_CASE("ONNX: an input that gives a shape must be a constant") {
  const auto path = folder / "needs_shape.onnx";
  CHECK_THAT(refusal<OnnxNeedsConstant>(path), ContainsSubstring("comes from the input 'shape'"));
  CHECK_THAT(refusal<GraphError>(path, {.constants = {{"shape", {2.5, 1}}}}),
             ContainsSubstring("does not fit"));
  CHECK_THAT(refusal<GraphError>(folder / "sized_by_data.onnx"),
             ContainsSubstring("depends on the data"));
  Workspace ws;
  Graph graph = load_onnx(path, ws, {.constants = {{"shape", {2, -1}}}});
  CHECK(graph.inputs().size() == 1);
  CHECK(graph.symbol(graph.outputs()[0]).shape() == detail::Shape::of({2, 3}));
}

TEST_CASE("ONNX: one error lists all that is not supported") {
  CHECK(refusal<GraphError>(folder / "unsupported.onnx") == R"(the model cannot be imported:
  input 'half': the element type uint16 is not supported
  node 'a' (NonZero): the size of its result depends on the data, which is not supported
  node 'b' (Relu): the attribute 'slope' is not supported
  node 'c' (local.Fused): the op is not supported (and 1 more like it)
  node 'out' (Frobnicate): the op is not supported)");
  CHECK(refusal<GraphError>(folder / "misused.onnx") == R"(the model cannot be imported:
  node 'a' (Pad): 'mode' = 'mirror' is not supported
  node 'b' (Squeeze): the attribute 'axes' is not supported here
  node 'c' (Concat): 'axis' has the wrong kind of value
  node 'd' (Identity): input 1 is not supported
  node 'y' (Relu): output 1 is not supported)");
}

TEST_CASE("ONNX: bad files are refused") {
  CHECK_THAT(refusal<GraphError>(folder / "cycle.onnx"), ContainsSubstring("in a cycle"));
  CHECK_THAT(refusal<GraphError>(folder / "absurd.onnx"),
             ContainsSubstring("at most 2^48 elements"));
  CHECK_THAT(refusal<FileError>(folder / "recursive.onnx"), ContainsSubstring("call themselves"));
  CHECK_THAT(refusal<FileError>(folder / "exponential.onnx"), ContainsSubstring("expand to over"));
  CHECK_THAT(refusal<FileError>(folder / "short_tensor.onnx"),
             ContainsSubstring("short_tensor.onnx: tensor 'w': its data is not"));
  CHECK_THAT(refusal<FileError>(folder / "absent.onnx"), ContainsSubstring("absent.onnx"));
  CHECK_THAT(refusal<FileError>(content("\x08\x01")), ContainsSubstring("not an ONNX model"));
  CHECK_THAT(refusal<FileError>(content("\x38\x01")),
             ContainsSubstring("field 7 has the wrong wire type"));

  const std::string whole = bytes_of("mlp.onnx");
  CHECK_THAT(refusal<FileError>(content(whole.substr(0, 100))), ContainsSubstring("truncated"));
  const std::string opset_17{'\x0a', '\0', '\x10', '\x11'};
  CHECK_THAT(
      refusal<GraphError>(content(replaced(whole, opset_17, opset_17.substr(0, 3) + '\x63'))),
      ContainsSubstring("opset 99"));

  std::string graph;
  for (int depth = 0; depth < 1000; ++depth) graph = field(1, field(5, field(6, graph)));
  CHECK_THAT(refusal<FileError>(content(field(7, graph))), ContainsSubstring("nest over 32 deep"));
}

TEST_CASE("ONNX: external data is read from the model's folder alone") {
  const OnnxOptions& options = models.at("mlp");
  const std::string model = bytes_of("external.onnx");
  Workspace ws;
  const Graph graph = load_onnx(folder / "external.onnx", ws, options);
  check_calls(graph, ws, {support::Fixture("onnx_models")["mlp_0"]});
  CHECK_NOTHROW(load_onnx(content(model), ws, {.sizes = options.sizes, .data_folder = folder}));
  CHECK_THAT(refusal<FileError>(content(model), options), ContainsSubstring("data_folder"));

  const testing::ScratchFolder scratch;
  const auto outside = scratch.write("outs.data", bytes_of("weights.data"));
  create_directory(scratch.path() / "model");
  const auto with_location = [&](const std::string& twelve_bytes) {
    return refusal<FileError>(
        scratch.write("model/a.onnx", replaced(model, "weights.data", twelve_bytes)), options);
  };
  CHECK_THAT(with_location("../outs.data"), ContainsSubstring("outside the model's folder"));
  CHECK_THAT(with_location("/absent.data"), ContainsSubstring("outside the model's folder"));
  CHECK_THAT(with_location("weights.data"), ContainsSubstring("is not a file"));
  create_symlink(outside, scratch.path() / "model/symlink.data");
  CHECK_THAT(with_location("symlink.data"), ContainsSubstring("a link that leads outside"));
  scratch.write("model/weights.data", "too short");
  CHECK_THAT(with_location("weights.data"), ContainsSubstring("past the end"));
}

TEST_CASE("ONNX: a model's outline leaves its large weights in the file") {
  const std::string whole = bytes_of("../../../portability/cortex_m/data/mlp.onnx");
  detail::ByteSource file(content(whole));
  detail::importing::onnx::Outline outline(file);
  const auto all = detail::importing::onnx::Reader::read(whole).graph.initializers;
  const auto outlined = detail::importing::onnx::Reader::read(outline.text()).graph.initializers;
  REQUIRE(outlined.size() == all.size());
  int left_out = 0;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (!all[i].raw) continue;
    const std::string_view kept = outlined[i].raw.value_or("");
    const auto [source, offset, size] = outline.place_of(kept);
    CHECK(source->text(offset, size, "a weight") == all[i].raw);
    CHECK(kept.size() < 256);
    left_out += source == &file ? 1 : 0;
  }
  CHECK(left_out == 4);  // three matrices, and the widest bias
}

TEST_CASE("ONNX: a mutated file is imported or refused") {
  std::mt19937 random(15);
  for (const auto& [name, options] : models) {
    const std::string whole = bytes_of(name + ".onnx");
    std::map<bool, int> outcomes;
    for (int round = 0; round < 100; ++round) {
      std::string file = whole;
      char& byte = file[random() % file.size()];
      byte = round % 2 == 0 ? char(random()) : char(byte ^ (1 << random() % 8));
      if (round % 10 == 0) file.resize(random() % file.size());
      INFO(name << ", round " << round);
      ++outcomes[testing::feed_onnx(content(file), options)];
    }
    CHECK(outcomes.size() == 2);
  }
}

#else

TEST_CASE("ONNX: the importer") { SKIP("protozero was not found"); }

#endif
