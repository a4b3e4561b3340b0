#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <memory_resource>
#include <new>
#include <span>
#include <vector>

#include <tenon/cpu/threads.hpp>
#include <tenon/cpu/typed/kernel.hpp>
#include <tenon/expr/program.hpp>
#include <tenon/plan/launches.hpp>

namespace tenon::detail::cpu {

inline constexpr int most_threads = 1024;

template <class Arch, bool MayConvolve = true>
constexpr Index scratch_bytes(const auto& schedule) {
  Index bytes = matmul_scratch_bytes<Arch>(schedule);
  if constexpr (MayConvolve) bytes = std::max(bytes, convolution_scratch_bytes<Arch>(schedule));
  return bytes;
}

/// A typed program that has no convolution is spared the code that plans one.
template <class Program>
inline constexpr bool may_convolve =
    !requires { requires Program::staged.convolutions.size() == 0; };

/// What a plan's kernels use besides their operands.
template <class Arch, bool MayConvolve>
class KernelResources {
 public:
  TENON_NOINLINE KernelResources(const Schedule& schedule, int threads, bool flush_denormals,
                                 std::pmr::memory_resource& resource)
      : team_{checked(threads), flush_denormals, nullptr,
              round_up(std::max(scratch_bytes<Arch, MayConvolve>(schedule),
                                threads > 1 ? spill_scratch_bytes(schedule) : 0),
                       memory_alignment)},
        scratch_(threads * team_.scratch_bytes, resource) {
    team_.scratch = scratch_.data();
    for (const Kernel& kernel : schedule.kernels) {
      derivations_.push_back(derive(schedule, kernel));
    }
    // OpenMP starts its threads now, and not in the first call.
    if (threads > 1) run_parts(team_, 0, nullptr, nullptr);
  }

  /// Makes room for derived weights. Where there is none, kernels do without.
  TENON_NOINLINE void attach(const Schedule& schedule,
                             std::span<const std::shared_ptr<Variable>> variables) const {
    const auto reserve = [&] {
      for (const Step& step : schedule.steps) {
        if (!step.has_kernel() || derivation_of(step).factor == none) continue;
        const Derivation& derivation = derivation_of(step);
        const StepOperand* operands = &schedule.operands[step.first_operand];
        variables[std::size_t(operands[derivation.factor].buffer)]->reserve_derived(
            derivation.form_at(operands), derivation.bytes);
      }
    };
    try_catch<std::bad_alloc>(reserve, [](const std::bad_alloc& /*no_room*/) {});
  }

 protected:
  const Team& team() const { return team_; }

  TENON_INLINE Launch launch_of(const Frame& frame, const Step& step,
                                const StepOperand* operands) const {
    return {frame, frame.schedule.kernels[step.kernel], operands, derivation_of(step), team_};
  }

 private:
  TENON_INLINE const Derivation& derivation_of(const Step& step) const {
    return derivations_[std::size_t(step.kernel)];
  }

  static Derivation derive(const Schedule& schedule, const Kernel& kernel) {
    if (kernel.steady == 0) return {};
    if constexpr (MayConvolve) {
      if (!kernel.is_matmul()) return convolution_derivation<Arch>(schedule, kernel);
    }
    return matmul_derivation<Arch>(schedule, kernel);
  }

  static int checked(int threads) {
    if (threads < 1 || threads > most_threads) {
      fail<DataError>(
          concatenate("Cpu: threads must be from 1 to ", most_threads, ", not ", threads));
    }
    return threads;
  }

  Team team_;
  Allocation scratch_;
  std::vector<Derivation> derivations_;  // by kernel
};

/// Whether a program has so few steps, and all of them kernels outside loops, that it calls each
/// by name.
template <class Program>
concept ShortProgram = Program::staged.steps.size() <= 16 && Program::staged.loops.size() == 0 &&
                       Program::staged.host_calls.size() == 0;

template <class Program, class Arch>
class Executor : public KernelResources<Arch, may_convolve<Program>> {
 public:
  Executor(const Schedule& schedule, int threads, bool flush_denormals,
           std::pmr::memory_resource& resource)
      : Executor::KernelResources(schedule, threads, flush_denormals, resource),
        kernels_(schedule, threads, resource) {}

  /// Inlined, so that the addresses of a FastCall reach its kernels in registers.
  TENON_INLINE void run(const Frame& frame) {
    const FlushDenormals mode(this->team().flushes_denormals);
    if constexpr (ShortProgram<Program>) {
      repeat(Fixed<Program::staged.steps.size()>{},
             [&](auto step) TENON_INLINE_LAMBDA { launch_directly<step>(frame); });
    } else {
      for_each_launch(frame.schedule, frame.n,
                      [&](int at, const auto* operands) { launch(frame, at, operands); });
    }
  }

  void run(const Frame& frame, const StepHook& hook) {
    for_each_launch(frame.schedule, frame.n, [&](int at, const auto* operands) {
      const auto step = [&] {
        const FlushDenormals mode(this->team().flushes_denormals);
        launch(frame, at, operands);
      };
      hook(at, frame.n, std::cref(step));
    });
  }

 private:
  void launch(const Frame& frame, int at, const StepOperand* operands) {
    const Step& step = frame.schedule.steps[at];
    switch (step.kind) {
      case StepKind::loops:
      case StepKind::matmul:
      case StepKind::convolution:
        kernels_.run(step.kernel, this->launch_of(frame, step, operands));
        break;
      case StepKind::host: call_host(frame.schedule, step, frame.addresses, frame.n); break;
    }
  }

  template <int At>
  TENON_INLINE void launch_directly(const Frame& frame) {
    constexpr Step step = Program::staged.steps[At];
    constexpr const auto& operands = Program::template trimmed<&StagedSchedule::operands>;
    using Compiled = KernelOf<Program, step.kernel, Arch>;
    const Launch launch = this->launch_of(frame, step, operands.data() + step.first_operand);
    if constexpr (Compiled::is_brief) {
      Compiled::launch_inline(launch);
    } else {
      Compiled::launch(launch);
    }
  }

  Kernels<Program, Arch> kernels_;
};

}  // namespace tenon::detail::cpu
