#pragma once

#include <algorithm>
#include <cstddef>

#include <tenon/ir/schedule.hpp>
#include <tenon/passes/schedule/fuse.hpp>

// How every device walks a schedule.
namespace TENON_NAMESPACE::detail {

template <class Visitor>
class LaunchWalker {
 public:
  // NOLINTNEXTLINE(*-member-init): moved_ is filled before each use
  LaunchWalker(const Schedule& schedule, Sizes n, Visitor& visit, void* const* addresses)
      : schedule_(schedule), n_(n), visit_(visit), addresses_(addresses) {}

  void walk() { walk(0, schedule_.steps.size(), 0, nullptr); }

 private:
  /// An open loop, and through `outer` those around it.
  struct Trip {
    int loop;
    Index position;
    const Trip* outer;
  };

  /// Runs the steps from `step` to `end`. No loop before `loop` opens among them.
  void walk(int step, int end, int loop, const Trip* open) {
    const auto& loops = schedule_.loops;
    while (step < end) {
      while (loop < loops.size() && loops[loop].first_step < step) ++loop;
      if (loop == loops.size() || loops[loop].first_step > step) {
        visit_(step, operands_of(schedule_.steps[step], open));
        ++step;
        continue;
      }
      const Index trips = loops[loop].trips.at(n_);
      for (Index i = 0; i < trips; ++i) {
        const Trip trip{loop, loops[loop].reversed ? trips - 1 - i : i, open};
        if (loops[loop].limit != none && trip.position >= limit_of(loops[loop], addresses_)) {
          if (loops[loop].reversed) continue;
          break;
        }
        walk(step, loops[loop].end_step, loop + 1, &trip);
      }
      step = loops[loop++].end_step;
    }
  }

  const StepOperand* operands_of(const Step& step, const Trip* open) {
    const StepOperand* operands = schedule_.operands.begin() + step.first_operand;
    if (open == nullptr) return operands;
    for (int i = 0; i < step.operand_count; ++i) {
      moved_[i] = operands[i];
      for (int at = operands[i].advance; at != none; at = schedule_.advances[at].next) {
        const Advance& advance = schedule_.advances[at];
        for (const Trip* trip = open; trip != nullptr; trip = trip->outer) {
          if (trip->loop == advance.loop)
            moved_[i].offset += trip->position * advance.stride.at(n_);
        }
      }
    }
    return moved_;
  }

  const Schedule& schedule_;
  Sizes n_;
  Visitor& visit_;
  void* const* addresses_;
  StepOperand moved_[most_operands];
};

/// Calls `visit(step, operands)` for each launch of a call in order, with loops unrolled. `step`
/// is a number in Schedule::steps. `operands` points at that step's StepOperands, with the offsets
/// of this trip, and is good until `visit` returns. Loops that have a limit need the `addresses` of
/// the buffers. Allocates nothing.
template <class Visitor>
void for_each_launch(const Schedule& schedule, Sizes n, Visitor visit,
                     void* const* addresses = nullptr) {
  LaunchWalker<Visitor>(schedule, n, visit, addresses).walk();
}

/// Runs a user's host kernel. `addresses` has, for each buffer of the schedule that the step
/// uses, its place in the host's memory.
TENON_NOINLINE inline void call_host(const Schedule& schedule, const Step& step,
                                     void* const* addresses, Sizes n) {
  const HostCall& call = schedule.host_calls[step.host];
  HostOperand operands[most_host_operands]{};
  for (int i = 0; i < step.operand_count; ++i) {
    operands[i] = {addresses[schedule.operands_of(step)[i].buffer],
                   &schedule.types[call.types[i]].shape};
  }
  // What the kernel leaves unwritten would otherwise hold some earlier value of the arena.
  const SizedType& result = schedule.types[call.types[step.operand_count - 1]];
  std::fill_n(static_cast<std::byte*>(operands[step.operand_count - 1].address),
              result.shape.volume_at(n) * bytes_of(result.element), std::byte{});
  call.op->run(operands, n);
}

}  // namespace TENON_NAMESPACE::detail
