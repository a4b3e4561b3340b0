#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <iterator>
#include <limits>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include <tenon/core/config.hpp>
#include <tenon/core/half.hpp>

namespace TENON_NAMESPACE {

/// What a tensor's elements are.
enum class ElementType : std::uint8_t {
  float32,
  float64,
  int32,
  int64,
  uint8,
  boolean,
  int8,
  bfloat16,
  float16
};

/// The upper half of a float: its range, with 8 bits of precision.
using bfloat16 = detail::Half<8>;

/// IEEE 754's binary16: up to 65,504, with 11 bits of precision.
using float16 = detail::Half<5>;

namespace detail {

template <class T>
concept HalfFloat = std::same_as<T, bfloat16> || std::same_as<T, float16>;

}  // namespace detail

/// What a tensor can hold.
template <class T>
concept TensorElement =
    std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, bool> ||
    std::same_as<T, std::uint8_t> || std::same_as<T, std::int8_t> || detail::HalfFloat<T> ||
    (std::signed_integral<T> && (sizeof(T) == 4 || sizeof(T) == 8));

namespace detail {

/// Arithmetic is done in the `floating` types. A `half` is only stored, moved and cast.
enum class Category : std::uint8_t { floating, half, signed_integer, unsigned_integer, boolean };

struct ElementTraits {
  std::string_view name;         // in messages, graph files and ONNX
  std::string_view cpp_name;     // in generated headers
  std::string_view device_name;  // in generated kernels, whose prelude defines it
  std::string_view stored_name;  // in safetensors
  std::string_view numpy_name;   // without the byte order, or empty
  Category category;
  Index bytes;
};

/// In the order of ElementType.
inline constexpr ElementTraits element_traits[] = {
    {"float", "float", "f32", "F32", "f4", Category::floating, 4},
    {"double", "double", "f64", "F64", "f8", Category::floating, 8},
    {"int32", "std::int32_t", "i32", "I32", "i4", Category::signed_integer, 4},
    {"int64", "std::int64_t", "i64", "I64", "i8", Category::signed_integer, 8},
    {"uint8", "std::uint8_t", "u8", "U8", "u1", Category::unsigned_integer, 1},
    {"bool", "bool", "bool", "BOOL", "b1", Category::boolean, 1},
    {"int8", "std::int8_t", "i8", "I8", "i1", Category::signed_integer, 1},
    {"bfloat16", "tenon::bfloat16", "bf16", "BF16", "", Category::half, 2},
    {"float16", "tenon::float16", "f16", "F16", "f2", Category::half, 2},
};

inline constexpr int element_type_count = int(std::size(element_traits));

constexpr const ElementTraits& traits_of(ElementType type) { return element_traits[int(type)]; }
constexpr std::string_view name_of(ElementType type) { return traits_of(type).name; }
constexpr Index bytes_of(ElementType type) { return element_traits[int(type)].bytes; }
constexpr bool is_floating(ElementType type) {
  return element_traits[int(type)].category == Category::floating;
}
constexpr bool is_half(ElementType type) {
  return element_traits[int(type)].category == Category::half;
}
constexpr bool is_real(ElementType type) { return is_floating(type) || is_half(type); }
constexpr bool is_integer(ElementType type) {
  return !is_real(type) && type != ElementType::boolean;
}
constexpr bool is_unsigned(ElementType type) {
  return element_traits[int(type)].category == Category::unsigned_integer;
}

/// The type that `spelling` calls `name`, if there is one.
constexpr std::optional<ElementType> element_named(
    std::string_view name, std::string_view ElementTraits::* spelling = &ElementTraits::name) {
  for (int at = 0; at < element_type_count; ++at) {
    if (element_traits[at].*spelling == name) return ElementType(at);
  }
  return std::nullopt;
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
    case ElementType::int8: return visitor(std::int8_t{});
    case ElementType::bfloat16: return visitor(bfloat16{});
    case ElementType::float16: return visitor(float16{});
    case ElementType::boolean: break;
  }
  return visitor(bool{});
}

/// The same for a real type, so that `visitor` need compile for no other. A half is taken as float.
template <class Visitor>
constexpr auto visit_floating(ElementType type, Visitor&& visitor) {
  return type == ElementType::float64 ? visitor(double{}) : visitor(float{});
}

template <ElementType Type>
using ElementOf =
    std::tuple_element_t<std::size_t(Type),
                         std::tuple<float, double, std::int32_t, std::int64_t, std::uint8_t, bool,
                                    std::int8_t, bfloat16, float16>>;

/// By category and size, since `long` and `long long` are two types for one element.
template <TensorElement T>
inline constexpr ElementType element_type_of = [] {
  if (HalfFloat<T>) return std::same_as<T, float16> ? ElementType::float16 : ElementType::bfloat16;
  const Category category = std::same_as<T, bool>    ? Category::boolean
                            : std::floating_point<T> ? Category::floating
                            : std::is_signed_v<T>    ? Category::signed_integer
                                                     : Category::unsigned_integer;
  int at = 0;
  while (element_traits[at].category != category || element_traits[at].bytes != sizeof(T)) ++at;
  return ElementType(at);
}();

/// One element of any type, as the bits of a double if it is real and of an int64 if not.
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
  if (!is_half(type)) return ElementBits(std::int64_t(value));
  const float rounded =
      type == ElementType::float16 ? float(float16(value)) : float(bfloat16(value));
  return std::bit_cast<ElementBits>(double(rounded));
}

template <class T>
constexpr T from_bits(ElementBits bits) {
  if constexpr (std::floating_point<T> || HalfFloat<T>) {
    return T(std::bit_cast<double>(bits));
  } else {
    return T(std::int64_t(bits));
  }
}

/// Whether a plain number can stand for an element: any for a real type, else an integer in
/// the type's range.
template <class Number>
constexpr bool fits(Number value, ElementType type) {
  if constexpr (!std::integral<Number>) {
    return is_real(type);
  } else {
    if (is_real(type)) return true;
    if (!std::in_range<std::int64_t>(+value)) return false;
    const auto wide = std::int64_t(value);
    if (type == ElementType::boolean) return wide == 0 || wide == 1;
    const Index bits = 8 * bytes_of(type);
    if (is_unsigned(type)) return wide >> bits == 0;
    return wide >> (bits - 1) == (wide < 0 ? -1 : 0);
  }
}

}  // namespace detail
}  // namespace TENON_NAMESPACE
