#include <tenon/cpu/gemm.hpp>
#include <tenon/cpu/gemm/small.hpp>

#include <algorithm>
#include <catch2/catch_template_test_macros.hpp>
#include <cmath>
#include <cstddef>
#include <cstdlib>
#include <limits>
#include <memory>
#include <new>
#include <random>
#include <type_traits>
#include <utility>
#include <vector>

namespace {

using namespace tenon::detail::cpu;
using tenon::detail::Index;
using tenon::detail::memory_alignment;
using Arch = xsimd::default_arch;

enum class Layout {
  rows,
  columns,
  padded_rows,
  padded_columns,
  strided,
  reversed,
  one_row,
  one_column,
  one_element
};

constexpr Layout dense_layouts[] = {Layout::rows, Layout::columns};
constexpr Layout all_layouts[] = {Layout::rows,           Layout::columns,    Layout::padded_rows,
                                  Layout::padded_columns, Layout::strided,    Layout::reversed,
                                  Layout::one_row,        Layout::one_column, Layout::one_element};

/// A value in [-1, 1] on the finest grid where a sum of 4096 products is exact in any order.
/// Results can then be compared with no tolerance for a fault to hide in.
template <class T>
T draw(std::minstd_rand& random) {
  constexpr unsigned steps = 1u << (std::numeric_limits<T>::digits - 12) / 2;
  return static_cast<T>(random() % (2 * steps + 1)) / T{steps} - 1;
}

/// A random matrix that starts off alignment and ends where its allocation does, so that a
/// sanitizer sees any overrun. The gaps between its elements hold NaN.
template <class T>
class Matrix {
 public:
  Matrix(Index rows, Index columns, Layout layout, unsigned seed) {
    const auto [down, across] = strides(rows, columns, layout);
    const Index last =
        rows * columns == 0 ? -1 : std::abs((rows - 1) * down + (columns - 1) * across);
    storage_.assign(static_cast<std::size_t>(last + 2), std::numeric_limits<T>::quiet_NaN());
    origin_ = storage_.data() + 1 + (layout == Layout::reversed ? last : 0);
    down_ = down;
    across_ = across;

    std::minstd_rand random(seed);
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < columns; ++j) (*this)(i, j) = draw<T>(random);
    }
  }
  Matrix(const Matrix&) = delete;

  T& operator()(Index row, Index column) const { return origin_[row * down_ + column * across_]; }
  T* data() const { return origin_; }
  MatrixRef<T> ref() const { return {origin_, down_, across_}; }

 private:
  static std::pair<Index, Index> strides(Index rows, Index columns, Layout layout) {
    switch (layout) {
      case Layout::rows: return {columns, 1};
      case Layout::columns: return {1, rows};
      case Layout::padded_rows: return {columns + 131, 1};
      case Layout::padded_columns: return {1, rows + 131};
      case Layout::strided: return {2 * columns + 1, 2};
      case Layout::reversed: return {-columns, -1};
      case Layout::one_row: return {0, 1};
      case Layout::one_column: return {1, 0};
      case Layout::one_element: break;
    }
    return {0, 0};
  }

  std::vector<T> storage_;
  T* origin_;
  Index down_;
  Index across_;
};

/// Aligned memory of exactly the size asked for, filled with NaN.
template <class T>
auto scratch_of(Index bytes) {
  static constexpr std::align_val_t alignment{memory_alignment};
  const auto release = [](T* memory) { ::operator delete(memory, alignment); };
  std::unique_ptr<T, decltype(release)> scratch(
      static_cast<T*>(::operator new(static_cast<std::size_t>(bytes), alignment)));
  std::fill_n(scratch.get(), bytes / Index{sizeof(T)}, std::numeric_limits<T>::quiet_NaN());
  return scratch;
}

template <class T>
auto packed(GemmSizes sizes, const Matrix<T>& b) {
  const Index columns = tenon::detail::round_up(sizes.columns, GemmBlocking<Arch, T>::lanes);
  auto copy = scratch_of<T>(sizes.depth * columns * Index{sizeof(T)});
  pack_whole<Arch>(b.ref(), sizes, copy.get());
  return copy;
}

template <class T>
void multiply(GemmSizes sizes, const Matrix<T>& a, const Matrix<T>& b, const Matrix<T>& c,
              Epilogue epilogue = {}) {
  const auto scratch = scratch_of<T>(gemm_scratch_bytes<Arch, T>(sizes));
  gemm<Arch, T>(sizes, a.ref(), b.ref(), c.data(), scratch.get(), epilogue);
}

