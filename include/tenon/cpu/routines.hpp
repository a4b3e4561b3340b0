#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <utility>

#include <tenon/core/pmr.hpp>
#include <tenon/core/vector.hpp>
#include <tenon/cpu/loop/nest.hpp>
#include <tenon/cpu/routines/attention.hpp>
#include <tenon/cpu/routines/call.hpp>
#include <tenon/cpu/routines/fourier.hpp>
#include <tenon/cpu/routines/linalg.hpp>
#include <tenon/cpu/routines/narrow.hpp>
#include <tenon/cpu/routines/order.hpp>
#include <tenon/cpu/routines/sample.hpp>
#include <tenon/cpu/routines/scalars.hpp>
#include <tenon/plan/launches.hpp>
#include <tenon/workspace/allocation.hpp>

// Runs the steps that are host calls: users' host kernels, and Tenon's own routines.
namespace TENON_NAMESPACE::detail::cpu {

/// The ops that have a RoutineCode.
using RoutineOps = ops::Joined<ops::FactorizationRoutines, ops::FourierRoutines, ops::OrderRoutines,
                               ops::StftRoutines, ops::QuantizedRoutines,
                               ops::OpList<ops::Attend, ops::AttendBack, ops::ScalarProgram>>;

/// Whether a program may have host calls. One that has none compiles nothing for them. Only
/// function bodies may ask, as TypedPlan explains.
template <class Program>
concept MayCallHost =
    std::same_as<Program, RunTimeProgram> || (Program::staged.host_calls.size() > 0);

/// For each host call of a typed program, the first with its op, types and settings. The layers of
/// a model then share their code.
template <class Program>
inline constexpr auto first_like = [] {
  constexpr const auto& calls = Program::staged.host_calls;
  std::array<int, std::size_t(calls.size())> firsts{};
  for (int at = 0; int& first : firsts) {
    while (!calls[first].is_like(calls[at])) ++first;
    ++at;
  }
  return firsts;
}();

/// The host calls of a plan, with the scratch that they share and the tables that each has. A typed
/// program has the code of only those routines that it uses.
template <class Program, class Arch>
class HostCalls {
 public:
  /// A routine may share its work among the threads of `team`, but not use their scratch.
  HostCalls([[maybe_unused]] const Schedule& schedule,
            [[maybe_unused]] pmr::memory_resource& resource, const Team& team = {})
      : team_(team) {
    if constexpr (MayCallHost<Program>) prepare(schedule, resource);
  }

  /// `addresses` has, for each buffer that the step uses, its place in the host's memory.
  void run(const Schedule& schedule, const Step& step, void* const* addresses, Sizes n) const;

  /// The same for step `At` of a typed program.
  template <int At>
  TENON_INLINE void run(const Schedule& schedule, void* const* addresses, Sizes n) const {
    constexpr Step step = Program::staged.steps[At];
    if constexpr (Program::staged.host_calls[step.host].op->is_routine) {
      RoutineFrame frame = frame_of(schedule, step.host, n);
      repeat(Fixed<step.operand_count>{}, [&](auto i) TENON_INLINE_LAMBDA {
        constexpr int buffer =
            Program::staged.operands[Program::staged.steps[At].first_operand + decltype(i)::value]
                .buffer;
        frame.operands[i] = addresses[buffer];
      });
      CodeOf<step.host>::run(RoutineCall<Program, first_like<Program>[step.host]>(frame));
    } else {
      call_host(schedule, schedule.steps[At], addresses, n);
    }
  }

 private:
  /// Allocates the scratch, and fills the tables.
  void prepare(const Schedule& schedule, pmr::memory_resource& resource);

  template <int At, class Typed = Program>
  using CodeOf = RoutineCode<RoutineOps::Find<Typed::staged.host_calls[At].op->id>, Arch>;

  TENON_INLINE RoutineFrame frame_of(const Schedule& schedule, int at, Sizes n) const {
    return {schedule,       schedule.host_calls[at],      team_,
            memory_.data(), memory_.data() + tables_[at], n,
            thread_bytes_};
  }

  /// Calls `visitor` with the RoutineCode and the RoutineCall of host call `at`, if it is a
  /// routine.
  static void visit([[maybe_unused]] int at, const RoutineFrame& frame, const auto& visitor) {
    if constexpr (std::same_as<Program, RunTimeProgram>) {
      RoutineOps::visit(frame.call.op->id, [&]<class Op>(Op /*op*/) {
        visitor(RoutineCode<Op, Arch>{}, RoutineCall<Program>(frame));
      });
    } else {
      repeat(Fixed<Program::staged.host_calls.size()>{}, [&]<int At>(Fixed<At> /*each*/) {
        if constexpr (Program::staged.host_calls[At].op->is_routine &&
                      first_like<Program>[At] == At) {
          if (first_like<Program>[std::size_t(at)] == At)
            visitor(CodeOf<At>{}, RoutineCall<Program, At>(frame));
        }
      });
    }
  }

  Team team_;
  Index thread_bytes_ = 0;
  Vector<Index> tables_;  // where each call's starts in memory_, after the scratch
  Allocation memory_;
};

// These are not inline, so that `extern template` can leave them to the compiled library.

template <class Program, class Arch>
void HostCalls<Program, Arch>::prepare(const Schedule& schedule, pmr::memory_resource& resource) {
  Index scratch = 0;
  Index tables = 0;
  for (int at = 0; at < schedule.host_calls.size(); ++at) {
    tables_.push(tables);
    visit(at, {schedule, schedule.host_calls[at], team_}, [&](auto code, const auto& call) {
      if constexpr (requires { code.scratch_bytes(call); }) {
        scratch = std::max(scratch, round_up(code.scratch_bytes(call), memory_alignment));
      }
      if constexpr (requires { code.thread_bytes(call); }) {
        thread_bytes_ =
            std::max(thread_bytes_, round_up(code.thread_bytes(call), memory_alignment));
        scratch = std::max(scratch, team_.size * thread_bytes_);
      }
      if constexpr (requires { code.table_bytes(call); }) {
        tables += round_up(code.table_bytes(call), memory_alignment);
      }
    });
  }
  if (scratch + tables == 0) return;
  memory_ = allocate_for([] { return "the plan's routines"; }, scratch + tables, resource);
  for (int at = 0; at < schedule.host_calls.size(); ++at) {
    tables_[at] += scratch;
    visit(at, frame_of(schedule, at, {}), [](auto code, const auto& call) {
      if constexpr (requires { code.table_bytes(call); }) code.fill_table(call);
    });
  }
}

template <class Program, class Arch>
void HostCalls<Program, Arch>::run(const Schedule& schedule, const Step& step,
                                   void* const* addresses, Sizes n) const {
  RoutineFrame frame = frame_of(schedule, step.host, n);
  if (!frame.call.op->is_routine) {
    call_host(schedule, step, addresses, n);
    return;
  }
  for (int i = 0; i < step.operand_count; ++i) {
    frame.operands[i] = addresses[schedule.operands_of(step)[i].buffer];
  }
  visit(step.host, frame, [](auto code, const auto& call) { code.run(call); });
}

}  // namespace TENON_NAMESPACE::detail::cpu
