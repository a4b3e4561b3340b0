#pragma once

// Moves data between tensors as they lie and buffers of panels.

#include <algorithm>
#include <array>
#include <concepts>
#include <type_traits>
#include <xsimd/xsimd.hpp>

#include <tenon/cpu/convolution/geometry.hpp>
#include <tenon/cpu/convolution/panel.hpp>
#include <tenon/cpu/gemm/square.hpp>
#include <tenon/cpu/simd/spaced.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// A run of `length` elements in each channel of a panel.
template <class Arch>
struct ChannelRuns {
  using Batch = xsimd::batch<float, Arch>;
  static constexpr Index lanes = Batch::size;
  static constexpr Index width = Panel<Arch>::width;

  float* data;
  Index channels;
  Index stride;  // from a channel to the next
  Index length;

  /// Writes element j of all the channels at `to + j * pitch`, filled up with zeros to a panel.
  TENON_NOINLINE void interleave(float* to, Index pitch = width) const {
    for (Index first = 0; first < width; first += lanes) {
      const Index count = channels - first;
      if (count <= 0) {
        for (Index j = 0; j < length; ++j) Batch(0.F).store_unaligned(to + j * pitch + first);
      } else if (count >= lanes && length >= lanes) {
        interleave_squares(data + first * stride, All{}, All{}, to + first, pitch);
      } else {
        interleave_squares(data + first * stride, count, (std::min)(length, Index{lanes}),
                           to + first, pitch);
      }
    }
  }

  /// The inverse of interleave, which may add to what the runs hold.
  TENON_NOINLINE void separate(const float* from, bool accumulate) const {
    const auto [start, count, next, size] = *this;
    for (Index first = 0; first < count; first += lanes) {
      float* const to = start + first * next;
      if (count - first >= lanes && size >= lanes && !accumulate) {
        for (Index j = 0; j < size; j += lanes) {
          const Index at = (std::min)(j, size - lanes);
          separate_square(from + at * width + first, All{}, All{}, to + at, next, false);
        }
        continue;
      }
      for (Index j = 0; j < size; j += lanes) {
        separate_square(from + j * width + first, count - first, size - j, to + j, next,
                        accumulate);
      }
    }
  }

 private:
  using All = std::integral_constant<Index, lanes>;

  /// Of `count` channels, `used` elements at a time. The last square overlaps the one before it.
  TENON_INLINE void interleave_squares(const float* from, auto count, auto used, float* to,
                                       Index pitch) const {
    const Index next = stride;
    for (Index j = 0, size = length; j < size; j += lanes) {
      const Index at = (std::min)(j, size - used);
      Batch square[Batch::size];
      TENON_UNROLL(16)
      for (Index i = 0; i < lanes; ++i) {
        if constexpr (std::same_as<decltype(used), All>) {
          square[i] = Batch::load_unaligned(from + i * next + at);
        } else {
          square[i] = i < count ? load_first<Arch>(from + i * next + at, used) : Batch(0.F);
        }
      }
      transpose_square(square);
      TENON_UNROLL(16)
      for (Index i = 0; i < lanes; ++i) {
        if (i < used) square[i].store_unaligned(to + (at + i) * pitch);
      }
    }
  }

  TENON_INLINE static void separate_square(const float* from, auto count, auto used, float* to,
                                           Index next, bool accumulate) {
    Batch square[Batch::size];
    TENON_UNROLL(16)
    for (Index i = 0; i < lanes; ++i) {
      square[i] = Batch::load_unaligned(from + (i < used ? i : 0) * width);
    }
    transpose_square(square);
    if constexpr (std::same_as<decltype(used), All>) {
      TENON_UNROLL(16)
      for (Index i = 0; i < lanes; ++i) square[i].store_unaligned(to + i * next);
    } else {
      for (Index i = 0; i < (std::min)(count, Index{lanes}); ++i) {
        write_sum(to + i * next, square[i], used, accumulate);
      }
    }
  }
};

/// Some channels of a batch of images. A buffer holds an area of them densely, image by image and
/// row by row, with zeros for what lies beyond the edges.
template <class Arch>
struct Planes {
  using Batch = xsimd::batch<float, Arch>;
  static constexpr Index lanes = Panel<Arch>::lanes;

  float* data;
  Index channels;
  Index image_stride;
  Index height;
  Index width;

  Index plane() const { return height * width; }

  Planes only(Interval some) const {
    return {data + some.begin * plane(), some.size(), image_stride, height, width};
  }

  /// The distance between the channels of a copy: an odd number of cache lines, so that they do not
  /// compete for a set, with room for a vector to overrun.
  static constexpr Index pitch_for(const Area& area, Index phases = 1) {
    constexpr Index line = memory_alignment / Index{sizeof(float)};
    const Index columns = round_up(area.columns.size(), phases) / phases;
    return (round_up(area.images.size() * area.rows.size() * columns + lanes, line) / line | 1) *
           line;
  }

