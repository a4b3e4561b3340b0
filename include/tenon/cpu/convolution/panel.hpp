#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <xsimd/xsimd.hpp>

#include <tenon/core/config.hpp>
#include <tenon/cpu/gemm/pack.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// A panel is the channels that lie along the lanes of a few vectors. In a buffer of panels, each
/// pixel or weight is `width` floats, one for each channel.
template <class Arch>
struct Panel {
  using Batch = xsimd::batch<float, Arch>;
  static constexpr Index lanes = Batch::size;
  static constexpr int vectors = std::derived_from<Arch, xsimd::neon64> ? 4 : 2;
  static constexpr Index width = vectors * lanes;

  /// The rows of a product that are in registers at once.
  static constexpr int rows = std::derived_from<Arch, xsimd::avx512f> ? 8 : 6;

  static constexpr Index count_for(Index channels) { return (channels + width - 1) / width; }

  /// How much of a panel of so many channels is computed. The lanes to spare hold zeros.
  static constexpr Index used_by(Index channels) { return channels <= lanes ? lanes : width; }

  /// How many channels are computed in all, with those lanes.
  static constexpr Index padded(Index channels) {
    const Index whole = (channels - 1) / width * width;
    return whole + used_by(channels - whole);
  }
};

/// c[targets[i]] = sum over k of a[rows[i] + steps[k]] * b[k], where b and c are buffers of panels.
///
/// The tables make this a convolution with no unfolded image. Rows are places and steps are taps,
/// or the other way round for the filter's gradient.
struct PanelProduct {
  const float* a;
  const std::int32_t* rows;
  Index row_count;
  const std::int32_t* steps;
  Index depth;
  const float* b;
  float* c;
  Index channels;
  bool accumulate;
  bool streams = false;  // two more of its size follow b in memory, and are worth prefetching
  const std::int32_t* targets = nullptr;  // distinct; by default 0, 1, 2...
};

/// Computes the rows from `first` up to `end`, `Rows` at a time. Where they run out, the last is
/// repeated and not stored.
template <class Arch, int Rows, int Vectors>
TENON_NOINLINE void multiply_rows(const PanelProduct& product, Index first, Index end) {
  using Batch = xsimd::batch<float, Arch>;
  constexpr Index lanes = Panel<Arch>::lanes;
  constexpr Index width = Panel<Arch>::width;
  const Index depth = product.depth;
  // The b after the next is fetched at an even pace over all the rows.
  const Index pace = product.streams ? (std::min)(width, width * Rows / product.row_count + 1) : 0;
  for (; first < end; first += Rows) {
    const Index last = (std::min)(end - first, Index{Rows}) - 1;
    const float* a[std::size_t{Rows}];
    Batch sums[std::size_t{Rows}][std::size_t{Vectors}];
    TENON_UNROLL(8)
    for (int i = 0; i < Rows; ++i) {
      a[i] = product.a + product.rows[first + (std::min)(Index{i}, last)];
      TENON_UNROLL(4)
      for (int v = 0; v < Vectors; ++v) sums[i][v] = Batch(0.F);
    }

    const float* b = product.b;
    const float* ahead = b;
    if (pace > 0)
      ahead += depth * (2 * width + (std::min)(first * width / product.row_count, width - pace));
    const std::int32_t* step = product.steps;
    const std::int32_t* const stop = step + depth;
    do {
      const Index offset = *step;
      prefetch(ahead);
      Batch factors[std::size_t{Vectors}];
      TENON_UNROLL(4)
      for (int v = 0; v < Vectors; ++v) factors[v] = Batch::load_unaligned(b + v * lanes);
      TENON_UNROLL(8)
      for (int i = 0; i < Rows; ++i) {
        const Batch element(a[i][offset]);
        TENON_UNROLL(4)
        for (int v = 0; v < Vectors; ++v) sums[i][v] = xsimd::fma(element, factors[v], sums[i][v]);
      }
      b += width;
      ahead += pace;
    } while (++step != stop);

    float* const c = product.c;
    const std::int32_t* const targets = product.targets;
    const bool accumulate = product.accumulate;
    TENON_UNROLL(8)
    for (int i = 0; i < Rows; ++i) {
      if (i > last) break;
      float* const to = c + (targets ? targets[first + i] : first + i) * width;
      TENON_UNROLL(4)
      for (int v = 0; v < Vectors; ++v) {
        if (accumulate) sums[i][v] += Batch::load_unaligned(to + v * lanes);
        sums[i][v].store_unaligned(to + v * lanes);
      }
    }
  }
}

/// Neither the rows nor the depth may be empty.
template <class Arch>
TENON_INLINE void multiply_panel(const PanelProduct& product) {
  constexpr int tall = Panel<Arch>::rows;
  constexpr int vectors = Panel<Arch>::vectors;
  const Index count = product.row_count;
  if (product.channels <= Panel<Arch>::lanes) return multiply_rows<Arch, 8, 1>(product, 0, count);
  // A few shorter tiles at the end leave at most one row idle.
  const Index shorter = (round_up(count, tall) - count) / 2;
  const Index split = std::clamp<Index>(round_up(count, tall) - shorter * tall, 0, count);
  if (split > 0) multiply_rows<Arch, tall, vectors>(product, 0, split);
  if (split < count) multiply_rows<Arch, tall - 2, vectors>(product, split, count);
}

}  // namespace TENON_NAMESPACE::detail::cpu
