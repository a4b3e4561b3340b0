// Uses the package as a stranger would, and needs everything that it promises to carry.

#include <tenon/datasets.hpp>

#include <boost/hana/version.hpp>
#include <xsimd/config/xsimd_config.hpp>

#include <cstdio>

// Past the default constexpr limits of g++ and clang.
static_assert([] {
  int steps = 0;
  for (int i = 0; i < 1'100'000; ++i) ++steps;
  return steps > 0;
}());

int main() {
  try {
    tenon::datasets::load_mnist("no such folder");
  } catch (const tenon::FileError&) {
    std::printf("Tenon works, with xsimd %d and Hana %d.%d\n", XSIMD_VERSION_MAJOR,
                BOOST_HANA_MAJOR_VERSION, BOOST_HANA_MINOR_VERSION);
    return 0;
  }
  return 1;
}
