#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include <tenon/core/element.hpp>

// The element types of files, which are more than those of tensors.
namespace tenon::detail {

struct Dtype {
  std::string_view safetensors;
  std::string_view numpy;  // without the byte order
  std::size_t bytes;
  ElementType element;  // of the variable that is made for it
};

inline constexpr std::array<Dtype, 13> dtypes{{
    {"F32", "f4", 4, ElementType::float32},
    {"F64", "f8", 8, ElementType::float64},
    {"I32", "i4", 4, ElementType::int32},
    {"I64", "i8", 8, ElementType::int64},
    {"U8", "u1", 1, ElementType::uint8},
    {"BOOL", "b1", 1, ElementType::boolean},
    {"F16", "f2", 2, ElementType::float32},
    {"BF16", "", 2, ElementType::float32},
    {"I8", "i1", 1, ElementType::int32},
    {"I16", "i2", 2, ElementType::int32},
    {"U16", "u2", 2, ElementType::int32},
    {"U32", "u4", 4, ElementType::int64},
    {"U64", "u8", 8, ElementType::int64},
}};

/// The type that has this name in the format `spelling`, or null.
constexpr const Dtype* find_dtype(std::string_view Dtype::* spelling, std::string_view name) {
  for (const Dtype& dtype : dtypes) {
    if (!name.empty() && dtype.*spelling == name) return &dtype;
  }
  return nullptr;
}

/// The type that Tenon stores an element as.
constexpr const Dtype& dtype_of(ElementType element) {
  return *find_dtype(&Dtype::safetensors, traits_of(element).stored_name);
}

struct Float16 {
  std::uint16_t bits;
};

struct BrainFloat16 {
  std::uint16_t bits;
};

/// The stored number as an arithmetic type, exactly.
template <class Stored>
  requires std::is_arithmetic_v<Stored>
Stored widen(Stored stored) {
  return stored;
}

inline float widen(BrainFloat16 stored) {
  return std::bit_cast<float>(std::uint32_t{stored.bits} << 16);
}

inline float widen(Float16 stored) {
  const std::uint32_t sign = (stored.bits & 0x8000U) << 16;
  const std::uint32_t exponent = (stored.bits >> 10) & 0x1fU;
  const std::uint32_t fraction = stored.bits & 0x3ffU;
  if (exponent == 0) {
    return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(float(fraction) * 0x1p-24F));
  }
  const std::uint32_t rebiased = exponent == 0x1f ? 0xff : exponent + 127 - 15;
  return std::bit_cast<float>(sign | rebiased << 23 | fraction << 13);
}

/// Calls `visitor` with a zero of the type that has the same bytes as `dtype`.
template <class Visitor>
void visit_dtype(const Dtype& dtype, Visitor visitor) {
  const std::string_view name = dtype.safetensors;
  if (name == "F16") return visitor(Float16{});
  if (name == "BF16") return visitor(BrainFloat16{});
  if (name == "F32") return visitor(float{});
  if (name == "F64") return visitor(double{});
  if (name == "I8") return visitor(std::int8_t{});
  if (name == "I16") return visitor(std::int16_t{});
  if (name == "I32") return visitor(std::int32_t{});
  if (name == "I64") return visitor(std::int64_t{});
  if (name == "U16") return visitor(std::uint16_t{});
  if (name == "U32") return visitor(std::uint32_t{});
  if (name == "U64") return visitor(std::uint64_t{});
  return visitor(std::uint8_t{});  // BOOL too, since a file may hold a byte that no bool can
}

}  // namespace tenon::detail
