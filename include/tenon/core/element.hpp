#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <iterator>
#include <limits>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include <tenon/core/config.hpp>

namespace tenon {

/// What a tensor's elements are.
enum class ElementType : std::uint8_t { float32, float64, int32, int64, uint8, boolean };

/// What a tensor can hold.
template <class T>
concept TensorElement = std::same_as<T, float> || std::same_as<T, double> ||
                        std::same_as<T, bool> || std::same_as<T, std::uint8_t> ||
                        (std::signed_integral<T> && (sizeof(T) == 4 || sizeof(T) == 8));

namespace detail {

enum class Category : std::uint8_t { floating, signed_integer, unsigned_integer, boolean };

struct ElementTraits {
  std::string_view name;         // in messages and graph files
  std::string_view device_name;  // in generated kernels, whose prelude defines it
  std::string_view stored_name;  // in safetensors
  Category category;
  Index bytes;
};

/// In the order of ElementType.
inline constexpr ElementTraits element_traits[] = {
    {"float", "f32", "F32", Category::floating, 4},
    {"double", "f64", "F64", Category::floating, 8},
    {"int32", "i32", "I32", Category::signed_integer, 4},
    {"int64", "i64", "I64", Category::signed_integer, 8},
    {"uint8", "u8", "U8", Category::unsigned_integer, 1},
    {"bool", "bool", "BOOL", Category::boolean, 1},
};

inline constexpr int element_type_count = int(std::size(element_traits));

constexpr const ElementTraits& traits_of(ElementType type) { return element_traits[int(type)]; }
constexpr std::string_view name_of(ElementType type) { return traits_of(type).name; }
constexpr Index bytes_of(ElementType type) { return element_traits[int(type)].bytes; }
constexpr bool is_floating(ElementType type) {
  return element_traits[int(type)].category == Category::floating;
}
constexpr bool is_integer(ElementType type) {
  return !is_floating(type) && type != ElementType::boolean;
}

/// Calls `visitor` with a zero of the C++ type that `type` names.
template <class Visitor>
constexpr auto visit_element(ElementType type, Visitor&& visitor) {
  switch (type) {
    case ElementType::float32: return visitor(float{});
    case ElementType::float64: return visitor(double{});
    case ElementType::int32: return visitor(std::int32_t{});
    case ElementType::int64: return visitor(std::int64_t{});
    case ElementType::uint8: return visitor(std::uint8_t{});
    case ElementType::boolean: break;
  }
  return visitor(bool{});
}

/// The same for a type that is known to be floating, so that `visitor` need compile for no other.
template <class Visitor>
constexpr auto visit_floating(ElementType type, Visitor&& visitor) {
  switch (type) {
    case ElementType::float64: return visitor(double{});
    case ElementType::float32:
    case ElementType::int32:
    case ElementType::int64:
    case ElementType::uint8:
    case ElementType::boolean: break;
  }
  return visitor(float{});
}

template <ElementType Type>
using ElementOf =
    std::tuple_element_t<std::size_t(Type),
                         std::tuple<float, double, std::int32_t, std::int64_t, std::uint8_t, bool>>;

/// By category and size, since `long` and `long long` are two types for one element.
template <TensorElement T>
inline constexpr ElementType element_type_of = [] {
  const Category category = std::same_as<T, bool>    ? Category::boolean
                            : std::floating_point<T> ? Category::floating
                            : std::is_signed_v<T>    ? Category::signed_integer
                                                     : Category::unsigned_integer;
  int at = 0;
  while (element_traits[at].category != category || element_traits[at].bytes != sizeof(T)) ++at;
  return ElementType(at);
}();

/// One element of any type, as the bits of a double if it is floating and of an int64 if not.
using ElementBits = std::uint64_t;

/// Spelt in bits, since clang objects to numeric_limits' under -ffast-math.
inline constexpr double infinite = std::bit_cast<double>(ElementBits{0x7ff} << 52);

/// Infinity, unless T has none or the compiler may assume that no value is infinite.
template <class T>
inline constexpr T largest_value = [] {
#if !defined(__FINITE_MATH_ONLY__) || !__FINITE_MATH_ONLY__
  if constexpr (std::numeric_limits<T>::has_infinity) return std::numeric_limits<T>::infinity();
#endif
  return std::numeric_limits<T>::max();
}();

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
      case ElementType::float32:
      case ElementType::float64: break;
    }
    return true;
  }
}

}  // namespace detail
}  // namespace tenon
