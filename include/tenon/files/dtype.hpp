#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>

#include <tenon/core/element.hpp>

// The element types of files, which are more than those of tensors.
namespace TENON_NAMESPACE::detail {

struct Dtype {
  std::string_view safetensors;
  std::string_view numpy;  // without the byte order
  std::size_t bytes;
  ElementType element;  // of the variable that is made for it, unless the load keeps types
};

/// What a tensor of this type in a file becomes, unless the load keeps types.
constexpr ElementType widened_on_load(ElementType type) {
  if (is_half(type)) return ElementType::float32;
  const bool is_narrow = is_integer(type) && bytes_of(type) < 4 && type != ElementType::uint8;
  return is_narrow ? ElementType::int32 : type;
}

/// Those of tensors, in the order of ElementType, and then those that only files have.
inline constexpr auto dtypes = []<int... I>(std::integer_sequence<int, I...>) {
  return std::array{
      Dtype{element_traits[I].stored_name, element_traits[I].numpy_name, element_traits[I].bytes,
            widened_on_load(ElementType(I))}...,
      Dtype{"I16", "i2", 2, ElementType::int32}, Dtype{"U16", "u2", 2, ElementType::int32},
      Dtype{"U32", "u4", 4, ElementType::int64}, Dtype{"U64", "u8", 8, ElementType::int64}};
}(std::make_integer_sequence<int, element_type_count>{});

/// The type that has this name in the format `spelling`, or null.
constexpr const Dtype* find_dtype(std::string_view Dtype::* spelling, std::string_view name) {
  for (const Dtype& dtype : dtypes) {
    if (!name.empty() && dtype.*spelling == name) return &dtype;
  }
  return nullptr;
}

/// The type that Tenon stores an element as.
constexpr const Dtype& dtype_of(ElementType element) { return dtypes[std::size_t(element)]; }

/// The type that has the same bytes, if tensors have one, or else that of a variable made for it.
constexpr ElementType exact_element(const Dtype& dtype) {
  return element_named(dtype.safetensors, &ElementTraits::stored_name).value_or(dtype.element);
}

/// Calls `visitor` with a zero of the type that has the same bytes as `dtype`.
template <class Visitor>
void visit_dtype(const Dtype& dtype, Visitor visitor) {
  const std::string_view name = dtype.safetensors;
  if (name == "I16") return visitor(std::int16_t{});
  if (name == "U16") return visitor(std::uint16_t{});
  if (name == "U32") return visitor(std::uint32_t{});
  if (name == "U64") return visitor(std::uint64_t{});
  visit_element(exact_element(dtype), [&]<class T>(T /*zero*/) {
    // A file may hold a byte that no bool can.
    visitor(std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>{});
  });
}

}  // namespace TENON_NAMESPACE::detail
