#pragma once

#include <tenon/core/config.hpp>
#include <tenon/core/element.hpp>
#include <tenon/core/hash.hpp>
#include <tenon/core/shape.hpp>

// Lengths as a schedule holds them. It numbers the formulas that it needs, and a call works out
// each of those once.
namespace TENON_NAMESPACE::detail {

/// The values of a schedule's formulas in one call. A schedule of static shapes has none.
struct Sizes {
  const Index* values = nullptr;

  constexpr Index operator[](int slot) const { return values[slot]; }
};

/// A length, volume, stride or offset: `fixed + scale * n[slot]`.
struct Size {
  Index fixed;
  Index scale;
  int slot;  // 0 if the scale is

  static constexpr Size of(Index value) { return {value, 0, 0}; }

  constexpr bool is_static() const { return scale == 0; }
  constexpr bool is(Index value) const { return scale == 0 && fixed == value; }
  constexpr Index at(Sizes n) const { return scale == 0 ? fixed : fixed + scale * n[slot]; }
  constexpr Hash hash() const { return scale == 0 ? Hash(fixed) : mix(Hash(fixed), scale, slot); }

  friend constexpr bool operator==(const Size&, const Size&) = default;

  friend constexpr Size operator*(const Size& size, Index factor) {
    return {size.fixed * factor, size.scale * factor, factor == 0 ? 0 : size.slot};
  }
};

struct SizedShape {
  int rank;
  Size lengths[max_rank];
  Index most_elements;

  constexpr const Size& operator[](int axis) const { return lengths[axis]; }
  constexpr const Size* begin() const { return lengths; }
  constexpr const Size* end() const { return lengths + rank; }
  constexpr Index largest_volume() const { return most_elements; }

  constexpr AxisSet run_time_axes() const {
    AxisSet axes = 0;
    TENON_UNROLL(1)
    for (int axis = 0; axis < rank; ++axis) axes |= lengths[axis].is_static() ? 0 : 1 << axis;
    return axes;
  }

  constexpr Dims at(Sizes n) const {
    Dims dims{rank, {}};
    TENON_UNROLL(1)
    for (int axis = 0; axis < rank; ++axis) dims.lengths[axis] = lengths[axis].at(n);
    return dims;
  }

  constexpr Index volume_at(Sizes n) const {
    Index volume = 1;
    TENON_UNROLL(1)
    for (int axis = 0; axis < rank; ++axis) volume *= lengths[axis].at(n);
    return volume;
  }

  constexpr Hash hash() const {
    Hash hash = Hash(rank);
    for (const Size& length : *this) hash = mix(hash, length.hash());
    return hash;
  }

  friend constexpr bool operator==(const SizedShape&, const SizedShape&) = default;
};

/// A TensorInfo, likewise.
struct SizedType {
  ElementType element;
  SizedShape shape;

  constexpr Index largest_bytes() const { return shape.most_elements * bytes_of(element); }
};

}  // namespace TENON_NAMESPACE::detail