/// An epilogue that moves each block out of c and leaves a mark in its place.
template <class T>
struct Collector {
  static constexpr T mark = 1e30f;

  GemmSizes sizes;
  const Matrix<T>& c;
  Matrix<T> taken{sizes.rows, sizes.columns, Layout::rows, 1};
  Index elements = 0;
  bool well_formed = true;

  static void run(void* context, const Block& block) {
    static_cast<Collector*>(context)->take(block);
  }

  void take(const Block& block) {
    constexpr Index lanes = xsimd::batch<float, Arch>::size;
    well_formed = well_formed && 0 <= block.row_begin && block.row_begin < block.row_end &&
                  block.row_end <= sizes.rows && 0 <= block.column_begin &&
                  block.column_begin < block.column_end && block.column_end <= sizes.columns &&
                  block.column_begin % lanes == 0 &&
                  (block.column_end % lanes == 0 || block.column_end == sizes.columns);
    if (!well_formed) return;
    for (Index i = block.row_begin; i < block.row_end; ++i) {
      for (Index j = block.column_begin; j < block.column_end; ++j, ++elements) {
        taken(i, j) = std::exchange(c(i, j), mark);
      }
    }
  }

  /// As many visits as elements, with a mark on each, means one visit each and no later write.
  bool took_each_element_once() const {
    const Index size = sizes.rows * sizes.columns;
    return elements == size && std::count(c.data(), c.data() + size, mark) == size;
  }
};

/// Counts the elements of c that differ from a plain sum in a wider type.
template <class T>
Index count_wrong(GemmSizes sizes, const Matrix<T>& a, const Matrix<T>& b, const Matrix<T>& c) {
  using Wide = std::conditional_t<std::is_same_v<T, float>, double, long double>;
  Index wrong = 0;
  for (Index i = 0; i < sizes.rows; ++i) {
    for (Index j = 0; j < sizes.columns; ++j) {
      Wide sum = 0;
      for (Index k = 0; k < sizes.depth; ++k) sum += Wide{a(i, k)} * Wide{b(k, j)};
      const Wide value = c(i, j);
      if (value != sum && !(std::isnan(value) && std::isnan(sum))) ++wrong;
    }
  }
  return wrong;
}

template <class T>
void check_product(GemmSizes sizes, const auto& layouts) {
  for (const Layout a_layout : layouts) {
    for (const Layout b_layout : layouts) {
      const Matrix<T> a(sizes.rows, sizes.depth, a_layout, 2);
      const Matrix<T> b(sizes.depth, sizes.columns, b_layout, 3);
      const Matrix<T> c(sizes.rows, sizes.columns, Layout::rows, 4);
      Collector<T> collector{sizes, c};
      multiply(sizes, a, b, c, {&Collector<T>::run, &collector});

      CAPTURE(sizes.rows, sizes.columns, sizes.depth, a_layout, b_layout);
      REQUIRE(collector.well_formed);
      REQUIRE(collector.took_each_element_once());
      REQUIRE(count_wrong(sizes, a, b, collector.taken) == 0);
    }
  }
}

/// Each way to run a small product, where the layouts allow it.
template <class T, Index Rows, Index Columns, Index Depth>
void check_small_product() {
  using Product = SmallProduct<Arch, T, Rows, Columns, Depth>;
  constexpr GemmSizes sizes{Rows, Columns, Depth};
  STATIC_CHECK(is_small_product<Arch, T>(sizes));
  const Matrix<T> a(Rows, Depth, Layout::padded_rows, 2);
  const Matrix<T> by_rows(Depth, Columns, Layout::rows, 3);
  const Matrix<T> by_columns(Depth, Columns, Layout::columns, 3);
  const Matrix<T> in_place(Rows, Columns, Layout::rows, 4);
  const Matrix<T> from_copy(Rows, Columns, Layout::rows, 4);
  const Matrix<T> from_dots(Rows, Columns, Layout::rows, 4);
  Product::run(a.ref(), by_rows.ref(), in_place.data());
  Product::run_packed(a.ref(), packed(sizes, by_columns).get(), from_copy.data());
  multiply_small_by_dots<Arch, Rows, Columns, Depth>(a.ref(), by_columns.ref(), from_dots.data());

  CAPTURE(Rows, Columns, Depth);
  CHECK(count_wrong(sizes, a, by_rows, in_place) == 0);
  CHECK(count_wrong(sizes, a, by_rows, from_copy) == 0);
  CHECK(count_wrong(sizes, a, by_rows, from_dots) == 0);
}

}  // namespace

