#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/convolution/method.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// For groups of one input and one output. The groups themselves lie along the lanes, so small
/// images, strides and dilations cost no shuffles.
template <class Arch>
class ChannelwiseMethod final : public PatchMethod<Arch> {
  using Batch = xsimd::batch<float, Arch>;
  using enum Convolution::Part;
  static constexpr Index lanes = Panel<Arch>::lanes;
  static constexpr Index width = Panel<Arch>::width;
  static constexpr int vectors = Panel<Arch>::vectors;

 public:
  static constexpr Cutting cutting(const Geometry& g) {
    Cutting c{
        .patch = Patches::fitting<Arch>(g, 1024, 4096), .chunk = 1, .block = g.taps() * width};
    if (c.patch.size() == 0) return {};
    c.source = c.sums = g.under(c.patch).size() * width;
    c.table = (std::max)(g.taps(), c.patch.size());
    return c;
  }

  void load(const PatchWork& work, const Planes<Arch>& deep) const override {
    deep.interleave(work.geometry.result == image ? work.patch : work.window(), work.source);
    work.list_places();
    work.list_taps();
  }

  void pack(const PatchWork& /*work*/, const FilterBlock<Arch>& from, float* block) const override {
    from.pack(block);
  }

  void multiply(const PatchWork& work, Interval /*chunk*/, Index wide, const float* block,
                bool /*streams*/) const override {
    const Index taps = work.geometry.taps();
    const Index places = work.patch.size();
    if (work.geometry.result == response) {
      correlate({work.source, work.rows, places, work.steps, taps, block, work.sums, wide, false});
      return;
    }
    std::fill_n(work.sums, work.window().size() * width, 0.F);
    // Few enough places at a time to stay in L1 for all the taps.
    for (Index first = 0; first < places; first += 64) {
      const auto [begin, end] = Interval::from(first, 64, places);
      for (Index tap = 0; tap < taps; ++tap) {
        scatter(work.source + begin * width, end - begin, block + tap * width,
                work.sums + work.steps[tap] * width, work.rows + begin);
      }
    }
  }

  void store(const PatchWork& work, const Planes<Arch>& wide, bool accumulate) const override {
    wide.separate(work.made(), work.sums, accumulate);
  }

  void gather(const PatchWork& work, const Planes<Arch>& wide, Index /*deep*/,
              float* block) const override {
    wide.interleave(work.patch, work.sums);
    correlate({work.source, work.steps, work.geometry.taps(), work.rows, work.patch.size(),
               work.sums, block, wide.channels, true});
  }

  void unpack(const PatchWork& /*work*/, float* block, const FilterBlock<Arch>& to) const override {
    to.unpack(block);
  }

 private:
  /// to[targets[i]] += from[i] * weight, in panels.
  TENON_INLINE static void scatter(const float* from, Index count, const float* weight, float* to,
                                   const std::int32_t* targets) {
    Batch factors[std::size_t{vectors}];
    TENON_UNROLL(4)
    for (int v = 0; v < vectors; ++v) factors[v] = Batch::load_unaligned(weight + v * lanes);
    for (Index i = 0; i < count; ++i, from += width) {
      float* const sum = to + targets[i] * width;
      TENON_UNROLL(4)
      for (int v = 0; v < vectors; ++v) {
        xsimd::fma(Batch::load_unaligned(from + v * lanes), factors[v],
                   Batch::load_unaligned(sum + v * lanes))
            .store_unaligned(sum + v * lanes);
      }
    }
  }

  /// A PanelProduct whose a is a buffer of panels too.
  TENON_NOINLINE static void correlate(PanelProduct product) {
    constexpr int together = 5;
    for (Index first = 0; first < product.row_count; first += together) {
      const Index last = (std::min)(product.row_count - first, Index{together}) - 1;
      const float* a[together];
      Batch sums[together][std::size_t{vectors}];
      TENON_UNROLL(8)
      for (int i = 0; i < together; ++i) {
        a[i] = product.a + product.rows[first + (std::min)(Index{i}, last)] * width;
        TENON_UNROLL(4)
        for (int v = 0; v < vectors; ++v) sums[i][v] = Batch(0.F);
      }
      for (Index k = 0; k < product.depth; ++k) {
        const Index offset = product.steps[k] * width;
        TENON_UNROLL(4)
        for (int v = 0; v < vectors; ++v) {
          const Batch factor = Batch::load_unaligned(product.b + k * width + v * lanes);
          TENON_UNROLL(8)
          for (int i = 0; i < together; ++i) {
            const Batch pixel = Batch::load_unaligned(a[i] + offset + v * lanes);
            sums[i][v] = xsimd::fma(pixel, factor, sums[i][v]);
          }
        }
      }
      TENON_UNROLL(8)
      for (int i = 0; i < together; ++i) {
        if (i > last) break;
        float* const to = product.c + (first + i) * width;
        TENON_UNROLL(4)
        for (int v = 0; v < vectors; ++v) {
          write_sum(to + v * lanes, sums[i][v], lanes, product.accumulate);
        }
      }
    }
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
