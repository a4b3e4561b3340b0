#pragma once

#include <bit>
#include <concepts>
#include <cstdint>

#include <tenon/core/namespace.hpp>

namespace TENON_NAMESPACE::detail {

/// A floating number of 16 bits, for storage. It converts to float exactly, and from any number
/// through float, to the nearest value and with ties to even.
template <int ExponentBits>
struct Half {
  static_assert(ExponentBits == 8 || ExponentBits == 5);

  std::uint16_t bits;

  Half() = default;

  template <std::convertible_to<float> Number>
  constexpr Half(Number value)
      : bits(std::uint16_t(narrowed(std::bit_cast<std::uint32_t>(float(value))))) {}

  constexpr operator float() const {
    if (ExponentBits == 8) return std::bit_cast<float>(std::uint32_t{bits} << 16);
    const std::uint32_t rest = bits & 0x7fffU;
    const std::uint32_t magnitude = rest < 0x400
                                        ? std::bit_cast<std::uint32_t>(float(rest) * 0x1p-24F)
                                        : (rest << 13) + (rest < 0x7c00 ? rebias : 2 * rebias);
    return std::bit_cast<float>((bits & 0x8000U) << 16 | magnitude);
  }

 private:
  static constexpr std::uint32_t rebias = (127 - 15) << 23;

  static constexpr std::uint32_t shifted_to_even(std::uint32_t x, std::uint32_t places) {
    return (x + (1U << (places - 1)) - 1 + (x >> places & 1)) >> places;
  }

  /// In integers alone, so that no floating-point mode or flag bears on it.
  static constexpr std::uint32_t narrowed(std::uint32_t word) {
    const std::uint32_t sign = word >> 16 & 0x8000;
    const std::uint32_t magnitude = word & 0x7fffffff;
    const std::uint32_t exponent = magnitude >> 23;
    if (magnitude > 0x7f800000) return sign | (ExponentBits == 8 ? 0x7fc0 : 0x7e00);
    if (ExponentBits == 8) return sign | shifted_to_even(magnitude, 16);
    if (exponent > 142) return sign | 0x7c00;
    if (exponent > 112) return sign | shifted_to_even(magnitude - rebias, 13);
    if (exponent < 102) return sign;
    return sign | shifted_to_even((magnitude & 0x7fffff) | 0x800000, 126 - exponent);
  }
};

}  // namespace TENON_NAMESPACE::detail
