#pragma once

#include <algorithm>
#include <string>

#include <tenon/device/source/contraction.hpp>
#include <tenon/device/source/map.hpp>

namespace TENON_NAMESPACE::detail::device {

/// A matmul or a convolution, with its epilogue. A work-group computes one square *tile* of the
/// result, a *slab* of the depth at a time: it fetches the next slab into registers while it
/// multiplies the present one out of shared memory. Each thread sums a small square of the tile.
///
/// A small result takes small tiles, whose spare threads each sum a *slice* of every slab. If there
/// are still too few tiles, the depth is cut into *parts*, which a second function adds up in
/// order.
class ProductWriter {
 public:
  explicit ProductWriter(Unit& unit)
      : unit_(unit),
        body_(unit, true),
        product_(unit.kernel.is_matmul() ? matmul_contraction(unit)
                                         : convolution_contraction(unit)),
        rows_(volume_of(product_.rows)),
        columns_(volume_of(product_.columns)),
        depth_(volume_of(product_.depth)),
        axes_(inner_axes(unit, 0)) {
    choose_tiling();
    if (parts_ > 1)
      partials_ = unit.reserve(unit.kernel.element, volume_of(axes_).at(unit.bounds) * parts_);
  }

  void run() {
    write_tiles();
    if (parts_ > 1) write_sum_of_parts();
    body_.finish();
  }

 private:
  Grid grid() const {
    return Grid()
        .times(volume_of(product_.batch))
        .times(rows_, tile())
        .times(columns_, tile())
        .times(Size::of(parts_));
  }

  int tile() const { return side_ * square_; }
  int slices() const { return unit_.target.threads / (side_ * side_); }

  /// The largest tile that the result fills and that still gives each compute unit some.
  void choose_tiling() {
    const Target& target = unit_.target;
    const Index depth = depth_.at(unit_.bounds);
    const Index narrowest = std::min(rows_.at(unit_.bounds), columns_.at(unit_.bounds));
    while (4 * side_ * side_ <= target.threads) side_ *= 2;
    square_ = unit_.kernel.element == ElementType::float32 ? 4 : 2;
    const Index most_parts = std::max<Index>(depth / 1024, 1);
    while (tile() > 8 &&
           (tile() >= 2 * narrowest || 2 * grid().at(unit_.bounds) * most_parts < target.units)) {
      (square_ > 2 ? square_ : side_) /= 2;
    }
    // Each thread fetches up to eight elements of each factor, within 32 KiB of shared memory.
    slab_ = std::max(target.threads / tile(), slices());
    const Index most = 32 / bytes_of(unit_.kernel.element) * target.threads / tile();
    while (2 * slab_ <= std::min<Index>(most, 128) && slab_ < depth) slab_ *= 2;
    const Index tiles = std::max<Index>(grid().at(unit_.bounds), 1);
    if (most_parts > 1 && tiles < target.units) {
      parts_ = std::min(divide_up(depth, 2 * slab_), divide_up(2 * target.units, tiles));
    }
  }

