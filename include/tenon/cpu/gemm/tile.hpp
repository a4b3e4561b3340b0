#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>
#include <xsimd/xsimd.hpp>

#include <tenon/core/config.hpp>
#include <tenon/cpu/gemm/blocking.hpp>
#include <tenon/cpu/gemm/operands.hpp>
#include <tenon/cpu/loop/lookahead.hpp>
#include <tenon/cpu/simd/registers.hpp>
#include <tenon/cpu/simd/spaced.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// What the tiles along one strip of a have in common.
template <class T>
struct Strip {
  MatrixRef<T> a;
  Index rows;
  Index depth;
  Index c_stride;
  bool accumulate;  ///< Add to c instead of overwriting it.
  RowBias<T> bias{};
};

/// Panels of one width that lie side by side in b. Their rows hold at least a whole vector.
template <class T>
struct Panels {
  const T* data;
  Index row_stride;
  Index panel_stride;
  Index count;
  Index width;
  T* copy = nullptr;  ///< Where the kernel is to pack whole panels, as it reads them.
};

/// The height of the micro-kernel for a tile. It is even, which halves the number of kernels, and
/// gives at least 8 sums, since fewer would only wait for each other and take as long.
constexpr int kernel_rows(int rows, int vectors) {
  return int(round_up((std::max)(rows, (8 + vectors - 1) / vectors), 2));
}

/// The micro-kernel: c = a * b, or c += a * b, for the tiles whose `kernel_rows` are `Rows` and
/// whose panels reach into `Vectors` vectors. Those that do most of the work advance
/// `lookahead` as they go.
template <class Arch, class T, int Rows, int Vectors, bool Packs = false>
void multiply_tiles(const Strip<T>& strip, const Panels<T>& panels, T* c, Lookahead& lookahead) {
  using Batch = xsimd::batch<T, Arch>;
  constexpr Index lanes = Batch::size;
  const MatrixRef<T> a = strip.a;
  const Index rows = strip.rows;
  const Index b_stride = panels.row_stride;
  const Index width = panels.width;
  // The last of several vectors ends with the panel, and so may overlap the one before it.
  const auto start = [width](int v) TENON_INLINE_LAMBDA {
    return Vectors > 1 && v == Vectors - 1 ? width - lanes : v * lanes;
  };
  // Missing rows repeat the last, and are not stored.
  constexpr int fewest_rows = Rows == kernel_rows(1, Vectors) ? 1 : Rows - 1;
  Index row_starts[std::size_t{Rows}];
  TENON_UNROLL(8)
  for (int i = 0; i < Rows; ++i) {
    row_starts[i] =
        i == 0 ? 0 : pinned((i < fewest_rows || i < rows ? i : rows - 1) * a.row_stride);
  }

  [[maybe_unused]] T* copy = panels.copy;
  for (Index panel = 0; panel < panels.count; ++panel, c += width) {
    Batch sums[std::size_t{Rows}][std::size_t{Vectors}];
    TENON_UNROLL(32)
    for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = Batch(T{});

    const T* column = a.data;
    const T* b = panels.data + panel * panels.panel_stride;
    const auto step = [&]() TENON_INLINE_LAMBDA {
      Batch b_row[std::size_t{Vectors}];
      TENON_UNROLL(4)
      for (int v = 0; v < Vectors; ++v) b_row[v] = Batch::load_unaligned(b + start(v));
      if constexpr (Packs) {
        TENON_UNROLL(4)
        for (int v = 0; v < Vectors; ++v) b_row[v].store_aligned(copy + v * lanes);
        copy += Vectors * lanes;
      }
      TENON_UNROLL(8)
      for (int i = 0; i < Rows; ++i) {
        const Batch element(column[row_starts[i]]);
        TENON_UNROLL(4)
        for (int v = 0; v < Vectors; ++v) sums[i][v] = plus_product(sums[i][v], element, b_row[v]);
      }
      column = pinned(column + a.column_stride);
      b = pinned(b + b_stride);
    };
    Index left = strip.depth;
    while (Rows == GemmBlocking<Arch, T>::tile_rows && !Packs && left >= 4 &&
           !lookahead.is_done()) {
      lookahead.advance(left / 4, [&]() TENON_INLINE_LAMBDA {
        TENON_UNROLL(4)
        for (int i = 0; i < 4; ++i) step();
        left -= 4;
      });
    }
    for (; left > 0; --left) step();

    const Index count = Vectors > 1 ? lanes : width;
    const Index c_stride = strip.c_stride;
    const auto for_each_sum = [&](const auto& visit) TENON_INLINE_LAMBDA {
      T* row = c;
      TENON_UNROLL(8)
      for (int i = 0; i < Rows; ++i) {
        if (i >= fewest_rows && i >= rows) break;
        // Or g++ would work out every address ahead, and spill them.
        if (i > 0) row = pinned(row + c_stride);
        TENON_UNROLL(4)
        for (int v = 0; v < Vectors; ++v) visit(sums[i][v], i, row + start(v));
      }
    };
    if (strip.accumulate) {
      for_each_sum([&](Batch& sum, int /*row*/, const T* at)
                       TENON_INLINE_LAMBDA { sum += load_some<Arch>(at, count); });
    }
    if (const RowBias<T> bias = strip.bias) {
      for_each_sum([&](Batch& sum, int row, const T* /*at*/)
                       TENON_INLINE_LAMBDA { sum = bias.added_to(sum, row); });
    }
    for_each_sum([&](Batch sum, int /*row*/, T* at)
                     TENON_INLINE_LAMBDA { write_sum(at, sum, count, false); });
  }
}

/// The micro-kernel for tiles that are at most of the blocking's size. A kernel that packs
/// takes only full ones.
template <class Arch, class T>
TENON_INLINE auto tile_kernel(Index rows, const Panels<T>& panels) {
  using Blocking = GemmBlocking<Arch, T>;
  constexpr int widths = Blocking::tile_vectors;
  if (panels.copy != nullptr) return &multiply_tiles<Arch, T, Blocking::tile_rows, widths, true>;
  static constexpr auto kernels = []<int... I>(std::integer_sequence<int, I...>) {
    return std::array{&multiply_tiles<Arch, T, kernel_rows(2 * (I / widths + 1), I % widths + 1),
                                      I % widths + 1>...};
  }(std::make_integer_sequence<int, (Blocking::narrow_tile_rows / 2 - 1) * widths + 1>{});
  return kernels[static_cast<std::size_t>((rows - 1) / 2 * widths +
                                          (panels.width - 1) / Blocking::lanes)];
}

}  // namespace TENON_NAMESPACE::detail::cpu
