#pragma once

#include <concepts>
#include <string_view>
#include <type_traits>

#include <tenon/core/pmr.hpp>
#include <tenon/cpu/executor.hpp>

namespace TENON_NAMESPACE {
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
  /// How many threads share each large kernel, through OpenMP. Small kernels stay on the caller's.
  int threads = 1;

  /// Treat subnormal numbers as zero during calls, which keeps decaying signals from slowing down.
  /// The caller's floating-point mode is restored after each call.
  bool flush_denormals = false;

  static constexpr std::string_view name = "cpu";

  /// For each thread.
  static constexpr detail::Index scratch_bytes(const auto& schedule) {
    return detail::cpu::scratch_bytes<Arch>(schedule);
  }

  template <class Program>
  struct Executor : detail::cpu::Executor<Program, Arch> {
    /// Reserves all that the calls of one plan need.
    Executor(const BasicCpu& device, const detail::Schedule& schedule,
             pmr::memory_resource& resource)
        : detail::cpu::Executor<Program, Arch>(schedule, {device.threads, device.flush_denormals},
                                               resource) {}
  };
};

using Cpu = BasicCpu<detail::cpu::NativeArch>;

template <class Late>
struct detail::DefaultDevice {
  using type = Cpu;
};

}  // namespace TENON_NAMESPACE
