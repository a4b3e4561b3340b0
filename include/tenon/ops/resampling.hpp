#pragma once

#include <string_view>

#include <tenon/ops/gather.hpp>
#include <tenon/ops/rounding.hpp>

// What interpolate and grid_sample share: the samples around a point between them, and their
// weights.
namespace TENON_NAMESPACE::detail::ops {

/// Interpolation along one axis. A point lies some fraction of the way from a sample to the next,
/// and its value is a weighted sum of `count` samples in a row, its taps.
struct Interpolant {
  int count;  // 1 for nearest, 2 for linear and 4 for cubic

  /// Reads "mode", for a tensor with this many spatial axes.
  static constexpr Interpolant checked(auto& s, int axes) {
    const auto mode = s.attributes.text("mode");
    s.require(mode.empty() || mode == "nearest" || mode == "linear" || mode == "cubic" ||
                  (axes == 2 && mode == "bicubic") || (axes > 1 && mode == "bilinear") ||
                  (axes == 3 && mode == "trilinear"),
              "the mode must be nearest, linear or cubic, or a name of those for as many axes");
    return named(mode);
  }

  static constexpr Interpolant named(std::string_view mode) {
    return {mode.ends_with("cubic") ? 4 : mode.ends_with("linear") ? 2 : 1};
  }

  /// How far a tap is from the sample before the point.
  constexpr int offset(int tap) const { return count == 4 ? tap - 1 : tap; }

  /// Cubic weights are those of Keys's kernel, with the coefficient that PyTorch and OpenCV use.
  constexpr Symbol weight(int tap, auto fraction) const {
    constexpr double a = -0.75;
    const auto from_inner_tap = tap < count / 2 ? fraction : 1 - fraction;
    if (count == 2) return tap == 0 ? 1 - fraction : fraction;
    if (tap == 1 || tap == 2) {
      const auto slope = (a + 2) * from_inner_tap - (a + 3);
      return slope * from_inner_tap * from_inner_tap + 1;
    }
    const auto rest = 1 - from_inner_tap;
    return a * from_inner_tap * rest * rest;
  }

  /// The sum of `sample(tap) * weight_of(tap)`.
  constexpr Symbol blend(const auto& sample, const auto& weight_of) const {
    auto total = sample(0);
    if (count == 1) return total;
    total = total * weight_of(0);
    for (int tap = 1; tap < count; ++tap) {
      const auto value = sample(tap);
      total = total + value * weight_of(tap);
    }
    return total;
  }
};

/// Requires [batch, channels] and then 1 to 3 axes, none of them empty. Returns their number.
constexpr int checked_spatial_axes(auto& s) {
  const auto& shape = s[0].shape;
  s.require(shape.rank >= 3 && shape.rank <= 5,
            "the input must be [batch, channels] and 1 to 3 spatial axes");
  for (int axis = 2; axis < shape.rank; ++axis) {
    s.require_at_least(shape[axis], 1, "a spatial axis cannot be empty");
  }
  return shape.rank - 2;
}

/// An int64 `position`, moved onto an axis of this length if it is beyond either end.
constexpr Symbol clamped_position(auto position, const Extent& length) {
  const auto last = length_of(position.builder(), length - 1);
  return minimum(maximum(position, 0), last);
}

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// An option of `interpolate` and `grid_sample`. The ends of an axis are then the centres of its
/// first and last samples, and not their outer edges.
inline constexpr detail::Option<"align_corners", true> align_corners{};

}  // namespace TENON_NAMESPACE
