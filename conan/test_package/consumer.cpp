// Uses Tenon as a stranger would, and needs everything that a package promises to carry.
// tests/consumers builds it by every route.

#include <tenon/io.hpp>
#include <tenon/tenon.hpp>

#ifdef TENON_WITH_CUDA
#include <tenon/cuda.hpp>
#endif
#ifdef TENON_WITH_OPENCL
#include <tenon/opencl.hpp>
#endif
#ifdef TENON_WITH_LIBZIP
#include <zip.h>
#endif
#ifdef TENON_WITH_ZLIB
#include <zlib.h>
#endif

#include <array>
#include <cstdio>
#include <exception>

namespace {

using namespace tenon;

// Past the default constexpr limits: g++'s 262,144 turns of a loop, and clang's million steps.
static_assert([] {
  int turns = 0;
  while (turns < 270'000) {
    turns += 2;
    turns -= 2;
    turns += 1;
  }
  return turns > 0;
}());

constexpr auto bits = input<"bits", float, 4, 2>;
constexpr auto parity = input<"parity", float, 4, 1>;
constexpr auto guess = nn::linear<"out", 1>(tanh(nn::linear<"hidden", 8>(bits)));
constexpr auto step = optim::sgd(nn::mse_loss(guess, parity));

/// Trains on exclusive or, and returns the loss before the last step.
float train(Workspace& ws, int steps) {
  constexpr std::array<float, 8> pairs{0, 0, 0, 1, 1, 0, 1, 1};
  constexpr std::array<float, 4> answers{0, 1, 1, 0};
  auto plan = compile<step>(ws);
  ws.set("sgd.lr", 0.1F);
  float loss = 0;
  for (int i = 0; i < steps; ++i) loss = plan(bits = pairs, parity = answers).item();
  return loss;
}

/// Calls into each optional library, so that one which is announced but not linked fails to build.
void print_extras() {
#ifdef _OPENMP
  int threads = 0;
#pragma omp parallel num_threads(2) reduction(+ : threads)
  ++threads;
  std::printf("with openmp: %d threads\n", threads);
#endif
#ifdef TENON_WITH_ZLIB
  std::printf("with zlib: version %s\n", zlibVersion());
#endif
#ifdef TENON_WITH_LIBZIP
  std::printf("with libzip: version %s\n", zip_libzip_version());
#endif
#ifdef TENON_WITH_CUDA
  std::printf("with cuda: %zu devices\n", Cuda::devices().size());
#endif
#ifdef TENON_WITH_OPENCL
  std::printf("with opencl: %zu devices\n", OpenCl::devices().size());
#endif
}

}  // namespace

int main() try {
  std::printf("Tenon %d.%d.%d\n", TENON_VERSION_MAJOR, TENON_VERSION_MINOR, TENON_VERSION_PATCH);
  print_extras();

  Workspace trained;
  const float before = train(trained, 1);
  train(trained, 1000);
  save(trained, "xor.safetensors");

  Workspace loaded;
  load(loaded, "xor.safetensors");
  const float after = train(loaded, 1);

  // No linear model gets below 0.25.
  const bool has_learned = before > 0.2F && after < 1e-3F;
  std::printf("%s: the loss went from %g to %g\n", has_learned ? "learned" : "did not learn",
              static_cast<double>(before), static_cast<double>(after));
  return has_learned ? 0 : 1;
} catch (const std::exception& error) {
  std::printf("%s\n", error.what());
  return 1;
}
