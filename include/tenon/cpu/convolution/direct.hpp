#pragma once

#include <algorithm>
#include <cstdint>

#include <tenon/cpu/convolution/method.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The sum of the definition, over a padded copy of the patch's window. It takes any stride and
/// dilation, since those only change its tables.
template <class Arch>
class DirectMethod final : public PatchMethod<Arch> {
  using enum Convolution::Part;
  static constexpr Index width = Panel<Arch>::width;

 public:
  static constexpr Cutting cutting(const Geometry& g) {
    // A block and the sums of a patch are each about half of L1.
    constexpr Index most_depth = 4096 / width;
    constexpr Index most_places = 384;
    constexpr Index most_floats = 128 * 1024;
    const Index deep = deep_channels(g);
    const Index taps = g.taps();
    if (taps > 512) return {};
    const Index fitting = g.result == image ? 2 * most_depth / taps : most_depth / taps;
    const Index least = g.result == image && taps <= 64 ? 64 : 1;
    Cutting c;
    c.chunk = GemmBlocking<Arch, float>::even_step(deep, (std::max)(fitting, least), 1);
    c.block = c.chunk * taps * width;
    const Index windows = g.result == image ? width : g.result == filter ? c.chunk : deep;
    const Index most =
        g.result == image ? std::clamp<Index>(most_floats / deep, 24, most_places) : most_places;
    c.patch = Patches::fitting<Arch>(g, most, most_floats / windows);
    if (c.patch.size() == 0) return {};
    const Area window = g.under(c.patch);
    c.source = g.result == image ? deep * Planes<Arch>::pitch_for(c.patch)
                                 : windows * Planes<Arch>::pitch_for(window);
    c.sums = (g.result == image ? window : c.patch).size() * width;
    c.table = c.chunk * taps + c.patch.size();
    return c;
  }

  void load(const PatchWork& work, const Planes<Arch>& deep) const override {
    const Geometry& g = work.geometry;
    const Area area = g.result == image ? work.patch : work.window();
    // Most patches have their zeros where the one before had.
    if (!deep.holds(area) && !deep.clips_alike(area, work.loaded)) {
      std::fill_n(work.source, deep.channels * Planes<Arch>::pitch_for(area), 0.F);
    }
    work.loaded = area;
    deep.copy(area, work.source);
    work.list_places();
    work.list_taps();
    const Index taps = g.result == image ? 1 : g.taps();
    const auto pitch = std::int32_t(Planes<Arch>::pitch_for(area));
    for (Index i = taps; i < work.cutting.chunk * taps; ++i) {
      work.steps[i] = work.steps[i - taps] + pitch;
    }
    if (g.result != image) return;
    for (Index i = 0; i < area.size(); ++i) in_order(work)[i] = std::int32_t(i);
  }

  void pack(const PatchWork& work, const FilterBlock<Arch>& from, float* block) const override {
    if (work.geometry.result == response) return from.pack(block);
    from.pack_inputs(block, width, from.deep * width);
  }

  void multiply(const PatchWork& work, Interval chunk, Index wide, const float* block,
                bool streams) const override {
    const Geometry& g = work.geometry;
    const Area window = work.window();
    const Index places = work.patch.size();
    if (g.result == response) {
      const float* const a = work.source + chunk.begin * Planes<Arch>::pitch_for(window);
      return multiply_panel<Arch>({a, work.rows, places, work.steps, chunk.size() * g.taps(), block,
                                   work.sums, wide, chunk.begin > 0, streams});
    }
    // Each tap scatters the places over the window, so no zero of a stride or a border is read.
    if (chunk.begin == 0) std::fill_n(work.sums, window.size() * width, 0.F);
    const float* const a = work.source + chunk.begin * Planes<Arch>::pitch_for(work.patch);
    for (Index tap = 0; tap < g.taps(); ++tap) {
      multiply_panel<Arch>(
          {a, in_order(work), places, work.steps, chunk.size(), block + tap * chunk.size() * width,
           work.sums + work.offset_of(tap) * width, wide, true, streams, work.rows});
    }
  }

  void store(const PatchWork& work, const Planes<Arch>& wide, bool accumulate) const override {
    wide.separate(work.made(), work.sums, accumulate);
  }

  void gather(const PatchWork& work, const Planes<Arch>& wide, Index deep,
              float* block) const override {
    wide.interleave(work.patch, work.sums);
    multiply_panel<Arch>({work.source, work.steps, deep * work.geometry.taps(), work.rows,
                          work.patch.size(), work.sums, block, wide.channels, true});
  }

  void unpack(const PatchWork& /*work*/, float* block, const FilterBlock<Arch>& to) const override {
    to.unpack(block);
  }

 private:
  static std::int32_t* in_order(const PatchWork& work) { return work.steps + work.cutting.chunk; }
};

}  // namespace TENON_NAMESPACE::detail::cpu
