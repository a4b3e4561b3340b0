#pragma once

#include <concepts>
#include <initializer_list>
#include <span>

#include <tenon/core/config.hpp>
#include <tenon/core/element.hpp>
#include <tenon/core/extent.hpp>
#include <tenon/core/hash.hpp>
#include <tenon/core/size.hpp>
#include <tenon/core/text.hpp>

namespace tenon::detail {

/// A set of axes: bit i stands for axis i.
using AxisSet = int;

constexpr bool contains(AxisSet axes, int axis) { return ((axes >> axis) & 1) != 0; }
constexpr AxisSet all_axes(int rank) { return (1 << rank) - 1; }

struct Shape {
  int rank;
  Extent extents[max_rank];  // those past the rank are 0

  /// Requires at most max_rank extents.
  static constexpr Shape of(std::span<const Extent> extents) {
    Shape shape{};
    for (const Extent& extent : extents) shape.push(extent);
    return shape;
  }
  static constexpr Shape of(std::initializer_list<Extent> extents) {
    return of(std::span(extents.begin(), extents.size()));
  }

  constexpr Extent& operator[](int axis) { return extents[axis]; }
  constexpr const Extent& operator[](int axis) const { return extents[axis]; }
  constexpr const Extent* begin() const { return extents; }
  constexpr const Extent* end() const { return extents + rank; }
  constexpr std::size_t size() const { return std::size_t(rank); }
  constexpr void push(const Extent& extent) { extents[rank++] = extent; }

  /// The bound of the run-time size that this shape uses, or 0 if it is static.
  constexpr Index bound() const {
    TENON_UNROLL(1)
    for (int axis = 0; axis < rank; ++axis) {
      if (extents[axis].scale != 0) return extents[axis].bound;
    }
    return 0;
  }

  TENON_NOINLINE constexpr Size volume() const {
    Size volume = Size::of(1);
    TENON_UNROLL(1)
    for (int axis = 0; axis < rank; ++axis) volume = volume * Size::of(extents[axis]);
    return volume;
  }

  constexpr Index volume_at(Index n) const {
    Index volume = 1;
    TENON_UNROLL(1)
    for (int axis = 0; axis < rank; ++axis) volume *= extents[axis].at(n);
    return volume;
  }

  TENON_NOINLINE constexpr Index largest_volume() const { return volume_at(bound()); }

  constexpr AxisSet unit_axes() const {
    AxisSet axes = 0;
    for (int axis = 0; axis < rank; ++axis) {
      if (extents[axis].fixed == 1 && extents[axis].scale == 0) axes |= 1 << axis;
    }
    return axes;
  }

  constexpr Shape without(AxisSet axes) const {
    Shape rest{};
    for (int axis = 0; axis < rank; ++axis) {
      if (!contains(axes, axis)) rest.push(extents[axis]);
    }
    return rest;
  }

  /// This shape with each of `axes` cut down to length 1.
  constexpr Shape collapsed(AxisSet axes) const {
    Shape result = *this;
    for (int axis = 0; axis < rank; ++axis) {
      if (contains(axes, axis)) result[axis] = 1;
    }
    return result;
  }

  constexpr Shape squeezed() const { return without(unit_axes()); }

  constexpr Hash hash() const {
    Hash hash = Hash(rank);
    for (int axis = 0; axis < rank; ++axis) {
      hash = mix(hash, extents[axis].fixed, extents[axis].scale, extents[axis].bound);
    }
    return hash;
  }

  friend constexpr bool operator==(const Shape& a, const Shape& b) {
    if (a.rank != b.rank) return false;
    TENON_UNROLL(1)
    for (int axis = 0; axis < a.rank; ++axis) {
      if (a.extents[axis] != b.extents[axis]) return false;
    }
    return true;
  }
};

/// Widens `shape` to cover `other` by NumPy's rule. Returns false if they do not broadcast.
constexpr bool broadcast_into(Shape& shape, const Shape& other) {
  Shape wide = shape.rank >= other.rank ? shape : other;
  const Shape& narrow = shape.rank >= other.rank ? other : shape;
  for (int axis = 0; axis < narrow.rank; ++axis) {
    Extent& extent = wide[wide.rank - narrow.rank + axis];
    if (extent == 1) extent = narrow[axis];
    if (narrow[axis] != 1 && narrow[axis] != extent) return false;
  }
  shape = wide;
  return true;
}

/// A TensorType as a value.
struct TensorInfo {
  ElementType element;
  Shape shape;

  constexpr Index largest_bytes() const { return shape.largest_volume() * bytes_of(element); }
  constexpr Hash hash() const { return mix(shape.hash(), element); }
  friend constexpr bool operator==(const TensorInfo&, const TensorInfo&) = default;
};

TENON_NOINLINE constexpr Text& operator<<(Text& text, const std::same_as<Shape> auto& shape) {
  text << "[";
  TENON_UNROLL(1)
  for (int axis = 0; axis < shape.rank; ++axis) text << (axis == 0 ? "" : ", ") << shape[axis];
  return text << "]";
}

TENON_NOINLINE constexpr Text& operator<<(Text& text, const std::same_as<TensorInfo> auto& type) {
  return text << name_of(type.element) << type.shape;
}

/// The rule that no tensor may have this shape under, or an empty string.
constexpr std::string_view shape_fault(const Shape& shape) {
  constexpr Index most_elements = Index{1} << 48;
  Index volume = 1;
  for (const Extent& extent : shape) {
    if (extent.scale != 0 && extent.bound <= 0) return "the N of upto<N> must be positive";
    if (extent.scale < 0 || extent.fixed < -most_elements) return "an extent cannot be negative";
    if (extent.scale > most_elements / (extent.bound > 0 ? extent.bound : 1) ||
        extent.fixed > most_elements) {
      return "a tensor holds at most 2^48 elements";
    }
    if (extent.largest() < 0) return "an extent cannot be negative";
    if (extent.scale != 0 && extent.bound != shape.bound()) return "a plan has one upto<N> size";
    if (extent.largest() > most_elements / volume) return "a tensor holds at most 2^48 elements";
    if (extent.largest() > 0) volume *= extent.largest();
  }
  return "";
}

/// The same for any number of extents.
constexpr std::string_view shape_fault(std::span<const Extent> extents) {
  return extents.size() > max_rank ? "a tensor has at most 6 axes"
                                   : shape_fault(Shape::of(extents));
}

}  // namespace tenon::detail
