#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <tenon/cpu/convolution/channelwise.hpp>
#include <tenon/cpu/convolution/direct.hpp>
#include <tenon/cpu/convolution/job.hpp>
#include <tenon/cpu/convolution/winograd.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The method for a convolution of floats, and its use of scratch. All this follows from the
/// largest sizes, so that neither derived weights nor a row's bits depend on the size of a call.
template <class Arch>
struct PatchPlan {
  Cutting cutting{};
  Index groups = 0;
  Index panels = 0;
  Index chunks = 0;
  Index held = 1;  // blocks that scratch has room for

  constexpr PatchPlan(const Geometry& g, bool steady) {
    const Index places = g.images * g.places();
    // A filter of one tap is a matrix product, unless that would have few columns to gather.
    if (g.is_plain() || (g.taps() == 1 && g.places() >= 128 && !g.is_channelwise())) return;
    if (wide_channels(g) < 4 || deep_channels(g) == 0 || places < 8) return;
    const Index tile = WinogradMethod<Arch>::best_tile(g);
    cutting = tile > 0             ? WinogradMethod<Arch>::cutting(g, tile)
              : g.is_channelwise() ? ChannelwiseMethod<Arch>::cutting(g)
                                   : DirectMethod<Arch>::cutting(g);
    if (!suits()) return;
    groups = group_count(g);
    panels = Panel<Arch>::count_for(wide_channels(g));
    chunks = round_up(deep_channels(g), cutting.chunk) / cutting.chunk;
    const Index room = (std::max)(160 * 1024 / cutting.block, Index{1});
    if (g.result == Convolution::filter) {
      held = (std::min)(panels, room);
    } else if (!steady && cutting.patch.size() < places && panels * chunks <= room) {
      held = panels * chunks;
    }
  }

  constexpr bool suits() const { return cutting.patch.size() > 0; }

  constexpr Index scratch_bytes() const {
    return 4 * (held * cutting.block + cutting.source + cutting.sums + cutting.staging +
                2 * cutting.table);
  }

  /// Every block, and two more for the prefetches that run ahead.
  constexpr Index derived_bytes() const {
    return 4 * (groups * panels * chunks + 2) * cutting.block;
  }
};

/// The three passes, a patch at a time. See method.hpp for the terms.
template <class Arch>
class ConvolutionByPatches {
  using Job = ConvolutionJob<Arch, float>;
  using enum Convolution::Part;
  static constexpr Index width = Panel<Arch>::width;

 public:
  TENON_NOINLINE static void run(const Job& job, const PatchPlan<Arch>& plan) {
    const ConvolutionByPatches whole(job, plan);
    if (job.geometry.result == filter) return whole.make_filter();
    const float* const derived = packed_filter(job, plan);
    job.share(plan.groups * whole.units() * plan.panels, [&](const Job& own, Interval run) {
      ConvolutionByPatches(own, plan).make_planes(run, derived);
    });
    if (!whole.finishes_as_it_goes()) job.finish_all();
  }

  /// The packed copy of the filter, if the launch's Derivation asks for one. It may be null.
  static const float* packed_filter(const Job& job, const PatchPlan<Arch>& plan) {
    return static_cast<const float*>(job.launch.derived([&](void* to) {
      const ConvolutionByPatches whole(job, plan);
      for (Index group = 0; group < plan.groups; ++group) {
        whole.pack_group(group, static_cast<float*>(to) + group * whole.group_floats());
      }
    }));
  }

 private:
  ConvolutionByPatches(const Job& job, const PatchPlan<Arch>& plan)
      : job_(job), g_(job.geometry), plan_(plan), cutting_(plan.cutting) {}

  const PatchMethod<Arch>& method() const {
    static constexpr DirectMethod<Arch> direct;
    static constexpr WinogradMethod<Arch> winograd;
    static constexpr ChannelwiseMethod<Arch> channelwise;
    if (cutting_.tile > 1) return winograd;
    if (g_.is_channelwise()) return channelwise;
    return direct;
  }

  /// The blocks come first in a thread's scratch.
  static float* blocks_of(const Launch& launch) { return static_cast<float*>(launch.scratch); }