TEMPLATE_TEST_CASE("gemm is right for every shape of tile", "[cpu][gemm]", float, double) {
  using Blocking = GemmBlocking<Arch, TestType>;
  constexpr Index lanes = Blocking::lanes;
  for (Index rows = 0; rows <= Blocking::narrow_tile_rows + 3; ++rows) {
    for (Index columns = 0; columns <= Blocking::panel_columns + lanes + 1; ++columns) {
      for (const Index depth : {Index{0}, Index{1}, lanes - 1, lanes, lanes + 1}) {
        check_product<TestType>({rows, columns, depth}, dense_layouts);
      }
    }
  }
}

TEMPLATE_TEST_CASE("gemm is right around every cache block", "[cpu][gemm]", float, double) {
  using Blocking = GemmBlocking<Arch, TestType>;
  constexpr Index depth = Blocking::max_slab_depth;
  for (const Index step : {-1, 0, 1}) {
    for (const GemmSizes sizes : {
             GemmSizes{Blocking::band_rows * 2 + 48 + step, Blocking::panel_columns + 3, 5},
             GemmSizes{2 * Blocking::tile_rows + step, Blocking::panel_columns + 1, depth + step},
             GemmSizes{13, 3, 2 * depth + step},
             GemmSizes{13, Blocking::panel_columns - 1, 2 * depth + step},
             GemmSizes{8 * Blocking::tile_rows + step, 601, Blocking::followed_rows + step},
             GemmSizes{3, Blocking::slab_elements / depth + step, depth},
             GemmSizes{13, Blocking::max_slab_columns + step, 3},
         }) {
      check_product<TestType>(sizes, dense_layouts);
    }
  }
  check_product<TestType>({13, Blocking::slab_elements / depth + 1, 2 * depth - 1}, dense_layouts);
  check_product<TestType>({3, Blocking::slab_elements / 128, 47}, dense_layouts);
  check_product<TestType>({131, Blocking::panel_columns + 1, depth + 1}, dense_layouts);
}

TEMPLATE_TEST_CASE("gemm multiplies by a single row or column", "[cpu][gemm]", float, double) {
  const auto check_both = [](Index length, Index depth) {
    check_product<TestType>({1, length, depth}, dense_layouts);
    check_product<TestType>({length, 1, depth}, dense_layouts);
  };
  for (const Index step : {-1, 0, 1}) {
    for (const Index length : {2, 16, 64, 256}) {
      for (const Index depth : {2, 16, 64}) check_both(length + step, depth + step);
    }
    check_both(matrix_vector_chunk + step, 9);
    check_both(5, matrix_vector_chunk + step);
  }
  check_product<TestType>({1, 3, matrix_vector_chunk + 1}, all_layouts);
}

TEMPLATE_TEST_CASE("gemm multiplies by a few long columns", "[cpu][gemm]", float, double) {
  for (const Index columns : {2, 3, 4}) {
    for (const Index depth : {Index{259}, matrix_vector_chunk + 1}) {
      check_product<TestType>({5, columns, depth}, dense_layouts);
    }
  }
}

