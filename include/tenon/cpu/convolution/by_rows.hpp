#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/convolution/job.hpp>
#include <tenon/cpu/convolution/patches.hpp>
#include <tenon/cpu/convolution/planes.hpp>
#include <tenon/cpu/convolution/winograd.hpp>
#include <tenon/cpu/loop/lookahead.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The response of floats with places along the lanes and weights broadcast, so that nothing is
/// transposed. That suits few outputs, which would leave lanes idle, and short sums, which would
/// not pay for a transposition. At stride 1 the image is the response to the mirrored filter.
template <class Arch>
class ConvolutionByRows {
  using Batch = xsimd::batch<float, Arch>;
  using Job = ConvolutionJob<Arch, float>;
  using enum Convolution::Part;
  static constexpr Index lanes = Batch::size;
  static constexpr int tile_outputs = 4;
  static constexpr int tile_vectors = 3;  // of each output
  static constexpr int most_vectors = 8;  // in a tile of one output

  /// What is copied for a patch. Its rows are whole vectors, so that more of the loads are aligned.
  static constexpr Area window_of(const Geometry& g, const Area& patch) {
    Area window = g.under(patch);
    Interval& columns = window.columns;
    columns.end = columns.begin + round_up(columns.size(), lanes * g.across.stride);
    return window;
  }

 public:
  /// From the largest sizes.
  struct Plan {
    Area patch{};
    Index source_floats = 0;
    Index depth = 0;

    constexpr explicit Plan(const Geometry& given) {
      if (given.result == filter || given.images == 0 || given.taps() < 2) return;
      if (given.result == image && (given.down.stride > 1 || given.across.stride > 1)) return;
      const Geometry g = given.result == image ? given.mirrored() : given;
      if (g.across.stride > 2 || g.places() == 0 || !is_faster(given, g)) return;
      const Index largest = (std::max)(Index{6} * 1024, 1024 * (std::min)(g.inputs, Index{64}));
      patch = Patches::fitting<Arch>(g, 4096, largest / g.inputs);
      if (!suits()) return;
      const Index phases = g.across.stride;
      source_floats = g.inputs * phases * Planes<Arch>::pitch_for(window_of(g, patch), phases);
      depth = g.inputs * g.taps();
    }

    constexpr bool suits() const { return patch.size() > 0; }

    constexpr Index scratch_bytes() const {
      const Index vectors = round_up(patch.columns.size(), lanes) / lanes;
      return 4 * source_floats + 8 * (depth + patch.rows.size() * vectors + most_vectors);
    }

   private:
    /// Compares the shares of useful work, with that of a method by patches.
    static constexpr bool is_faster(const Geometry& given, const Geometry& g) {
      const Index width = g.across.places;
      const Index terms = g.inputs * g.taps();
      if (terms == 0 || terms > 8192 || 2 * width <= lanes) return false;
      if (g.is_channelwise()) return g.groups < lanes || width >= (given.result == image ? 24 : 48);
      if (g.outputs <= tile_outputs) return true;
      if (g.inputs > 128 || WinogradMethod<Arch>::best_tile(given) > 0) return false;
      const auto share = [](Index used, Index all) { return double(used) / double(all); };
      const Index depth = given.result == image ? g.inputs : terms;
      // A last panel of one vector is held up by its loads, and takes half as long again.
      const Index padded = Panel<Arch>::padded(g.outputs);
      return 0.9 * share(width, round_up(width, lanes)) *
                 share(g.outputs, round_up(g.outputs, tile_outputs)) *
                 share(given.places(), g.places()) >
             share(g.outputs, padded + padded % Panel<Arch>::width / 2) * share(depth, depth + 10);
    }
  };

  TENON_NOINLINE static void run(const Job& job, const Plan& plan) {
    const Geometry g = job.geometry.result == image ? job.geometry.mirrored() : job.geometry;
    const Patches patches(g, plan.patch);
    const bool finishes = !job.bias && patches.can_finish_each(job);
    job.share(patches.count() * g.groups, [&](const Job& own, Interval run) {
      ConvolutionByRows work(own, g, plan);
      for_each_row(run, g.groups, g.groups, [&](Index number, Interval groups) {
        work.move_to(patches[number]);
        work.make(groups, finishes);
      });
    });
    if (!finishes && !job.bias) job.finish_all();
  }

