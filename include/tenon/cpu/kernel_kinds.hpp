#pragma once

#include <algorithm>

#include <tenon/cpu/convolution.hpp>
#include <tenon/cpu/loop/sharing.hpp>
#include <tenon/cpu/matmul.hpp>

// What each kind of kernel needs of the CPU, and how it runs there, typed or interpreted.
// `Convolves` is false for a typed program with no convolution, which spares it the code for one.
namespace TENON_NAMESPACE::detail::cpu {

/// Enough scratch for every kernel of a schedule.
template <class Arch, bool Convolves = true>
constexpr Index scratch_bytes(const auto& schedule) {
  Index bytes = matmul_scratch_bytes<Arch>(schedule);
  if constexpr (Convolves) bytes = std::max(bytes, convolution_scratch_bytes<Arch>(schedule));
  return bytes;
}

/// The packed copy of its weights that a kernel wants kept, if any.
template <class Arch, bool Convolves = true>
constexpr Derivation derive(const auto& schedule, const Kernel& kernel) {
  if (kernel.steady == 0) return {};
  switch (kernel.kind) {
    case StepKind::matmul: return matmul_derivation<Arch>(schedule, kernel);
    case StepKind::convolution:
      if constexpr (Convolves) return convolution_derivation<Arch>(schedule, kernel);
      break;
    case StepKind::loops:
    case StepKind::host: break;
  }
  return {};
}

/// Fills that copy.
template <class Arch, bool Convolves>
void fill_derived(const Launch& launch) {
  switch (launch.kernel.kind) {
    case StepKind::matmul:
      visit_floating(launch.kernel.element,
                     [&]<class T>(T /*zero*/) { packed_factor<Arch, T>(launch); });
      break;
    case StepKind::convolution:
      if constexpr (Convolves) pack_filter<Arch>(launch);
      break;
    case StepKind::loops:
    case StepKind::host: break;
  }
}

/// Runs a kernel whose product, if it has one, is of T. `body` gets each box of its loops.
template <StepKind Kind, class Arch, class T>
TENON_INLINE void run_kernel(const Launch& launch, BodyRunner body, void* state) {
  if constexpr (Kind == StepKind::matmul) {
    run_matmul<Arch, T>(launch, body, state);
  } else if constexpr (Kind == StepKind::convolution) {
    run_convolution<Arch, T>(launch, body, state);
  } else {
    static_assert(Kind == StepKind::loops);
    share_loops(launch, body, state);
  }
}

/// The same for a kernel that is known only at run time.
template <class Arch>
void run_kernel(const Launch& launch, BodyRunner body, void* state) {
  visit_floating(launch.kernel.element, [&]<class T>(T /*zero*/) {
    using enum StepKind;
    switch (launch.kernel.kind) {
      case loops: return run_kernel<loops, Arch, T>(launch, body, state);
      case matmul: return run_kernel<matmul, Arch, T>(launch, body, state);
      case convolution: return run_kernel<convolution, Arch, T>(launch, body, state);
      case host: return;
    }
  });
}

}  // namespace TENON_NAMESPACE::detail::cpu
