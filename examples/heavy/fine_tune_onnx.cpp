// Gives an imported text encoder a new head, trains all of it on one batch, and prints the losses.
// check_fine_tuning.py writes the folder, and compares them with PyTorch's.

#include <tenon/onnx.hpp>

#include <cstdint>
#include <cstdio>
#include <exception>
#include <filesystem>

namespace {

using namespace tenon;

constexpr int classes = 3;
constexpr int steps = 8;

void fine_tune(const std::filesystem::path& model, const std::filesystem::path& folder) {
  Workspace ws;
  const OnnxOptions options{.sizes = {{"batch_size", upto<8>}, {"sequence_length", upto<32>}}};
  Graph graph = load_onnx(model, ws, options);
  const Symbol first_token = select<1, 0>(graph.symbol(graph.outputs()[0]));
  const Symbol labels = graph.input<std::int64_t>("labels", {first_token.shape()[0]});
  const Symbol loss = nn::cross_entropy(nn::linear<"head", classes>(first_token), labels);
  graph.set_outputs({});
  graph.add_output(optim::adam(loss));

  auto step = compile(graph, ws);
  load(ws, folder / "head.safetensors", {.allow_missing = true});
  ws.set("adam.lr", 2e-5F);

  const auto read = [&](const char* name) { return read_npy<std::int64_t>(folder / name); };
  const auto ids = read("input_ids.npy");
  const auto mask = read("attention_mask.npy");
  const auto types = read("token_type_ids.npy");
  const auto answers = read("labels.npy");
  for (int i = 0; i < steps; ++i) {
    const GraphResults results = step({{"input_ids", ids},
                                       {"attention_mask", mask},
                                       {"token_type_ids", types},
                                       {"labels", answers}});
    std::printf("%.7f\n", double(results.get<float>().item()));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::fputs("Usage: fine_tune_onnx MODEL.onnx FOLDER\n", stderr);
    return 2;
  }
  fine_tune(argv[1], argv[2]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fine_tune_onnx: %s\n", error.what());
  return 1;
}
