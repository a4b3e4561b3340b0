#pragma once

#include <algorithm>

#include <tenon/cpu/convolution/bias.hpp>
#include <tenon/cpu/convolution/unfolding.hpp>
#include <tenon/cpu/matmul.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// Calls `visit(row, columns)` for a run of the cells of a table that is `width` wide, in pieces of
/// at most `most` cells of one row.
TENON_INLINE void for_each_row(Interval run, Index width, Index most, const auto& visit) {
  for (Index at = run.begin; at < run.end;) {
    const auto columns = Interval::from(at % width, (std::min)(most, run.end - at), width);
    visit(at / width, columns);
    at += columns.size();
  }
}

/// One convolution of one call.
template <class Arch, class T>
struct ConvolutionJob {
  const Launch& launch;
  BodyRunner body;
  void* state;

  const Convolution& sizes = launch.frame.schedule.convolutions[launch.kernel.convolution];
  Geometry geometry{sizes, launch.frame.n};

  /// If there is one, a method may apply this instead of calling `finish`.
  RowBias<T> bias = bias_of_epilogue<T>(launch);

  T* data(Convolution::Part part) const { return launch.address<T>(sizes.position_of(part)); }
  Unfolding unfolding(Convolution::Part part) const { return {geometry, part}; }

  /// Calls `work(own, run)` as share_out does, where `own` is this job on that thread.
  void share(Index count, const auto& work) const {
    const bool is_serial = launch.threads == 1 || needs_one_thread(launch);
    const Index worth = is_serial ? 0 : sizes.multiply_adds(launch.frame.n);
    share_out(launch, count, worth, [&](const Launch& own, Interval run) {
      work(ConvolutionJob{own, body, state, sizes, geometry, bias}, run);
    });
  }

  void clear_result() const {
    std::fill_n(data(sizes.result), sizes.shapes[sizes.result].volume_at(launch.frame.n), T{});
  }

  /// Whether the planes of the result can be finished in any order, in pieces of this length.
  bool can_finish_by(Index length) const {
    const Index unit = launch.kernel.extents[2].is(1) ? lanes_of<Arch> : extent(3);
    return length % unit == 0 || length >= extent(2) * extent(3);
  }

  /// Runs the epilogue on a finished part of the result. Unless can_finish_by allows otherwise,
  /// each plane must be given in order, in pieces that start at a whole vector of floats.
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

  TENON_NOINLINE void finish_all() const {
    const Index plane = extent(2) * extent(3);
    if (extent(0) * extent(1) * plane == 0 || launch.kernel.instruction_count == 0) return;
    share(extent(1), [&](const ConvolutionJob& own, Interval channels) {
      own.finish({0, extent(0)}, channels, {0, plane});
    });
  }

 private:
  Index extent(int axis) const { return launch.kernel.extents[axis].at(launch.frame.n); }
};

}  // namespace TENON_NAMESPACE::detail::cpu
