

#include <tenon/graph.hpp>

#include "docs/context.hpp"
#include "io/files.hpp"

using namespace tenon;
using namespace tenon::checks;

TEST_CASE("formats.md: a typed model is saved, and run with a larger bound") {
  using namespace docs::digits;
  const docs::InScratchFolder folder;
  Workspace ws;

  save_graph(to_graph<logits>(), "model.json");  // replaces the file whole, or not at all
  Graph graph = load_graph("model.json");        // or Graph::from_json(text), from graph.to_json()
  auto plan = compile(graph.with_bound(1000), ws);

  CHECK(plan.graph().bound() == 1000);
  const Floats pixels = sample_images(129);
  const auto scores = plan({{"image", pixels}}).get<float>();
  REQUIRE(shape_of(scores) == Sizes{129, 10});
  check_close(std::span(scores).last(10), plain_logits(ws, std::span(pixels).last(784)), 1e-5);
}

TEST_CASE("formats.md: the page's JSON is what Tenon writes, and runs") {
  const std::string page = testing::content_of(TENON_SOURCE_DIR "/docs/formats.md");
  const std::size_t start = page.find('{', page.find("```json"));
  const std::string text = page.substr(start, page.find("```", start) - start);
  const Graph graph = Graph::from_json(text);
  CHECK(graph.to_json() == text);

  Workspace ws;
  auto plan = compile(graph, ws);
  ws.set("w", {1.F, 0.F, 0.F, 0.F, 1.F, 0.F});
  const Floats x{std::log(3.F), 0, 5};
  check_close(plan({{"x", x}}).get<float>(), {0.75, 0.25}, 1e-6);
}
