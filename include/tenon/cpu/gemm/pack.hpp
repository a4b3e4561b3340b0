#pragma once

#include <algorithm>
#include <xsimd/xsimd.hpp>

#include <tenon/core/config.hpp>
#include <tenon/cpu/gemm/blocking.hpp>
#include <tenon/cpu/gemm/operands.hpp>
#include <tenon/cpu/gemm/square.hpp>
#include <tenon/cpu/simd/partial.hpp>
#include <tenon/cpu/simd/prefetch.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// Transposes `depth` elements, a multiple of the lanes, of a vector's worth of contiguous columns.
template <class Arch, class T>
TENON_NOINLINE void transpose_columns(const T* from, Index from_stride, Index depth, T* to,
                                      Index to_stride) {
  using Batch = xsimd::batch<T, Arch>;
  constexpr Index lanes = Batch::size;
  for (Index k = 0; k < depth; k += lanes) {
    Batch square[Batch::size];
    TENON_UNROLL(16)
    for (Index i = 0; i < lanes; ++i) square[i] = Batch::load_unaligned(from + i * from_stride + k);
    transpose_square(square);
    TENON_UNROLL(16)
    for (Index i = 0; i < lanes; ++i) square[i].store_aligned(to + (k + i) * to_stride);
  }
}

/// The same for one square that overhangs the matrix, which zeros fill up.
template <class Arch, class T>
TENON_NOINLINE void transpose_edge(const T* from, Index from_stride, Index height, Index width,
                                   T* to, Index to_stride) {
  using Batch = xsimd::batch<T, Arch>;
  constexpr Index lanes = Batch::size;
  Batch square[Batch::size];
  TENON_UNROLL(16)
  for (Index i = 0; i < lanes; ++i) {
    square[i] = i < width ? load_first<Arch>(from + i * from_stride, height) : Batch(T{});
  }
  transpose_square(square);
  TENON_UNROLL(16)
  for (Index i = 0; i < lanes; ++i) {
    if (i < height) square[i].store_aligned(to + i * to_stride);
  }
}

/// Packs one panel whose columns are contiguous.
template <class Arch, class T>
TENON_INLINE void pack_from_columns(MatrixRef<T> from, Index depth, Index columns, T* to) {
  constexpr Index lanes = xsimd::batch<T, Arch>::size;
  const Index stride = round_up(columns, lanes);
  for (Index j = 0; j < columns; j += lanes) {
    const Index width = (std::min)(lanes, columns - j);
    const Index whole = width == lanes ? depth / lanes * lanes : 0;
    const T* const first = from.from(0, j).data;
    if (whole > 0) transpose_columns<Arch>(first, from.column_stride, whole, to + j, stride);
    for (Index k = whole; k < depth; k += lanes) {
      transpose_edge<Arch>(first + k, from.column_stride, (std::min)(lanes, depth - k), width,
                           to + k * stride + j, stride);
    }
  }
}

/// Packs one panel whose rows are contiguous, and fetches the elements that lie `ahead` of it.
template <class Arch, class T>
TENON_INLINE void pack_from_rows(MatrixRef<T> from, Index depth, Index columns, Index ahead,
                                 T* to) {
  using Batch = xsimd::batch<T, Arch>;
  constexpr Index lanes = Batch::size;
  using Blocking = GemmBlocking<Arch, T>;
  constexpr Index line = memory_alignment / Blocking::element_bytes;
  constexpr Index widest = (std::max)(Blocking::panel_columns, Blocking::band_rows);
  const Index whole = columns / lanes * lanes;
  const Index stride = round_up(columns, lanes);
  for (Index k = 0; k < depth; ++k, to += stride) {
    const T* const row = from.data + k * from.row_stride;
    TENON_UNROLL(4)
    for (Index j = 0; j < widest; j += lanes) {
      if (j >= whole) break;
      if (j % line == 0) prefetch(row + j, ahead);
      Batch::load_unaligned(row + j).store_aligned(to + j);
    }
    if (whole < columns) load_first<Arch>(row + whole, columns - whole).store_aligned(to + whole);
  }
}

/// Packs one panel with any strides.
template <class Arch, class T>
TENON_SETUP void pack_from_elements(MatrixRef<T> from, Index depth, Index columns, T* to) {
  const Index stride = round_up(columns, xsimd::batch<T, Arch>::size);
  for (Index k = 0; k < depth; ++k) {
    for (Index j = 0; j < stride; ++j) *to++ = j < columns ? *from.from(k, j).data : T{};
  }
}

/// Copies a depth x columns matrix to aligned memory as consecutive row-major panels. All but the
/// last are `panel_columns` wide, as a panel or a band is; zeros pad the last to whole vectors.
template <class Arch, class T>
TENON_NOINLINE void pack_panels(MatrixRef<T> from, Index depth, Index columns, Index panel_columns,
                                T* to) {
  // Crossing all panels a few rows at a time reads contiguous rows in order, as prefetchers like.
  const Index step = from.column_stride == 1 && columns > panel_columns ? 8 : depth;
  for (Index k = 0; k < depth; k += step) {
    const Index height = (std::min)(step, depth - k);
    const Index ahead = (std::min)(step, depth - k - height) * from.row_stride;
    for (Index j = 0; j < columns; j += panel_columns) {
      const Index width = (std::min)(panel_columns, columns - j);
      T* const panel = to + j * depth + k * round_up(width, xsimd::batch<T, Arch>::size);
      if (from.column_stride == 1) {
        pack_from_rows<Arch>(from.from(k, j), height, width, ahead, panel);
      } else if (from.row_stride == 1) {
        pack_from_columns<Arch>(from.from(k, j), height, width, panel);
      } else {
        pack_from_elements<Arch>(from.from(k, j), height, width, panel);
      }
    }
  }
}

/// Packs all of a right factor, for products that will use it again and again.
template <class Arch, class T>
TENON_INLINE void pack_whole(MatrixRef<T> b, GemmSizes sizes, void* to) {
  pack_panels<Arch>(b, sizes.depth, sizes.columns, GemmBlocking<Arch, T>::panel_columns,
                    static_cast<T*>(to));
}

}  // namespace TENON_NAMESPACE::detail::cpu
