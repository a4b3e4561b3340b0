// Opens NVIDIA's own NVRTC and builds a kernel with it. That needs neither a GPU nor a driver.

#include <tenon/device/cuda/compiler.hpp>
#include <tenon/device/source/prelude.hpp>

#include <cstdio>
#include <string>

int main() try {
  using tenon::detail::cuda::Compiler;
  using namespace tenon::detail::device;
  const std::string source =
      fill("$$ KERNEL(32) twice(float* x) { x[THREAD_ID] *= 2; }", {cuda_dialect, common_prelude});
  if (!Compiler(90).compile(source).starts_with("\177ELF")) return 1;
  if (Compiler(990).compile(source).find(".entry twice") == std::string::npos) return 1;
  std::printf("a cubin and PTX from %s\n", Compiler(90).identity().c_str());
} catch (const tenon::DeviceError& error) {
  std::puts(error.what());
}
