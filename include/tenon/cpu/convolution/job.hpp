#pragma once

#include <algorithm>

#include <tenon/cpu/convolution/unfolding.hpp>
#include <tenon/cpu/matmul.hpp>

namespace tenon::detail::cpu {

/// One convolution of one call.
template <class Arch, class T>
struct ConvolutionJob {
  const Launch& launch;
  BodyRunner body;
  void* state;

  const Convolution& sizes = launch.frame.schedule.convolutions[launch.kernel.convolution];
  Index images = sizes.shapes[Convolution::image][0].at(launch.frame.n);

  T* data(Convolution::Part part) const { return launch.address<T>(sizes.position_of(part)); }
  Unfolding unfolding(Convolution::Part part) const { return {sizes, part, launch.frame.n}; }

  void clear_result() const {
    std::fill_n(data(sizes.result), sizes.shapes[sizes.result].volume_at(launch.frame.n), T{});
  }

  /// Runs the epilogue on a finished part of the result. Each plane must be given in order, in
  /// pieces that start at a whole vector of floats.
  TENON_NOINLINE void finish(Interval first, Interval second, Interval plane) const {
    const Kernel& kernel = launch.kernel;
    if (kernel.instruction_count == 0) return;
    Box box{{first.begin, second.begin, 0, plane.begin}, {first.end, second.end, 1, plane.end}};
    if (!kernel.extents[2].is(1)) {
      const Index width = extent(3);
      box = {{first.begin, second.begin, plane.begin / width, 0},
             {first.end, second.end, plane.end / width, width}};
    }
    body(state, launch, box);
  }

  void finish_all() const {
    const Index plane = extent(2) * extent(3);
    if (plane > 0) finish({0, extent(0)}, {0, extent(1)}, {0, plane});
  }

 private:
  Index extent(int axis) const { return launch.kernel.extents[axis].at(launch.frame.n); }
};

}  // namespace tenon::detail::cpu
