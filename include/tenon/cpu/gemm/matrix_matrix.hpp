#pragma once

#include <algorithm>

#include <tenon/core/config.hpp>
#include <tenon/cpu/gemm/blocking.hpp>
#include <tenon/cpu/gemm/operands.hpp>
#include <tenon/cpu/gemm/pack.hpp>
#include <tenon/cpu/gemm/tile.hpp>
#include <tenon/cpu/interval.hpp>

namespace tenon::detail::cpu {

/// The loops around the micro-kernel, for a product with no empty axis. From the outside in, they
/// run over the columns and the depth of b by slabs, the rows of a by strips, and a slab by panels.
template <class Arch, class T>
class BlockedProduct : GemmOperands<T> {
 public:
  BlockedProduct(const GemmOperands<T>& operands, T* scratch, Epilogue epilogue)
      : GemmOperands<T>(operands),
        band_(scratch + Blocking::packed_slab_elements(sizes)),
        slab_(scratch),
        epilogue_(epilogue) {}

  /// The depth of a slab, and so the order of each sum, does not depend on `part`.
  void run(const Block& part) const {
    const auto slab = Blocking::slab({sizes.rows, part.column_end - part.column_begin, sizes.depth},
                                     max_slab_depth());
    for (Index column = part.column_begin; column < part.column_end; column += slab.columns) {
      for (Index k = 0; k < sizes.depth; k += slab.depth) {
        multiply_slab({part.row_begin, part.row_end}, Interval::from(k, slab.depth, sizes.depth),
                      Interval::from(column, slab.columns, part.column_end));
      }
    }
  }

 private:
  using GemmOperands<T>::sizes, GemmOperands<T>::a, GemmOperands<T>::b, GemmOperands<T>::c,
      GemmOperands<T>::packed_b;
  using Blocking = GemmBlocking<Arch, T>;
  static constexpr Index lanes = Blocking::lanes;
  static constexpr Index band_rows = Blocking::band_rows;
  static constexpr Index panel_columns = Blocking::panel_columns;
  static constexpr Index tile_rows = Blocking::tile_rows;
  static constexpr Index line = memory_alignment / Blocking::element_bytes;

  /// Where the panels of a slab are: the first in b itself, and the others in a packed copy.
  struct Panels {
    const T* in_place;
    Index columns_in_place;
    const T* packed;
    Index packed_depth;
    Index first_row;  // of the slab, in the copy
  };

  bool packs_b() const { return Blocking::packs_b(sizes, b); }

  /// The kernel reads a with any strides. But a strip of a transposed matrix takes a cache line, or
  /// even a page, for each step in depth, and long strides map those lines to few cache sets.
  bool packs_a() const {
    return a.row_stride == 1 && a.column_stride > 64 && sizes.columns > panel_columns;
  }

  Index max_slab_depth() const {
    // Each long row of a b that is read in place is a stream; a prefetcher follows only so many.
    const bool is_large = sizes.depth * sizes.columns > Blocking::slab_elements / 4;
    if (!packs_b() && is_large && sizes.columns >= 8 * line) return 16;
    // A band is packed anew for each slab, so shallower and wider slabs pack a less often.
    return packs_a() ? Blocking::max_slab_depth * 3 / 8 : Blocking::max_slab_depth;
  }

  TENON_INLINE Panels panels_of(Interval depth, Interval columns) const {
    if (packs_b() && packed_b != nullptr) {
      return {nullptr, 0, packed_b + columns.begin * sizes.depth, sizes.depth, depth.begin};
    }
    // A panel that ends inside a vector is always packed, as the kernel would read past its end.
    const Index width = columns.size();
    const Index in_place = packs_b()            ? 0
                           : width % lanes == 0 ? width
                                                : width / panel_columns * panel_columns;
    const MatrixRef<T> slab = b.from(depth.begin, columns.begin);
    if (in_place < width) {
      pack_panels<Arch>(slab.from(0, in_place), depth.size(), width - in_place, panel_columns,
                        slab_);
    }
    return {slab.data, in_place, slab_, depth.size(), 0};
  }

