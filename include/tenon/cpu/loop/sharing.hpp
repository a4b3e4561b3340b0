#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include <tenon/cpu/threads.hpp>
#include <tenon/ops/registry.hpp>
#include <tenon/passes/schedule/fuse.hpp>

// Shares a loop kernel among threads by cutting one of its kept axes. Each result is then computed
// by one thread in the usual order, so the bits do not depend on how many there are.
namespace tenon::detail::cpu {

/// The vector axis is cut at multiples of this: whole cache lines, and whole groups of packs.
inline constexpr Index share_of_vector_axis = 64;

/// Whether the order of positions shows in what a line does.
constexpr bool is_ordered(const Instruction& line) {
  return line.action == Action::check || line.action >= Action::add_at;
}

/// Whether a section runs at every position of a kernel's loops.
constexpr bool repeats_most(const Kernel& kernel, int section) {
  return kernel.stages == 0 ? section != 0 : is_inner(section);
}

/// About how many multiply-adds take as long as one position, or 0 if one thread must run them all.
constexpr Index cost_of(const Kernel& kernel, std::span<const Instruction> body) {
  constexpr Index slow_op = 12;
  Index cost = 0;
  for (const Instruction& line : body) {
    if (is_ordered(line)) return 0;
    if (!repeats_most(kernel, line.section)) continue;
    cost +=
        line.action == Action::compute && ops::cost_of_op(line.bits) != Cost::quick ? slow_op : 1;
  }
  return cost;
}

/// Whether a written operand is the one row that carries a value between stages for all rows.
constexpr bool is_spill_row(const Kernel& kernel, const Layout& layout) {
  return kernel.vectorises_reduced && kernel.kept > 0 && layout.strides[kernel.kept - 1].is(0) &&
         layout.strides[kernel.rank - 1].is(1);
}

/// The bytes of an operand of a step of which each thread needs its own copy.
inline Index private_bytes(const Schedule& schedule, const Kernel& kernel, int operand,
                           const StepOperand& place) {
  if (!place.written || !is_spill_row(kernel, schedule.layouts[kernel.first_layout + operand])) {
    return 0;
  }
  return round_up(schedule.type(place.buffer).largest_bytes(), memory_alignment);
}

/// The scratch that share_loops needs for each thread.
inline Index spill_scratch_bytes(const Schedule& schedule) {
  Index most = 0;
  for (const Step& step : schedule.steps) {
    Index bytes = 0;
    for (int i = 0; step.has_kernel() && i < step.operand_count; ++i) {
      bytes += private_bytes(schedule, schedule.kernels[step.kernel], i,
                             schedule.operands[step.first_operand + i]);
    }
    most = (std::max)(most, bytes);
  }
  return most;
}

/// Calls `body` with a launch whose spill rows are in the thread's scratch.
void with_own_spill_rows(const Launch& launch, const auto& body) {
  void* addresses[most_operands];
  StepOperand operands[most_operands];
  auto* spare = static_cast<std::byte*>(launch.scratch);
  for (int i = 0; i < launch.kernel.operand_count; ++i) {
    operands[i] = launch.operands[i];
    if (operands[i].buffer == none) continue;
    const Index bytes = private_bytes(launch.frame.schedule, launch.kernel, i, operands[i]);
    addresses[i] = bytes > 0 ? spare : launch.frame.addresses[operands[i].buffer];
    operands[i].buffer = i;
    spare += bytes;
  }
  Frame frame = launch.frame;
  frame.addresses = addresses;
  body(Launch{frame, launch.kernel, operands, launch.derivation, launch.team, launch.scratch,
              launch.threads, launch.thread});
}

/// Runs `body` on boxes that together are all of a kernel's loops.
TENON_NOINLINE inline void share_loops(const Launch& launch, BodyRunner body, void* state) {
  const Kernel& kernel = launch.kernel;
  Box whole{};
  Index volume = 1;
  for (int axis = 0; axis < kernel.rank; ++axis) {
    volume *= whole.end[axis] = kernel.extents[axis].at(launch.frame.n);
  }
  if (launch.threads == 1) {
    body(state, launch, whole);
    return;
  }

  // The outermost axis that shares out about evenly, or else the one with the most shares.
  int cut = 0;
  Index step = 1;
  Index shares = 1;
  for (int axis = 0; axis < kernel.kept && shares < Index{4} * launch.threads; ++axis) {
    const Index unit = axis == kernel.vector_axis() ? share_of_vector_axis : 1;
    if (const Index count = round_up(whole.end[axis], unit) / unit; count > shares) {
      cut = axis;
      step = unit;
      shares = count;
    }
  }
  // Threads that each take a part of every row read memory in short runs, and so gain less.
  const bool cuts_rows = kernel.rank > 1 && cut == kernel.vector_axis();
  const Index work =
      volume * cost_of(kernel, launch.frame.schedule.body(kernel)) / (cuts_rows ? 2 : 1);
  share_out(launch, shares, work, [&](const Launch& own, Interval run) {
    Box box = whole;
    box.begin[cut] = run.begin * step;
    if (run.end < shares) box.end[cut] = run.end * step;
    if (own.thread == 0) {
      body(state, own, box);
    } else {
      with_own_spill_rows(own, [&](const Launch& apart) { body(state, apart, box); });
    }
  });
}

}  // namespace tenon::detail::cpu
