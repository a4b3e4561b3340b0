#pragma once

#include <string_view>
#include <utility>

#include <tenon/ops/reshape.hpp>

// What convolution and pooling share: a window that slides along the last one to three axes.
namespace TENON_NAMESPACE {
namespace nn {

/// One number for every spatial axis, `{height, width}` or `{depth, height, width}`. As padding it
/// can also differ before and after: `{before, after}` on one axis, and a pair for each of several,
/// as in `{{top, bottom}, {left, right}}`.
struct PerAxis {
  struct Ends {
    int before;
    int after;
  };

  int count = 0;
  int values[6]{};

  constexpr PerAxis() = default;

  /// One value for every axis.
  constexpr PerAxis(int all) : count(1), values{all} {}

  /// For height and width.
  constexpr PerAxis(int first, int second) : count(2), values{first, second} {}

  /// For depth, height and width.
  constexpr PerAxis(int first, int second, int third) : count(3), values{first, second, third} {}

  /// For both ends of height and width.
  constexpr PerAxis(Ends height, Ends width)
      : count(4), values{height.before, height.after, width.before, width.after} {}

  /// For both ends of depth, height and width.
  constexpr PerAxis(Ends depth, Ends height, Ends width)
      : count(6),
        values{depth.before, depth.after, height.before, height.after, width.before, width.after} {}
};

}  // namespace nn

namespace detail {

/// By reference to a copy, since g++ 12 crashes on the parts of a template argument.
template <Name Key, const nn::PerAxis& Given,
          class Indices = std::make_integer_sequence<int, Given.count>>
struct SettingsFrom;

template <Name Key, const nn::PerAxis& Given, int... I>
struct SettingsFrom<Key, Given, std::integer_sequence<int, I...>> {
  using type = Settings<Key, Given.values[I]...>;
};

template <Name Key, const nn::PerAxis& Given>
using AxisSettings = typename SettingsFrom<Key, Given>::type;

template <nn::PerAxis Given>
inline constexpr nn::PerAxis per_axis = Given;

namespace ops {

/// How a window moves along one axis. The defaults leave the axis as it is.
struct Slide {
  Index kernel = 1;
  Index stride = 1;
  Index dilation = 1;
  Index before = 0;
  Index after = 0;

  /// The number that a per-axis list gives to a spatial axis, of which the first is 0.
  static constexpr Index pick(ListView<Extent> list, int axis, Index otherwise) {
    return list.empty() ? otherwise : list[list.size() == 1 ? 0 : axis].fixed;
  }

  /// Reads "kernel", "stride", "dilation" and "padding", for one of `axes` spatial axes.
  static constexpr Slide in(const Attributes& attributes, int axis, int axes) {
    const auto padding = attributes.integers("padding");
    const bool has_both_ends = padding.size() == 2 * axes;
    return {pick(attributes.integers("kernel"), axis, 1),
            pick(attributes.integers("stride"), axis, 1),
            pick(attributes.integers("dilation"), axis, 1),
            pick(padding, has_both_ends ? 2 * axis : axis, 0),
            pick(padding, has_both_ends ? 2 * axis + 1 : axis, 0)};
  }

  constexpr Index span() const { return dilation * (kernel - 1) + 1; }

  /// The number of places for the window on an axis of this length.
  constexpr Extent places(const Extent& length) const {
    return (length + (before + after - span() + stride)) / stride;
  }

  constexpr Extent checked_places(Signature& s, const Extent& length) const {
    const Extent count = places(length);
    // A stream may bring an empty block, so a run-time length need not reach the first place.
    s.require_nonnegative(count.is_static() ? count - 1 : count,
                          "the kernel must fit in the padded input");
    return count;
  }
};

/// The slides along the height and the width. One spatial axis is a width, under a height of 1.
struct Slides {
  static constexpr Index largest = Index{1} << 20;

  Slide height;
  Slide width;

  /// Along axis 2 or 3 of a batch of images.
  constexpr Slide& operator[](int axis) { return axis == 2 ? height : width; }
  constexpr const Slide& operator[](int axis) const { return axis == 2 ? height : width; }

  static constexpr Slides in(const Attributes& attributes, int axes) {
    return {axes == 2 ? Slide::in(attributes, 0, 2) : Slide{},
            Slide::in(attributes, axes - 1, axes)};
  }

  /// Requires that an attribute is absent, or has one number or one per axis, from `least` up.
  static constexpr bool check(Signature& s, std::string_view key, int axes, Index least) {
    const auto list = s.attributes.integers(key);
    const int count = list.size();
    s.require(count <= 1 || count == axes || (key == "padding" && count == 2 * axes),
              "an option takes one number or one per axis, and padding also two per axis");
    for (const Extent& value : list) {
      s.require(value.is_static() && value.fixed >= least && value.fixed <= largest,
                least == 0 ? "padding must be from 0 to 2^20"
                           : "a kernel, stride or dilation must be from 1 to 2^20");
    }
    return s.ok();
  }
};

/// The shape [batch, channels, height, width] of a tensor with `axes` spatial axes, whose batch
/// axis is optional.
constexpr Shape image_shape(const Shape& shape, int axes) {
  const int channels = shape.rank - axes - 1;
  return Shape::of({channels == 0 ? Extent(1) : shape[0], shape[channels],
                    axes == 1 ? Extent(1) : shape[shape.rank - 2], shape[shape.rank - 1]});
}

constexpr Symbol as_images(Symbol x, int axes) { return reshaped(x, image_shape(x.shape(), axes)); }

constexpr bool require_images(Signature& s, int axes) {
  const int rank = s[0].shape.rank;
  s.require_floating();
  return s.require(rank == axes + 1 || rank == axes + 2,
                   axes == 1   ? "the input must be [batch, channels, length]"
                   : axes == 2 ? "the input must be [batch, channels, height, width]"
                               : "the input must be [batch, channels, depth, height, width]");
}

}  // namespace ops
}  // namespace detail
}  // namespace TENON_NAMESPACE
