// A typed loop computes the rows of a cheap input as it goes.

#include <tenon/tenon.hpp>

#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>

using namespace tenon;

namespace {

constexpr std::size_t row_length = 16;

constexpr auto samples = input<"samples", float, upto<512>, 1>;
constexpr auto gains = input<"gains", float, 1, 16>;
constexpr auto offsets = input<"offsets", float, 16>;
constexpr auto leak = [](auto total, auto row) { return std::pair{total * 0.5F + row, total}; };
constexpr auto last_total =
    scan<0, ScanDirection::backward>(leak, zeros<float, 16>, samples* gains + offsets).carry;

std::vector<float> sines(std::size_t count, float step) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = std::sin(step * float(i + 1));
  return values;
}

}  // namespace

TEST_CASE("a vmap over an outer product is still batched") {
  constexpr auto column = input<"column", float, 4096, 1>;
  constexpr auto bias = input<"bias", float, 2048>;
  constexpr auto mapped =
      vmap([](auto row) { return matmul(row, input<"weight", float, 2048, 8>); }, column + bias);
  STATIC_CHECK(detail::ProgramOf<mapped>::staged.loops.size() == 0);
}

TEST_CASE("a loop over an outer product does not store it") {
  Workspace ws;
  auto plan = compile<last_total>(ws);
  CHECK(plan.arena_bytes < 512 * row_length * sizeof(float) / 8);

  const std::vector<float> gain = sines(row_length, 0.7F);
  const std::vector<float> offset = sines(row_length, 1.9F);
  for (const std::size_t length : {1U, 7U, 512U}) {
    const std::vector<float> signal = sines(length, 0.3F);
    const auto result = plan(samples = signal, gains = gain, offsets = offset);
    for (std::size_t j = 0; j < row_length; ++j) {
      double expected = 0;
      for (std::size_t t = length; t-- > 0;) {
        expected = expected * 0.5 + double(signal[t]) * double(gain[j]) + double(offset[j]);
      }
      CHECK_THAT(result[j], Catch::Matchers::WithinAbs(expected, 1e-6));
    }
  }
}
