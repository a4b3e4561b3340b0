#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include <tenon/cpu/typed/kernel.hpp>
#include <tenon/expr/program.hpp>
#include <tenon/plan/fast_call.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The buffers that a loop uses, and which of them it keeps on its own stack. A compiler then sees
/// that nothing else can touch those, and holds in registers what fits there.
template <std::size_t Buffers>
struct LoopBuffers {
  int used[Buffers]{};
  int used_count = 0;
  int local[Buffers]{};
  int local_count = 0;
  bool is_carry[Buffers]{};  // by buffer: its value comes in and goes out

  constexpr LoopBuffers(const auto& schedule, const Loop& loop) {
    constexpr Index largest = 2048;
    Index room = 8 * largest;
    bool is_inside[Buffers]{};
    bool is_written[Buffers]{};
    bool moves[Buffers]{};
    for (int at = 0; at < schedule.loops.size(); ++at) {
      const Loop& other = schedule.loops[at];
      const bool is_within = other.first_step >= loop.first_step && other.end_step <= loop.end_step;
      if (other.limit != none) (is_within ? is_inside : is_carry)[other.limit] = true;
    }
    for (int at = 0; at < schedule.steps.size(); ++at) {
      const Step& step = schedule.steps[at];
      const bool is_within = at >= loop.first_step && at < loop.end_step;
      for (int i = 0; i < step.operand_count; ++i) {
        const StepOperand& operand = schedule.operands[step.first_operand + i];
        if (operand.buffer == none) continue;
        (is_within ? is_inside : is_carry)[operand.buffer] = true;
        is_written[operand.buffer] |= is_within && operand.written;
        moves[operand.buffer] |= is_within && operand.advance != none;
      }
    }
    for (int id = 0; id < schedule.buffers.size(); ++id) {
      if (is_inside[id]) used[used_count++] = id;
      const Index bytes = schedule.type(id).largest_bytes();
      if (is_written[id] && !moves[id] && schedule.buffers[id].storage == Storage::temporary &&
          bytes > 0 && bytes <= largest && bytes <= room) {
        room -= bytes;
        local[local_count++] = id;
      }
    }
  }
};

/// Calls the steps of a typed program by name, with each loop as a function whose brief kernels are
/// inlined. `Runner` gives a step's Launch and runs its host calls, and `Code` runs kernels.
template <class Program, class Arch, class Runner,
          template <class, int, class> class Code = KernelOf>
class CompiledSteps {
  static constexpr const auto& schedule = Program::staged;

 public:
  TENON_INLINE static void run(Runner& runner, const Frame& frame) {
    run_steps<0, schedule.steps.size(), 0, false>(runner, frame, {});
  }

 private:
  /// Of each open loop.
  using Positions = std::array<Index, std::size_t(schedule.loops.size())>;

  /// The first loop from `loop` on that has steps in [first, end), or `none`.
  static constexpr int next_loop(int first, int end, int loop) {
    for (; loop < schedule.loops.size(); ++loop) {
      const Loop& own = schedule.loops[loop];
      if (own.first_step >= first && own.first_step < end && own.end_step > own.first_step)
        return loop;
    }
    return none;
  }

  template <int First, int End, int FirstLoop, bool IsInLoop>
  TENON_INLINE static void run_steps(Runner& runner, const Frame& frame,
                                     const Positions& positions) {
    constexpr int loop = next_loop(First, End, FirstLoop);
    constexpr int stop = loop == none ? End : schedule.loops[loop].first_step;
    [&]<int... I>(std::integer_sequence<int, I...>) TENON_INLINE_LAMBDA {
      (run_step<First + I, IsInLoop>(runner, frame, positions), ...);
    }(std::make_integer_sequence<int, stop - First>{});
    if constexpr (loop != none) {
      run_loop<loop>(runner, frame, positions);
      run_steps<schedule.loops[loop].end_step, End, loop + 1, IsInLoop>(runner, frame, positions);
    }
  }

