#pragma once

#include <array>
#include <functional>
#include <vector>

#include <tenon/core/pmr.hpp>
#include <tenon/cpu/kernel_kinds.hpp>
#include <tenon/cpu/resources.hpp>
#include <tenon/cpu/routines.hpp>
#include <tenon/cpu/typed/kernel_table.hpp>
#include <tenon/cpu/typed/steps.hpp>
#include <tenon/expr/program.hpp>
#include <tenon/plan/launches.hpp>

namespace TENON_NAMESPACE::detail::cpu {

template <class Program>
concept MayConvolve =
    std::same_as<Program, RunTimeProgram> || (Program::staged.convolutions.size() > 0);

/// The resources of a program. What a typed one needs is worked out by the compiler.
template <class Program, class Arch>
KernelResources resources_for(const Schedule& schedule, const TeamOptions& options,
                              pmr::memory_resource& resource) {
  if constexpr (std::same_as<Program, RunTimeProgram>) {
    std::vector<Derivation> derivations;
    for (const Kernel& kernel : schedule.kernels)
      derivations.push_back(derive<Arch>(schedule, kernel));
    return {schedule, options, scratch_bytes<Arch>(schedule), derivations, resource};
  } else {
    constexpr Index bytes = scratch_bytes<Arch, MayConvolve<Program>>(Program::staged);
    static constexpr auto derivations = [] {
      std::array<Derivation, std::size_t(Program::staged.kernels.size())> all{};
      for (int at = 0; Derivation & each : all) {
        each = derive<Arch, MayConvolve<Program>>(Program::staged, Program::staged.kernels[at++]);
      }
      return all;
    }();
    return {schedule, options, bytes, derivations, resource};
  }
}

template <class Program>
concept MayHavePairs = std::same_as<Program, RunTimeProgram> || [] {
  bool has_any = false;
  for (int at = 0; at < Program::staged.steps.size(); ++at)
    has_any |= Program::staged.steps[at].leads_pair;
  return has_any;
}();

template <class Program>
concept MayLoop = std::same_as<Program, RunTimeProgram> || (Program::staged.loops.size() > 0);

/// Whether a program calls each step by name. With no loops, that pays only if the steps are few
/// and their sizes fixed.
template <class Program>
concept ShortProgram = Program::staged.steps.size() <= (MayLoop<Program>              ? 256
                                                        : Program::staged.is_static() ? 16
                                                                                      : 0);

template <class Program, class Arch>
class Executor : public KernelResources {
 public:
  Executor(const Schedule& schedule, const TeamOptions& options, pmr::memory_resource& resource)
      : KernelResources(resources_for<Program, Arch>(schedule, options, resource)),
        kernels_(schedule, options.threads, resource),
        host_calls_(schedule, resource, team()) {}

  /// Inlined, so that the addresses of a FastCall reach its kernels in registers.
  TENON_INLINE void run(const Frame& frame) {
    const FlushDenormals mode(team().flushes_denormals);
    if constexpr (ShortProgram<Program>) {
      CompiledSteps<Program, Arch, Executor>::run(*this, frame);
    } else if constexpr (MayLoop<Program>) {
      for_each_launch(
          frame.schedule, frame.n,
          [&](int at, const auto* operands) { launch_with_pairs(frame, at, operands); },
          frame.addresses);
    } else {
      for (int at = 0; const Step& step : frame.schedule.steps) {
        launch_with_pairs(frame, at++, frame.schedule.operands.begin() + step.first_operand);
      }
    }
  }

  /// The steps of a pair run one after the other here, with the same result.
  void run(const Frame& frame, const StepHook& hook) {
    for_each_launch(
        frame.schedule, frame.n,
        [&](int at, const auto* operands) {
          const auto step = [&] {
            const FlushDenormals mode(team().flushes_denormals);
            launch(frame, at, operands);
          };
          hook(at, frame.n, std::cref(step));
        },
        frame.addresses);
  }

  /// Makes the packed copies of these variables now, while another thread may be in a call.
  void pack(const Schedule& schedule, ListView<std::shared_ptr<Variable>> variables) const {
    reserve_copies(schedule, variables);
    std::vector<void*> addresses;
    for (const auto& variable : variables) {
      const bool is_weight = variable && variable->role != Role::state;
      addresses.push_back(is_weight ? const_cast<void*>(variable->read()) : nullptr);
    }
    const Allocation scratch(team().scratch_bytes, *pmr::new_delete_resource());
    const Frame frame{schedule, addresses.data(), schedule.bounds(), variables.begin(), 0};
    for (const Step& step : schedule.steps) {
      if (!step.has_kernel()) continue;
      Launch launch = launch_of(frame, step, &schedule.operands[step.first_operand]);
      launch.scratch = scratch.data();
      const int factor = launch.derivation.factor;
      if (factor == none || frame.addresses[launch.operands[factor].buffer] == nullptr) continue;
      fill_derived<Arch, MayConvolve<Program>>(launch);
    }
  }

 private:
  friend CompiledSteps<Program, Arch, Executor>;

  void launch(const Frame& frame, int at, const StepOperand* operands) {
    const Step& step = frame.schedule.steps[at];
    if (step.has_kernel()) return kernels_.run(step.kernel, launch_of(frame, step, operands));
    if constexpr (MayCallHost<Program>) {
      host_calls_.run(frame.schedule, step, frame.addresses, frame.n);
    }
  }

  TENON_INLINE void launch_with_pairs(const Frame& frame, int at, const StepOperand* operands) {
    if constexpr (MayHavePairs<Program>) {
      if (frame.schedule.steps[at].leads_pair) return launch_pair(frame, at);
      if (at > 0 && frame.schedule.steps[at - 1].leads_pair) return;
    }
    launch(frame, at, operands);
  }

  void launch_pair(const Frame& frame, int at) {
    const Step* const steps = &frame.schedule.steps[at];
    const Launch first =
        launch_of(frame, steps[0], &frame.schedule.operands[steps[0].first_operand]);
    const Launch second =
        launch_of(frame, steps[1], &frame.schedule.operands[steps[1].first_operand]);
    const BoundLaunch bound = kernels_.bind(steps[1].kernel, second);
    SmallConvolution<Arch>::run(kernels_.bind(steps[0].kernel, first), &bound);
  }

  template <int At>
  TENON_INLINE void call_host(const Frame& frame) {
    host_calls_.template run<At>(frame.schedule, frame.addresses, frame.n);
  }

  Kernels<Program, Arch> kernels_;
  HostCalls<Program, Arch> host_calls_;
};

}  // namespace TENON_NAMESPACE::detail::cpu
