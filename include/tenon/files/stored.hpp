#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <span>
#include <sstream>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <tenon/core/element.hpp>

// Numbers and shapes as files of any format store them.
namespace TENON_NAMESPACE::detail {

template <class T>
T load_stored(const unsigned char* bytes, std::endian order) {
  std::array<unsigned char, sizeof(T)> native{};
  std::memcpy(native.data(), bytes, sizeof(T));
  if (order != std::endian::native) std::ranges::reverse(native);
  return std::bit_cast<T>(native);
}

/// By the exponent's bits, since -ffast-math takes every number to be finite.
inline bool is_finite(double x) { return (std::bit_cast<std::uint64_t>(x) >> 52 & 0x7ff) != 0x7ff; }

/// Whether an integer T holds the value exactly, or a floating T holds it up to rounding.
template <class T, class Stored>
bool fits_in(Stored stored) {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::is_integral_v<T> && std::is_integral_v<Stored>) {
    return std::cmp_greater_equal(+stored, +Limits::min()) &&
           std::cmp_less_equal(+stored, +Limits::max());
  } else if constexpr (std::is_integral_v<T>) {
    // A power of two, and so exact even where the largest T is not.
    constexpr double past_max = 2.0 * static_cast<double>(1ULL << (Limits::digits - 1));
    const double value = stored;
    return value >= static_cast<double>(Limits::min()) && value < past_max &&
           value == std::trunc(value);
  } else if constexpr (HalfFloat<T>) {
    return !is_finite(double(stored)) || (fits_in<float>(stored) && is_finite(T(stored)));
  } else if constexpr (std::is_floating_point_v<Stored> && sizeof(Stored) > sizeof(T)) {
    return !is_finite(stored) || std::abs(stored) <= static_cast<Stored>(Limits::max());
  } else {
    return true;
  }
}

template <class Stored>
std::string misfit_text(std::size_t index, Stored value, std::string_view type) {
  std::ostringstream text;
  text.precision(std::numeric_limits<double>::max_digits10);
  text << "element " << index << " is " << +value << ", which does not fit " << type;
  return text.str();
}

inline std::string text_of_shape(std::span<const std::size_t> shape) {
  std::string text;
  for (const std::size_t extent : shape) {
    text.append(text.empty() ? "" : ", ").append(std::to_string(extent));
  }
  return '[' + text + ']';
}

/// Calls `visit(offset)` for each element of a strided tensor, in row-major order.
void for_each_offset(std::span<const std::size_t> shape, std::span<const std::size_t> strides,
                     const auto& visit) {
  if (std::ranges::count(shape, std::size_t{0}) > 0) return;
  std::vector<std::size_t> index(shape.size());
  for (std::size_t offset = 0;;) {
    visit(offset);
    std::size_t axis = shape.size();
    for (; axis > 0 && ++index[axis - 1] == shape[axis - 1]; --axis) {
      offset -= strides[axis - 1] * (shape[axis - 1] - 1);
      index[axis - 1] = 0;
    }
    if (axis == 0) return;
    offset += strides[axis - 1];
  }
}

/// The number of elements, unless so many doubles could not be addressed. Strides must not overflow
/// either, so a zero extent does not excuse the others.
inline std::optional<std::size_t> addressable_volume(std::span<const std::size_t> shape) {
  std::size_t room = std::numeric_limits<std::ptrdiff_t>::max() / sizeof(double);
  std::size_t volume = 1;
  for (const std::size_t extent : shape) {
    if (extent > room) return std::nullopt;
    room /= std::max<std::size_t>(extent, 1);
    volume *= extent;
  }
  return volume;
}

}  // namespace TENON_NAMESPACE::detail
