// Products of two bfloat16 factors. Plans use this kernel only with AVX-512 BF16, so elsewhere this
// is what runs its generic form.

#include <tenon/cpu/narrow/of_bfloats.hpp>

#include <catch2/catch_test_macros.hpp>
#include <cstddef>
#include <random>
#include <vector>

TEST_CASE("a product of pairs of bfloat16 is exact, however small its elements are") {
  using namespace tenon::detail::cpu;
  using Product = BfloatProduct<xsimd::default_arch>;
  alignas(tenon::detail::memory_alignment) static std::byte scratch[Product::scratch_bytes];
  std::mt19937 engine(7);  // NOLINT(*-random-generator-seed)
  const auto draw = [&](double step) { return float((int(engine() % 17) - 8) * step); };
  struct Case {
    GemmSizes sizes;
    double x_step, w_step;
  };
  for (const auto& [sizes, x_step, w_step] : {Case{{2, 3, 0}, 1, 1},
                                              {{1, 1, 1}, 1, 1},
                                              {{13, 70, 83}, 0.5, 0.25},
                                              {{3, 37, 1101}, 1, 1},
                                              {{401, 5, 9}, 1, 1},
                                              {{7, 40, 33}, 0x1p-56, 0x1p-56},
                                              {{7, 40, 33}, 0x1p-70, 0x1p-70},
                                              {{7, 40, 33}, 0x1p-133, 0x1p100},
                                              {{7, 40, 33}, 0x1p100, 0x1p-133}}) {
    const auto columns = std::size_t(sizes.columns);
    const auto depth = std::size_t(sizes.depth);
    std::vector<float> x(std::size_t(sizes.rows) * depth);
    std::vector<tenon::bfloat16> w(columns * depth);
    for (float& each : x) each = draw(x_step);
    for (tenon::bfloat16& each : w) each = tenon::bfloat16(draw(w_step));
    for (const bool is_transposed : {false, true}) {
      std::vector<float> exact;
      for (std::size_t at = 0; at < std::size_t(sizes.rows) * columns; ++at) {
        double sum = 0;
        for (std::size_t k = 0, j = at % columns; k < depth; ++k) {
          sum += double(x[at / columns * depth + k]) *
                 float(w[is_transposed ? j * depth + k : k * columns + j]);
        }
        exact.push_back(float(sum));
      }
      std::vector<float> y(exact.size(), -1);
      Product({sizes, x.data(), y.data()}, w.data(), is_transposed, scratch)
          .run({0, sizes.columns});
      CAPTURE(columns, depth, is_transposed);
      CHECK(y == exact);
    }
  }
}