 private:
  /// One term of a sum.
  struct Term {
    std::int32_t source;
    std::int32_t weight;
  };

  /// One vector of a plane of the result.
  struct Segment {
    std::int32_t source;
    std::int32_t target;
  };

  ConvolutionByRows(const Job& job, const Geometry& g, const Plan& plan)
      : job_(job),
        g_(g),
        source_(static_cast<float*>(job.launch.scratch)),
        terms_(reinterpret_cast<Term*>(source_ + plan.source_floats)),
        segments_(reinterpret_cast<Segment*>(terms_ + plan.depth)) {}

  /// Makes the tables and the zeros, unless the last patch's will do, as they mostly will.
  TENON_NOINLINE void move_to(const Area& patch) {
    const Geometry& g = g_;
    const Area before = std::exchange(patch_, patch);
    const Area window = window_of(g, patch);
    if (before.columns.size() == patch.columns.size() &&
        image_planes().clips_alike(window, window_of(g, before))) {
      return;
    }
    segment_count_ = 0;
    const Index phases = g.across.stride;
    const Index pitch = Planes<Arch>::pitch_for(window, phases);
    const Index line = window.columns.size() / phases;
    const Index taps = g.taps();
    for (Index tap = 0; tap < taps; ++tap) {
      const Index down = tap / g.across.taps * g.down.dilation;
      const Index across = tap % g.across.taps * g.across.dilation;
      const Index offset = across % phases * pitch + down * line + across / phases;
      for (Index c = 0; c < g.inputs; ++c) {
        const Index weight = is_mirrored() ? c * g.outputs * taps + taps - 1 - tap : c * taps + tap;
        terms_[c * taps + tap] = {std::int32_t(c * phases * pitch + offset), std::int32_t(weight)};
      }
    }
    // The last vector of a row overlaps the one before it.
    const Index length = patch.columns.size();
    for (Index y = 0; y < patch.rows.size(); ++y) {
      for (Index x = 0; x < length; x += lanes) {
        const Index at = (std::max)(Index{0}, (std::min)(x, length - lanes));
        segments_[segment_count_++] = {std::int32_t(y * g.down.stride * line + at),
                                       std::int32_t(y * g.across.places + at)};
      }
    }
    std::fill_n(segments_ + segment_count_, most_vectors, segments_[segment_count_ - 1]);
    next_image_ = window.rows.size() * line;
    std::fill_n(source_, g.inputs * phases * pitch, 0.F);
  }

  bool is_mirrored() const { return job_.geometry.result == image; }

  Planes<Arch> image_planes() const {
    const Index inputs = g_.groups * g_.inputs;
    return {job_.data(is_mirrored() ? response : image), inputs,
            inputs * g_.down.length * g_.across.length, g_.down.length, g_.across.length};
  }

  TENON_NOINLINE void make(Interval groups, bool finishes) {
    const Planes<Arch> from = image_planes();
    const Area window = window_of(g_, patch_);
    const Index plane = g_.places();
    const Interval made = Patches::in_plane(g_, patch_);
    const Index next_weight = is_mirrored() ? g_.taps() : g_.inputs * g_.taps();
    Index finished = groups.begin * g_.outputs;
    for (Index group = groups.begin; group < groups.end; ++group) {
      from.only({group * g_.inputs, (group + 1) * g_.inputs})
          .copy(window, source_, g_.across.stride);
      look_ahead(from, window, group);
      const float* const weights = job_.data(filter) + group * g_.outputs * g_.inputs * g_.taps();
      for (Index k = 0; k < g_.outputs; k += tile_outputs) {
        const Index count = (std::min)(g_.outputs - k, Index{tile_outputs});
        const Index first = group * g_.outputs + k;
        for (Index n = 0; n < patch_.images.size(); ++n) {
          const Index channel = (patch_.images.begin + n) * g_.groups * g_.outputs + first;
          float* const to = job_.data(job_.geometry.result) + channel * plane + made.begin;
          (this->*(count == 1 ? &ConvolutionByRows::multiply<1, most_vectors>
                              : &ConvolutionByRows::multiply<tile_outputs, tile_vectors>))(
              source_ + n * next_image_, weights + k * next_weight, next_weight,
              job_.bias.from(first), count, to);
        }
        // About as much as stays in L1.
        const bool is_last = first + count == groups.end * g_.outputs;
        if (!finishes || (!is_last && (first + count - finished) * patch_.size() < 2048)) continue;
        job_.finish(patch_.images, {finished, first + count}, made);
        finished = first + count;
      }
    }
  }

