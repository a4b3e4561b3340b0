#pragma once

#include <xsimd/xsimd.hpp>

#include <tenon/core/config.hpp>
#include <tenon/core/element.hpp>
#include <tenon/cpu/math/instructions.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// A bias for each row or channel of a result, and then a floor. A kernel applies it to sums that
/// are still in registers, with the bits that an add and a maximum would give.
template <class T>
struct RowBias {
  static constexpr T no_floor = -largest_value<T>;

  const T* values = nullptr;  // or null, for none
  T floor = no_floor;

  explicit operator bool() const { return values != nullptr; }

  RowBias from(Index row) const { return {values == nullptr ? nullptr : values + row, floor}; }

  template <class Arch>
  TENON_INLINE xsimd::batch<T, Arch> added_to(xsimd::batch<T, Arch> sum, Index row) const {
    using Batch = xsimd::batch<T, Arch>;
    return vector_math::at_least(Batch(floor), vector_math::opaque(sum) + Batch(values[row]));
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
