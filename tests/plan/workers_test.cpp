// What a plan with threads leaves behind in OpenMP's workers, and how it fares without them.

#include <tenon/bulk.hpp>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <thread>
#include <vector>

#include <catch2/catch_test_macros.hpp>

#include "support/run_graph.hpp"
#include "support/scratch_folder.hpp"

#if __has_include(<sys/wait.h>)
#include <sys/wait.h>
#include <unistd.h>
#endif

namespace {

using namespace tenon;

constexpr std::size_t length = 1 << 20;

/// A plan of two threads that halves its input.
struct Halver {
  explicit Halver(bool flushes = false)
      : plan(compile(support::graph_of(input<"x", float, length> * 0.5f), ws,
                     Cpu{.threads = 2, .flush_denormals = flushes})) {}

  /// How many results have these bits.
  std::size_t count(float given, std::uint32_t bits) {
    const std::vector<float> values(length, given);
    const auto results = plan({{"x", values}}).get<float>();
    return std::size_t(std::ranges::count(results, bits, std::bit_cast<std::uint32_t, float>));
  }

  Workspace ws;
  GraphPlan<Cpu> plan;
};

const auto subnormal = std::bit_cast<float>(std::uint32_t{64});
const auto bits_of_one = std::bit_cast<std::uint32_t>(1.0f);

/// How many of two threads in a parallel loop of the host's own keep a subnormal number.
int host_threads_with_subnormals() {
  int count = 0;
#ifdef _OPENMP
#pragma omp parallel for schedule(static, 1) num_threads(2) reduction(+ : count)
#endif
  for (int i = 0; i < 2; ++i) {
    const volatile float tiny = subnormal;
    count += std::bit_cast<std::uint32_t>(tiny * 0.5f) == 32 ? 1 : 0;
  }
  return count;
}

}  // namespace

TEST_CASE("flush_denormals does not stay on in the workers that a call starts") {
  if (detail::cpu::FloatMode::flush_bits == 0) SKIP("Tenon knows no flush mode for this processor");
  Halver flushing(true);
  Halver plain;
  std::size_t flushed = 0;
  std::size_t kept = 0;
  int host_threads = 0;
  std::thread([&] {  // which has no workers yet
    flushed = flushing.count(subnormal, 0);
    kept = plain.count(subnormal, 32);
    host_threads = host_threads_with_subnormals();
  })
      .join();
  CHECK(flushed == length);
  CHECK(kept == length);
  CHECK(host_threads == 2);
}

TEST_CASE("workers compute in the caller's floating-point mode") {
  if (detail::cpu::FloatMode::flush_bits == 0) SKIP("Tenon knows no flush mode for this processor");
  Halver plain;
  CHECK(plain.count(subnormal, 32) == length);
  const detail::cpu::FlushDenormals hosts_own(true);
  CHECK(plain.count(subnormal, 0) == length);
}

TEST_CASE("a plan with threads runs after fork, whether it was made before or after") {
#if __has_include(<sys/wait.h>)
  const auto holds_in_child = [](const auto& condition) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(condition() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
  };
  const auto new_plan_runs = [] { return Halver().count(2, bits_of_one) == length; };
  REQUIRE(host_threads_with_subnormals() == 2);  // so the first workers may not be Tenon's
  CHECK(holds_in_child(new_plan_runs));

  Halver before;
  const auto old_plan_runs = [&] { return before.count(2, bits_of_one) == length; };
  CHECK(old_plan_runs());
  CHECK(holds_in_child([&] { return old_plan_runs() && holds_in_child(old_plan_runs); }));
  CHECK(old_plan_runs());

  const testing::ScratchFolder folder;
  save_package<input<"x", float, upto<2>> * 2>(before.ws, folder.path() / "model");
  std::optional<DevContext> context{Cpu{}};
  const ModelId model = context->register_model(folder.path() / "model");
  CHECK(holds_in_child([&] {
    const std::vector<float> rows{1, 2, 3};
    std::vector<float> doubled(3);
    context->request_run(model, {{"x", rows}}, {doubled});
    context.reset();
    return doubled == std::vector<float>{2, 4, 6};
  }));
#else
  SKIP("it needs fork");
#endif
}
