// Tenon's side of each case in speed.py, as C functions over the driver's arrays.

#include <tenon/graph.hpp>
#include <tenon/models.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

using namespace tenon;

namespace {

/// The memory at `data`, as long as the expression `e`.
template <class T>
std::span<T> span_for(const auto& e, T* data) {
  return {data, e.volume()};
}

template <auto Output>
void run_into(float* result, const auto&... bindings) {
  static Workspace ws;
  static Plan<Cpu, Output> plan{ws};
  plan(bindings..., into(span_for(Output, result)));
}

constexpr auto image = input<"image", float, 128, 784>;
constexpr auto label = input<"label", std::int32_t, 128>;
constexpr auto logits =
    nn::linear<"4", 10>(relu(nn::linear<"2", 128>(relu(nn::linear<"0", 256>(image)))));

struct Trainer {
  Workspace ws;
  Plan<Cpu, optim::adam(nn::cross_entropy(logits, label))> step{ws, Cpu{.flush_denormals = true}};
};

Trainer& trainer() {
  static Trainer instance;
  return instance;
}

template <Name N>
constexpr auto stage(auto x) {
  return nn::max_pool2d<2>(relu(nn::conv2d<N, 32, 5>(x)));
}

constexpr auto digit = input<"image", float, 100, 1, 28, 28>;
constexpr auto digit_label = input<"label", std::int32_t, 100>;
constexpr auto cnn = nn::linear<"7", 10>(nn::flatten(stage<"3">(stage<"0">(digit))));
constexpr auto photo = input<"image", float, 1, 3, 224, 224>;

/// `Output` as a typed plan, or as the plan of a graph that has been through JSON. Each has its own
/// variables, which start alike.
template <auto Output>
void run_model(bool is_loaded, float* result, const auto&... bindings) {
  constexpr Cpu device{.flush_denormals = true};
  if (is_loaded) {
    static Workspace ws;
    static auto plan = [&] {
      Graph graph;
      graph.add_output(graph.add(Output));
      return compile(Graph::from_json(graph.to_json()), ws, device);
    }();
    std::ranges::copy(plan({{bindings.name, bindings.source}...}).template get<float>(), result);
  } else {
    static Workspace ws;
    static Plan<Cpu, Output> plan{ws, device};
    std::ranges::copy(plan(bindings...), result);
  }
}

template <auto Image, auto Label, auto Logits>
void train(bool is_loaded, float* loss, const float* images, const std::int32_t* labels) {
  run_model<optim::adam(nn::cross_entropy(Logits, Label))>(
      is_loaded, loss, Image = span_for(Image, images), Label = span_for(Label, labels));
}

}  // namespace

extern "C" {

void tenon_gelu(const float* from, float* to) {
  constexpr auto x = input<"x", float, 1 << 20>;
  run_into<gelu_tanh(x * 1.5F + 0.25F)>(to, x = span_for(x, from));
}

void tenon_softmax(const float* from, float* to) {
  constexpr auto x = input<"x", float, 256, 1024>;
  run_into<softmax<-1>(x)>(to, x = span_for(x, from));
}

void tenon_gemm(const float* left, const float* right, float* to) {
  constexpr auto a = input<"a", float, 128, 784>;
  constexpr auto b = input<"b", float, 784, 256>;
  run_into<matmul(a, b)>(to, a = span_for(a, left), b = span_for(b, right));
}

void tenon_mlp_set(const char* name, const float* values, std::size_t count) {
  trainer().ws.set(name, std::span(values, count));
}

void tenon_mlp_step(const float* images, const std::int32_t* labels, float* loss) {
  *loss = trainer().step(image = span_for(image, images), label = span_for(label, labels)).item();
}

void graph_mlp_step(int is_loaded, float* loss, const float* images, const std::int32_t* labels) {
  train<image, label, logits>(is_loaded != 0, loss, images, labels);
}

void graph_cnn_step(int is_loaded, float* loss, const float* images, const std::int32_t* labels) {
  train<digit, digit_label, cnn>(is_loaded != 0, loss, images, labels);
}

void graph_resnet18(int is_loaded, float* scores, const float* pixels) {
  run_model<models::resnet18(photo)>(is_loaded != 0, scores, photo = span_for(photo, pixels));
}
}
