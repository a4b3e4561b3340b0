#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/convolution/job.hpp>
#include <tenon/cpu/simd/prefetch.hpp>
#include <tenon/cpu/simd/registers.hpp>
#include <tenon/cpu/simd/spaced.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The response of floats to a channelwise 3x3 filter, whose sums are too short to pay for any copy
/// of the image. A vector of places walks down a plane with all the weights in registers, and reads
/// each row once. At stride 1 the image is the response to the mirrored filter.
template <class Arch>
class ConvolutionByColumns {
  using Batch = xsimd::batch<float, Arch>;
  using Job = ConvolutionJob<Arch, float>;
  using enum Convolution::Part;
  static constexpr Index lanes = Batch::size;
  static constexpr int taps = 3;  // along each axis

  /// How far a vector may reach past either end of a row. What it reads there is masked.
  static constexpr Index margin = 2 * lanes + taps;

 public:
  /// From the largest sizes.
  struct Plan {
    Index rows = 0;    // of the response, in a band whose image stays in L1
    Index planes = 1;  // in a band
    Index band_floats = 0;

    constexpr explicit Plan(const Geometry& given) {
      const Index stride = given.across.stride;
      if (given.result == filter || stride > (given.result == image ? 1 : 2)) return;
      for (const SlidingAxis& axis : {given.down, given.across}) {
        if (axis.taps != taps || axis.dilation != 1) return;
        if (axis.stride != stride || axis.padding >= taps) return;
      }
      // Threads share whole planes.
      if (!given.is_channelwise() || given.groups < 4) return;
      const Geometry g = given.result == image ? given.mirrored() : given;
      if (2 * g.across.places <= lanes || g.across.length > 1024) return;
      const Index room = 2048;
      rows = (std::max)(room / (stride * (g.across.length + 1)), Index{8});
      const Index plane = g.down.length * g.across.length;
      if (rows >= g.down.places) planes = (std::max)(room / (plane + 1), Index{1});
      band_floats = (planes - 1) * plane + g.down.under({0, rows}).size() * g.across.length;
    }

    constexpr bool suits() const { return rows > 0; }
    constexpr Index scratch_bytes() const { return 4 * (band_floats + 2 * margin); }
  };

  TENON_NOINLINE static void run(const Job& job, const Plan& plan) {
    const Geometry g = job.geometry.result == image ? job.geometry.mirrored() : job.geometry;
    job.share(g.images * g.groups, [&](const Job& own, Interval run) {
      for_each_row(run, g.groups, plan.planes, [&](Index n, Interval channels) {
        make_planes(own, g, plan.rows, n, channels);
        if (!own.bias) own.finish({n, n + 1}, channels, {0, g.places()});
      });
    });
  }

 private:
  using Taps = std::array<Batch, taps>;

  /// Some rows of one plane of the response, or all the rows of several.
  struct Band {
    Index planes;
    Interval rows;
    Interval seen;      // the rows of the image that those need, short of its edges
    const float* from;  // the first of them
    float* to;
    const float* weights;
    Index next_weight;  // -1 in a mirrored filter
    RowBias<float> bias;
  };

  TENON_NOINLINE static void make_planes(const Job& job, const Geometry& g, Index rows, Index n,
                                         Interval channels) {
    const bool is_mirrored = job.geometry.result == image;
    const float* const source = job.data(is_mirrored ? response : image);
    const Index first_plane = n * g.groups + channels.begin;
    const Index height = g.down.length;
    const Index width = g.across.length;
    Band band{};
    band.planes = channels.size();
    band.weights =
        job.data(filter) + channels.begin * taps * taps + (is_mirrored ? taps * taps - 1 : 0);
    band.bias = job.bias.from(channels.begin);
    band.next_weight = is_mirrored ? -1 : 1;
    for (Index row = 0; row < g.down.places; row += rows) {
      band.rows = Interval::from(row, rows, g.down.places);
      const Interval under = g.down.under(band.rows);
      band.seen = {(std::max)(under.begin, Index{0}), (std::min)(under.end, height)};
      band.to = job.data(job.geometry.result) + first_plane * g.places() + row * g.across.places;
      const Index first = (first_plane * height + band.seen.begin) * width;
      const Index count = ((band.planes - 1) * height + band.seen.size()) * width;
      band.from = source + first;
      if (first < margin || first + count + margin > g.images * g.groups * height * width) {
        float* const copy = static_cast<float*>(job.launch.scratch) + margin;
        std::copy_n(band.from, count, copy);
        band.from = copy;
      }
      (g.across.stride == 1 ? make_band<1> : make_band<2>)(g, band);
    }
  }

