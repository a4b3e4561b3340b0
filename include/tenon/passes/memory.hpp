#pragma once

#include <tenon/passes/schedule.hpp>

namespace tenon::detail {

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
  constexpr explicit MemoryPlanner(Schedule& schedule)
      : schedule_(schedule), lives_(schedule.buffers.size(), {none, false, false}) {
    for (const TensorInfo& type : schedule.types) {
      bytes_.push(round_up(type.largest_bytes(), memory_alignment));
    }
  }

  constexpr void run() {
    for (int step = 0; step < schedule_.steps.size(); ++step) {
      for (const StepOperand& operand : operands_of(step)) {
        if (operand.buffer != none) lives_[operand.buffer].last_step = step;
      }
    }
    for (int id = 0; id < schedule_.buffers.size(); ++id) {
      if (schedule_.buffers[id].storage == Storage::literal) place(id, none);
    }
    for (int step = 0; step < schedule_.steps.size(); ++step) {
      const auto operands = operands_of(step);
      for (const StepOperand& operand : operands) {
        if (operand.buffer == none || lives_[operand.buffer].placed) continue;
        if (schedule_.buffers[operand.buffer].in_arena()) {
          place(operand.buffer, donor(step, operand));
        }
      }
      for (const StepOperand& operand : operands) {
        if (!dies(operand.buffer, step)) continue;
        lives_[operand.buffer].holds_memory = false;
        arena_.release(schedule_.buffers[operand.buffer].offset, bytes(operand.buffer));
      }
    }
    schedule_.limits.arena_bytes = arena_.size();
  }

 private:
  struct Life {
    int last_step;
    bool placed;
    bool holds_memory;
  };

  struct Operands {
    const StepOperand* first;
    int count;
    constexpr const StepOperand* begin() const { return first; }
    constexpr const StepOperand* end() const { return first + count; }
  };

  constexpr Operands operands_of(int step) const {
    const Step& entry = schedule_.steps[step];
    return {schedule_.operands.begin() + entry.first_operand,
            schedule_.kernels[entry.kernel].operand_count};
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

  /// A buffer that `result` can be written over: one that this step reads for the last time, and
  /// only ever at the element it is about to write.
  constexpr int donor(int step, const StepOperand& result) const {
    const Kernel& kernel = schedule_.kernels[schedule_.steps[step].kernel];
    const bool is_product = kernel.has_product && &result == operands_of(step).first + 2;
    if (!result.whole || kernel.stages != 0 || is_product) return none;
    const Index width = bytes_of(schedule_.type(result.buffer).element);
    for (const StepOperand& candidate : operands_of(step)) {
      if (!dies(candidate.buffer, step) ||
          bytes_of(schedule_.type(candidate.buffer).element) != width)
        continue;
      bool aligned = true;
      for (const StepOperand& use : operands_of(step)) {
        aligned = aligned && (use.buffer != candidate.buffer || use.whole);
      }
      if (aligned) return candidate.buffer;
    }
    return none;
  }

  Schedule& schedule_;
  Vector<Life> lives_;
  Vector<Index> bytes_;  // of each type
  BestFit arena_;
};

/// Gives each literal, output and temporary its place in one arena, sized for the bound.
constexpr void plan_memory(Schedule& schedule) { MemoryPlanner(schedule).run(); }

}  // namespace tenon::detail
