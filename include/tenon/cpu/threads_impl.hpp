#pragma once

#include <algorithm>
#include <cstddef>
#include <new>

#include <tenon/cpu/fork.hpp>
#include <tenon/cpu/loop/sharing.hpp>
#include <tenon/cpu/resources.hpp>

// Starts a plan's threads, gives each its scratch, and shares kernels among them.
namespace TENON_NAMESPACE::detail::cpu {

TENON_NOINLINE TENON_IMPL void run_parts(const Team& team, int parts, void (*run)(const void*, int),
                                         const void* context) {
  if (ForkWatch::has_lost_workers()) {
    for (int part = 0; part < parts; ++part) run(context, part);
    return;
  }
  const FloatMode mode = FloatMode::current();
  // A worker that OpenMP starts now inherits this thread's mode, and keeps it for life.
  const ScopedFloatMode inherited(team.flushes_denormals ? mode.flushing(false) : mode);
#ifdef _OPENMP
  // Always the whole team, since libgomp allocates when a team's size changes.
#pragma omp parallel for schedule(static, 1) num_threads(team.size)
#endif
  for (int part = 0; part < parts; ++part) {
    const ScopedFloatMode own(mode);
    run(context, part);
  }
}

/// The bytes of an operand of a step of which each thread needs its own copy.
TENON_SETUP inline Index private_bytes(const Schedule& schedule, const Kernel& kernel, int operand,
                                       const StepOperand& place) {
  if (!place.written || !is_spill_row(kernel, schedule.layouts[kernel.first_layout + operand])) {
    return 0;
  }
  return round_up(schedule.type(place.buffer).largest_bytes(), memory_alignment);
}

/// The scratch that share_loops needs for each thread.
TENON_SETUP inline Index spill_scratch_bytes(const Schedule& schedule) {
  Index most = 0;
  for (const Step& step : schedule.steps) {
    Index bytes = 0;
    for (int i = 0; step.has_kernel() && i < step.operand_count; ++i) {
      bytes +=
          private_bytes(schedule, schedule.kernels[step.kernel], i, schedule.operands_of(step)[i]);
    }
    most = (std::max)(most, bytes);
  }
  return most;
}

/// Calls `body` with a launch whose spill rows are in the thread's scratch.
TENON_SETUP void with_own_spill_rows(const Launch& launch, const auto& body) {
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

TENON_SETUP TENON_IMPL void share_loops(const Launch& launch, BodyRunner body, void* state) {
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

TENON_SETUP TENON_IMPL KernelResources::KernelResources(const Schedule& schedule,
                                                        const TeamOptions& options,
                                                        Index scratch_bytes,
                                                        ListView<Derivation> derivations,
                                                        pmr::memory_resource& resource)
    : derivations_(derivations) {
  constexpr int most_threads = 1024;
  const int threads = options.threads;
  if (threads < 1 || threads > most_threads) {
    fail<DataError>(
        concatenate("Cpu: threads must be from 1 to ", most_threads, ", not ", threads));
  }
  if (threads > 1) scratch_bytes = std::max(scratch_bytes, spill_scratch_bytes(schedule));
  scratch_bytes = round_up(scratch_bytes, memory_alignment);
  scratch_ = Allocation(threads * scratch_bytes, resource);
  team_ = {threads, options.flush_denormals, scratch_.data(), scratch_bytes};
  // OpenMP starts its threads now, and not in the first call.
  if (threads > 1) run_parts(team_, 0, nullptr, nullptr);
}

TENON_SETUP TENON_IMPL void KernelResources::attach(
    const Schedule& schedule, ListView<std::shared_ptr<Variable>> variables) const {
  const auto reserve_tracks = [&] {
    for (const Step& step : schedule.steps) {
      if (!step.has_kernel()) continue;
      const Kernel& kernel = schedule.kernels[step.kernel];
      if (!kernel.is_direct || schedule.convolutions[kernel.convolution].sliding.padding[1] == 0)
        continue;
      variables[schedule.operands_of(step)[Kernel::history_operand].buffer]->reserve_track();
    }
  };
  try_catch<std::bad_alloc>(reserve_tracks, [](const std::bad_alloc& /*no_room*/) {});
  reserve_copies(schedule, variables);
}

TENON_SETUP TENON_IMPL void KernelResources::reserve_copies(
    const Schedule& schedule, ListView<std::shared_ptr<Variable>> variables) const {
  // Packed matrices take twice the room. They gain little where no processor's cache could hold
  // them, or in a decoder, most of whose calls are for one token and read the originals.
  const Index most_copied = Index{schedule.limits.has_cache ? 4 : 256} << 20;
  Index weight_bytes = 0;
  for (const auto& variable : variables) {
    if (variable && variable->role != Role::state) weight_bytes += variable->bytes;
  }
  DerivedRoom room(weight_bytes);
  const auto reserve = [&] {
    for (const Step& step : schedule.steps) {
      if (!step.has_kernel()) continue;
      const Kernel& kernel = schedule.kernels[step.kernel];
      const Derivation& derivation = derivations_[step.kernel];
      const StepOperand* operands = &schedule.operands[step.first_operand];
      if (derivation.factor == none) continue;
      // Packing at each call would take longer than the product of a single row.
      const bool can_do_without = kernel.is_matmul() && !kernel.extents[kernel.rank - 2].is(1);
      if (can_do_without && weight_bytes > most_copied) continue;
      variables[operands[derivation.factor].buffer]->reserve_derived(derivation.form_at(operands),
                                                                     derivation.bytes, room);
    }
  };
  try_catch<std::bad_alloc>(reserve, [](const std::bad_alloc& /*no_room*/) {});
}

}  // namespace TENON_NAMESPACE::detail::cpu