TEMPLATE_TEST_CASE("neither a packed b nor cutting c into parts changes a bit", "[cpu][gemm]",
                   float, double) {
  using Blocking = GemmBlocking<Arch, TestType>;
  for (const GemmSizes sizes :
       {GemmSizes{1, 301, 70}, GemmSizes{301, 1, 70}, GemmSizes{37, 2, 300}, GemmSizes{5, 301, 170},
        GemmSizes{79, 403, Blocking::max_slab_depth * 2 - 3}}) {
    for (const Layout a_layout : dense_layouts) {
      for (const Layout b_layout : dense_layouts) {
        const Matrix<TestType> a(sizes.rows, sizes.depth, a_layout, 2);
        const Matrix<TestType> b(sizes.depth, sizes.columns, b_layout, 3);
        // Thirds are inexact, so the order of a sum shows.
        for (Index i = 0; i < sizes.rows * sizes.depth; ++i) a.data()[i] /= 3;
        const Matrix<TestType> whole(sizes.rows, sizes.columns, Layout::rows, 4);
        multiply(sizes, a, b, whole);

        const Matrix<TestType> c(sizes.rows, sizes.columns, Layout::rows, 5);
        const auto copy = packed(sizes, b);
        const auto scratch = scratch_of<TestType>(gemm_scratch_bytes<Arch, TestType>(sizes));
        const GemmOperands<TestType> operands{
            sizes, a.ref(), b.ref(), {c.data(), sizes.columns}, copy.get()};
        const Index row = std::min(sizes.rows, 2 * Blocking::lanes);
        const Index column = std::min(sizes.columns, Blocking::panel_columns);
        for (const Block part : {Block{0, row, 0, column}, Block{0, row, column, sizes.columns},
                                 Block{row, sizes.rows, 0, sizes.columns}}) {
          if (part.row_begin == part.row_end || part.column_begin == part.column_end) continue;
          gemm_part<Arch>(operands, part, scratch.get(), {});
        }
        CAPTURE(sizes.rows, sizes.columns, a_layout, b_layout);
        CHECK(std::equal(c.data(), c.data() + sizes.rows * sizes.columns, whole.data()));
      }
    }
  }
}

TEST_CASE("small products of constant sizes are right for each kind of tile", "[cpu][gemm]") {
  check_small_product<float, 1, 107, 19>();  // several panels at once, fewer, and part of one
  check_small_product<float, 1, 40, 16>();   // a row read four elements at a time
  check_small_product<float, 17, 3, 1>();    // strips of two heights
  check_small_product<float, 9, 20, 8>();    // four rows of b at a time, for one set of sums or two
  check_small_product<double, 2, 16, 9>();
  check_small_product<double, 7, 19, 5>();
}

TEMPLATE_TEST_CASE("gemm takes any strides", "[cpu][gemm]", float, double) {
  for (const GemmSizes sizes :
       {GemmSizes{1, 1, 1}, GemmSizes{1, 1, 37}, GemmSizes{1, 70, 19}, GemmSizes{70, 1, 19},
        GemmSizes{7, 9, 1}, GemmSizes{5, 32, 16}, GemmSizes{19, 70, 37}}) {
    check_product<TestType>(sizes, all_layouts);
  }
}

TEMPLATE_TEST_CASE("NaN and infinity reach only their own row or column", "[cpu][gemm]", float,
                   double) {
  using Limits = std::numeric_limits<TestType>;
  for (const GemmSizes sizes : {GemmSizes{1, 21, 19}, GemmSizes{21, 1, 19}, GemmSizes{9, 21, 19}}) {
    for (const Layout a_layout : dense_layouts) {
      for (const Layout b_layout : dense_layouts) {
        for (const TestType special : {Limits::infinity(), Limits::quiet_NaN()}) {
          for (const bool in_a : {true, false}) {
            const Matrix<TestType> a(sizes.rows, sizes.depth, a_layout, 2);
            const Matrix<TestType> b(sizes.depth, sizes.columns, b_layout, 3);
            const Matrix<TestType> c(sizes.rows, sizes.columns, Layout::rows, 4);
            const Index k = sizes.depth - 1;
            (in_a ? a(sizes.rows - 1, k) : b(k, sizes.columns - 1)) = special;
            multiply(sizes, a, b, c);

            CAPTURE(sizes.rows, sizes.columns, a_layout, b_layout, special, in_a);
            CHECK(count_wrong(sizes, a, b, c) == 0);
          }
        }
      }
    }
  }
}

TEMPLATE_TEST_CASE("scratch for a product also serves smaller ones", "[cpu][gemm]", float, double) {
  constexpr auto bytes = gemm_scratch_bytes<Arch, TestType>;
  STATIC_CHECK(bytes({1 << 20, 1 << 20, 1 << 20}) <= 1 << 20);

  constexpr Index sizes[] = {0, 1, 2, 17, 64, 255, 256, 512, 513, 2048, 5000};
  for (const Index m : sizes) {
    for (const Index n : sizes) {
      for (const Index k : sizes) {
        CAPTURE(m, n, k);
        CHECK(bytes({m, n, k}) <=
              std::min({bytes({m + 1, n, k}), bytes({m, n + 1, k}), bytes({m, n, k + 1})}));
      }
    }
  }
}
