#pragma once

#include <algorithm>

#include <tenon/core/config.hpp>
#include <tenon/cpu/gemm/blocking.hpp>
#include <tenon/cpu/gemm/operands.hpp>
#include <tenon/cpu/gemm/pack.hpp>
#include <tenon/cpu/gemm/tile.hpp>

namespace tenon::detail::cpu {

/// The loops around the micro-kernel, for a product with no empty axis. From the outside in, they
/// run over the columns and the depth of b by slabs, the rows of a by strips, and a slab by panels.
template <class Arch, class T>
class BlockedProduct {
 public:
  BlockedProduct(GemmSizes sizes, MatrixRef<T> a, MatrixRef<T> b, MatrixTarget<T> c, T* scratch,
                 Epilogue epilogue)
      : sizes_(sizes),
        a_(a),
        b_(b),
        c_(c),
        packed_a_(scratch + Blocking::packed_slab_elements(sizes)),
        packed_b_(scratch),
        epilogue_(epilogue) {}

  void run() const {
    const auto slab = Blocking::slab(sizes_, max_slab_depth());
    for (Index column = 0; column < sizes_.columns; column += slab.columns) {
      for (Index k = 0; k < sizes_.depth; k += slab.depth) {
        multiply_slab(k, (std::min)(slab.depth, sizes_.depth - k), column,
                      (std::min)(slab.columns, sizes_.columns - column));
      }
    }
  }

 private:
  using Blocking = GemmBlocking<Arch, T>;
  static constexpr Index lanes = Blocking::lanes;
  static constexpr Index tile_rows = Blocking::tile_rows;
  static constexpr Index band_rows = Blocking::band_rows;
  static constexpr Index panel_columns = Blocking::panel_columns;

  /// The kernel needs contiguous rows of b. Given those, a copy pays only if it is used by several
  /// strips and the original would not stay in L1.
  bool packs_b() const {
    if (b_.column_stride != 1) return true;
    return sizes_.rows > 2 * tile_rows && sizes_.depth * b_.row_stride > Blocking::l1_elements;
  }

  /// The kernel reads a with any strides. But a strip of a transposed matrix takes a cache line, or
  /// even a page, for each step in depth, and long strides map those lines to few cache sets.
  bool packs_a() const {
    return a_.row_stride == 1 && a_.column_stride > 64 && sizes_.columns > panel_columns;
  }

  Index max_slab_depth() const {
    // Each row of a large b that is read in place is a stream; a prefetcher follows only so many.
    if (!packs_b() && sizes_.depth * sizes_.columns > Blocking::slab_elements / 4) return 16;
    // A band is packed anew for each slab, so shallower and wider slabs pack a less often.
    return packs_a() ? Blocking::max_slab_depth / 2 : Blocking::max_slab_depth;
  }

  void multiply_slab(Index k, Index depth, Index column, Index columns) const {
    const MatrixRef<T> b = b_.from(k, column);
    // A panel that ends inside a vector is always packed, as the kernel would read past its end.
    const Index in_place = packs_b()              ? 0
                           : columns % lanes == 0 ? columns
                                                  : columns / panel_columns * panel_columns;
    if (in_place < columns) {
      pack_panels<Arch>(b.from(0, in_place), depth, columns - in_place, panel_columns, packed_b_);
    }

    const bool completes_c = k + depth == sizes_.depth;
    Index reported_rows = 0;
    for (Index row = 0; row < sizes_.rows; row += tile_rows) {
      const Index row_end = (std::min)(row + tile_rows, sizes_.rows);
      const Strip<T> strip{strip_of_a(row, k, depth), row_end - row, depth, c_.row_stride,
                           c_.accumulate || k > 0};

      for (Index j = 0; j < columns; j += panel_columns) {
        const Index width = (std::min)(panel_columns, columns - j);
        const T* const panel = j < in_place ? b.data + j : packed_b_ + (j - in_place) * depth;
        const Index stride = j < in_place ? b.row_stride : round_up(width, lanes);
        T* const tile = c_.data + row * c_.row_stride + column + j;
        tile_kernel<Arch, T>(strip.rows, width)(strip, panel, stride, tile, width);
      }

      const bool fills_l1 = (row_end - reported_rows) * columns >= Blocking::l1_elements;
      if (completes_c && (fills_l1 || row_end == sizes_.rows)) {
        epilogue_({reported_rows, row_end, column, column + columns});
        reported_rows = row_end;
      }
    }
  }

  /// Strips must be asked for in order: the first of each band packs the whole band.
  TENON_INLINE MatrixRef<T> strip_of_a(Index row, Index k, Index depth) const {
    if (!packs_a()) return a_.from(row, k);
    const Index offset = row % band_rows;
    const Index rows = (std::min)(band_rows, sizes_.rows - (row - offset));
    if (offset == 0) {
      pack_panels<Arch>(a_.from(row, k).transposed(), depth, rows, band_rows, packed_a_);
    }
    return {packed_a_ + offset, 1, round_up(rows, lanes)};
  }

  GemmSizes sizes_;
  MatrixRef<T> a_;
  MatrixRef<T> b_;
  MatrixTarget<T> c_;
  T* packed_a_;
  T* packed_b_;
  Epilogue epilogue_;
};

}  // namespace tenon::detail::cpu