  PatchWork work_of(const Launch& launch) const {
    float* const source = blocks_of(launch) + plan_.held * cutting_.block;
    float* const sums = source + cutting_.source;
    float* const staging = sums + cutting_.sums;
    auto* const tables = reinterpret_cast<std::int32_t*>(staging + cutting_.staging);
    return {g_, cutting_, source, sums, staging, tables, tables + cutting_.table};
  }

  /// Whether each patch makes whole rows of the image, which no other adds to.
  bool makes_rows() const {
    return g_.result == image && g_.down.tiles() && g_.across.tiles() &&
           cutting_.patch.columns.size() >= g_.across.places &&
           job_.can_finish_by(cutting_.patch.rows.size() * g_.down.stride * g_.across.length);
  }

  /// The patches that one thread must do together, since their windows overlap.
  Index per_unit() const { return g_.result == image && !makes_rows() ? patches_.per_bunch() : 1; }
  Index units() const { return patches_.count() / per_unit(); }

  Interval panel(Index i) const { return Interval::from(i * width, width, wide_channels(g_)); }

  Interval chunk(Index i) const {
    return Interval::from(i * cutting_.chunk, cutting_.chunk, deep_channels(g_));
  }

  Planes<Arch> planes(Convolution::Part part, Index group) const {
    const bool is_image = part == image;
    const Index channels = (is_image ? g_.inputs : g_.outputs) * g_.groups / plan_.groups;
    const Index rows = is_image ? g_.down.length : g_.down.places;
    const Index columns = is_image ? g_.across.length : g_.across.places;
    const Index size = channels * rows * columns;
    return {job_.data(part) + group * size, channels, plan_.groups * size, rows, columns};
  }

  /// These wide channels of a group, among those of all groups.
  Interval in_tensor(Index group, Interval wide) const {
    return {group * wide_channels(g_) + wide.begin, group * wide_channels(g_) + wide.end};
  }

  FilterBlock<Arch> filter_block(Index group, Interval wide, Interval deep) const {
    const bool outputs_are_wide = g_.result != image || g_.is_channelwise();
    const Index output = group * g_.outputs + (outputs_are_wide ? wide : deep).begin;
    const Index input = (outputs_are_wide ? deep : wide).begin;
    return {job_.data(filter) + (output * g_.inputs + input) * g_.taps(),
            g_.inputs * g_.taps(),
            g_.taps(),
            wide.size(),
            deep.size(),
            outputs_are_wide};
  }

  Index group_floats() const { return plan_.panels * plan_.chunks * cutting_.block; }

  TENON_NOINLINE void pack(Index group, Index p, Index c, float* block) const {
    method().pack(work_of(job_.launch), filter_block(group, panel(p), chunk(c)), block);
  }

  void pack_group(Index group, float* to) const {
    for (Index i = 0; i < plan_.panels * plan_.chunks; ++i) {
      pack(group, i / plan_.chunks, i % plan_.chunks, to + i * cutting_.block);
    }
  }

  bool finishes_as_it_goes() const { return g_.result == image || patches_.can_finish_each(job_); }

  /// Makes the response or the image, for a run of (group, unit, panel).
  TENON_NOINLINE void make_planes(Interval run, const float* derived) const {
    PatchWork work = work_of(job_.launch);
    float* const own_blocks = blocks_of(job_.launch);
    const bool holds_group = derived == nullptr && plan_.held == plan_.panels * plan_.chunks;
    Index packed_group = none;
    for_each_row(run, plan_.panels, plan_.panels, [&](Index row, Interval panels) {
      const Index group = row / units();
      if (holds_group && group != packed_group) pack_group(packed_group = group, own_blocks);
      const float* const blocks = derived       ? derived + group * group_floats()
                                  : holds_group ? own_blocks
                                                : nullptr;
      const Index first = row % units() * per_unit();
      for (Index i = 0; i < per_unit(); ++i) {
        work.patch = patches_[first + i];
        for (Index p = panels.begin; p < panels.end; ++p) {
          load(work, group, {0, deep_channels(g_)}, p, p == panels.begin);
          for (Index c = 0; c < plan_.chunks; ++c) {
            if (!blocks) pack(group, p, c, own_blocks);
            method().multiply(
                work, chunk(c), panel(p).size(),
                blocks ? blocks + (p * plan_.chunks + c) * cutting_.block : own_blocks,
                derived != nullptr);
          }
          store(work, group, panel(p), i);
        }
      }
    });
  }

