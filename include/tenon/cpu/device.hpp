#pragma once

#include <algorithm>
#include <concepts>
#include <functional>
#include <memory_resource>
#include <string_view>
#include <type_traits>

#include <tenon/cpu/compiled.hpp>
#include <tenon/cpu/float_mode.hpp>
#include <tenon/runtime/device.hpp>
#include <tenon/runtime/launches.hpp>
#include <tenon/runtime/variable.hpp>

namespace tenon {
namespace detail::cpu {

/// The widest instruction set that this translation unit is compiled for. xsimd's avxvnni would
/// add nothing that Tenon uses, and lacks fused multiply-add.
using NativeArch = std::conditional_t<std::same_as<xsimd::default_arch, xsimd::avxvnni>,
                                      xsimd::fma3<xsimd::avx2>, xsimd::default_arch>;

}  // namespace detail::cpu

/// The CPU, with one xsimd instruction set. That set is part of the type, so translation units
/// built with different -m flags never share a kernel.
template <class Arch>
struct BasicCpu {
  /// Treat subnormal numbers as zero during calls, which keeps decaying signals from slowing down.
  /// The caller's floating-point mode is restored after each call.
  bool flush_denormals = false;

  static constexpr std::string_view name = "cpu";

  static constexpr detail::Index scratch_bytes(const auto& schedule) {
    return std::max(detail::cpu::matmul_scratch_bytes<Arch>(schedule),
                    detail::cpu::convolution_scratch_bytes<Arch>(schedule));
  }

  template <class Program>
  class Executor {
   public:
    Executor(const BasicCpu& device, const detail::Schedule& schedule,
             std::pmr::memory_resource& resource)
        : flush_denormals_(device.flush_denormals),
          kernels_(schedule, resource),
          scratch_(scratch_bytes(schedule), resource) {}

    void run(const detail::Frame& frame) {
      const detail::cpu::FlushDenormals mode(flush_denormals_);
      detail::for_each_launch(frame.schedule, frame.n,
                              [&](int at, const auto* operands) { launch(frame, at, operands); });
    }

    void run(const detail::Frame& frame, const detail::StepHook& hook) {
      detail::for_each_launch(frame.schedule, frame.n, [&](int at, const auto* operands) {
        const auto step = [&] {
          const detail::cpu::FlushDenormals mode(flush_denormals_);
          launch(frame, at, operands);
        };
        hook(at, frame.n, std::cref(step));
      });
    }

   private:
    void launch(const detail::Frame& frame, int at, const detail::StepOperand* operands) {
      const detail::Step& step = frame.schedule.steps[at];
      if (step.host != detail::none) {
        detail::call_host(frame.schedule, step, frame.addresses, frame.n);
      } else {
        kernels_.run(step.kernel,
                     {frame, frame.schedule.kernels[step.kernel], operands, scratch_.data()});
      }
    }

    bool flush_denormals_;
    detail::cpu::Kernels<Program, Arch> kernels_;
    detail::Allocation scratch_;
  };
};

using Cpu = BasicCpu<detail::cpu::NativeArch>;

template <class Late>
struct detail::DefaultDevice {
  using type = Cpu;
};

}  // namespace tenon
