#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <utility>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/launch.hpp>
#include <tenon/cpu/loop/lookahead.hpp>
#include <tenon/cpu/simd/access.hpp>

// What the lines of a run-time kernel work on: tiles of packs that stay in L1.
namespace TENON_NAMESPACE::detail::cpu {

inline constexpr Index tile_elements = 1024;

/// Packs that are `step` bytes apart.
struct Run {
  const std::byte* packs;
  Index step;
};

/// A pack need not be aligned, unless it is a mask.
template <class T, class Arch>
TENON_INLINE Pack<T, Arch> read_pack(Run run, Index i) {
  const void* pack = run.packs + i * run.step;
  if constexpr (std::same_as<T, bool>) {
    return *static_cast<const Mask<Arch>*>(pack);
  } else {
    return load<Lane<T>, Arch, Pace::adjacent>(static_cast<const Lane<T>*>(pack), 1,
                                               AllLanes<Arch>{});
  }
}

/// It needs no more alignment than read_pack does.
template <class Arch, class P>
TENON_INLINE void write_pack(std::byte* packs_of_row, Index i, const P& pack) {
  std::byte* const place = packs_of_row + i * Index{sizeof(P)};
  if constexpr (std::same_as<P, Mask<Arch>>) {
    *reinterpret_cast<P*>(place) = pack;
  } else if constexpr (xsimd::is_batch<P>::value) {
    pack.store_unaligned(reinterpret_cast<typename P::value_type*>(place));
  } else {
    write_pack<Arch>(place, 0, pack.low);
    write_pack<Arch>(place, 1, pack.high);
  }
}

/// Calls `body(row, pack, lanes)` over an area that has `rows` of `count` elements.
template <class Arch>
TENON_INLINE void for_each_pack_in_order(const auto& area, const auto& body) {
  constexpr Index width = lanes_of<Arch>;
  const Index rows = area.rows;
  const Index count = area.count;
  for (Index row = 0; row < rows; ++row) {
    for (Index i = 0; i * width < count; ++i) body(row, i, (std::min)(width, count - i * width));
  }
}

/// Where a line's packs are: in its own memory, or still in the tensor that it loads. Steps are in
/// bytes, and 0 along a direction in which the value repeats.
struct Tile {
  const std::byte* packs;
  Index step;
  Index row_step;
  int stored_in = none;  // the operand, if they were computed straight into one

  Run row(Index number) const { return {packs + number * row_step, step}; }
};

/// An operand's Layout at the n of a call.
struct Walk {
  Index offset;
  Index strides[max_rank];
};

struct Patch;
struct TileLine;

using TileRoutine = void (*)(const TileLine& line, const Patch& patch);

/// Computes `count` packs from those of up to three arguments.
using PackLoop = void (*)(std::byte* result, Index count, Run a, Run b, const Run& c);

/// Does the work of a PackLoop for a formula, over a whole patch.
using FormulaLoop = void (*)(const TileLine& line, const Patch& patch, std::byte* to,
                             Index row_step);

/// A line has up to three arguments. A formula may have three more, which are one pack repeated.
inline constexpr int varying_tile_arguments = 3;
inline constexpr int most_tile_arguments = 6;

/// An Instruction, ready to run.
struct TileLine {
  TileRoutine routine;
  PackLoop loop;  // of a compute or a cast, unless it has a formula
  FormulaLoop formula;
  Index place;       // of its own packs, in a thread's memory
  Index pack_bytes;  // of each of those
  Index running;     // the place of the running results, of an accumulate or a finish
  int number;
  int arguments[most_tile_arguments];  // unused ones repeat the first
  int operand;                         // of a compute, one that it may write instead of its store
  bool prefetches;
  bool may_borrow;  // a load that no store or later section reads
  ElementBits bits;
  bool may_borrow_tails = false;  // since what reads them stops at the end of a row
  std::array<int, 3> partners{};  // further operands: of a pair of stores, or of a MaxOfFour
};

/// The part of a kernel's loops that its tiles hold now: `rows` positions of the row axis, and at
/// each `count` elements of the vector axis. Each row starts a new pack, so short ones may be
/// joined into one, and only the lines that address memory then see them apart.
struct Patch {
  const Launch* launch;
  const Walk* walks;  // by operand
  std::byte* memory;  // the thread's
  Tile* tiles;        // by line
  Lookahead* lookahead;
  int row_axis;
  int vector_axis;
  bool rows_are_kept;  // and so have a running result each
  Index origin[max_rank];
  Index rows;
  Index count;
  Index packs;              // of a row
  Index joined;             // how many rows of the loops make up one here
  Index to_next[max_rank];  // from its origin to that of a patch that is soon to come

  const Tile& argument(const TileLine& line, int i) const { return tiles[line.arguments[i]]; }

  /// The memory for a line's packs, which it is about to write in order. A value that has one pack
  /// in a row, or one row, repeats in the larger patches of later sections.
  std::byte* result(const TileLine& line) const {
    tiles[line.number] = {memory + line.place, packs > 1 ? line.pack_bytes : 0,
                          rows > 1 ? packs * line.pack_bytes : 0};
    return memory + line.place;
  }
};

/// Calls `loop(result, count, a, b, c)` as a PackLoop over a patch, at one go if the rows of
/// everything follow on.
TENON_INLINE void for_each_run(const TileLine& line, const Patch& patch, std::byte* to,
                               Index row_step, const auto& loop) {
  Tile a = patch.argument(line, 0);
  Tile b = patch.argument(line, 1);
  Tile c = patch.argument(line, 2);
  Index rows = patch.rows;
  Index packs = patch.packs;
  const auto gap = [packs](const Tile& tile) { return tile.row_step - packs * tile.step; };
  if (rows > 1 && row_step == packs * line.pack_bytes) {
    if (packs == 1) {
      a.step = a.row_step;
      b.step = b.row_step;
      c.step = c.row_step;
    }
    if ((gap(a) | gap(b) | gap(c)) == 0) packs *= std::exchange(rows, 1);
  }
  for (Index row = 0; row < rows; ++row) {
    loop(to + row * row_step, packs, a.row(row), b.row(row), c.row(row));
  }
}

/// Computes a line's packs over a patch.
inline void run_pack_loop(const TileLine& line, const Patch& patch, std::byte* to, Index row_step) {
  if (line.formula != nullptr) {
    line.formula(line, patch, to, row_step);
  } else {
    for_each_run(line, patch, to, row_step, line.loop);
  }
}

/// The routine of a compute or a cast that writes its own tile.
inline void run_compute(const TileLine& line, const Patch& patch) {
  run_pack_loop(line, patch, patch.result(line), patch.packs * line.pack_bytes);
}

}  // namespace TENON_NAMESPACE::detail::cpu