  /// Takes in what panel `p` needs, unless it is there from the one before.
  void load(const PatchWork& work, Index group, Interval deep, Index p, bool is_first) const {
    if (!is_first && !g_.is_channelwise()) return;
    const Planes<Arch> from = planes(g_.result == image ? response : image, group);
    method().load(work, from.only(g_.is_channelwise() ? panel(p) : deep));
  }

  /// Stores the sums of patch `i` of its unit, and runs the epilogue on what is then complete.
  void store(const PatchWork& work, Index group, Interval wide, Index i) const {
    const Planes<Arch> to = planes(g_.result, group).only(wide);
    const Interval images = work.patch.images;
    const bool accumulate =
        g_.result == image && !makes_rows() && !(per_unit() == 1 && to.is_within(work.window()));
    if (accumulate && i == 0) to.clear(images);
    method().store(work, to, accumulate);
    if (i + 1 < per_unit() || !finishes_as_it_goes()) return;
    const Interval rows = makes_rows() ? work.window().rows : Interval{0, to.height};
    job_.finish(images, in_tensor(group, wide),
                g_.result == image ? Interval{rows.begin * to.width, rows.end * to.width}
                                   : Patches::in_plane(g_, work.patch));
  }

  /// Threads share the blocks of a large filter. For a small one they share the patches.
  void make_filter() const {
    const Index blocks = plan_.groups * plan_.chunks * plan_.panels;
    const bool is_large = blocks >= (std::min)(patches_.count(), Index{4} * job_.launch.threads);
    job_.share(is_large ? blocks : 1, [&](const Job& own, Interval run) {
      for_each_row(is_large ? run : Interval{0, blocks}, plan_.panels, plan_.held,
                   [&](Index row, Interval panels) {
                     ConvolutionByPatches(own, plan_)
                         .make_blocks(row / plan_.chunks, chunk(row % plan_.chunks), panels);
                   });
    });
  }

  TENON_NOINLINE void make_blocks(Index group, Interval deep, Interval panels) const {
    const Launch& launch = job_.launch;
    const Index floats = panels.size() * cutting_.block;
    const Index worth = g_.images * g_.places() * g_.taps() * deep.size() * panels.size() * width;
    share_out(launch, patches_.count(), worth, [&](const Launch& own, Interval run) {
      PatchWork work = work_of(own);
      std::fill_n(blocks_of(own), floats, 0.F);
      for (Index i = run.begin; i < run.end; ++i) {
        work.patch = patches_[i];
        for (Index p = 0; p < panels.size(); ++p) {
          load(work, group, deep, panels.begin + p, p == 0);
          method().gather(work, planes(response, group).only(panel(panels.begin + p)), deep.size(),
                          blocks_of(own) + p * cutting_.block);
        }
      }
    });
    using Batch = xsimd::batch<float, Arch>;
    float* const total = blocks_of(launch);
    for (int part = 1; part < parts_for(launch.threads, patches_.count(), worth); ++part) {
      const auto* const share = static_cast<const float*>(launch.team.scratch_of(part));
      for (Index i = 0; i < floats; i += Panel<Arch>::lanes) {
        (Batch::load_unaligned(total + i) + Batch::load_unaligned(share + i))
            .store_unaligned(total + i);
      }
    }
    for (Index p = 0; p < panels.size(); ++p) {
      const Interval wide = panel(panels.begin + p);
      method().unpack(work_of(launch), total + p * cutting_.block, filter_block(group, wide, deep));
      job_.finish(in_tensor(group, wide), deep, {0, g_.taps()});
    }
  }

  const Job& job_;
  const Geometry& g_;
  const PatchPlan<Arch>& plan_;
  const Cutting& cutting_;
  Patches patches_{g_, cutting_.patch, cutting_.tile};
};

}  // namespace TENON_NAMESPACE::detail::cpu
