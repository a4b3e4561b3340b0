#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include <tenon/core/config.hpp>

namespace tenon {

enum class ElementType : std::uint8_t { float32, float64, int32, int64, uint8, boolean };

namespace detail {

template <class T>
concept SignedOfSize4Or8 = std::signed_integral<T> && (sizeof(T) == 4 || sizeof(T) == 8);

}  // namespace detail

/// What a tensor can hold.
template <class T>
concept TensorElement =
    std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, bool> ||
    std::same_as<T, std::uint8_t> || detail::SignedOfSize4Or8<T>;

namespace detail {

template <TensorElement T>
inline constexpr ElementType element_type_of = std::same_as<T, float>    ? ElementType::float32
                                               : std::same_as<T, double> ? ElementType::float64
                                               : std::same_as<T, bool>   ? ElementType::boolean
                                               : sizeof(T) == 1          ? ElementType::uint8
                                               : sizeof(T) == 4          ? ElementType::int32
                                                                         : ElementType::int64;

inline constexpr int element_type_count = 6;

template <ElementType Type>
using ElementOf =
    std::tuple_element_t<std::size_t(Type),
                         std::tuple<float, double, std::int32_t, std::int64_t, std::uint8_t, bool>>;

/// Calls `visitor` with a zero of the C++ type that `type` names.
template <class Visitor>
constexpr auto visit_element(ElementType type, Visitor&& visitor) {
  switch (type) {
    case ElementType::float32: return visitor(float{});
    case ElementType::float64: return visitor(double{});
    case ElementType::int32: return visitor(std::int32_t{});
    case ElementType::int64: return visitor(std::int64_t{});
    case ElementType::uint8: return visitor(std::uint8_t{});
    default: return visitor(bool{});
  }
}

constexpr std::string_view name_of(ElementType type) {
  constexpr std::string_view names[] = {"float", "double", "int32", "int64", "uint8", "bool"};
  return names[int(type)];
}

constexpr Index bytes_of(ElementType type) {
  return visit_element(type, [](auto zero) { return Index(sizeof(zero)); });
}

constexpr bool is_floating(ElementType type) { return type <= ElementType::float64; }
constexpr bool is_integer(ElementType type) {
  return !is_floating(type) && type != ElementType::boolean;
}

/// One element of any type, as the bits of a double if it is floating and of an int64 if not.
using ElementBits = std::uint64_t;

/// Spelt in bits, since clang objects to numeric_limits' under -ffast-math.
inline constexpr double infinite = std::bit_cast<double>(ElementBits{0x7ff} << 52);

template <class Number>
constexpr ElementBits to_bits(Number value, ElementType type) {
  if (type == ElementType::float32) return std::bit_cast<ElementBits>(double(float(value)));
  if (type == ElementType::float64) return std::bit_cast<ElementBits>(double(value));
  return ElementBits(std::int64_t(value));
}

template <class T>
constexpr T from_bits(ElementBits bits) {
  if constexpr (std::floating_point<T>) {
    return T(std::bit_cast<double>(bits));
  } else {
    return T(std::int64_t(bits));
  }
}

/// Whether a plain number can stand for an element: any for a floating type, else an integer in
/// the type's range.
template <class Number>
constexpr bool fits(Number value, ElementType type) {
  if constexpr (std::floating_point<Number>) {
    return is_floating(type);
  } else {
    switch (type) {
      case ElementType::int32: return std::in_range<std::int32_t>(+value);
      case ElementType::int64: return std::in_range<std::int64_t>(+value);
      case ElementType::uint8: return std::in_range<std::uint8_t>(+value);
      case ElementType::boolean: return +value == 0 || +value == 1;
      default: return true;
    }
  }
}

}  // namespace detail
}  // namespace tenon
