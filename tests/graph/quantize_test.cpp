#include <tenon/io.hpp>
#include <tenon/quantize.hpp>

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "support/checks.hpp"
#include "support/devices.hpp"
#include "support/fixture.hpp"

namespace {

using namespace tenon;
using checks::ContainsSubstring;
using checks::message_of;

/// Every way to read a weight, with rows that do not fill their last group.
Graph mixed_model() {
  Graph graph;
  const auto weight = [&](const char* name, const std::vector<Extent>& shape) {
    return graph.parameter<float>(name, shape, init::normal(0, 0.2));
  };
  const Symbol table = weight("table", {30, 40});
  const Symbol rows = nn::embedding(graph.add(literal<std::array{3, 29, 0}>), table);
  const Symbol hidden = tanh(matmul(rows, weight("in_out", {40, 36})));
  const Symbol image = reshape<1, 12, 3, 3>(hidden);
  graph.add_output(nn::linear(rows, table));
  graph.add_output(graph.apply("conv2d", {image, weight("filter", {10, 12, 3, 3})}));
  graph.add_output(nn::linear(hidden, slice<0, 8, 16>(weight("joined", {32, 36}))) +
                   weight("bias", {8}));
  graph.add_output(nn::linear(hidden, graph.buffer<float16>("half", {40, 36}, init::normal(0, 1))));
  graph.add_output(weight("added", {32, 32}) + 1);
  const Symbol given_out = graph.buffer<bfloat16>("as_halves", {32, 32}, init::normal(0, 1));
  graph.add_output(nn::embedding(graph.add(literal<std::array{3}>), given_out));
  return graph;
}

std::vector<support::Tensor> results_of(const Graph& graph, const Workspace& ws) {
  support::Runner run(graph);
  run.set_all(ws);
  return run();
}

}  // namespace

TEST_CASE("quantize takes each weight that is multiplied or looked up, and reports its error") {
  const Graph graph = mixed_model();
  Workspace ws;
  support::compile_on("cpu", graph, ws);
  const auto expected = results_of(graph, ws);
  for (const int bits : {8, 4}) {
    CAPTURE(bits);
    const QuantizedModel model = quantize(graph, ws, {.bits = bits, .table_bits = bits});
    CHECK(model.weights.tensors() ==
          std::vector<std::string>{"added", "as_halves", "bias", "filter.codes", "filter.scales",
                                   "half.codes", "half.scales", "in_out.codes", "in_out.scales",
                                   "joined.codes", "joined.scales", "table.codes", "table.scales"});
    CHECK(model.graph.output_names() == graph.output_names());
    const auto results = results_of(model.graph, model.weights);
    for (std::size_t i = 0; i < results.size(); ++i)
      support::check_close(results[i], expected[i], bits == 8 ? 0.02 : 0.25);

    // The table again, by the stored form as docs/formats.md defines it.
    const auto codes = model.weights.value<std::uint8_t>("table.codes");
    const auto scales = model.weights.value<bfloat16>("table.scales");
    double errors = 0;
    double squares = 0;
    for (int at = 0; at < 30 * 40; ++at) {
      const int row = at / 40;
      const int column = at % 40;
      const int code = bits == 8 ? codes(row, column) - 128
                                 : (codes(row, column / 2) >> column % 2 * 4 & 15) - 8;
      errors += std::pow(code * double(scales(row, column / 32)) - ws.value("table")[at], 2);
      squares += std::pow(ws.value("table")[at], 2);
    }
    const QuantizedLayer& layer = model.layers.at(0);
    CHECK(layer.name == "table");
    CHECK(layer.bytes == codes.size() + 2 * scales.size());
    CHECK(std::abs(layer.error / std::sqrt(errors / squares) - 1) < 1e-3);
    CHECK(layer.error < (bits == 8 ? 0.006 : 0.09));
  }
  CHECK(quantize(graph, ws, {.skip = [](const std::string& name) { return name != "half"; }})
            .layers.size() == 1);
}

TEST_CASE("quantize leaves adapters to be trained") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {2, 32});
  graph.add_output(nn::lora<"fc", nn::Lora{.rank = 32}>(x, nn::linear<"fc", 32>(x)));
  Workspace ws;
  support::compile_on("cpu", graph, ws);
  CHECK(quantize(graph, ws).weights.tensors() ==
        std::vector<std::string>{"fc.bias", "fc.lora_A.weight", "fc.lora_B.weight",
                                 "fc.weight.codes", "fc.weight.scales"});
}

TEST_CASE("quantize keeps weights of any size, and refuses what it cannot round") {
  Graph graph;
  const Symbol w = graph.parameter<float>("w", {32, 32});
  graph.add_output(matmul(graph.add(eye<float, 32>), w));
  Workspace ws;
  CHECK_THAT(message_of<WorkspaceError>([&] { quantize(graph, ws); }),
             ContainsSubstring("no variable 'w'"));
  support::compile_on("cpu", graph, ws);
  for (const double size : {0., 0x1p-100, 0x1p100}) {
    init::fill(ws, "w", init::constant(size));
    const QuantizedModel model = quantize(graph, ws, {.bits = 4});
    CHECK(std::abs(results_of(model.graph, model.weights)[0].values[5] - size) <= size * 1e-6);
  }
  CHECK_THAT(message_of<GraphError>([&] { quantize(graph, ws, {.bits = 2}); }),
             ContainsSubstring("4 or 8"));
  CHECK_THAT(message_of<GraphError>([&] { quantize(graph, ws, {.group = 48}); }),
             ContainsSubstring("the group must be"));
  init::fill(ws, "w", init::constant(std::numeric_limits<double>::infinity()));
  CHECK_THAT(message_of<DataError>([&] { quantize(graph, ws); }),
             ContainsSubstring("'w' has a weight that is not finite"));
}

TEST_CASE("the pinned files of a quantised model open") {
  const std::string files = TENON_SOURCE_DIR "/tests/graph/data/quantized";
  Workspace ws;
  load(ws, files + ".safetensors");
  const auto results = results_of(load_graph(files + ".json"), ws);
  // Element i of both weights is (i % 16 - 8) / 4, which 4 bits hold exactly. The first result is a
  // row of a table of 8 bits, and the second its product with a [64, 32] matrix of 4.
  for (std::size_t i = 0; i < 32; ++i) CHECK(results[0].values.at(i) == (double(i % 16) - 8) / 4);
  checks::check_close(results[1].values, checks::Doubles(64, 43), 1e-4);
}
