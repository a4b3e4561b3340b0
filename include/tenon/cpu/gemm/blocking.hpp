#pragma once

#include <algorithm>
#include <xsimd/xsimd.hpp>

#include <tenon/core/config.hpp>
#include <tenon/cpu/gemm/operands.hpp>
#include <tenon/cpu/simd/registers.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// How a product is cut up to fit the registers and caches of an instruction set.
///
/// A *tile* of c lives in registers. It is the product of a *strip* of a, which stays in L1, and a
/// *panel* of b. A *slab* of b is as many panels, side by side, as stay in L2.
template <class Arch, class T>
struct GemmBlocking {
  static constexpr Index lanes = xsimd::batch<T, Arch>::size;
  static constexpr Index element_bytes = sizeof(T);

  static constexpr int registers = vector_registers<Arch>;

  /// Three quarters of the registers accumulate; the rest hold a row of b and an element of a.
  static constexpr int tile_rows = 6;
  static constexpr int tile_vectors = registers / 8;
  static constexpr Index panel_columns = tile_vectors * lanes;

  /// A product of one vector's width needs higher tiles, to have enough sums under way.
  static constexpr int narrow_tile_rows = 8;

  /// Rows of a that are packed at a time: a whole number both of strips and of vectors.
  static constexpr Index band_rows = 3 * lanes;

  /// Three eighths of L2: processors with 64-byte vectors have at least 1 MiB, and most others 512
  /// KiB. Pages fall unevenly among its sets, so the speed of a larger slab is a matter of luck.
  static constexpr Index slab_bytes = (lanes * element_bytes >= 64 ? 384 : 192) * 1024;
  static constexpr Index slab_elements = slab_bytes / element_bytes;
  static constexpr Index max_slab_depth = 512;
  static constexpr Index max_slab_columns = 2048;

  /// What may be assumed to stay in L1 beside the other operands.
  static constexpr Index l1_elements = 16 * 1024 / element_bytes;

  /// Each long row of a b that is read in place is a stream, and a prefetcher follows this many.
  static constexpr Index followed_rows = 16;

  static_assert(band_rows % tile_rows == 0);
  static_assert(panel_columns % Index{xsimd::batch<float, Arch>::size} == 0,
                "epilogue blocks start at a whole vector of floats");

  /// The kernel needs contiguous rows of b. Given those, a copy pays only if it is used by several
  /// strips, and the original is wider than a panel and would not stay in L1. A prefetcher can
  /// follow all the rows of a shallow one, whose copy pays later still.
  static constexpr bool packs_b(GemmSizes sizes, MatrixRef<T> b) {
    if (b.column_stride != 1) return true;
    const Index strips = sizes.depth <= followed_rows ? 8 : 2;
    return sizes.rows > strips * tile_rows && b.row_stride > panel_columns &&
           sizes.depth * b.row_stride > l1_elements;
  }

  /// The height of the next strip. Two that are fairly high are faster than a full one and a
  /// sliver.
  static constexpr Index strip_rows(Index rows_left, Index most) {
    if (rows_left <= most) return rows_left;
    return rows_left <= most + 2 ? most - 2 : most;
  }

  struct Slab {
    Index depth;
    Index columns;
  };

  /// A slab for a product with no empty axis, of at most `room` elements.
  static constexpr Slab slab(GemmSizes sizes, Index max_depth, Index room) {
    const Index depth = (std::min)(sizes.depth, even_step(sizes.depth, max_depth, lanes));
    if (depth * round_up(sizes.columns, panel_columns) <= room &&
        sizes.columns <= max_slab_columns) {
      return {depth, sizes.columns};
    }
    const Index fitting = room / depth / panel_columns * panel_columns;
    const Index max_columns = (std::min)(fitting, Index{max_slab_columns});
    return {depth, even_step(sizes.columns, max_columns, panel_columns)};
  }

  /// Bounds on the packed copies, in whole vectors, over all products no larger than `largest`.
  static constexpr Index packed_slab_elements(GemmSizes largest) {
    const Index depth = (std::min)(largest.depth, Index{max_slab_depth});
    const Index columns = (std::min)(round_up(largest.columns, lanes), Index{max_slab_columns});
    return (std::min)(depth * columns, Index{slab_elements});
  }
  static constexpr Index packed_band_elements(GemmSizes largest) {
    const Index depth = (std::min)(largest.depth, Index{max_slab_depth});
    return depth * (std::min)(round_up(largest.rows, lanes), Index{band_rows});
  }

  /// The step that covers `size` in the fewest pieces of at most `limit`, with no sliver left over.
  /// Both the step and `limit` are multiples of `unit`.
  static constexpr Index even_step(Index size, Index limit, Index unit) {
    if (size <= limit) return round_up(size, unit);
    const Index pieces = (size + limit - 1) / limit;
    return round_up((size + pieces - 1) / pieces, unit);
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
