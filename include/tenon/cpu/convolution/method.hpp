#pragma once

#include <algorithm>
#include <cstdint>

#include <tenon/cpu/convolution/patches.hpp>
#include <tenon/cpu/convolution/planes.hpp>

// What the methods of convolution by patches have in common.
//
// The work on a patch has two sets of channels. The *wide* ones lie
// along the lanes, a panel at a time: they are the result's, or the response's if the result is the
// filter. The *deep* ones are the others, whose elements are broadcast, a *chunk* at a time. A
// *block* is the weights between a panel and a chunk, in the form that the method multiplies by.
namespace TENON_NAMESPACE::detail::cpu {

/// Channelwise groups count as the wide channels of one group.
constexpr Index group_count(const Geometry& g) { return g.is_channelwise() ? 1 : g.groups; }

constexpr Index wide_channels(const Geometry& g) {
  if (g.is_channelwise()) return g.groups;
  return g.result == Convolution::image ? g.inputs : g.outputs;
}

constexpr Index deep_channels(const Geometry& g) {
  return g.result == Convolution::image ? g.outputs : g.inputs;
}

/// How a method cuts up a convolution, and the floats of scratch that it then needs.
struct Cutting {
  Index tile = 1;  // a patch has a multiple of this many rows and columns
  Area patch{};    // the first, or empty if the method does not suit
  Index chunk = 0;
  Index block = 0;
  Index source = 0;
  Index sums = 0;
  Index staging = 0;
  Index table = 0;

  constexpr Index tiles() const { return patch.size() / (tile * tile); }
};

/// The part of a filter between a panel and a chunk.
template <class Arch>
struct FilterBlock {
  static constexpr Index width = Panel<Arch>::width;

  float* data;
  Index output_stride;
  Index taps;
  Index wide;
  Index deep;
  bool outputs_are_wide;

  /// Writes a buffer of panels, by deep channel and then by tap.
  void pack(float* to) const {
    if (outputs_are_wide) return runs().interleave(to);
    pack_inputs(to, taps * width, width);
  }

  /// Requires that the inputs are wide.
  void pack_inputs(float* to, Index channel_pitch, Index tap_pitch) const {
    for (Index k = 0; k < deep; ++k) {
      ChannelRuns<Arch>{data + k * output_stride, wide, taps, taps}.interleave(
          to + k * channel_pitch, tap_pitch);
    }
  }

  /// The inverse of pack. Requires that the outputs are wide.
  void unpack(const float* from) const { runs().separate(from, false); }

 private:
  ChannelRuns<Arch> runs() const { return {data, wide, output_stride, deep * taps}; }
};

/// One thread's work on one patch, with the scratch that the Cutting asks for.
struct PatchWork {
  const Geometry& geometry;
  const Cutting& cutting;
  float* source;
  float* sums;
  float* staging;
  std::int32_t* rows;
  std::int32_t* steps;
  Area patch{};
  mutable Area loaded{};  // what `source` holds

  Area window() const { return geometry.under(patch); }

  /// What the patch gives of the response or of the image.
  Area made() const { return geometry.result == Convolution::image ? window() : patch; }

  /// Sets `rows` to where each place lies in the window.
  TENON_NOINLINE void list_places() const {
    const Area area = window();
    const auto stride = std::int32_t(geometry.across.stride);
    const auto count = std::int32_t(patch.columns.size());
    std::int32_t* to = rows;
    for (Index n = 0; n < patch.images.size(); ++n) {
      for (Index y = 0; y < patch.rows.size(); ++y, to += count) {
        const Index line = n * area.rows.size() + y * geometry.down.stride;
        const auto start = std::int32_t(line * area.columns.size());
        for (std::int32_t x = 0; x < count; ++x) to[x] = start + x * stride;
      }
    }
  }

  /// Where a tap lies in the window, from its place.
  Index offset_of(Index tap) const {
    const SlidingAxis& across = geometry.across;
    return tap / across.taps * geometry.down.dilation * across.under(patch.columns).size() +
           tap % across.taps * across.dilation;
  }

  /// Sets `steps` to the offset of each tap.
  void list_taps() const {
    for (Index tap = 0; tap < geometry.taps(); ++tap) steps[tap] = std::int32_t(offset_of(tap));
  }
};

/// The arithmetic of a patch. For the response or the image, the calls are load, and then for each
/// panel multiply by each block and store. For the filter they are load, and gather for each panel.
template <class Arch>
class PatchMethod {
 public:
  /// Takes in the deep channels, which for the filter are one chunk. Where the groups are
  /// channelwise, it is called for each panel, with the other channels of that panel's groups.
  virtual void load(const PatchWork& work, const Planes<Arch>& deep) const = 0;

  virtual void pack(const PatchWork& work, const FilterBlock<Arch>& from, float* block) const = 0;

  /// The sums start afresh with the first chunk. `streams` is as in a PanelProduct.
  virtual void multiply(const PatchWork& work, Interval chunk, Index wide, const float* block,
                        bool streams) const = 0;

  virtual void store(const PatchWork& work, const Planes<Arch>& wide, bool accumulate) const = 0;

  /// Adds the patch's share of the filter's gradient to a block.
  virtual void gather(const PatchWork& work, const Planes<Arch>& wide, Index deep,
                      float* block) const = 0;

  virtual void unpack(const PatchWork& work, float* block, const FilterBlock<Arch>& to) const = 0;

 protected:
  ~PatchMethod() = default;
};

}  // namespace TENON_NAMESPACE::detail::cpu
