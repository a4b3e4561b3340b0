// Tenon's side of each case in speed.py, as C functions over the driver's arrays.

#include <tenon/tenon.hpp>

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
}
