// What only CUDA has: the caller's memory and stream, and the libraries' options.

#include <catch2/catch_test_macros.hpp>

#include "support/devices.hpp"

#ifndef TENON_WITH_CUDA
TEST_CASE("the caller's CUDA memory and streams") { support::require_device("cuda"); }
#else

#include <tenon/cuda.hpp>  // link tenon::cuda

#include <cmath>
#include <numeric>
#include <vector>

#include <catch2/matchers/catch_matchers_string.hpp>

using namespace tenon;
using Catch::Matchers::ContainsSubstring;
using Floats = std::vector<float>;

namespace {

constexpr std::size_t large = 1 << 19;
constexpr auto x = input<"x", float, upto<large>>;
constexpr auto total = state<"total", float>;
constexpr auto shifted = with_updates(x + total, assign(total, total + constant<1>));

/// Floats in the GPU's memory, as a caller would have them.
class OnGpu {
 public:
  explicit OnGpu(const Floats& values)
      : size_(values.size()), memory_(context().allocate(bytes())) {
    context().write(memory_.get(), {values.data(), bytes()});
  }

  static detail::cuda::Context& context() {
    detail::cuda::device_count();
    return detail::device::context_for<detail::cuda::Context>(0);
  }

  CudaSpan<float> span(std::size_t first, std::size_t size) const {
    return {static_cast<float*>(memory_.get()) + first, size};
  }

  Floats values() const {
    Floats values(size_);
    context().read(values.data(), memory_.get(), bytes());
    return values;
  }

 private:
  detail::Index bytes() const { return detail::Index(size_ * sizeof(float)); }

  std::size_t size_;
  detail::device::Memory memory_;
};

Floats ramp(std::size_t size, float first) {
  Floats values(size);
  std::iota(values.begin(), values.end(), first);
  return values;
}

}  // namespace

TEST_CASE("the caller's CUDA memory, aligned or not, and in place", "[cuda]") {
  support::require_device("cuda");
  Workspace ws;
  auto plan = compile<shifted>(ws, Cuda{});
  for (const std::size_t size : {std::size_t{7}, large}) {
    for (const std::size_t first : {0U, 1U}) {
      CAPTURE(size, first);
      const OnGpu from(ramp(first + size, 0));
      const OnGpu to(Floats(first + size + 1, -1));
      plan.reset();
      for (int call = 0; call < 4; ++call)
        CHECK(plan(x = from.span(first, size), into(to.span(first, size))).empty());
      plan(x = to.span(first, size), into(to.span(first, size)));
      Floats expected = ramp(first + size + 1, 3 + 4);
      if (first == 1) expected.front() = -1;
      expected.back() = -1;
      CHECK(std::ranges::equal(to.values(), expected));
      CHECK(plan(x = from.span(first, size))(size - 1) == float(first + size - 1 + 5));
    }
  }
}

TEST_CASE("on the caller's stream a call does not wait, and variables still do", "[cuda]") {
  support::require_device("cuda");
  const detail::cuda::Current current(OnGpu::context().handle());
  const detail::cuda::Stream stream(TENON_NVIDIA(cuStreamCreate), unsigned{CU_STREAM_NON_BLOCKING});
  const OnGpu data(Floats(large, 0));
  Workspace ws;
  auto plan = compile<shifted>(ws, Cuda{.stream = stream.get()});
  auto other = compile<total * constant<2>>(ws, Cuda{});
  const auto call = [&] { plan(x = data.span(0, large), into(data.span(0, large))); };
  for (int i = 0; i < 3; ++i) call();

  std::atomic<bool> is_open = false;
  TENON_NVIDIA(cuLaunchHostFunc)(
      stream, [](void* gate) { static_cast<std::atomic<bool>*>(gate)->wait(false); }, &is_open);
  call();
  CHECK(TENON_NVIDIA(cuStreamQuery).attempt(stream) == CUDA_ERROR_NOT_READY);
  is_open = true;
  is_open.notify_all();
  for (int i = 4; i < 200; ++i) call();
  CHECK(other().item() == 400);
  for (int i = 200; i < 400; ++i) call();
  CHECK(ws.value(total).item() == 400);
  CHECK(data.values().back() == 399 * 200);
}

