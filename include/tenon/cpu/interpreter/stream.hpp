#pragma once

#include <tenon/cpu/interpreter/tile.hpp>
#include <tenon/cpu/simd/registers.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// How a line's operand moves over a patch, whose rows it sees apart unless they follow on.
struct Stream {
  Index offset;
  Index stride;
  Index row_stride;
  Index to_next;  // prefetched, since lines take turns at memory and their misses cannot overlap
  Index rows;
  Index count;
  Index row_bytes;  // in a tile of the line's own type
};

template <class Arch>
TENON_NOINLINE Stream stream(const TileLine& line, const Patch& patch) {
  const Walk& walk = patch.walks[line.operand];
  Stream along{walk.offset, walk.strides[patch.vector_axis], 0, 0, patch.rows,
               patch.count, patch.packs * line.pack_bytes};
  for (int axis = 0; axis < patch.launch->kernel.rank; ++axis) {
    // Pinned, since a vector could not be loaded from the scalars that were just stored.
    const Index stride = pinned(walk.strides[axis]);
    along.offset += patch.origin[axis] * stride;
    along.to_next += patch.to_next[axis] * stride;
  }
  if (!line.prefetches) along.to_next = 0;
  const Index row_stride = walk.strides[patch.row_axis];
  if (patch.joined > 1 && row_stride * patch.joined != along.stride * patch.count) {
    along.rows = patch.joined;
    along.count = patch.count / patch.joined;
    along.row_bytes = along.count * line.pack_bytes / lanes_of<Arch>;
  }
  if (along.rows > 1) along.row_stride = row_stride;
  return along;
}

/// A tile with the rows that a Stream sees.
inline Tile by_rows(const Tile& tile, const Stream& along, const Patch& patch) {
  const bool parts_rows = patch.joined > 1 && tile.step != 0;
  return {tile.packs, tile.step, parts_rows ? along.row_bytes : tile.row_step};
}

/// Calls `body(row, pack, lanes)` for the rows' tails and then for their whole packs, so that
/// what a tail writes past the end of a joined row is written over.
template <class Arch>
TENON_INLINE void for_each_pack(const Stream& along, const auto& body) {
  const Index whole = along.count / lanes_of<Arch>;
  const Index tail = along.count % lanes_of<Arch>;
  for (Index row = 0; tail != 0 && row < along.rows; ++row) body(row, whole, tail);
  for (Index row = 0; whole != 0 && row < along.rows; ++row) {
    for (Index i = 0; i < whole; ++i) body(row, i, AllLanes<Arch>{});
  }
}

}  // namespace TENON_NAMESPACE::detail::cpu