  /// Aims at what the next copy will read: this window of the next group, or else the rows below
  /// it. Each tile asks for its share.
  void look_ahead(const Planes<Arch>& from, const Area& window, Index group) {
    const bool is_last = group + 1 == g_.groups;
    const Index first = is_last ? window.rows.end : (std::max)(window.rows.begin, Index{0});
    const Index rows = is_last ? patch_.rows.size() * g_.down.stride : window.rows.size();
    const Index length = (std::min)(rows, from.height - first) * from.width;
    const Index channel = is_last ? 0 : (group + 1) * g_.inputs;
    lookahead_.clear();
    if (length <= 0 || patch_.columns.size() < g_.across.places) return;
    lookahead_.add(
        from.data,
        window.images.begin * from.image_stride + channel * from.plane() + first * from.width,
        length, g_.inputs, from.plane());
    const Index lines = length * g_.inputs * Index{sizeof(float)} / memory_alignment;
    const Index vectors_made = segment_count_ * patch_.images.size() * g_.outputs;
    lines_for_tile_ = lines * tile_outputs * tile_vectors / vectors_made + 1;
  }

  /// Makes every segment of `count` planes. Where those are short of a tile, one is repeated.
  template <int Outputs, int Vectors>
  TENON_NOINLINE void multiply(const float* source, const float* weights, Index next_weight,
                               RowBias<float> bias, Index count, float* to) {
    const Index plane = g_.places();
    const Index used = patch_.columns.size();
    const Term* const terms = terms_;
    const Term* const stop = terms + g_.inputs * g_.taps();
    const Segment* const end = segments_ + segment_count_;
    const float* rows[std::size_t{Outputs}];
    TENON_UNROLL(4)
    for (int k = 0; k < Outputs; ++k) rows[k] = weights + (k < count ? k : 0) * next_weight;
    for (const Segment* segments = segments_; segments < end; segments += Vectors) {
      const float* from[std::size_t{Vectors}];
      Batch sums[std::size_t{Outputs}][std::size_t{Vectors}];
      TENON_UNROLL(8)
      for (int v = 0; v < Vectors; ++v) {
        from[v] = source + segments[v].source;
        TENON_UNROLL(4)
        for (int k = 0; k < Outputs; ++k) sums[k][v] = Batch(0.F);
      }
      if (!lookahead_.is_done()) lookahead_.advance(lines_for_tile_, [] {});
      const Term* term = terms;
      do {
        Batch pixels[std::size_t{Vectors}];
        TENON_UNROLL(8)
        for (int v = 0; v < Vectors; ++v) pixels[v] = Batch::load_unaligned(from[v] + term->source);
        TENON_UNROLL(4)
        for (int k = 0; k < Outputs; ++k) {
          const Batch weight(rows[k][term->weight]);
          TENON_UNROLL(8)
          for (int v = 0; v < Vectors; ++v) sums[k][v] = xsimd::fma(pixels[v], weight, sums[k][v]);
        }
      } while (++term != stop);
      if (bias) {
        TENON_UNROLL(4)
        for (int k = 0; k < Outputs; ++k) {
          TENON_UNROLL(8)
          for (Batch& sum : sums[k]) sum = bias.added_to(sum, k < count ? k : 0);
        }
      }
      TENON_UNROLL(8)
      for (int v = 0; v < Vectors; ++v) {
        float* const target = to + segments[v].target;
        TENON_UNROLL(4)
        for (int k = 0; k < Outputs; ++k) {
          if (k == 0 || k < count) write_sum(target + k * plane, sums[k][v], used, false);
        }
      }
    }
  }

  const Job& job_;
  const Geometry& g_;
  Area patch_{};
  float* source_;
  Term* terms_;
  Segment* segments_;  // of one image, and then the last again to fill a tile
  Lookahead lookahead_;
  Index lines_for_tile_ = 0;
  Index segment_count_ = 0;
  Index next_image_ = 0;  // in the source
};

}  // namespace TENON_NAMESPACE::detail::cpu
