#include <tenon/cpu/simd/partial.hpp>

#include <algorithm>
#include <catch2/catch_template_test_macros.hpp>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

namespace {

using tenon::detail::Index;
using tenon::detail::cpu::load_first;
using tenon::detail::cpu::store_first;

/// Calls `check` with the best instruction set of this build, and with those of each narrower
/// width.
void for_each_arch(auto check) {
  check(xsimd::default_arch{});
#if XSIMD_WITH_AVX
  check(xsimd::avx{});
#endif
#if XSIMD_WITH_SSE2
  check(xsimd::sse2{});
#endif
}

/// 1, 2, 3, ... in an allocation of exactly that size, so that a sanitizer sees any overrun.
template <class T>
std::vector<T> counting(std::size_t size) {
  std::vector<T> values(size);
  std::iota(values.begin(), values.end(), T{1});
  return values;
}

}  // namespace

TEMPLATE_TEST_CASE("load_first reads the first lanes and zeroes the rest", "[cpu][partial]", float,
                   double, std::int32_t, std::int64_t) {
  for_each_arch([]<class Arch>(Arch) {
    constexpr std::size_t lanes = xsimd::batch<TestType, Arch>::size;
    for (std::size_t count = 0; count <= lanes; ++count) {
      CAPTURE(Arch::name(), count);
      const auto source = counting<TestType>(1 + count);
      std::vector<TestType> expected(source.begin() + 1, source.end());
      expected.resize(lanes);

      std::vector<TestType> loaded(lanes);
      load_first<Arch>(source.data() + 1, static_cast<Index>(count)).store_unaligned(loaded.data());
      CHECK(loaded == expected);
    }
  });
}

TEMPLATE_TEST_CASE("store_first writes the first lanes and nothing else", "[cpu][partial]", float,
                   double, std::int32_t, std::int64_t) {
  for_each_arch([]<class Arch>(Arch) {
    using Batch = xsimd::batch<TestType, Arch>;
    const auto source = counting<TestType>(Batch::size);
    for (std::size_t count = 0; count <= Batch::size; ++count) {
      for (const std::size_t slack : {std::size_t{0}, Batch::size}) {
        CAPTURE(Arch::name(), count, slack);
        std::vector<TestType> stored(1 + count + slack, TestType{-1});
        auto expected = stored;
        std::copy_n(source.begin(), count, expected.begin() + 1);

        store_first(stored.data() + 1, Batch::load_unaligned(source.data()),
                    static_cast<Index>(count));
        CHECK(stored == expected);
      }
    }
  });
}
