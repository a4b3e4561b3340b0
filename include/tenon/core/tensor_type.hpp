#pragma once

#include <array>
#include <climits>
#include <cstddef>
#include <string>
#include <utility>

#include <tenon/core/element.hpp>
#include <tenon/core/shape.hpp>

namespace TENON_NAMESPACE {

/// The element type and row-major shape of a tensor. Each of `Dims` is an int or an Extent.
template <TensorElement T, auto... Dims>
struct TensorType {
  static_assert(sizeof...(Dims) <= detail::max_rank, "tenon: a tensor has at most 6 axes");

  using value_type = T;

  static constexpr detail::TensorInfo info{detail::element_type_of<T>,
                                           {int(sizeof...(Dims)), {Extent(Dims)...}}};

  /// What its elements are.
  static constexpr ElementType element_type() { return info.element; }

  /// The number of axes.
  static constexpr std::size_t rank() { return sizeof...(Dims); }

  /// The number of elements, at the bounds if the shape has any.
  static constexpr std::size_t volume() { return std::size_t(info.shape.largest_volume()); }

  /// An array of std::size_t, or of Extent if an axis has a run-time length.
  static constexpr auto shape() {
    if constexpr (info.shape.is_static()) {
      return std::array<std::size_t, rank()>{std::size_t(Extent(Dims).fixed)...};
    } else {
      return std::array<Extent, rank()>{Extent(Dims)...};
    }
  }

  /// As messages spell it, such as "float[2, 3]".
  static std::string to_string() { return std::string(detail::concatenate(info).view()); }
};

namespace detail {

constexpr bool is_int(const Extent& extent) {
  return extent.scale == 0 && extent.fixed >= INT_MIN && extent.fixed <= INT_MAX;
}

/// One spelling for each extent, so that equal shapes are one type. `IsInt` is its `is_int`.
template <bool IsInt>
consteval auto spelling_of(const Extent& extent) {
  if constexpr (IsInt) {
    return int(extent.fixed);
  } else {
    return remade(extent);
  }
}

template <auto Dim>
inline constexpr auto canonical_dim = spelling_of<is_int(Dim)>(Dim);

template <const TensorInfo& Info, class Axes = std::make_integer_sequence<int, Info.shape.rank>>
struct TensorTypeFor;

template <const TensorInfo& Info, int... Axis>
struct TensorTypeFor<Info, std::integer_sequence<int, Axis...>> {
  using type = TensorType<ElementOf<Info.element>,
                          spelling_of<is_int(Info.shape[Axis])>(Info.shape[Axis])...>;
};

template <const TensorInfo& Info>
using TensorTypeOf = typename TensorTypeFor<Info>::type;

}  // namespace detail
}  // namespace TENON_NAMESPACE
