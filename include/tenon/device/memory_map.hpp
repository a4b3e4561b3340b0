#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <vector>

#include <tenon/device/blocks.hpp>
#include <tenon/device/source/widenings.hpp>
#include <tenon/ir/schedule.hpp>

namespace TENON_NAMESPACE::detail::device {

/// Where a plan's own tensors lie on an accelerator: first the inputs, then the schedule's arena.
/// Variables have memory of their own.
class MemoryMap {
 public:
  Widenings widenings;  // which take no memory

  /// No block will have more than `limit` bytes.
  MemoryMap(const Schedule& schedule, Index limit)
      : widenings(schedule), blocks_(limit), places_(std::size_t(schedule.buffers.size())) {
    blocks_.append(0);  // there is always a first block
    for (int id = 0; id < schedule.buffers.size(); ++id) {
      if (schedule.buffers[id].storage == Storage::input)
        places_[std::size_t(id)] = blocks_.append(padded_bytes(schedule, id));
    }
    has_inputs_together_ = blocks_.end().block == 0;
    add_arena(schedule);
  }

  const std::vector<Index>& block_sizes() const { return blocks_.sizes(); }
  Place place_of(int buffer) const { return places_[std::size_t(buffer)]; }

  /// Whether all inputs are at the start of the first block, where a call may rearrange them.
  bool has_inputs_together() const { return has_inputs_together_; }

 private:
  static Index padded_bytes(const Schedule& schedule, int buffer) {
    return round_up(schedule.type(buffer).largest_bytes(), memory_alignment);
  }

  /// Buffers that overlap in the arena are never alive together, but any others may be. So each
  /// goes after all those that end before it starts there.
  void add_arena(const Schedule& schedule) {
    std::multimap<Index, int> by_offset;
    for (int id = 0; id < schedule.buffers.size(); ++id) {
      if (schedule.buffers[id].in_arena() && !widenings.omits(id))
        by_offset.emplace(schedule.buffers[id].offset, id);
    }
    std::multimap<Index, Place> ends;  // in the arena, and here
    Place first_free = blocks_.end();
    for (const auto& [offset, id] : by_offset) {
      for (; !ends.empty() && ends.begin()->first <= offset; ends.erase(ends.begin()))
        first_free = std::max(first_free, ends.begin()->second);
      const Index bytes = padded_bytes(schedule, id);
      places_[std::size_t(id)] = blocks_.add(bytes, first_free);
      ends.emplace(offset + bytes, place_of(id) + bytes);
    }
  }

  Blocks blocks_;
  std::vector<Place> places_;  // by buffer
  bool has_inputs_together_;
};

}  // namespace TENON_NAMESPACE::detail::device
