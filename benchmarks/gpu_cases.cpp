// Tenon's side of each case in gpu.py, as C functions over PyTorch's memory on the GPU.

#include <tenon/cuda.hpp>
#include <tenon/models.hpp>

#include <cstdint>
#include <cstdio>
#include <functional>
#include <span>
#include <string_view>

using namespace tenon;

namespace {

/// A plan with its weights. `run` takes two tensors: a batch, and its labels or room for a result.
struct Case {
  Workspace ws;
  std::string explanation;
  std::function<float(const float*, void*)> run;
};

template <class T>
CudaSpan<T> span_for(const auto& e, T* data) {
  return {data, e.volume()};
}

template <auto X, auto Y>
void prepare_inference(Case& c, const Cuda& device) {
  const auto plan = std::make_shared<Plan<Cuda, Y>>(c.ws, device);
  c.explanation = plan->explain();
  c.run = [plan](const float* from, void* to) {
    (*plan)(X = span_for(X, from), into(span_for(Y, static_cast<float*>(to))));
    return 0.0F;
  };
}

template <auto X, auto Logits>
void prepare_training(Case& c, const Cuda& device) {
  static constexpr auto label = input<"label", std::int64_t, X.shape()[0]>;
  const auto plan =
      std::make_shared<Plan<Cuda, optim::adam(nn::cross_entropy(Logits, label))>>(c.ws, device);
  c.explanation = plan->explain();
  c.run = [plan](const float* images, void* labels) {
    return (*plan)(X = span_for(X, images),
                   label = span_for(label, static_cast<std::int64_t*>(labels)))
        .item();
  };
}

template <Name N>
constexpr auto stage(auto x) {
  return nn::max_pool2d<2>(relu(nn::conv2d<N, 32, 5>(x)));
}

constexpr auto line = input<"x", float, 1 << 26>;
constexpr auto rows = input<"x", float, 128, 784>;
constexpr auto digits = input<"x", float, 100, 1, 28, 28>;
constexpr auto photos = input<"x", float, 64, 3, 224, 224>;
constexpr auto mlp =
    nn::linear<"4", 10>(relu(nn::linear<"2", 128>(relu(nn::linear<"0", 256>(rows)))));
constexpr auto cnn = nn::linear<"7", 10>(nn::flatten(stage<"3">(stage<"0">(digits))));

}  // namespace

extern "C" {

/// Null if it fails. The work goes on PyTorch's default stream.
void* tenon_open(const char* case_name, bool allow_tf32, double library_flops) {
  const std::string_view name = case_name;
  Cuda device{.stream = nullptr, .allow_tf32 = allow_tf32};
  if (library_flops >= 0) device.library_flops = library_flops;
  try {
    auto c = std::make_unique<Case>();
    if (name == "elementwise") prepare_inference<line, gelu_tanh(line * 1.5F + 0.25F)>(*c, device);
    if (name == "resnet18") prepare_inference<photos, models::resnet18(photos)>(*c, device);
    if (name == "mlp_step") prepare_training<rows, mlp>(*c, device);
    if (name == "cnn_step") prepare_training<digits, cnn>(*c, device);
    return c.release();
  } catch (const Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return nullptr;
  }
}

void tenon_set(void* c, const char* name, const float* values, std::size_t count) {
  static_cast<Case*>(c)->ws.set(name, std::span(values, count));
}

const char* tenon_explain(void* c) { return static_cast<Case*>(c)->explanation.c_str(); }
float tenon_run(void* c, const float* batch, void* other) {
  return static_cast<Case*>(c)->run(batch, other);
}
void tenon_close(void* c) { delete static_cast<Case*>(c); }
}
