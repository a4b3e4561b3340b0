#include <tenon/mxnet.hpp>

#include "docs/context.hpp"

using namespace tenon;
using namespace tenon::checks;

TEST_CASE("importing.md: a model gives the classes that MXNet gave") {
  // The stored model takes 4 x 4 pixels, so here it is given a corner of each image.
  const std::filesystem::path stored = TENON_SOURCE_DIR "/tests/import/mxnet/data";
  const docs::InScratchFolder folder;
  copy_file(stored / "net-0000.params", "model-0000.params");
  Graph cropping = load_graph(stored / "net-symbol.json");
  GraphNode& corner = cropping.add_node("corner", "slice", {cropping.add_node("data", "null")});
  corner.set_attr("begin", "(None, 0, 0, 0)").set_attr("end", "(None, 1, 4, 4)");
  cropping.replace_uses(*cropping.find_node("x"), corner);
  save_graph(cropping, "model-symbol.json");
  const auto corners = read_npy<float>(stored / "net-input.npy");
  Floats images(8 * 3 * 224 * 224);
  for (std::size_t i = 0; i < corners.size(); ++i) {
    images[(i / 16 * 3 * 224 + i / 4 % 4) * 224 + i % 4] = corners.data()[i];
  }

  Workspace ws;
  mxnet::load_params(ws, "model-0000.params");
  const Graph symbol = load_graph("model-symbol.json");
  const Graph graph = mxnet::translate(symbol, {{"data", {upto<32>, 3, 224, 224}}}, ws);
  auto plan = compile(graph, ws);
  auto scores = plan({{"data", images}}).get<float>();

  CHECK(elements(scores) == elements(read_npy<float>(stored / "net-output.npy")));
}
