#pragma once

#include <algorithm>

#include <tenon/core/config.hpp>
#include <tenon/cpu/gemm/blocking.hpp>
#include <tenon/cpu/gemm/operands.hpp>
#include <tenon/cpu/gemm/pack.hpp>
#include <tenon/cpu/gemm/tile.hpp>
#include <tenon/cpu/interval.hpp>

namespace TENON_NAMESPACE::detail::cpu {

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
                                     max_slab_depth(), Blocking::slab_elements);
    for (Index column = part.column_begin; column < part.column_end; column += slab.columns) {
      for (Index k = 0; k < sizes.depth; k += slab.depth) {
        multiply_slab({part.row_begin, part.row_end}, Interval::from(k, slab.depth, sizes.depth),
                      Interval::from(column, slab.columns, part.column_end));
      }
    }
  }

 private:
  using GemmOperands<T>::sizes, GemmOperands<T>::a, GemmOperands<T>::b, GemmOperands<T>::c,
      GemmOperands<T>::packed_b, GemmOperands<T>::bias;
  using Blocking = GemmBlocking<Arch, T>;
  static constexpr Index lanes = Blocking::lanes;
  static constexpr Index band_rows = Blocking::band_rows;
  static constexpr Index panel_columns = Blocking::panel_columns;
  static constexpr Index tile_rows = Blocking::tile_rows;
  static constexpr Index line = memory_alignment / Blocking::element_bytes;

  /// The whole panels of a slab, and up to two narrower ones after them.
  struct Slab {
    Panels<T> whole;
    Panels<T> rest;
    Panels<T> last{};
  };

  bool packs_b() const { return Blocking::packs_b(sizes, b); }

  /// Whether the next slab is fetched during each. L2 has room for both.
  bool fetches_slabs() const {
    return packs_b() && sizes.depth * sizes.columns > Blocking::slab_elements;
  }

  /// The first strip of these rows can pack b, which hides the copy behind its arithmetic. It
  /// reads b by columns, so that must be in cache, and not in just a few of its sets.
  bool packs_as_it_goes(Index rows) const {
    return b.column_stride == 1 && sizes.depth * b.row_stride <= 10 * Blocking::slab_elements &&
           b.row_stride * Blocking::element_bytes % 1024 != 0 &&
           Blocking::strip_rows(rows, most_rows()) == tile_rows;
  }

  /// The kernel reads a with any strides. But a strip of a transposed matrix takes a cache line, or
  /// even a page, for each step in depth, and long strides map those lines to few cache sets.
  bool packs_a() const {
    return a.row_stride == 1 && a.column_stride > 64 && sizes.columns > panel_columns;
  }

  Index most_rows() const {
    return sizes.columns <= lanes ? Blocking::narrow_tile_rows : tile_rows;
  }

  Index max_slab_depth() const {
    const bool is_large = sizes.depth * sizes.columns > Blocking::slab_elements / 3;
    if (!packs_b() && is_large && sizes.columns >= 8 * line) return Blocking::followed_rows;
    // A band is packed anew for each slab, so shallower and wider slabs pack a less often.
    return packs_a() ? Blocking::max_slab_depth * 3 / 8 : Blocking::max_slab_depth;
  }

  TENON_INLINE Slab read_slab(Index rows, Interval depth, Interval columns) const {
    const Index count = columns.size() / panel_columns;
    const Index whole = count * panel_columns;
    const Index rest = columns.size() - whole;
    const Index rest_stride = round_up(rest, lanes);
    const auto in_copy = [&](const T* copy, Index height, Index first) TENON_INLINE_LAMBDA {
      return Slab{{copy + first * panel_columns, panel_columns, height * panel_columns, count,
                   panel_columns},
                  {copy + whole * height + first * rest_stride, rest_stride, 0, 1, rest}};
    };
    if (packs_b() && packed_b != nullptr) {
      return in_copy(packed_b + columns.begin * sizes.depth, sizes.depth, depth.begin);
    }
    const MatrixRef<T> from = b.from(depth.begin, columns.begin);
    const Panels<T> in_place{from.data, b.row_stride, panel_columns, count, panel_columns};
    if (packs_b()) {
      const Index left = packs_as_it_goes(rows) ? whole : 0;
      pack_panels<Arch>(from.from(0, left), depth.size(), columns.size() - left, panel_columns,
                        slab_ + left * depth.size());
      Slab slab = in_copy(slab_, depth.size(), 0);
      if (left > 0) {
        slab.whole = in_place;
        slab.whole.copy = slab_;
      }
      return slab;
    }
    Slab slab{in_place, {from.data + whole, b.row_stride, 0, 1, rest}};
    // The kernel would read past the end of less than a vector. That borrows one, or is copied.
    if (rest == 0 || rest >= lanes) return slab;
    if (count > 0) {
      --slab.whole.count;
      slab.rest = {from.data + whole - panel_columns, b.row_stride, 0, 1, panel_columns - lanes};
      slab.last = {from.data + whole - lanes, b.row_stride, 0, 1, lanes + rest};
    } else {
      pack_panels<Arch>(from, depth.size(), rest, panel_columns, slab_);
      slab.rest = {slab_, lanes, 0, 1, rest};
    }
    return slab;
  }

  void multiply_slab(Interval rows, Interval depth, Interval columns) const {
    Slab slab = read_slab(rows.size(), depth, columns);
    const Index band_step = packs_a() ? band_rows : rows.size();
    // A shorter strip is over before what it asked for could arrive.
    const bool looks_ahead = depth.size() * columns.size() >= 1024;
    Lookahead lookahead;
    Index reported_rows = rows.begin;
    for (Index first = rows.begin; first < rows.end; first += band_step) {
      const Interval band = Interval::from(first, band_step, rows.end);
      Strip<T> strip{read_band(band, depth), 0, depth.size(), c.row_stride,
                     c.accumulate || depth.begin > 0};
      const T* const band_of_a = strip.a.data;
      for (Index row = band.begin; row < band.end;) {
        strip.a.data = band_of_a + (row - band.begin) * strip.a.row_stride;
        strip.rows = Blocking::strip_rows(band.end - row, most_rows());
        if (depth.end == sizes.depth) strip.bias = bias.from(row);
        if (looks_ahead) {
          aim(lookahead, {row, row + strip.rows, columns.begin, columns.end}, depth, band,
              rows.end);
        }
        multiply_strip(strip, slab, c.data + row * c.row_stride + columns.begin, lookahead);
        row += strip.rows;
        if (slab.whole.copy != nullptr) {
          slab.whole = {slab_, panel_columns, depth.size() * panel_columns, slab.whole.count,
                        panel_columns};
        }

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

  /// What to fetch while the strip of `block` is multiplied, most urgent first. `end` is the row
  /// after the last strip.
  TENON_NOINLINE void aim(Lookahead& lookahead, const Block& block, Interval depth, Interval band,
                          Index end) const {
    lookahead.clear();
    const Interval next = Interval::from(block.row_end, most_rows(), end);
    const bool c_is_far = sizes.rows * sizes.columns > Blocking::l1_elements;
    if (epilogue_.look_ahead != nullptr && depth.end == sizes.depth) {
      epilogue_.look_ahead(epilogue_.context, block, lookahead);
    }
    if (packs_a() && band.end < end) {
      // Each strip of a band takes its share of the next.
      const Index share = (depth.size() * tile_rows + band_rows - 1) / band_rows;
      const Index k = depth.begin + (block.row_begin - band.begin) / tile_rows * share;
      lookahead.add(a.data, band.end + k * a.column_stride, band_rows, share, a.column_stride);
    } else if (a.column_stride == 1 && sizes.rows * sizes.depth > Blocking::slab_elements / 2) {
      lookahead.add(a.data, next.begin * a.row_stride + depth.begin, depth.size(), next.size(),
                    a.row_stride);
    }
    if (c_is_far && depth.size() >= 64) {
      lookahead.add(c.data, next.begin * c.row_stride + block.column_begin,
                    block.column_end - block.column_begin, next.size(), c.row_stride);
    }
    // The last strips may be low ones, whose kernels fetch nothing.
    const Index fetching = end > 4 * tile_rows ? end - tile_rows - 2 : end;
    if (fetches_slabs() && block.row_begin < fetching) {
      aim_at_next_slab(lookahead, block, depth, fetching);
    }
  }

  /// A model's weights are seldom in cache, and the first strip over a slab would wait for them
  /// all. So each strip before it fetches some rows of its panels.
  void aim_at_next_slab(Lookahead& lookahead, const Block& block, Interval depth, Index end) const {
    const bool goes_deeper = depth.end < sizes.depth;
    if (!goes_deeper && block.column_end == sizes.columns) {
      if (packed_b == nullptr) return;
      // A model's packed copies lie in the order of their use, so the next product's follows.
      const Index for_row = Blocking::slab_elements / end;
      lookahead.add(packed_b,
                    round_up(sizes.columns, lanes) * sizes.depth + for_row * block.row_begin,
                    for_row * (block.row_end - block.row_begin));
      return;
    }
    const auto columns = Interval::from(goes_deeper ? block.column_begin : block.column_end,
                                        block.column_end - block.column_begin, sizes.columns);
    const Index first = (goes_deeper ? depth.end : 0) + depth.size() * block.row_begin / end;
    const Index count = depth.size() * (block.row_end - block.row_begin) / end + 1;
    if (packed_b != nullptr) {
      lookahead.add(packed_b, columns.begin * sizes.depth + first * panel_columns,
                    count * panel_columns, columns.size() / panel_columns,
                    sizes.depth * panel_columns);
    } else if (b.column_stride == 1) {
      lookahead.add(b.data, first * b.row_stride + columns.begin, columns.size(), count,
                    b.row_stride);
    } else if (b.row_stride == 1) {
      const Index column = columns.begin + columns.size() * block.row_begin / end;
      lookahead.add(b.data, column * b.column_stride + (goes_deeper ? depth.end : 0), depth.size(),
                    columns.size() * (block.row_end - block.row_begin) / end + 1, b.column_stride);
    }
  }

  TENON_INLINE static void multiply_strip(const Strip<T>& strip, const Slab& slab, T* to,
                                          Lookahead& lookahead) {
    for (const Panels<T>* panels : {&slab.whole, &slab.rest, &slab.last}) {
      const Index columns = panels->count * panels->width;
      if (columns == 0) continue;
      tile_kernel<Arch, T>(strip.rows, *panels)(strip, *panels, to, lookahead);
      to += columns;
    }
  }

  T* band_;
  T* slab_;
  Epilogue epilogue_;
};

}  // namespace TENON_NAMESPACE::detail::cpu
