// Loads a Graph and its weights, and runs it.

#include <tenon/graph.hpp>
#include <tenon/io.hpp>

#include <vector>

extern "C" float run_model(const std::vector<float>& pixels) {
  tenon::Workspace ws;
  tenon::load(ws, "model.safetensors");
  auto plan = tenon::compile(tenon::load_graph("model.json"), ws);
  return plan({{"image", pixels}}).get<float>()[0];
}
