#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include <tenon/cpu/interpreter/tile.hpp>
#include <tenon/cpu/simd/registers.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// Runs a body of arithmetic on whole rows, where they lie. One step, such as a bias and an
/// activation, has no values to keep in L1 between lines, and so takes rows of any length.
template <class Arch>
class SinglePass {
 public:
  /// Whether it suits rows of this length, in a body of this many computes.
  static constexpr bool suits(Index length, int steps) {
    return length >= 4 * width &&
           (steps == 1 || (steps > 1 && length % width == 0 && length <= tile_elements));
  }

  /// The lines are loads and computes, and then the store of the last, all of floats. The patch
  /// holds their setup.
  SinglePass(std::span<const TileLine> lines, Patch& patch)
      : leading_(lines.first(lines.size() - 2)),
        compute_(lines[lines.size() - 2]),
        store_(lines.back()),
        patch_(patch) {}

  void run(const Box& box, int steps) {
    const int lanes = patch_.vector_axis;
    const auto length = [&](int axis) { return box.end[axis] - box.begin[axis]; };
    int row_axis = lanes;
    for (int axis = 0; axis < lanes; ++axis) {
      if (length(axis) == 0) return;
      if (row_axis == lanes || length(axis) >= length(row_axis)) row_axis = axis;
    }
    patch_.row_axis = row_axis;
    // A line has room for a tile: a pack of each row, or between steps all of them.
    const Index most_rows = steps == 1 ? tile_elements / width : tile_elements / length(lanes);
    Index* const at = patch_.origin;
    for (int axis = 0; axis <= lanes; ++axis) at[axis] = pinned(box.begin[axis]);
    for (int axis = 0; axis >= 0;) {
      run_rows(row_axis == lanes ? 1 : std::min(most_rows, box.end[row_axis] - at[row_axis]),
               length(lanes));
      for (axis = lanes - 1; axis >= 0; --axis) {
        at[axis] += axis == row_axis ? most_rows : 1;
        if (at[axis] < box.end[axis]) break;
        at[axis] = box.begin[axis];
      }
    }
  }

 private:
  using Batch = xsimd::batch<float, Arch>;
  static constexpr Index width = lanes_of<Arch>;
  static constexpr Index element_bytes = sizeof(float);
  static constexpr Index pack_bytes = sizeof(Batch);

  /// An operand at the patch's origin.
  struct Rows {
    float* first;
    Index stride;
    bool is_still;  // along a row
  };

  TENON_INLINE Rows rows_of(const TileLine& line) const {
    const Walk& walk = patch_.walks[line.operand];
    Index offset = walk.offset;
    for (int axis = 0; axis <= patch_.vector_axis; ++axis) {
      offset += patch_.origin[axis] * pinned(walk.strides[axis]);
    }
    return {patch_.launch->template address<float>(line.operand) + offset,
            walk.strides[patch_.row_axis], walk.strides[patch_.vector_axis] == 0};
  }

  TENON_INLINE Tile load(const TileLine& line, Index rows) const {
    const auto [first, stride, is_still] = rows_of(line);
    if (!is_still) {
      return {reinterpret_cast<const std::byte*>(first), pack_bytes, stride * element_bytes};
    }
    std::byte* const packs = patch_.memory + line.place;
    for (Index row = 0; row < rows; ++row) write_pack<Arch>(packs, row, Batch(first[row * stride]));
    return {packs, 0, pack_bytes};
  }

  /// Computes the pack at `start` of each row, in a body of one step.
  TENON_INLINE void compute_tails(Index rows, Index start, std::byte* tails) {
    Tile whole[varying_tile_arguments];
    for (Tile* kept = whole; const TileLine& line : leading_) {
      Tile& tile = patch_.tiles[line.number];
      *kept++ = tile;
      tile = {tile.packs + (tile.step == 0 ? 0 : start * element_bytes), tile.row_step, 0};
    }
    compute(1, rows, tails, 0);
    for (const Tile* kept = whole; const TileLine& line : leading_) {
      patch_.tiles[line.number] = *kept++;
    }
  }

  /// The last pack of a row may overlap the one before it. It is then computed first and stored
  /// last, since the result may lie over an operand.
  void run_rows(Index rows, Index count) {
    patch_.rows = rows;
    patch_.packs = count / width;
    for (const TileLine& line : leading_) {
      if (line.loop == nullptr && line.formula == nullptr) {
        patch_.tiles[line.number] = load(line, rows);
      } else {
        run_compute(line, patch_);
      }
    }
    const bool has_tails = count % width != 0;
    std::byte* const tails = patch_.memory + compute_.place;
    if (has_tails) compute_tails(rows, count - width, tails);
    const Rows to = rows_of(store_);
    compute(rows, count / width, reinterpret_cast<std::byte*>(to.first), to.stride * element_bytes);
    for (Index row = 0; has_tails && row < rows; ++row) {
      read_pack<float, Arch>({tails, pack_bytes}, row)
          .store_unaligned(to.first + row * to.stride + count - width);
    }
  }

  TENON_INLINE void compute(Index rows, Index packs, std::byte* to, Index row_step) {
    patch_.rows = rows;
    patch_.packs = packs;
    run_pack_loop(compute_, patch_, to, row_step);
  }

  std::span<const TileLine> leading_;
  const TileLine& compute_;
  const TileLine& store_;
  Patch& patch_;
};

}  // namespace TENON_NAMESPACE::detail::cpu
