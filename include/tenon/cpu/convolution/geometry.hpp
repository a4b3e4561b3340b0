#pragma once

#include <algorithm>

#include <tenon/core/config.hpp>
#include <tenon/cpu/interval.hpp>
#include <tenon/ir/convolution.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// How a filter moves along the height or the width. The defaults are those of a single tap.
struct SlidingAxis {
  Index length = 0;  // of the image
  Index places = 0;  // the length of the response
  Index taps = 1;
  Index stride = 1;
  Index padding = 0;
  Index dilation = 1;

  constexpr bool is_plain() const {
    return taps == 1 && stride == 1 && padding == 0 && places == length;
  }

  /// Whether each element is under the filter at exactly one place.
  constexpr bool tiles() const {
    return taps == stride && dilation == 1 && padding == 0 && length == places * stride;
  }

  /// How many places are less than `distance` from the first.
  constexpr Index places_before(Index distance) const {
    return distance <= 0 ? 0 : (std::min)(places, (distance + stride - 1) / stride);
  }

  /// What the filter covers at these places, padding included.
  constexpr Interval under(Interval some) const {
    return {some.begin * stride - padding,
            (some.end - 1) * stride - padding + (taps - 1) * dilation + 1};
  }

  constexpr SlidingAxis mirrored() const {
    return {places, length, taps, 1, (taps - 1) * dilation - padding, dilation};
  }
};

/// The same rectangle in each of some images. It may reach beyond their edges.
struct Area {
  Interval images;
  Interval rows;
  Interval columns;

  constexpr Index size() const { return images.size() * rows.size() * columns.size(); }
};

/// The sizes of a convolution in one call.
struct Geometry {
  Convolution::Part result;
  Index images;
  Index groups;
  Index inputs;   // channels of the image, in one group
  Index outputs;  // channels of the response, in one group
  SlidingAxis down;
  SlidingAxis across;

  constexpr Geometry(const Convolution& sizes, Sizes n)
      : result(sizes.result),
        images(sizes.shapes[Convolution::image][0].at(n)),
        groups(sizes.sliding.groups),
        inputs(sizes.shapes[Convolution::filter][1].at(n)),
        outputs(sizes.shapes[Convolution::filter][0].at(n) / groups),
        down(along(sizes, 0, n)),
        across(along(sizes, 1, n)) {}

  constexpr Index taps() const { return down.taps * across.taps; }
  constexpr Index places() const { return down.places * across.places; }
  constexpr bool is_plain() const { return down.is_plain() && across.is_plain(); }
  constexpr bool is_channelwise() const { return inputs == 1 && outputs == 1; }

  /// The part of the image that some of the response depends on.
  constexpr Area under(const Area& places) const {
    return {places.images, down.under(places.rows), across.under(places.columns)};
  }

  /// The convolution whose response to the mirrored filter is this one's image. Requires stride 1.
  constexpr Geometry mirrored() const {
    Geometry other = *this;
    other.result = Convolution::response;
    other.inputs = outputs;
    other.outputs = inputs;
    other.down = down.mirrored();
    other.across = across.mirrored();
    return other;
  }

 private:
  static constexpr SlidingAxis along(const Convolution& sizes, int axis, Sizes n) {
    const auto extent = [&](Convolution::Part of) { return sizes.shapes[of][2 + axis].at(n); };
    return {extent(Convolution::image),  extent(Convolution::response),
            extent(Convolution::filter), sizes.sliding.stride[axis],
            sizes.sliding.padding[axis], sizes.sliding.dilation[axis]};
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
