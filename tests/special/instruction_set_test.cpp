#include <special/two_units.hpp>

#include <support/checks.hpp>

#include <cmath>

using namespace tenon::checks;

TEST_CASE("an SSE2 unit and an AVX2 unit each run their own kernels") {
#ifdef __AVX__
  SKIP("the compiler's baseline already has AVX");
#endif
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
    SKIP("this processor lacks AVX2");
  }
  std::array<float, 48> values{};
  Doubles expected;
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = float(i) / 4 - 6;
  for (std::size_t i = 0; i < values.size(); i += 2) {
    expected.insert(expected.end(), 19, std::tanh(double(values[i] + values[i + 1]) / 8));
  }

  const UnitResult narrow = run_in_this_unit(values);
  const UnitResult wide = run_with_avx2(values);
  CHECK(narrow.lanes == 4);
  CHECK(wide.lanes == 8);
  for (std::size_t way = 0; way < wide.values.size(); ++way) {
    CAPTURE(way);
    CHECK(narrow.residues[way] == 0);
    check_close(std::array{std::abs(wide.residues[way]) * 0x1p24f}, {1}, 1e-6);
    check_close(narrow.values[way], expected, 2e-7);
    check_close(wide.values[way], expected, 2e-7);
  }
}
