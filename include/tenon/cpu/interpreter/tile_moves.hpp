#pragma once

#include <cstddef>
#include <cstdint>

#include <tenon/cpu/interpreter/stream.hpp>
#include <tenon/cpu/loop/sharing.hpp>
#include <tenon/cpu/simd/access.hpp>
#include <tenon/cpu/simd/prefetch.hpp>
#include <tenon/ops/registry.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The instructions of a run-time kernel that walk an operand's Layout.
template <class Arch>
class TileMoves {
 public:
  template <class T>
  static TileRoutine load_routine(Pace pace) {
    if (pace == Pace::still) return run_broadcast<T>;
    return pace == Pace::adjacent ? run_load<T, Pace::adjacent> : run_load<T, Pace::strided>;
  }

  template <class T>
  static TileRoutine store_routine(Pace pace) {
    return pace == Pace::adjacent ? run_store<T, Pace::adjacent> : run_store<T, Pace::strided>;
  }

  static TileRoutine index_routine(ElementType element) {
    return element == ElementType::int32 ? run_index<std::int32_t> : run_index<std::int64_t>;
  }

  /// For a compute or a cast that has an operand. Whole packs go straight there.
  static void run_into(const TileLine& line, const Patch& patch) {
    const Stream along = stream<Arch>(line, patch);
    if (!is_whole_packs(along, patch)) {
      run_compute(line, patch);
      return;
    }
    const Index bytes = line.pack_bytes / width;
    const StepOperand& place = patch.launch->operands[line.operand];
    auto* const to = static_cast<std::byte*>(patch.launch->frame.addresses[place.buffer]) +
                     (place.offset + along.offset) * bytes;
    prefetch_rows(to, along, bytes);
    run_pack_loop(line, patch, to, along.row_stride * bytes);
    patch.tiles[line.number] = {to, line.pack_bytes, along.row_stride * bytes, line.operand};
  }

 private:
  static constexpr Index width = lanes_of<Arch>;

  /// A row this long pays for a call of a PackLoop of its own.
  static constexpr Index long_row = 6;

  /// Whether an adjacent operand can stand in for a tile.
  static bool is_whole_packs(const Stream& along, const Patch& patch) {
    return along.count % width == 0 &&
           (along.rows == 1 || patch.packs >= long_row || along.row_stride == along.count);
  }

  TENON_INLINE static void prefetch_rows(const std::byte* first, const Stream& along, Index bytes) {
    for (Index row = 0; along.to_next != 0 && row < along.rows; ++row) {
      const Index next = (along.to_next + row * along.row_stride) * bytes;
      for (Index i = 0; i < along.count * bytes; i += memory_alignment) prefetch(first, next + i);
    }
  }

  /// Calls `body(row, pack, stride, lanes)`. Only floats have a quick way with strides.
  template <class T, Pace P>
  TENON_INLINE static void for_each_move(const Stream& along, const auto& body) {
    const auto with = [&](Index stride) TENON_INLINE_LAMBDA {
      return [&body, stride](Index row, Index i, auto lanes)
                 TENON_INLINE_LAMBDA { body(row, i, stride, lanes); };
    };
    if constexpr (P == Pace::adjacent) {
      for_each_pack<Arch>(along, with(1));
    } else if constexpr (!std::same_as<T, float>) {
      for_each_pack_in_order<Arch>(along, with(along.stride));
    } else if (along.stride == 2) {
      for_each_pack<Arch>(along, with(2));
    } else {
      for_each_pack<Arch>(along, with(along.stride));
    }
  }

  /// Writes `pack_at(row, pack)` once along each direction in which the operand stands still.
  /// Joined rows that differ have to be written in full.
  template <class T>
  TENON_INLINE static void generate(const TileLine& line, const Patch& patch, Stream along,
                                    const auto& pack_at) {
    std::byte* const result = patch.result(line);
    if (patch.joined == 1 || (along.stride == 0 && along.row_stride == 0)) {
      Tile& tile = patch.tiles[line.number];
      if (along.row_stride == 0) {
        along.rows = 1;
        tile.row_step = 0;
      }
      if (along.stride == 0) {
        along.count = 1;
        tile.step = 0;
      }
    }
    for_each_pack_in_order<Arch>(
        along, [&](Index row, Index i, Index /*lanes*/) TENON_INLINE_LAMBDA {
          write_pack<Arch>(result + row * along.row_bytes, i, pack_at(row, i));
        });
  }

  template <class T>
  static void run_broadcast(const TileLine& line, const Patch& patch) {
    const Stream along = stream<Arch>(line, patch);
    const auto* from = patch.launch->address<Stored<T>>(line.operand) + along.offset;
    generate<T>(line, patch, along, [&](Index row, Index /*pack*/) TENON_INLINE_LAMBDA {
      return load<T, Arch, Pace::still>(from + row * along.row_stride, 0, Index{1});
    });
  }

  template <class T>
  static void run_index(const TileLine& line, const Patch& patch) {
    const Stream along = stream<Arch>(line, patch);
    const Index first = patch.launch->operands[line.operand].offset + along.offset;
    const auto steps = ramp<T, Arch>(0, along.stride);
    generate<T>(line, patch, along, [&](Index row, Index i) TENON_INLINE_LAMBDA {
      const auto start = T(first + row * along.row_stride + i * width * along.stride);
      return compute<ops::Add, T, Arch>(splat<T, Arch>(start), steps);
    });
  }

  /// Whole packs that lie side by side are read where they are.
  template <class T, Pace P>
  static void run_load(const TileLine& line, const Patch& patch) {
    const Stream along = stream<Arch>(line, patch);
    const auto* from = patch.launch->address<Stored<T>>(line.operand) + along.offset;
    if constexpr (P == Pace::adjacent && sizeof(T) >= 4) {
      if (line.may_borrow_tails || (line.may_borrow && is_whole_packs(along, patch))) {
        const auto* first = reinterpret_cast<const std::byte*>(from);
        patch.tiles[line.number] = {first, line.pack_bytes, along.row_stride * Index{sizeof(T)}};
        prefetch_rows(first, along, sizeof(T));
        return;
      }
    }
    std::byte* const result = patch.result(line);
    for_each_move<T, P>(along,
                        [&](Index row, Index i, Index stride, auto lanes) TENON_INLINE_LAMBDA {
                          const Index offset = row * along.row_stride + i * width * stride;
                          prefetch(from, offset + along.to_next);
                          write_pack<Arch>(result + row * along.row_bytes, i,
                                           load<T, Arch, P>(from + offset, stride, lanes));
                        });
  }

  template <class T, Pace P>
  static void run_store(const TileLine& line, const Patch& patch) {
    if (patch.argument(line, 0).stored_in == line.operand) return;
    const Stream along = stream<Arch>(line, patch);
    auto* const to = patch.launch->address<Stored<T>>(line.operand) + along.offset;
    const Tile value = by_rows(patch.argument(line, 0), along, patch);
    for_each_move<T, P>(
        along, [&](Index row, Index i, Index stride, auto lanes) TENON_INLINE_LAMBDA {
          const Index offset = row * along.row_stride + i * width * stride;
          prefetch(to, offset + along.to_next);
          store<T, Arch, P>(to + offset, stride, read_pack<T, Arch>(value.row(row), i), lanes);
        });
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
