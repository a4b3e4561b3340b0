#pragma once

#include <concepts>
#include <initializer_list>

#include <tenon/core/config.hpp>
#include <tenon/core/element.hpp>
#include <tenon/core/extent.hpp>
#include <tenon/core/hash.hpp>
#include <tenon/core/text.hpp>

namespace TENON_NAMESPACE::detail {

/// A set of axes: bit i stands for axis i.
using AxisSet = int;

constexpr bool contains(AxisSet axes, int axis) { return ((axes >> axis) & 1) != 0; }
constexpr AxisSet all_axes(int rank) { return (1 << rank) - 1; }

/// The shape of a tensor in one call.
struct Dims {
  int rank;
  Index lengths[max_rank];

  constexpr Index operator[](int axis) const { return lengths[axis]; }

  /// Loops here and in Shape are short and inlined everywhere, so unrolling them would only slow
  /// the build.
  constexpr Index volume() const {
    Index volume = 1;
    TENON_UNROLL(1)
    for (int axis = 0; axis < rank; ++axis) volume *= lengths[axis];
    return volume;
  }
};

struct Shape {
  int rank;
  Extent extents[max_rank];  // those past the rank are 0

  /// Requires at most max_rank extents.
  static constexpr Shape of(ListView<Extent> extents) {
    Shape shape{};
    for (const Extent& extent : extents) shape.push(extent);
    return shape;
  }
  static constexpr Shape of(std::initializer_list<Extent> extents) {
    return of(ListView<Extent>(extents));
  }

  constexpr Extent& operator[](int axis) { return extents[axis]; }
  constexpr const Extent& operator[](int axis) const { return extents[axis]; }
  constexpr const Extent* data() const { return extents; }
  constexpr const Extent* begin() const { return extents; }
  constexpr const Extent* end() const { return extents + rank; }
  constexpr std::size_t size() const { return std::size_t(rank); }
  constexpr void push(const Extent& extent) { extents[rank++] = extent; }

  constexpr bool is_static() const {
    TENON_UNROLL(1)
    for (int axis = 0; axis < rank; ++axis) {
      if (extents[axis].scale != 0) return false;
    }
    return true;
  }

  constexpr Extent volume() const {
    Extent volume = 1;
    for (int axis = 0; axis < rank; ++axis) volume = volume * extents[axis];
    return volume;
  }

  /// With each axis at its largest, which for a static shape is the shape itself.
  TENON_NOINLINE constexpr Dims largest() const {
    Dims dims{rank, {}};
    TENON_UNROLL(1)
    for (int axis = 0; axis < rank; ++axis) dims.lengths[axis] = extents[axis].largest();
    return dims;
  }

  TENON_NOINLINE constexpr Index largest_volume() const {
    Index volume = 1;
    TENON_UNROLL(1)
    for (int axis = 0; axis < rank; ++axis) volume *= extents[axis].largest();
    return volume;
  }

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
    for (int axis = 0; axis < rank; ++axis) hash = extents[axis].hash(hash);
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
/// `agree(a, b)` says whether two lengths that are written differently may be taken for equal.
constexpr bool broadcast_into(Shape& shape, const Shape& other, const auto& agree) {
  Shape wide = shape.rank >= other.rank ? shape : other;
  const Shape& narrow = shape.rank >= other.rank ? other : shape;
  for (int axis = 0; axis < narrow.rank; ++axis) {
    Extent& extent = wide[wide.rank - narrow.rank + axis];
    if (extent == narrow[axis] || narrow[axis] == 1) continue;
    if (extent != 1 && !agree(extent, narrow[axis])) return false;
    if (extent == 1 || narrow[axis].is_static()) extent = narrow[axis];
  }
  shape = wide;
  return true;
}

constexpr bool broadcast_into(Shape& shape, const Shape& other) {
  return broadcast_into(shape, other,
                        [](const Extent& /*a*/, const Extent& /*b*/) { return false; });
}

/// A TensorType as a value.
struct TensorInfo {
  ElementType element;
  Shape shape;

  constexpr Index largest_bytes() const { return shape.largest_volume() * bytes_of(element); }
  constexpr Hash hash() const { return mix(shape.hash(), element); }
  friend constexpr bool operator==(const TensorInfo&, const TensorInfo&) = default;
};

TENON_SETUP constexpr Text& operator<<(Text& text, const std::same_as<Shape> auto& shape) {
  text << "[";
  TENON_UNROLL(1)
  for (int axis = 0; axis < shape.rank; ++axis) text << (axis == 0 ? "" : ", ") << shape[axis];
  return text << "]";
}

TENON_SETUP constexpr Text& operator<<(Text& text, const std::same_as<TensorInfo> auto& type) {
  return text << name_of(type.element) << type.shape;
}

inline constexpr std::string_view intricate_length =
    "a length cannot be divided by 0, pass 2^60, or have a formula of over 127 characters";

/// Whether the size with no name has one bound in `shape`, which is `bound` unless that is 0.
constexpr bool has_one_unnamed_size(const Shape& shape, Index& bound) {
  for (const Extent& extent : shape) {
    if (extent.scale == 0 || extent.id != 0) continue;
    if (bound != 0 && extent.bound != bound) return false;
    bound = extent.bound;
  }
  return true;
}

/// The rule that no tensor may have this shape under, or an empty string.
constexpr std::string_view shape_fault(const Shape& shape) {
  constexpr Index most_elements = Index{1} << 48;
  Index volume = 1;
  for (const Extent& extent : shape) {
    if (extent.scale != 0) {
      if (!extent.is_valid()) return intricate_length;
      if (extent.id == 0 && extent.bound <= 0) return "the N of upto<N> must be positive";
      if (extent.scale < 0) return "an extent cannot be negative";
      const Index varying = saturated_product(saturated(extent.scale), saturated(extent.bound));
      if (varying > most_elements || varying < -most_elements || extent.scale > most_elements) {
        return "a tensor holds at most 2^48 elements";
      }
      if (Index bound = 0; !has_one_unnamed_size(shape, bound))
        return "a plan has one upto<N> size";
    }
    if (extent.fixed > most_elements) return "a tensor holds at most 2^48 elements";
    if (extent.fixed < -most_elements || extent.largest() < 0)
      return "an extent cannot be negative";
    if (extent.largest() > most_elements / volume) return "a tensor holds at most 2^48 elements";
    if (extent.largest() > 0) volume *= extent.largest();
  }
  return "";
}

/// The same for any number of extents.
constexpr std::string_view shape_fault(ListView<Extent> extents) {
  return extents.size() > max_rank ? "a tensor has at most 6 axes"
                                   : shape_fault(Shape::of(extents));
}

}  // namespace TENON_NAMESPACE::detail
