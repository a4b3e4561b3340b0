#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/convolution/job.hpp>
#include <tenon/cpu/convolution/planes.hpp>
#include <tenon/cpu/simd/registers.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The response of floats to a channelwise filter of 5 rows at stride 1 or 2, or of 7 at stride 1.
/// A tile is one vector of places in each of several rows. With a column of the filter in
/// registers, each vector that is read of the image serves up to that many rows.
template <class Arch>
class ConvolutionByTiles {
  using Batch = xsimd::batch<float, Arch>;
  using Job = ConvolutionJob<Arch, float>;
  using enum Convolution::Part;
  static constexpr Index lanes = Batch::size;
  static constexpr int tile_rows = 7;

  /// The padded copy of a band of rows of one plane, in whole tiles.
  static constexpr Area window_of(const Geometry& g, Interval rows) {
    return g.under({{0, 1},
                    {rows.begin, rows.begin + round_up(rows.size(), tile_rows)},
                    {0, round_up(g.across.places, lanes)}});
  }

 public:
  /// From the largest sizes.
  struct Plan {
    Index rows = 0;    // of a band, whose window stays in L1
    Index planes = 1;  // whose windows are copied together
    Index window_floats = 0;

    constexpr explicit Plan(const Geometry& g) {
      if (g.result != response || !g.is_channelwise() || (g.down.taps != 5 && g.down.taps != 7)) {
        return;
      }
      const Index stride = g.down.stride;
      if (stride > (g.down.taps == 5 ? 2 : 1)) return;
      for (const SlidingAxis& axis : {g.down, g.across}) {
        if (axis.stride != stride || axis.dilation != 1 || axis.taps > 7) return;
      }
      if (4 * g.across.places < 3 * lanes || g.across.places > 1024 || g.down.places < 5) return;
      rows = std::clamp<Index>(4096 / tile_rows / (stride * stride * g.across.places), 1, 16) *
             tile_rows;
      rows = (std::min)(rows, g.down.places);
      window_floats = stride * Planes<Arch>::pitch_for(window_of(g, {0, rows}), stride);
      planes = (std::max)(4096 / window_floats, Index{1});
    }

    constexpr bool suits() const { return rows > 0; }
    constexpr Index scratch_bytes() const { return 4 * planes * window_floats; }
  };

  TENON_NOINLINE static void run(const Job& job, const Plan& plan) {
    const Geometry& g = job.geometry;
    job.share(g.images * g.groups, [&](const Job& own, Interval run) {
      bool has_zeros = false;  // where the next band needs them
      for_each_row(run, g.groups, plan.planes, [&](Index n, Interval channels) {
        for (Index row = 0; row < g.down.places; row += plan.rows) {
          if (!std::exchange(has_zeros, plan.rows >= g.down.places)) {
            std::fill_n(static_cast<float*>(own.launch.scratch), plan.planes * plan.window_floats,
                        0.F);
          }
          make_bands(own, n, channels, Interval::from(row, plan.rows, g.down.places));
        }
        if (!own.bias) own.finish({n, n + 1}, channels, {0, g.places()});
      });
    });
  }

 private:
  /// One plane's window. At stride 2 its even and odd columns lie apart.
  struct Copy {
    const float* data;
    Index row_stride;
    Index phase_stride;
  };

  TENON_NOINLINE static void make_bands(const Job& job, Index n, Interval channels, Interval rows) {
    const Geometry& g = job.geometry;
    const Area window = window_of(g, rows);
    auto* const copy = static_cast<float*>(job.launch.scratch);
    const Index stride = g.down.stride;
    const Index pitch = Planes<Arch>::pitch_for(window, stride);
    const Index first = n * g.groups + channels.begin;
    Planes<Arch>{job.data(image), 0, 0, g.down.length, g.across.length}
        .only({first, first + channels.size()})
        .copy(window, copy, stride);
    const auto make = stride == 2        ? make_band<5, 2>
                      : g.down.taps == 5 ? make_band<5, 1>
                                         : make_band<7, 1>;
    const Index line = (window.columns.size() + stride - 1) / stride;
    for (Index i = 0; i < channels.size(); ++i) {
      make(g, {copy + i * stride * pitch, line, pitch},
           job.data(filter) + (channels.begin + i) * g.taps(), job.bias.from(channels.begin + i),
           rows.size(),
           job.data(response) + (first + i) * g.places() + rows.begin * g.across.places);
    }
  }

  template <int Taps, int Stride>
  TENON_NOINLINE static void make_band(const Geometry& g, const Copy& copy, const float* weights,
                                       RowBias<float> bias, Index rows, float* to) {
    const auto [from, pitch, next_phase] = copy;
    const Index places = g.across.places;
    const Index filter_columns = g.across.taps;
    for (Index row = 0; row < rows; row += tile_rows) {
      for (Index next = 0; next < places; next += lanes) {
        // The last vector of a row overlaps the one before it.
        const Index place = (std::max)((std::min)(next, places - lanes), Index{0});
        Batch sums[tile_rows];
        TENON_UNROLL(8)
        for (Batch& sum : sums) sum = Batch(0.F);
        for (Index column = 0; column < filter_columns; ++column) {
          Batch taps[std::size_t{Taps}];
          TENON_UNROLL(8)
          for (int i = 0; i < Taps; ++i) taps[i] = Batch(weights[i * filter_columns + column]);
          const float* line =
              from + column % Stride * next_phase + row * Stride * pitch + place + column / Stride;
          TENON_UNROLL(32)
          for (int y = 0; y < (tile_rows - 1) * Stride + Taps; ++y, line = pinned(line + pitch)) {
            const Batch pixels = Batch::load_unaligned(line);
            TENON_UNROLL(8)
            for (int i = 0; i < tile_rows; ++i) {
              const int tap = y - i * Stride;
              if (tap >= 0 && tap < Taps) sums[i] = plus_product(sums[i], pixels, taps[tap]);
            }
          }
        }
        TENON_UNROLL(8)
        for (int i = 0; i < tile_rows; ++i) {
          if (row + i >= rows) break;
          if (bias) sums[i] = bias.added_to(sums[i], 0);
          write_sum(to + (row + i) * places + place, sums[i], places, false);
        }
      }
    }
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
