#pragma once

#include <cstddef>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/gemm/pack.hpp>
#include <tenon/cpu/launch.hpp>
#include <tenon/cpu/simd/spaced.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The channels of one group, each as a row of a stream's history and then a row of the block.
struct SampleWindow {
  const float* history;
  Index past;  // the length of a row of the history
  const float* block;
  Index length;  // of a row of the block
};

/// A direct convolution's product for a single sample. Only outputs are left to fill the lanes, so
/// it reads a transposed copy of the filter, which has a row for each channel and tap.
template <class Arch>
class OneSampleProduct {
  using Batch = xsimd::batch<float, Arch>;
  static constexpr Index lanes = Batch::size;

 public:
  constexpr explicit OneSampleProduct(const Convolution& sizes)
      : outputs_(sizes.shapes[Convolution::filter][0].fixed),
        channels_(sizes.shapes[Convolution::filter][1].fixed),
        taps_(sizes.shapes[Convolution::filter][3].fixed),
        dilation_(sizes.sliding.dilation[1]) {}

  /// The copy that a convolution needs, which is none if no call can be for a single sample.
  static constexpr Derivation derivation(const Convolution& sizes) {
    const Size& samples = sizes.shapes[Convolution::response][3];
    if (samples.is_static() && !samples.is(1)) return {};
    const OneSampleProduct self(sizes);
    return {1, mix(Hash(self.outputs_), self.depth(), lanes),
            (self.depth() * self.pitch() + lanes) * Index{sizeof(float)}};
  }

  /// The copy that the filter keeps, or else one made now in the launch's scratch.
  TENON_INLINE const float* transposed_filter(const Launch& launch) const {
    const auto fill = [&](void* to) TENON_INLINE_LAMBDA {
      transpose(launch.address<float>(1), outputs_, depth(), static_cast<float*>(to));
    };
    if (const void* kept = launch.derived(fill)) return static_cast<const float*>(kept);
    fill(launch.scratch);
    return static_cast<const float*>(launch.scratch);
  }

  /// Writes `count` outputs, of which `weights` points to the first in the copy.
  TENON_INLINE void run(const SampleWindow& window, const float* weights, Index count,
                        float* to) const {
    for (; count > lanes; count -= 2 * lanes) {
      multiply<2>(window, weights, count - lanes, to);
      if (count <= 2 * lanes) return;
      weights += 2 * lanes;
      to += 2 * lanes;
    }
    multiply<1>(window, weights, count, to);
  }

 private:
  constexpr Index depth() const { return channels_ * taps_; }
  constexpr Index pitch() const { return round_up(outputs_, lanes); }

  /// A vector of zeros follows the last row, so that one can be loaded from any output on.
  TENON_NOINLINE static void transpose(const float* filter, Index outputs, Index depth, float* to) {
    pack_from_columns<Arch, float>({filter, 1, depth}, depth, outputs, to);
    Batch(0.F).store_aligned(to + depth * round_up(outputs, lanes));
  }

  /// The last vector has at most `last_lanes`. Taps in the history come first, since they need not
  /// wait for the layer before.
  template <int Vectors>
  TENON_INLINE void multiply(const SampleWindow& window, const float* weights, Index last_lanes,
                             float* to) const {
    constexpr int sets = 4;  // of sums, which take turns along the channels
    Batch sums[sets][std::size_t{Vectors}];
    TENON_UNROLL(8)
    for (int i = 0; i < sets * Vectors; ++i) sums[i / Vectors][i % Vectors] = Batch(0.F);
    for (Index tap = 0, start = 0; tap < taps_; ++tap, start += dilation_) {
      const bool is_past = start < window.past;
      const float* const samples =
          is_past ? window.history + start : window.block + (start - window.past);
      const Index stride = is_past ? window.past : window.length;
      const auto add = [&](int set, Index channel) TENON_INLINE_LAMBDA {
        const Batch sample(samples[channel * stride]);
        const float* const row = weights + (channel * taps_ + tap) * pitch();
        TENON_UNROLL(2)
        for (int v = 0; v < Vectors; ++v) {
          sums[set][v] = xsimd::fma(sample, Batch::load_unaligned(row + v * lanes), sums[set][v]);
        }
      };
      Index channel = 0;
      TENON_UNROLL(1)
      for (; channel + sets <= channels_; channel += sets) {
        TENON_UNROLL(4)
        for (int set = 0; set < sets; ++set) add(set, channel + set);
      }
      TENON_UNROLL(4)
      for (int set = 0; set < sets - 1; ++set) {
        if (channel + set < channels_) add(set, channel + set);
      }
    }
    TENON_UNROLL(2)
    for (int v = 0; v < Vectors; ++v) {
      const Batch sum = (sums[0][v] + sums[1][v]) + (sums[2][v] + sums[3][v]);
      const Index count = v == Vectors - 1 ? last_lanes : lanes;
      if (count == lanes / 2) {
        store_first(to + v * lanes, sum, lanes / 2);  // as a constant, which needs no mask
      } else {
        write_sum(to + v * lanes, sum, count, false);
      }
    }
  }

  Index outputs_;
  Index channels_;  // of a group
  Index taps_;
  Index dilation_;
};

}  // namespace TENON_NAMESPACE::detail::cpu
