#include <tenon/io.hpp>

#include "docs/context.hpp"
#include "io/files.hpp"

using namespace tenon;
using namespace tenon::checks;

TEST_CASE("files.md: weights, checkpoints and .npy files") {
  using namespace docs::digits;
  const docs::InScratchFolder folder;
  Workspace other;
  other.seed(2);
  declare<logits>(other);
  save(other, "other.safetensors");
  const std::string content = testing::content_of("other.safetensors");
  const auto bytes = testing::in_memory(content);
  const Floats pixels = sample_images(2);
  write_npy("x.npy", TensorView<float, 2>(pixels, {2, 784}));

  Workspace ws;
  auto predict = compile<logits>(ws);
  const auto train = compile<optim::adam(loss)>(ws);  // for its state
  const Floats first_bias = elements(ws.value("fc2.bias"));

  save(ws, "model.safetensors");           // parameters and buffers
  save_checkpoint(ws, "run.safetensors");  // state and seed too, to resume with the same bits
  load(ws, "model.safetensors");           // either kind, or a PyTorch state dict
  load(ws, bytes);                         // a span of std::byte or unsigned char

  xt::xarray<float> x = read_npy<float>("x.npy");
  write_npy("y.npy", predict(image = x));  // a TensorView, xtensor expression, span or vector

  const auto y = read_npy<float>("y.npy");
  CHECK(shape_of(y) == Sizes{2, 10});
  check_close(y, plain_logits(other, pixels), 1e-5);

  Workspace model;
  load(model, "model.safetensors");
  CHECK(model.tensors() == docs::Names{"fc1.bias", "fc1.weight", "fc2.bias", "fc2.weight"});
  CHECK(elements(model.value("fc2.bias")) == first_bias);
  Workspace run;
  load(run, "run.safetensors");
  CHECK(run.has_tensor("adam.exp_avg.fc2.bias"));
}
