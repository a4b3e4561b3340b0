#pragma once

#include <algorithm>
#include <concepts>
#include <type_traits>

#include <tenon/cpu/convolution/by_columns.hpp>
#include <tenon/cpu/convolution/by_patches.hpp>
#include <tenon/cpu/convolution/by_products.hpp>
#include <tenon/cpu/convolution/by_rows.hpp>
#include <tenon/cpu/convolution/by_tiles.hpp>
#include <tenon/cpu/convolution/depthwise.hpp>
#include <tenon/cpu/convolution/small.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// Which of a convolution kernel's factors is a steady filter, or none.
constexpr int steady_filter(const Convolution& sizes, const Kernel& kernel) {
  const int factor = sizes.position_of(Convolution::filter);
  return factor < 2 && kernel.is_steady(factor) ? factor : none;
}

/// Calls `use(method, plan)` with the first of the methods for floats that suits a kernel and has
/// places along the lanes. Returns whether one does.
template <class Arch>
constexpr bool with_method_by_places(const auto& schedule, const Kernel& kernel, const auto& use) {
  const Geometry largest(schedule.convolutions[kernel.convolution], schedule.bounds());
  const auto tries = [&]<class Method>(std::type_identity<Method> method) {
    const typename Method::Plan plan(largest);
    if (plan.suits()) use(method, plan);
    return plan.suits();
  };
  return tries(std::type_identity<ConvolutionByColumns<Arch>>{}) ||
         tries(std::type_identity<ConvolutionByTiles<Arch>>{}) ||
         tries(std::type_identity<ConvolutionByRows<Arch>>{});
}

template <class Arch>
constexpr PatchPlan<Arch> patch_plan(const auto& schedule, const Kernel& kernel) {
  const Convolution& sizes = schedule.convolutions[kernel.convolution];
  return {{sizes, schedule.bounds()}, steady_filter(sizes, kernel) != none};
}

template <class Arch, class T>
constexpr Index convolution_scratch_bytes(const auto& schedule, const Kernel& kernel) {
  if constexpr (std::same_as<T, float>) {
    Index bytes = 0;
    const auto measure = [&](auto /*method*/, const auto& plan) { bytes = plan.scratch_bytes(); };
    if (with_method_by_places<Arch>(schedule, kernel, measure)) return bytes;
    const auto plan = patch_plan<Arch>(schedule, kernel);
    if (plan.suits()) return plan.scratch_bytes();
  }
  const Convolution& sizes = schedule.convolutions[kernel.convolution];
  if (DepthwiseConvolution<Arch, T>::suits(sizes)) return 0;
  return ConvolutionByProducts<Arch, T>::scratch_bytes(sizes, schedule.bounds());
}

/// Enough scratch for every convolution of a schedule.
template <class Arch>
constexpr Index convolution_scratch_bytes(const auto& schedule) {
  Index bytes = 0;
  for (int i = 0; i < schedule.kernels.size(); ++i) {
    const Kernel& kernel = schedule.kernels[i];
    if (kernel.kind != StepKind::convolution) continue;
    if (kernel.is_direct) {
      const Convolution& sizes = schedule.convolutions[kernel.convolution];
      bytes = std::max(bytes, SmallConvolution<Arch>::scratch_bytes(sizes, schedule.bounds()));
      continue;
    }
    bytes = std::max(bytes, visit_floating(kernel.element, [&]<class T>(T /*zero*/) {
                       return convolution_scratch_bytes<Arch, T>(schedule, kernel);
                     }));
  }
  return bytes;
}

template <class Arch>
constexpr Derivation convolution_derivation(const auto& schedule, const Kernel& kernel) {
  const Convolution& sizes = schedule.convolutions[kernel.convolution];
  const int factor = steady_filter(sizes, kernel);
  if (factor == none || kernel.element != ElementType::float32) return {};
  if (kernel.is_direct) return OneSampleProduct<Arch>::derivation(sizes);
  const auto plan = patch_plan<Arch>(schedule, kernel);
  if (!plan.suits() || with_method_by_places<Arch>(schedule, kernel, [](const auto&...) {})) {
    return {};
  }
  return {factor,
          mix(sizes.shapes[Convolution::filter].hash(), sizes.result, sizes.sliding.groups,
              plan.cutting.tile, plan.cutting.chunk, Panel<Arch>::width, Panel<Arch>::lanes),
          plan.derived_bytes()};
}

/// Fills the copy that convolution_derivation asks for.
template <class Arch>
void pack_filter(const Launch& launch) {
  if (launch.kernel.is_direct) {
    const Convolution& sizes = launch.frame.schedule.convolutions[launch.kernel.convolution];
    OneSampleProduct<Arch>(sizes).transposed_filter(launch);
    return;
  }
  const ConvolutionJob<Arch, float> job{
      .launch = launch, .body = nullptr, .state = nullptr, .bias = {}};
  ConvolutionByPatches<Arch>::packed_filter(job,
                                            patch_plan<Arch>(launch.frame.schedule, launch.kernel));
}

/// Computes the result of a convolution kernel. `body` gets each finished box of the kernel's
/// loops while that box is still in cache.
template <class Arch, class T>
TENON_NOINLINE void run_convolution(const Launch& launch, BodyRunner body, void* state) {
  const ConvolutionJob<Arch, T> job{launch, body, state};
  const auto is_empty = [&](const SizedShape& shape) {
    return shape.volume_at(launch.frame.n) == 0;
  };
  if (is_empty(job.sizes.shapes[0]) || is_empty(job.sizes.shapes[1]) ||
      is_empty(job.sizes.shapes[2])) {
    job.clear_result();
    return job.finish_all();
  }
  if constexpr (std::same_as<T, float>) {
    const auto run = [&](auto method, const auto& plan) { decltype(method)::type::run(job, plan); };
    if (with_method_by_places<Arch>(launch.frame.schedule, launch.kernel, run)) return;
    const auto plan = patch_plan<Arch>(launch.frame.schedule, launch.kernel);
    if (plan.suits()) return ConvolutionByPatches<Arch>::run(job, plan);
  }
  if (DepthwiseConvolution<Arch, T>::suits(job.sizes)) {
    DepthwiseConvolution<Arch, T>::run(job);
  } else {
    ConvolutionByProducts<Arch, T>::run(job);
  }
}

}  // namespace TENON_NAMESPACE::detail::cpu
