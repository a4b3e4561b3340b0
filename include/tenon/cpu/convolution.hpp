#pragma once

#include <algorithm>

#include <tenon/cpu/matmul.hpp>

namespace tenon::detail::cpu {

/// Enough scratch for every convolution of a schedule.
template <class Arch>
constexpr Index convolution_scratch_bytes(const auto& /*schedule*/) {
  return 0;
}

/// Computes the result of a convolution kernel. `body` gets each finished box of the kernel's
/// loops.
template <class Arch, class T>
void run_convolution(const Launch& launch, BodyRunner body, void* state) {
  using enum Convolution::Part;
  const Index n = launch.frame.n;
  const Convolution& convolution = launch.frame.schedule.convolutions[launch.kernel.convolution];
  const auto& [stride, padding, dilation, groups] = convolution.sliding;
  const auto extent = [&](Convolution::Part part, int axis) {
    return convolution.shapes[part][axis].at(n);
  };
  const auto offset = [&](Convolution::Part part, Index a, Index b, Index y, Index x) {
    return ((a * extent(part, 1) + b) * extent(part, 2) + y) * extent(part, 3) + x;
  };
  T* const result = launch.address<T>(2);
  std::fill_n(result, convolution.shapes[convolution.result].volume_at(n), T{});
  const Box responses{
      {}, {extent(response, 0), extent(response, 1), extent(response, 2), extent(response, 3)}};
  const Box taps{{}, {extent(filter, 1), extent(filter, 2), extent(filter, 3)}};
  Index at[max_rank]{};
  Index tap[max_rank]{};
  sweep(0, 4, responses, at, [&] {
    sweep(0, 3, taps, tap, [&] {
      const Index y = at[2] * stride[0] + tap[1] * dilation[0] - padding[0];
      const Index x = at[3] * stride[1] + tap[2] * dilation[1] - padding[1];
      if (y < 0 || y >= extent(image, 2) || x < 0 || x >= extent(image, 3)) return;
      const Index channel = at[1] / (extent(filter, 0) / groups) * extent(filter, 1) + tap[0];
      const Index offsets[] = {offset(image, at[0], channel, y, x),
                               offset(filter, at[1], tap[0], tap[1], tap[2]),
                               offset(response, at[0], at[1], at[2], at[3])};
      const auto read = [&](int i) {
        return launch.address<T>(i)[offsets[Convolution::operand_of(convolution.result, i)]];
      };
      result[offsets[convolution.result]] += read(0) * read(1);
    });
  });
  Box whole{};
  for (int axis = 0; axis < 4; ++axis) whole.end[axis] = launch.kernel.extents[axis].at(n);
  if (launch.kernel.instruction_count > 0) body(state, launch, whole);
}

}  // namespace tenon::detail::cpu
