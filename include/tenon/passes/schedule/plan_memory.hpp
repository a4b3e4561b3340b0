#pragma once

#include <tenon/ir/schedule.hpp>

namespace TENON_NAMESPACE::detail {

/// Hands out ranges of an arena that grows as needed, each from the smallest gap that fits.
class BestFit {
 public:
  constexpr Index size() const { return size_; }

  constexpr Index allocate(Index bytes) {
    int best = none;
    for (int i = 0; i < gaps_.size(); ++i) {
      const Index room = gaps_[i].end - gaps_[i].begin;
      if (room >= bytes && (best == none || room < gaps_[best].end - gaps_[best].begin)) best = i;
    }
    if (best == none) {
      for (int i = 0; i < gaps_.size(); ++i) {
        if (gaps_[i].end == size_) best = i;
      }
      if (best == none) best = gaps_.push({size_, size_});
      size_ = gaps_[best].end = gaps_[best].begin + bytes;
    }
    const Index offset = gaps_[best].begin;
    gaps_[best].begin += bytes;
    if (gaps_[best].begin == gaps_[best].end) remove(best);
    return offset;
  }

  constexpr void release(Index offset, Index bytes) {
    if (bytes == 0) return;
    Gap freed{offset, offset + bytes};
    for (int i = gaps_.size() - 1; i >= 0; --i) {
      const Gap gap = gaps_[i];
      if (gap.end == freed.begin) freed.begin = gap.begin;
      if (gap.begin == freed.end) freed.end = gap.end;
      if (gap.begin == freed.begin || gap.end == freed.end) remove(i);
    }
    gaps_.push(freed);
  }

 private:
  struct Gap {
    Index begin;
    Index end;
  };

  constexpr void remove(int i) {
    const Gap last = gaps_.pop();
    if (i < gaps_.size()) gaps_[i] = last;
  }

  Vector<Gap> gaps_;
  Index size_ = 0;
};

class MemoryPlanner {
 public:
  constexpr explicit MemoryPlanner(ScheduleDraft& schedule)
      : schedule_(schedule), lives_(schedule.buffers.size(), {none, none, false, false, false}) {
    for (const SizedType& type : schedule.types) {
      bytes_.push(round_up(type.largest_bytes(), memory_alignment));
    }
  }

  constexpr void run() {
    for (int step = 0; step < schedule_.steps.size(); ++step) {
      for (const StepOperand& operand : operands_of(step)) {
        if (operand.buffer == none) continue;
        Life& life = lives_[operand.buffer];
        if (life.first_step == none) life.first_step = step;
        life.last_step = step;
      }
    }
    for (const Loop& loop : schedule_.loops) {
      if (loop.limit == none || lives_[loop.limit].last_step >= loop.end_step) continue;
      lives_[loop.limit].last_step = loop.end_step - 1;
    }
    for (const Loop& loop : schedule_.loops) pin_across(loop);
    for (int id = 0; id < schedule_.buffers.size(); ++id) {
      if (schedule_.buffers[id].storage == Storage::literal) place(id, none);
    }
    for (int step = 0; step < schedule_.steps.size(); ++step) {
      for (const int id : pinned_) {
        if (lives_[id].first_step == step) place(id, none);
      }
      const auto operands = operands_of(step);
      for (const StepOperand& operand : operands) {
        if (operand.buffer == none || lives_[operand.buffer].placed) continue;
        if (schedule_.buffers[operand.buffer].in_arena()) {
          place(operand.buffer, donor(step, operand));
        }
      }
      if (schedule_.steps[step].leads_pair) continue;
      if (ends_pair(step)) release_dead(step - 1);
      release_dead(step);
    }
    schedule_.limits.arena_bytes = arena_.size();
  }

 private:
  struct Life {
    int first_step;
    int last_step;
    bool pinned;  // it lives across the edge of a loop, so it shares memory with nothing in there
    bool placed;
    bool holds_memory;
  };

  constexpr ListView<StepOperand> operands_of(int step) const {
    return schedule_.operands_of(schedule_.steps[step]);
  }

  /// A buffer that is used both inside a loop and outside it lives through every trip.
  constexpr void pin_across(const Loop& loop) {
    for (int id = 0; id < lives_.size(); ++id) {
      const Storage storage = schedule_.buffers[id].storage;
      if (storage != Storage::temporary && storage != Storage::output) continue;
      Life& life = lives_[id];
      const bool starts_inside =
          life.first_step >= loop.first_step && life.first_step < loop.end_step;
      const bool ends_inside = storage == Storage::temporary && life.last_step >= loop.first_step &&
                               life.last_step < loop.end_step;
      if (starts_inside == ends_inside) continue;
      if (starts_inside) life.first_step = loop.first_step;
      if (ends_inside) life.last_step = loop.end_step - 1;
      if (!life.pinned) pinned_.push(id);
      life.pinned = true;
    }
  }

  constexpr Index bytes(int buffer) const { return bytes_[schedule_.buffers[buffer].type]; }

  constexpr bool dies(int buffer, int step) const {
    return buffer != none && lives_[buffer].last_step == step && lives_[buffer].holds_memory &&
           schedule_.buffers[buffer].storage == Storage::temporary;
  }

  constexpr void place(int buffer, int donor) {
    schedule_.buffers[buffer].offset =
        donor == none ? arena_.allocate(bytes(buffer)) : schedule_.buffers[donor].offset;
    lives_[buffer].placed = lives_[buffer].holds_memory = true;
    if (donor != none) lives_[donor].holds_memory = false;
  }

  constexpr void release(int buffer) {
    lives_[buffer].holds_memory = false;
    arena_.release(schedule_.buffers[buffer].offset, bytes(buffer));
  }

  constexpr void release_dead(int step) {
    for (const StepOperand& operand : operands_of(step)) {
      if (dies(operand.buffer, step)) release(operand.buffer);
    }
    for (const int id : pinned_) {
      if (dies(id, step)) release(id);
    }
  }

  constexpr bool ends_pair(int step) const {
    return step > 0 && schedule_.steps[step - 1].leads_pair;
  }

  /// A buffer that `result` can be written over: one that this step reads for the last time, and
  /// only ever at the element it is about to write.
  constexpr int donor(int step, const StepOperand& result) const {
    if (!result.whole) return none;
    const Kernel& kernel = schedule_.kernels[schedule_.steps[step].kernel];
    const bool is_product = kernel.has_product() && &result == operands_of(step).begin() + 2;
    if (kernel.stages != 0 || is_product) return none;
    const Index width = bytes_of(schedule_.type(result.buffer).element);
    for (const StepOperand& candidate : operands_of(step)) {
      if (!dies(candidate.buffer, step) || lives_[candidate.buffer].pinned ||
          bytes(candidate.buffer) != bytes(result.buffer) ||
          bytes_of(schedule_.type(candidate.buffer).element) != width) {
        continue;
      }
      bool aligned = true;
      for (int user = ends_pair(step) ? step - 1 : step; user <= step; ++user) {
        for (const StepOperand& use : operands_of(user)) {
          aligned = aligned && (use.buffer != candidate.buffer || use.whole);
        }
      }
      if (aligned) return candidate.buffer;
    }
    return none;
  }

  ScheduleDraft& schedule_;
  Vector<Life> lives_;
  Vector<int> pinned_;
  Vector<Index> bytes_;  // of each type
  BestFit arena_;
};

/// Gives each literal, output and temporary its place in one arena, sized for the bounds.
constexpr void plan_memory(ScheduleDraft& schedule) { MemoryPlanner(schedule).run(); }

}  // namespace TENON_NAMESPACE::detail
