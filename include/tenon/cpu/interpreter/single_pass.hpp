#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include <tenon/cpu/interpreter/tile.hpp>
#include <tenon/cpu/simd/registers.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// Runs a body that is one step of arithmetic, such as a bias and an activation. With no values
/// to keep in L1 between lines, it needs no tiles, and takes whole rows where they lie.
template <class Arch>
class SinglePass {
 public:
  /// The lines are loads, a compute and its store, all of floats. The patch holds their setup.
  SinglePass(std::span<const TileLine> lines, Patch& patch)
      : loads_(lines.first(lines.size() - 2)),
        compute_(lines[lines.size() - 2]),
        store_(lines.back()),
        patch_(patch) {}

  /// The rows of the box hold at least a pack.
  void run(const Box& box) {
    const int lanes = patch_.vector_axis;
    const auto length = [&](int axis) { return box.end[axis] - box.begin[axis]; };
    int row_axis = lanes;
    for (int axis = 0; axis < lanes; ++axis) {
      if (length(axis) == 0) return;
      if (row_axis == lanes || length(axis) >= length(row_axis)) row_axis = axis;
    }
    patch_.row_axis = row_axis;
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
  static constexpr Index most_rows = tile_elements / width;  // a line has room for a pack of each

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

  /// The last pack of a row may overlap the one before it. It is then computed first and stored
  /// last, since the result may lie over an operand.
  void run_rows(Index rows, Index count) {
    const bool has_tails = count % width != 0;
    Tile whole[varying_tile_arguments];
    for (Tile* tile = whole; const TileLine& load : loads_) {
      const auto [first, stride, is_still] = rows_of(load);
      if (is_still) {
        std::byte* const packs = patch_.memory + load.place;
        for (Index row = 0; row < rows; ++row) {
          write_pack<Arch>(packs, row, Batch(first[row * stride]));
        }
        *tile = {packs, 0, pack_bytes};
      } else {
        *tile = {reinterpret_cast<const std::byte*>(first), pack_bytes, stride * element_bytes};
      }
      patch_.tiles[load.number] = {tile->packs + (is_still ? 0 : (count - width) * element_bytes),
                                   tile->row_step, 0};
      ++tile;
    }
    std::byte* const tails = patch_.memory + compute_.place;
    if (has_tails) compute(1, rows, tails, 0);
    for (const Tile* tile = whole; const TileLine& load : loads_) {
      patch_.tiles[load.number] = *tile++;
    }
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

  std::span<const TileLine> loads_;
  const TileLine& compute_;
  const TileLine& store_;
  Patch& patch_;
};

}  // namespace TENON_NAMESPACE::detail::cpu
