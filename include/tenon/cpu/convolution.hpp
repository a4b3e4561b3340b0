#pragma once

#include <algorithm>

#include <tenon/cpu/convolution/by_products.hpp>
#include <tenon/cpu/convolution/depthwise.hpp>

namespace tenon::detail::cpu {

template <class Arch, class T>
constexpr Index convolution_scratch_bytes(const Convolution& sizes, Index bound) {
  if (DepthwiseConvolution<Arch, T>::suits(sizes)) return 0;
  return ConvolutionByProducts<Arch, T>::scratch_bytes(sizes, bound);
}

/// Enough scratch for every convolution of a schedule.
template <class Arch>
constexpr Index convolution_scratch_bytes(const auto& schedule) {
  Index bytes = 0;
  for (int i = 0; i < schedule.kernels.size(); ++i) {
    const Kernel& kernel = schedule.kernels[i];
    if (kernel.convolution == none) continue;
    const Convolution& sizes = schedule.convolutions[kernel.convolution];
    const Index bound = schedule.limits.bound;
    bytes = std::max(bytes, kernel.element == ElementType::float32
                                ? convolution_scratch_bytes<Arch, float>(sizes, bound)
                                : convolution_scratch_bytes<Arch, double>(sizes, bound));
  }
  return bytes;
}

template <class Arch>
constexpr Derivation convolution_derivation(const Schedule& /*schedule*/,
                                            const Kernel& /*kernel*/) {
  return {};
}

/// Computes the result of a convolution kernel. `body` gets each finished box of the kernel's
/// loops while that box is still in cache.
template <class Arch, class T>
TENON_NOINLINE void run_convolution(const Launch& launch, BodyRunner body, void* state) {
  const ConvolutionJob<Arch, T> job{launch, body, state};
  const auto is_empty = [&](const Shape& shape) { return shape.volume_at(launch.frame.n) == 0; };
  if (is_empty(job.sizes.shapes[0]) || is_empty(job.sizes.shapes[1]) ||
      is_empty(job.sizes.shapes[2])) {
    job.clear_result();
    job.finish_all();
  } else if (DepthwiseConvolution<Arch, T>::suits(job.sizes)) {
    DepthwiseConvolution<Arch, T>(job).run();
  } else {
    ConvolutionByProducts<Arch, T>(job).run();
  }
}

}  // namespace tenon::detail::cpu
