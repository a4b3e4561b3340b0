#pragma once

#include <algorithm>

#include <tenon/core/config.hpp>
#include <tenon/cpu/convolution/geometry.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// A batch of images, seen as a matrix whose row is a channel of one group with a tap of the
/// filter, and whose column is an image with a place of the filter on it. A convolution is the
/// product of its filter with that matrix.
class Unfolding {
 public:
  /// For the image of a convolution, or for its response, as if under a filter of one tap.
  constexpr Unfolding(const Geometry& geometry, Convolution::Part part)
      : channels_(part == Convolution::image ? geometry.inputs : geometry.outputs),
        groups_(geometry.groups) {
    axes_[0] = geometry.down;
    axes_[1] = geometry.across;
    if (part == Convolution::response) {
      for (SlidingAxis& axis : axes_) axis = {.length = axis.places, .places = axis.places};
    }
    if (!is_plain()) return;
    axes_[1] = {.length = plane(), .places = plane()};
    axes_[0] = {.length = 1, .places = 1};
  }

  constexpr Index channels() const { return channels_; }
  constexpr Index taps() const { return axes_[0].taps * axes_[1].taps; }
  constexpr Index rows() const { return channels_ * taps(); }
  constexpr Index places() const { return axes_[0].places * axes_[1].places; }
  constexpr Index plane() const { return axes_[0].length * axes_[1].length; }
  constexpr Index image_size() const { return groups_ * channels_ * plane(); }

  /// The distance between the elements of a run.
  constexpr Index stride() const { return axes_[1].stride; }

  /// Whether each image is its own part of the matrix as it stands.
  constexpr bool is_plain() const { return axes_[0].is_plain() && axes_[1].is_plain(); }

  /// Calls `visit(column, offset, count)`, from left to right, for each run of evenly spaced
  /// elements in a row of this tap. The column counts from `columns.begin` and the offset from the
  /// channel's plane in the first image. What lies between runs is padding.
  TENON_INLINE void for_each_run(Index tap, Interval columns, const auto& visit) const {
    const SlidingAxis down = axes_[0];
    const SlidingAxis across = axes_[1];
    const Index top = tap / across.taps * down.dilation - down.padding;
    const Index left = tap % across.taps * across.dilation - across.padding;
    const Index first = across.places_before(-left);
    const Index last = across.places_before(across.length - left);
    const Index size = image_size();
    const Index line = columns.begin / across.places;
    Index image = line / down.places * size;
    Index y = line % down.places;
    for (Index start = line * across.places; start < columns.end; start += across.places) {
      const Index row = top + y * down.stride;
      const Index begin = (std::max)(first, columns.begin - start);
      const Index end = (std::min)(last, columns.end - start);
      if (row >= 0 && row < down.length && begin < end) {
        visit(start + begin - columns.begin,
              image + row * across.length + left + begin * across.stride, end - begin);
      }
      if (++y < down.places) continue;
      y = 0;
      image += size;
    }
  }

 private:
  Index channels_;
  Index groups_;
  SlidingAxis axes_[2];
};

}  // namespace TENON_NAMESPACE::detail::cpu