  template <int At, bool IsInLoop>
  TENON_INLINE static void run_step(Runner& runner, const Frame& frame,
                                    [[maybe_unused]] const Positions& positions) {
    constexpr Step step = schedule.steps[At];
    if constexpr (!step.has_kernel()) {
      runner.template call_host<At>(frame);
    } else if constexpr (step.leads_pair || (At > 0 && schedule.steps[At - 1].leads_pair)) {
      if constexpr (step.leads_pair) runner.launch_pair(frame, At);
    } else if constexpr (IsInLoop) {
      const auto operands = [&]<int... I>(std::integer_sequence<int, I...>) TENON_INLINE_LAMBDA {
        return std::array{moved<step.first_operand + I>(frame.n, positions)...};
      }(std::make_integer_sequence<int, step.operand_count>{});
      launch<step.kernel, true>(runner.launch_of(frame, step, operands.data()));
    } else {
      constexpr const auto& operands = Program::template trimmed<&StagedSchedule::operands>;
      launch<step.kernel, FastCall<Program>::is_possible>(
          runner.launch_of(frame, step, operands.items + step.first_operand));
    }
  }

  template <int K, bool MayInline>
  TENON_INLINE static void launch(const Launch& launch) {
    if constexpr (MayInline && is_brief(schedule.kernels[K])) {
      Code<Program, K, Arch>::launch_inline(launch);
    } else {
      Code<Program, K, Arch>::launch(launch);
    }
  }

  template <int Operand>
  TENON_INLINE static StepOperand moved(Sizes n, const Positions& positions) {
    constexpr StepOperand own = schedule.operands[Operand];
    return {own.buffer, own.whole, own.written, none,
            own.offset + advance<own.advance>(n, positions)};
  }

  template <int At>
  TENON_INLINE static Index advance([[maybe_unused]] Sizes n,
                                    [[maybe_unused]] const Positions& positions) {
    if constexpr (At == none) {
      return 0;
    } else {
      constexpr Advance own = schedule.advances[At];
      return std::get<own.loop>(positions) * own.stride.at(n) + advance<own.next>(n, positions);
    }
  }

  template <int L>
  static constexpr LoopBuffers<std::size_t(schedule.buffers.size())> buffers{schedule,
                                                                             schedule.loops[L]};

  /// Each is an object of its own, so that one which must be in memory does not pin the others.
  template <int Id>
  struct Local {
    static constexpr auto size = std::size_t(schedule.type(Id).largest_bytes());

    TENON_INLINE Local() {}  // NOLINT(*-member-init, modernize-use-equals-default): no zeroing

    alignas(Arch::alignment()) std::byte bytes[size];
  };

  template <int L>
  TENON_FLATTEN TENON_NOINLINE static void run_loop(Runner& runner, const Frame& frame,
                                                    Positions positions) {
    [&]<int... I, int... J>(std::integer_sequence<int, I...>, std::integer_sequence<int, J...>)
        TENON_INLINE_LAMBDA {
          run_trips<L, buffers<L>.used[I]...>(runner, frame, positions,
                                              Local<buffers<L>.local[J]>()...);
        }(std::make_integer_sequence<int, buffers<L>.used_count>{},
          std::make_integer_sequence<int, buffers<L>.local_count>{});
  }

  template <int L, int... Used, int... Id>
  TENON_INLINE_LATE static void run_trips(Runner& runner, const Frame& outer, Positions& positions,
                                          Local<Id>&&... locals) {
    constexpr Loop loop = schedule.loops[L];
    void* addresses[std::size_t(schedule.buffers.size())];
    ((addresses[Used] = outer.addresses[Used]), ...);
    ((addresses[Id] = locals.bytes), ...);
    (copy_carry<L, Id>(outer.addresses, addresses), ...);
    const Frame frame{outer.schedule, addresses, outer.n, outer.variables, outer.epoch};
    const Index trips = loop.trips.at(frame.n);
    for (Index i = 0; i < trips; ++i) {
      std::get<L>(positions) = loop.reversed ? trips - 1 - i : i;
      if constexpr (loop.limit != none) {
        const bool is_skipped = std::get<L>(positions) >= limit_of(loop, addresses);
        if (is_skipped && !loop.reversed) break;
        if (is_skipped) continue;
      }
      run_steps<loop.first_step, loop.end_step, L + 1, true>(runner, frame, positions);
    }
    (copy_carry<L, Id>(addresses, outer.addresses), ...);
  }

  template <int L, int Id>
  TENON_INLINE static void copy_carry([[maybe_unused]] void* const* from,
                                      [[maybe_unused]] void* const* to) {
    if constexpr (buffers<L>.is_carry[Id]) std::memcpy(to[Id], from[Id], Local<Id>::size);
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