  /// What the taps of a row of the filter meet, at a vector of places. At stride 2 the places are
  /// in the order of Alternate::pick_unordered.
  template <int Stride>
  TENON_INLINE static Taps read(const float* from) {
    const auto at = [from](Index i) TENON_INLINE_LAMBDA { return Batch::load_unaligned(from + i); };
    if constexpr (Stride == 1) {
      return {at(0), at(1), at(2)};
    } else {
      using Pairs = Alternate<float, Arch>;
      const Batch low = pinned(at(1));
      const Batch high = pinned(at(lanes + 1));
      return {Pairs::template pick_unordered<0>(at(0), at(lanes)),
              Pairs::template pick_unordered<0>(low, high),
              Pairs::template pick_unordered<1>(low, high)};
    }
  }

  template <int Stride>
  TENON_NOINLINE static void make_band(const Geometry& g, const Band& band) {
    static constexpr float zeros[margin]{};
    static constexpr auto numbers = [] {
      std::array<float, margin> ramp{};
      for (std::size_t i = 0; i < ramp.size(); ++i) ramp[i] = float(i);
      return ramp;
    }();
    const Index width = g.across.length;
    const Index places = g.across.places;
    const Index plane = g.down.length * width;
    const Index rows = band.rows.size();
    const RowBias<float> bias = band.bias;
    const Index first_row = g.down.under(band.rows).begin - band.seen.begin;
    const auto height = std::size_t(band.seen.size());
    // The next band is fetched in order, at the pace at which this one is read and written.
    std::uintptr_t next_read =
        address_of(band.from, (band.planes - 1) * plane + band.seen.size() * width);
    std::uintptr_t next_written = address_of(band.to, band.planes * rows * places);

    for (Index next = 0; next < places; next += lanes) {
      // The last vector of a row overlaps the one before it.
      const Index place = (std::max)((std::min)(next, places - lanes), Index{0});
      const Index column = place * Stride - g.across.padding;
      Taps inside = read<Stride>(numbers.data());
      for (Batch& mask : inside) {
        const Batch at = mask + float(column);
        mask = xsimd::bitwise_cast((at >= Batch(0.F)) & (at < Batch(float(width))));
      }

      float* to = band.to + place;
      for (Index channel = 0; channel < band.planes; ++channel) {
        Batch weights[taps * taps];
        const float* weight = band.weights + channel * taps * taps;
        TENON_UNROLL(9)
        for (int i = 0; i < taps * taps; ++i) weights[i] = Batch(weight[i * band.next_weight]);

        const float* const from = band.from + channel * plane + column;
        Index row = first_row;
        Taps pixels;
        const auto read_row = [&]() TENON_INLINE_LAMBDA {
          const auto wrapped = std::size_t(row);  // a row above the image is far below it
          pixels = read<Stride>(wrapped < height ? from + row * width : zeros);
          pixels = {pixels[0] & inside[0], pixels[1] & inside[1], pixels[2] & inside[2]};
          prefetch_address<Cache::l1>(next_read);
          next_read += Stride * sizeof(Batch);
          ++row;
        };
        // Each row has a sum of its own, since the processor would wait for one chain of nine.
        const auto weighed = [&](int of_filter) TENON_INLINE_LAMBDA {
          const Batch* const three = weights + of_filter * taps;
          const Batch two = xsimd::fma(pixels[1], three[1], pixels[0] * three[0]);
          return xsimd::fma(pixels[2], three[2], two);
        };
        // The sums that have had one row of the filter, and two.
        read_row();
        Batch once = weighed(0);
        Batch twice;
        const auto add_second = [&]() TENON_INLINE_LAMBDA { twice = once + weighed(1); };
        if constexpr (Stride == 1) {
          read_row();
          add_second();
          once = weighed(0);
        }
        for (Index left = rows; left > 0; --left, to += places) {
          read_row();
          if constexpr (Stride == 2) {
            add_second();
            read_row();
          }
          Batch sum = twice + weighed(2);
          if constexpr (Stride == 1) add_second();
          once = weighed(0);
          if constexpr (Stride == 2) sum = Alternate<float, Arch>::put_in_order(sum);
          if (bias) sum = bias.added_to(sum, channel);
          prefetch_address(next_written);
          next_written += sizeof(Batch);
          // What spills from a short row into the next ones is written over.
          write_sum(to, sum, left * places, false);
        }
      }
    }
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