  void write_tiles() {
    const int pitch = tile() + 4;
    Writer out;
    out.line("typedef $ T;", {unit_.kernel.element});
    out.line(
        "enum { THREADS = $, SIDE = $, SQUARE = $, TILE = $, PITCH = $, SLAB = $, SLICES = $, "
        "PARTS = $ };",
        {unit_.target.threads, side_, square_, tile(), pitch, slab_, slices(), parts_});
    out.line("enum { LOADS = TILE * SLAB / THREADS };");
    out.line("SHARED T pool[$] __attribute__((aligned(16)));",
             {std::max(2 * slab_ * pitch, slices() * tile() * tile())});
    out.line("const idx rows = $, columns = $, depth = $;", {rows_, columns_, depth_});
    out.line(R"(const idx across = (columns + TILE - 1) / TILE, down = (rows + TILE - 1) / TILE;
  const idx group = (idx)GROUP_ID;
  const idx first_column = group % across * TILE, first_row = group / across % down * TILE;
  const idx part = group / across / down % PARTS, member = group / across / down / PARTS;
  const int thread = (int)THREAD_ID, slice = thread / (SIDE * SIDE);
  const int own_row = thread / SIDE % SIDE * SQUARE, own_column = thread % SIDE * SQUARE;
  T sums[SQUARE * SQUARE] = {0};
  T fetched[2][LOADS];)");
    out.split("member", product_.batch);

    out.open("for (idx first = part * SLAB; first < depth + PARTS * SLAB; first += PARTS * SLAB)");
    write_fetch(out, 0, "first_row", "rows", product_.rows);
    write_fetch(out, 1, "first_column", "columns", product_.columns);
    out.open("if (first >= PARTS * SLAB)");
    out.open_unrolled("step", "SLAB / SLICES");
    out.line("const int at = (step * SLICES + slice) * PITCH;");
    out.open_unrolled("e", "SQUARE * SQUARE");
    out.line(
        "sums[e] = fma(pool[at + own_row + e / SQUARE], pool[SLAB * PITCH + at + own_column + e % "
        "SQUARE], sums[e]);");
    out.close(3);
    out.line("BARRIER;");
    for (const int side : {0, 1}) {
      open_loads(out, side);
      out.line("pool[($ * SLAB + deep) * PITCH + wide] = fetched[$][load];", {side, side});
      out.close();
    }
    out.line("BARRIER;");
    out.close();

    out.open_unrolled("e", "SQUARE * SQUARE");
    out.line(
        "pool[(slice * TILE + own_row + e / SQUARE) * TILE + own_column + e % SQUARE] = sums[e];");
    out.close();
    out.line("BARRIER;");
    // A thread with no element must not load a scalar that another is writing in place.
    out.line(
        "if (first_row + thread / TILE >= rows || first_column + thread % TILE >= columns) "
        "return;");
    if (parts_ == 1) body_.write_outer(out, 0);
    out.open("for (int e = thread; e < TILE * TILE; e += THREADS)");
    out.line(R"(const idx row = first_row + e / TILE, column = first_column + e % TILE;
    if (row >= rows || column >= columns) continue;
    T product = pool[e];
    for (int other = 1; other < SLICES; ++other) product += pool[other * TILE * TILE + e];)");
    out.split("row", product_.rows);
    out.split("column", product_.columns);
    out.line("const idx position = $;", {product_.result});
    if (parts_ == 1) {
      write_epilogue(out);
    } else {
      out.line("$[(i64)part * $ + position] = product;", {partials_, volume_of(axes_)});
    }
    out.close();
    unit_.add_function(out, grid());
  }

  const Contraction::Factor& factor(int side) const {
    return side == 0 ? product_.left : product_.right;
  }

  /// Opens the loop over a thread's elements of a slab. Adjacent threads take adjacent memory.
  void open_loads(Writer& out, int side) const {
    out.open_unrolled("load", "LOADS");
    out.line("const int e = load * THREADS + thread;");
    out.line(factor(side).runs_along_depth ? "const int deep = e % SLAB, wide = e / SLAB;"
                                           : "const int deep = e / TILE, wide = e % TILE;");
  }

  void write_fetch(Writer& out, int side, const char* first, const char* extent,
                   const Digits& digits) const {
    open_loads(out, side);
    out.line("const idx outer = $ + wide, inner = first + deep;", {first});
    out.line("fetched[$][load] = 0;", {side});
    out.open("if (outer < $ && inner < depth)", {extent});
    out.split("outer", digits);
    out.split("inner", product_.depth);
    if (!factor(side).setup.empty()) out.line(factor(side).setup);
    const int operand = factor(side).operand;
    const std::string element =
        unit_.is_omitted(operand)
            ? Body::write_recipe(out, unit_, unit_, operand, factor(side).offset)
            : fill("p$[$]", {operand, factor(side).offset});
    out.line("if ($) fetched[$][load] = $;", {factor(side).exists, side, element});
    out.close(2);
  }

  void write_sum_of_parts() {
    const Count count = volume_of(axes_);
    Writer out;
    out.line("const idx position = (idx)GROUP_ID * $ + (idx)THREAD_ID;", {unit_.target.threads});
    out.line("if (position >= $) return;", {count});
    out.line("$ product = 0;", {unit_.kernel.element});
    out.line("#pragma unroll 16");
    out.line("for (i64 part = 0; part < $; ++part) product += $[part * $ + position];",
             {parts_, partials_, count});
    body_.write_outer(out, 0);
    write_epilogue(out);
    unit_.add_function(out, Grid().times(count, unit_.target.threads));
  }

  void write_epilogue(Writer& out) const {
    if (!unit_.is_private(2)) out.line("p2[position] = product;");
    out.split("position", axes_);
    body_.write_inner(out, outer_section(0), "true", false);
  }

  Unit& unit_;
  Body body_;
  Contraction product_;
  Count rows_;
  Count columns_;
  Count depth_;
  Digits axes_;
  int side_ = 1;    // threads along each side of a tile
  int square_ = 1;  // elements along each side of a thread's square
  int slab_ = 1;
  Index parts_ = 1;
  std::string partials_;
};

}  // namespace TENON_NAMESPACE::detail::device
