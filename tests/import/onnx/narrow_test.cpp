// The models and ONNX Runtime's results come from tests/fixtures/onnx_narrow.py.

#include <catch2/catch_test_macros.hpp>

#ifdef TENON_WITH_ONNX

#include <tenon/onnx.hpp>

#include <cstddef>
#include <map>
#include <string>

#include "support/checks.hpp"
#include "support/fixture.hpp"

TEST_CASE(
    "ONNX: models of 16, 8 and 4 bits keep their weights so, and give ONNX Runtime's results") {
  using namespace tenon;
  using enum ElementType;
  const support::Fixture fixture("onnx_narrow");
  struct Expected {
    const char* weight;
    ElementType element;
    double tolerance;
  };
  // Products by 4 bits round their activations to 16, and the last model rounds its result.
  const std::map<std::string, Expected> models{{"dynamic", {"w", int8, 2e-6}},
                                               {"qdq", {"w", uint8, 2e-6}},
                                               {"operators", {"w.transposed", int8, 2e-6}},
                                               {"n_bits", {"w", uint8, 1e-4}},
                                               {"int4", {"w.codes", uint8, 1e-4}},
                                               {"blocks", {"w_DQ_Q4.codes", uint8, 1e-4}},
                                               {"float16", {"w", ElementType::float16, 1e-3}}};
  for (const auto& [name, expected] : models) {
    Workspace ws;
    const Graph graph =
        Graph::from_json(load_onnx(TENON_SOURCE_DIR "/tests/import/onnx/data/" + name + ".onnx", ws,
                                   {.sizes = {{"n", upto<9>}}})
                             .to_json());
    CHECK(ws.get_tensor(expected.weight).element_type() == expected.element);
    for (const char* device : {"cpu", "generic"}) {
      support::Runner run(graph, device);
      run.set_all(ws);
      for (const char* rows : {"_1", "_9"}) {
        const support::Case call = fixture[name + rows];
        const auto outputs = run(call.tensors("input"));
        for (std::size_t i = 0; i < outputs.size(); ++i) {
          CAPTURE(name, device, rows, i);
          support::check_close(outputs[i], call.tensor("output/" + std::to_string(i)),
                               expected.tolerance);
        }
      }
    }
  }
}

TEST_CASE("ONNX: products read a DequantizeLinear's blocks of 4 bits as they are stored") {
  using namespace tenon;
  Workspace ws;
  const Graph graph =
      load_onnx(TENON_SOURCE_DIR "/tests/import/onnx/data/blocks.onnx", ws, {.sizes = {{"n", 1}}});
  CHECK(!ws.has_tensor("w_DQ_Q4"));
  CHECK(ws.get_tensor("w_DQ_Q4.codes").size() == 7 * 80 / 2);
  CHECK(support::Runner(graph, "cpu").arena_bytes() < 75 * 7 * sizeof(float));
}

TEST_CASE("ONNX: only the ops that quantise take 4 bits") {
  using namespace tenon;
  using checks::ContainsSubstring;
  Workspace ws;
  CHECK_THAT(checks::message_of<GraphError>([&] {
               load_onnx(TENON_SOURCE_DIR "/tests/import/onnx/data/stray_int4.onnx", ws);
             }),
             ContainsSubstring("(CastLike): 'q' has 4 bits") &&
                 ContainsSubstring("(Cast): the element type int4 is not supported") &&
                 ContainsSubstring("(Identity): 'q' has 4 bits"));
}

TEST_CASE("ONNX: each result of a node with operands of two widths has its declared type") {
  using tenon::ElementType;
  tenon::Workspace ws;
  tenon::Graph graph = tenon::load_onnx(TENON_SOURCE_DIR "/tests/import/onnx/data/mixed.onnx", ws);
  CHECK(graph.symbol(graph.outputs()[0]).element_type() == ElementType::float16);
  CHECK(graph.symbol(graph.outputs()[1]).element_type() == ElementType::float32);
  CHECK(graph.symbol(graph.outputs()[2]).element_type() == ElementType::float32);
}

#endif