  /// Copies an area of each channel, where the zeros beyond the edges are in place already. With
  /// two phases, the even and the odd columns are a channel each.
  TENON_NOINLINE void copy(const Area& area, float* to, Index phases = 1) const {
    const Index pitch = pitch_for(area, phases);
    const Index next = plane();
    const Index line = (area.columns.size() + phases - 1) / phases;
    // Some channels at a time: few enough streams for the prefetcher, and long enough loops.
    for (Index first = 0; first < channels; first += 8) {
      const Index end = (std::min)(first + 8, channels);
      const auto copy_run = [&](const float* from, Index row, Index column,
                                Index length) TENON_INLINE_LAMBDA {
        for (Index c = first; c < end; ++c) {
          if (phases == 1) {
            copy_run_to(from + c * next, length, to + c * pitch + row * line + column);
            continue;
          }
          const auto place_of = [&](Index x) {
            return to + (2 * c + (x & 1)) * pitch + row * line + (x >> 1);
          };
          split_run(from + c * next, length, place_of(column), place_of(column + 1));
        }
      };
      for_each_run(area, phases == 1, copy_run);
    }
  }

  /// Copies an area of at most a panel of channels, as a buffer of panels.
  TENON_NOINLINE void interleave(const Area& area, float* to) const {
    constexpr Index pitch = Panel<Arch>::width;
    Index filled = 0;
    const auto pad_until = [&](Index at) TENON_INLINE_LAMBDA {
      for (; filled < at; ++filled) {
        TENON_UNROLL(4)
        for (Index i = 0; i < pitch; i += lanes)
          Batch(0.F).store_unaligned(to + filled * pitch + i);
      }
    };
    for_each_run(area, true,
                 [&](auto* from, Index row, Index column, Index length) TENON_INLINE_LAMBDA {
                   const Index at = row * area.columns.size() + column;
                   pad_until(at);
                   ChannelRuns<Arch>{from, channels, plane(), length}.interleave(to + at * pitch);
                   filled = at + length;
                 });
    pad_until(area.size());
  }

  /// The inverse of interleave.
  TENON_NOINLINE void separate(const Area& area, const float* from, bool accumulate) const {
    for_each_run(area, true,
                 [&](auto* to, Index row, Index column, Index length) TENON_INLINE_LAMBDA {
                   const Index at = row * area.columns.size() + column;
                   ChannelRuns<Arch>{to, channels, plane(), length}.separate(
                       from + at * Panel<Arch>::width, accumulate);
                 });
  }

  void clear(Interval images) const {
    for (Index image = images.begin; image < images.end; ++image) {
      std::fill_n(data + image * image_stride, channels * plane(), 0.F);
    }
  }

  bool is_within(const Area& area) const {
    return area.rows.begin <= 0 && area.rows.end >= height && area.columns.begin <= 0 &&
           area.columns.end >= width;
  }

  bool holds(const Area& area) const {
    return area.rows.begin >= 0 && area.rows.end <= height && area.columns.begin >= 0 &&
           area.columns.end <= width;
  }

  /// Whether two areas are of one size, and reach equally far beyond each edge.
  bool clips_alike(const Area& a, const Area& b) const {
    const auto outline = [](Interval span, Index length) {
      return std::array{span.size(), (std::min)(span.begin, Index{0}),
                        (std::max)(span.end, length)};
    };
    return a.images.size() == b.images.size() &&
           outline(a.rows, height) == outline(b.rows, height) &&
           outline(a.columns, width) == outline(b.columns, width);
  }

 private:
  /// In whole vectors, filled up with zeros.
  TENON_INLINE static void copy_run_to(const float* from, Index length, float* to) {
    Index j = 0;
    for (; j + lanes <= length; j += lanes) Batch::load_unaligned(from + j).store_unaligned(to + j);
    if (j < length) load_first<Arch>(from + j, length - j).store_unaligned(to + j);
  }

  /// The same, with the even and the odd elements apart.
  TENON_INLINE static void split_run(const float* from, Index length, float* evens, float* odds) {
    const auto split = [&](Batch low, Batch high, Index at) TENON_INLINE_LAMBDA {
      Alternate<float, Arch>::template pick<0>(low, high).store_unaligned(evens + at);
      Alternate<float, Arch>::template pick<1>(low, high).store_unaligned(odds + at);
    };
    Index at = 0;
    for (; length >= 2 * lanes; length -= 2 * lanes, from += 2 * lanes, at += lanes) {
      split(Batch::load_unaligned(from), Batch::load_unaligned(from + lanes), at);
    }
    if (length > lanes) {
      split(Batch::load_unaligned(from), load_first<Arch>(from + lanes, length - lanes), at);
    } else if (length > 0) {
      split(load_some<Arch>(from, length), Batch(0.F), at);
    }
  }

  /// Calls `visit(start, row, column, length)`, in order, for each run of the first channel in an
  /// area, whose rows are counted through all its images. A run is one row, unless `joins` and the
  /// rows are dense in the area too.
  TENON_INLINE void for_each_run(const Area& area, bool joins, const auto& visit) const {
    const auto [images, rows, columns] = area;
    const Interval down{(std::max)(rows.begin, Index{0}), (std::min)(rows.end, height)};
    const Interval across{(std::max)(columns.begin, Index{0}), (std::min)(columns.end, width)};
    if (across.size() <= 0) return;
    const Index together = joins && columns.begin == 0 && columns.end == width ? down.size() : 1;
    for (Index image = images.begin; image < images.end; ++image) {
      for (Index row = down.begin; row < down.end; row += together) {
        const Index line = (image - images.begin) * rows.size() + row - rows.begin;
        visit(data + image * image_stride + row * width + across.begin, line,
              across.begin - columns.begin, together * across.size());
      }
    }
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
