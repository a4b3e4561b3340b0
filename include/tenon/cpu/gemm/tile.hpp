#pragma once

#include <array>
#include <cstddef>
#include <utility>
#include <xsimd/xsimd.hpp>

#include <tenon/core/config.hpp>
#include <tenon/cpu/gemm/blocking.hpp>
#include <tenon/cpu/gemm/operands.hpp>
#include <tenon/cpu/spaced.hpp>

namespace tenon::detail::cpu {

/// What the tiles along one strip of a have in common.
template <class T>
struct Strip {
  MatrixRef<T> a;
  Index rows;
  Index depth;
  Index c_stride;
  bool accumulate;  ///< Add to c instead of overwriting it.
};

/// The micro-kernel: c = a * b, or c += a * b, for `Rows` or `Rows - 1` rows and for columns that
/// fill `Vectors` vectors, the last maybe in part. The rows of b must hold whole vectors.
template <class Arch, class T, int Rows, int Vectors>
void multiply_tile(const Strip<T>& strip, const T* b, Index b_stride, T* c, Index columns) {
  using Batch = xsimd::batch<T, Arch>;
  constexpr Index lanes = Batch::size;
  const MatrixRef<T>& a = strip.a;
  const Index rows = strip.rows;

  // A missing last row repeats the one before it, which halves the number of kernels.
  const T* a_rows[std::size_t{Rows}];
  Batch sums[std::size_t{Rows}][std::size_t{Vectors}];
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
    a_rows[i] = a.from(i < Rows - 1 ? i : rows - 1, 0).data;
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) sums[i][v] = Batch(T{});
  }

  Index k = 0;
  do {
    Batch b_row[std::size_t{Vectors}];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      b_row[v] = Batch::load_unaligned(b + k * b_stride + v * lanes);
    }
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      const Batch element(a_rows[i][k * a.column_stride]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[i][v] = xsimd::fma(element, b_row[v], sums[i][v]);
    }
  } while (++k < strip.depth);

  const auto write = [&](Index last_lanes, bool add) TENON_INLINE_LAMBDA {
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i, c += strip.c_stride) {
      if (i == Rows - 1 && rows < Rows) break;
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        write_sum(c + v * lanes, sums[i][v], v < Vectors - 1 ? lanes : last_lanes, add);
      }
    }
  };
  // Shallow products spend much of their time here, so their usual case is free of branches.
  if (columns == Vectors * lanes && !strip.accumulate) {
    write(lanes, false);
  } else {
    write(columns - (Vectors - 1) * lanes, strip.accumulate);
  }
}

/// The micro-kernel for a tile of the given size, which is at most the blocking's.
template <class Arch, class T>
TENON_INLINE auto tile_kernel(Index rows, Index columns) {
  using Blocking = GemmBlocking<Arch, T>;
  constexpr int widths = Blocking::tile_vectors;
  static constexpr auto kernels = []<int... I>(std::integer_sequence<int, I...>) {
    return std::array{&multiply_tile<Arch, T, 2 * (I / widths + 1), I % widths + 1>...};
  }(std::make_integer_sequence<int, Blocking::tile_rows / 2 * widths>{});
  return kernels[static_cast<std::size_t>((rows - 1) / 2 * widths +
                                          (columns - 1) / Blocking::lanes)];
}

}  // namespace tenon::detail::cpu
