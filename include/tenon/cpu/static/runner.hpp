#pragma once

#include <tenon/cpu/static/convolution.hpp>
#include <tenon/cpu/typed/steps.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// Kernel `K` of a program for Target::small_memory, on this thread and with no scratch.
template <class Program, int K, class Arch>
struct StaticKernel {
  TENON_INLINE static void launch(const Launch& launch) {
    constexpr Kernel kernel = Program::staged.kernels[K];
    if constexpr (kernel.kind != StepKind::loops) {
      static_assert(kernel.kind == StepKind::convolution && !kernel.is_direct);
      using T = ElementOf<kernel.element>;
      constexpr Geometry geometry(Program::staged.convolutions[kernel.convolution], {});
      PlainConvolution<T, geometry>::run(launch.address<T>(0), launch.address<T>(1),
                                         launch.address<T>(Kernel::product_operand));
    }
    if constexpr (kernel.instruction_count > 0) {
      KernelOf<Program, K, Arch>::run_whole(nullptr, launch, {});
    }
  }

  TENON_INLINE static void launch_inline(const Launch& step) { launch(step); }
};

/// Runs such a program, which has no host calls. Its kernels know their layouts as constants, so
/// the schedule's tables stay out of the binary, unless a failed check may need a name from them.
template <class Program, class Arch>
class StaticRunner {
 public:
  /// `addresses` has one for each buffer.
  static void run(void* const* addresses) {
    Schedule schedule{};
    if constexpr (Program::staged.limits.has_checks) schedule = Program::schedule();
    StaticRunner runner;
    CompiledSteps<Program, Arch, StaticRunner, StaticKernel>::run(
        runner, Frame{schedule, addresses, {}, nullptr, 0});
  }

  TENON_INLINE static Launch launch_of(const Frame& frame, const Step& /*step*/,
                                       const StepOperand* operands) {
    return {frame, unused_kernel, operands, no_derivation, one_thread};
  }

 private:
  static constexpr Kernel unused_kernel{};
  static constexpr Derivation no_derivation{};
  static constexpr Team one_thread{};
};

}  // namespace TENON_NAMESPACE::detail::cpu