TEST_CASE("memory on the wrong side is refused") {
  Floats host(4);
  const CudaSpan pretended{host.data(), host.size()};
  Workspace ws;
  auto on_cpu = compile<shifted>(ws);
  CHECK_THROWS_WITH(on_cpu(x = pretended),
                    "input 'x' is in CUDA memory, but the plan does not run on CUDA");
  CHECK_THROWS_WITH(on_cpu(x = host, into(pretended)),
                    ContainsSubstring("output 0 is in CUDA memory"));
  if (!Cuda::devices().empty()) {
    auto on_gpu = compile<shifted>(ws, Cuda{});
    CHECK_THROWS_WITH(on_gpu(x = pretended),
                      ContainsSubstring("input 'x' is not in the memory of"));
  }
  CHECK(ws.value(total).item() == 0);
}

TEST_CASE("TF32 is used only when it is allowed", "[cuda]") {
  support::require_device("cuda");
  constexpr auto a = input<"a", float, 512, 512>;
  constexpr auto image = reshape<4, 64, 32, 32>(a);
  constexpr auto filter = reshape<64, 64, 1, 1>(slice<0, 0, 8>(a));
  const Floats values(512 * 512, 1 + 0x1p-12F);  // which TF32 rounds to 1
  for (const bool allowed : {false, true}) {
    Workspace ws;
    auto plan = compile<matmul(a, a), conv2d(image, filter)>(
        ws, Cuda{.allow_tf32 = allowed, .library_flops = 0});
    CHECK_THAT(plan.explain(), ContainsSubstring("By cuBLASLt"));
    CHECK((plan.explain().find("By cuDNN") != std::string::npos) == (TENON_HAS_CUDNN != 0));
    const auto [product, response] = plan(a = values);
    CHECK(std::abs(product(0, 0) - (allowed ? 512 : 512.25F)) < 0.01F);
    if (!allowed) CHECK(std::abs(response(0, 0, 0, 0) - 64.03125F) < 0.001F);
  }
}

TEST_CASE("devices.md: plans on the GPU, the CPU and either share their weights", "[cuda]") {
  support::require_device("cuda");
  constexpr auto logits = x * parameter<"gain", float, init::constant(2)>;
  constexpr auto loss = sum(logits);
  Workspace ws;

  auto train = compile<optim::adam(loss)>(ws, Cuda{});
  auto predict = compile<logits>(ws);                      // the same weights, on the CPU
  auto either = compile<logits>(ws, Auto{Cpu{}, Cuda{}});  // whichever is quicker for these rows

  CHECK(train(x = {1, 2}).item() == 6);
  CHECK(std::abs(predict(x = {1000}).item() - 1999) < 0.01F);  // Adam's first step is its rate
  CHECK(std::abs(either(x = {1000}).item() - 1999) < 0.01F);
}

TEST_CASE("devices.md: a call on the caller's stream and memory", "[cuda]") {
  support::require_device("cuda");
  const detail::cuda::Current current(OnGpu::context().handle());
  const detail::cuda::Stream owner(TENON_NVIDIA(cuStreamCreate), unsigned{CU_STREAM_NON_BLOCKING});
  CUstream stream = owner.get();
  const std::size_t count = 3;
  const OnGpu from(ramp(count, 1));
  const OnGpu to(Floats(count, -1));
  const float* in = from.span(0, count).device_data();
  float* out = to.span(0, count).device_data();
  constexpr auto y = shifted;
  Workspace ws;

  auto plan = compile<y>(ws, Cuda{.stream = stream});
  plan(x = CudaSpan{in, count}, into(CudaSpan{out, count}));  // returns at once

  TENON_NVIDIA(cuStreamSynchronize)(stream);
  CHECK(to.values() == Floats{1, 2, 3});
}

#endif
