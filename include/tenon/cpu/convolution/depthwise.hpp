#pragma once

#include <algorithm>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/convolution/job.hpp>
#include <tenon/cpu/simd/spaced.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// With one input channel and few outputs in a group, a product would use each unfolded element
/// about once, so the three passes work on the runs where they lie. It is for doubles, and for what
/// is too small for the methods of floats.
template <class Arch, class T>
class DepthwiseConvolution {
  using Batch = xsimd::batch<T, Arch>;
  using Job = ConvolutionJob<Arch, T>;
  using enum Convolution::Part;

 public:
  static constexpr bool suits(const Convolution& sizes) {
    const SizedShape& shape = sizes.shapes[filter];
    return shape[1].fixed == 1 && shape[0].fixed <= 4 * sizes.sliding.groups;
  }

  /// Threads share the planes of the result, which for the filter means whole groups.
  static void run(const Job& job) {
    const Geometry& g = job.geometry;
    const bool makes_filter = g.result == filter;
    if (makes_filter) job.clear_result();
    job.share((makes_filter ? 1 : g.images) * g.groups, [&](const Job& own, Interval run) {
      const DepthwiseConvolution passes(own);
      for_each_row(run, g.groups, block_groups, [&](Index row, Interval groups) {
        if (!makes_filter) return passes.make_planes(row, groups);
        for (Index n = 0; n < g.images; ++n) passes.accumulate(n, groups);
      });
    });
    if (makes_filter) job.finish_all();
  }

 private:
  static constexpr Index lanes = Batch::size;
  static constexpr Index block_groups = 8;
  static constexpr Index block_places = 512;

  explicit DepthwiseConvolution(const Job& job)
      : job_(job), x_(job.unfolding(image)), y_(job.unfolding(response)) {}

  void make_planes(Index n, Interval groups) const {
    const Convolution::Part result = job_.sizes.result;
    const Unfolding& made = result == image ? x_ : y_;
    const Interval planes{groups.begin * made.channels(), groups.end * made.channels()};
    std::fill_n(job_.data(result) + n * made.image_size() + planes.begin * made.plane(),
                planes.size() * made.plane(), T{});
    accumulate(n, groups);
    job_.finish({n, n + 1}, planes, {0, made.plane()});
  }

  /// Adds what some groups of image n contribute to the result.
  void accumulate(Index n, Interval groups) const {
    for (Index place = 0; place < y_.places(); place += block_places) {
      const auto places = Interval::from(place, block_places, y_.places());
      for (Index member = 0; member < y_.channels(); ++member) {
        const Index output = groups.begin * y_.channels() + member;
        T* const x = job_.data(image) + n * x_.image_size() + groups.begin * x_.plane();
        T* const y = job_.data(response) + n * y_.image_size() + output * y_.plane() + place;
        T* const w = job_.data(filter) + output * x_.taps();
        for (Index tap = 0; tap < x_.taps(); ++tap) {
          accumulate_tap(tap, places, groups.size(), x, w + tap, y);
        }
      }
    }
  }

  /// The pointers are into the first of `count` groups.
  TENON_NOINLINE void accumulate_tap(Index tap, Interval places, Index count, T* x, T* w,
                                     T* y) const {
    const Convolution::Part result = job_.sizes.result;
    const Index next_x = x_.plane();
    const Index next_y = y_.channels() * y_.plane();
    const Index next_w = y_.channels() * x_.taps();
    const Index gap = x_.stride();
    Batch weights[block_groups];  // or their gradients, lane by lane
    for (Index g = 0; g < count; ++g) weights[g] = Batch(result == filter ? T{} : w[g * next_w]);
    x_.for_each_run(tap, places, [&](Index column, Index offset, Index length) TENON_INLINE_LAMBDA {
      for (Index j = 0; j < length; j += lanes) {
        const Index used = (std::min)(lanes, length - j);
        for (Index g = 0; g < count; ++g) {
          T* const pixels = x + g * next_x + offset + j * gap;
          T* const responses = y + g * next_y + column + j;
          if (result == image) {
            add_spaced(pixels, gap, weights[g] * load_some<Arch>(responses, used), used);
            continue;
          }
          const Batch seen = load_spaced<Arch>(pixels, gap, used);
          if (result == response) {
            write_sum(responses, weights[g] * seen, used, true);
          } else {
            weights[g] = xsimd::fma(seen, load_some<Arch>(responses, used), weights[g]);
          }
        }
      }
    });
    if (result != filter) return;
    for (Index g = 0; g < count; ++g) {
      // By hand, since xsimd's reduction makes GCC 12 warn of uninitialised values on AVX-512.
      T parts[Batch::size];
      weights[g].store_unaligned(parts);
      for (const T part : parts) w[g * next_w] += part;
    }
  }

  const Job& job_;
  Unfolding x_;
  Unfolding y_;
};

}  // namespace TENON_NAMESPACE::detail::cpu