  void multiply_slab(Interval rows, Interval depth, Interval columns) const {
    const Panels panels = panels_of(depth, columns);
    const Index band_step = packs_a() ? band_rows : rows.size();
    Index reported_rows = rows.begin;
    for (Index first = rows.begin; first < rows.end; first += band_step) {
      const Interval band = Interval::from(first, band_step, rows.end);
      const MatrixRef<T> band_of_a = read_band(band, depth);
      for (Index row = band.begin; row < band.end;) {
        const Strip<T> strip{band_of_a.from(row - band.begin, 0),
                             Blocking::strip_rows(band.end - row), depth.size(), c.row_stride,
                             c.accumulate || depth.begin > 0};
        multiply_strip(strip, panels, c.data + row * c.row_stride + columns.begin, columns.size(),
                       upcoming(row, depth));
        row += strip.rows;

        const bool fills_l1 = (row - reported_rows) * columns.size() >= Blocking::l1_elements;
        if (depth.end == sizes.depth && (fills_l1 || row == rows.end)) {
          epilogue_({reported_rows, row, columns.begin, columns.end});
          reported_rows = row;
        }
      }
    }
  }

  TENON_INLINE MatrixRef<T> read_band(Interval rows, Interval depth) const {
    const MatrixRef<T> band = a.from(rows.begin, depth.begin);
    if (!packs_a()) return band;
    pack_panels<Arch>(band.transposed(), depth.size(), rows.size(), band_rows, band_);
    return {band_, 1, round_up(rows.size(), lanes)};
  }

  /// The strip of a that is worth fetching while the one at `row` is multiplied, or null.
  TENON_INLINE const T* upcoming(Index row, Interval depth) const {
    const Index next = row + (packs_a() ? band_rows : tile_rows);
    const bool is_far = sizes.rows * sizes.depth > Blocking::slab_elements / 2;
    return is_far && next + tile_rows <= sizes.rows ? a.from(next, depth.begin).data : nullptr;
  }

  /// Each tile asks for a dozen lines of the upcoming strip. More at once would stall it.
  TENON_INLINE void prefetch_share(const T* strip, Index depth, Index tile) const {
    const Index rows = a.row_stride == 1 ? 1 : tile_rows;
    const Index step = a.row_stride == 1 ? 1 : line;
    const Index share = a.row_stride == 1 ? 2 * tile_rows : 2 * line;
    for (Index k = tile * share; k < (std::min)(depth, (tile + 1) * share); k += step) {
      for (Index i = 0; i < rows; ++i) prefetch(strip + i * a.row_stride + k * a.column_stride);
    }
  }

  TENON_INLINE void multiply_strip(const Strip<T>& strip, const Panels& panels, T* to,
                                   Index columns, const T* next_strip) const {
    // A shallow tile is over before its lines of c could arrive.
    const bool prefetches_c =
        strip.depth >= 64 && sizes.rows * sizes.columns > Blocking::l1_elements;
    for (Index j = 0; j < columns; j += panel_columns) {
      const Index width = (std::min)(panel_columns, columns - j);
      for (Index i = 0; prefetches_c && i < strip.rows; ++i) {
        const T* const row = to + i * c.row_stride + j;
        for (Index at = line; at < width; at += line) prefetch(row + at);
        prefetch(row);
        prefetch(row + width - 1);
      }
      if (next_strip != nullptr) prefetch_share(next_strip, strip.depth, j / panel_columns);

      const Index skipped = j - panels.columns_in_place;
      const Index stride = skipped < 0 ? b.row_stride : round_up(width, lanes);
      const T* const panel =
          skipped < 0 ? panels.in_place + j
                      : panels.packed + skipped * panels.packed_depth + panels.first_row * stride;
      tile_kernel<Arch, T>(strip.rows, width)(strip, panel, stride, to + j, width);
    }
  }

  T* band_;
  T* slab_;
  Epilogue epilogue_;
};

}  // namespace tenon::detail::cpu
