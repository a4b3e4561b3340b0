#pragma once

#include <array>
#include <concepts>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <string>

#include <tenon/core/real_from_chars.hpp>

// What std::to_chars does for float and double, which macOS lacks before 13.3.
namespace TENON_NAMESPACE::detail {

/// As printf's "%.*e" or "%.*f" in the C locale, whatever the program's is.
inline std::string real_with_decimals(double value, int decimals, bool is_scientific = false) {
  std::array<char, 400> digits{};  // enough for any double
  std::snprintf(digits.data(), digits.size(), is_scientific ? "%.*e" : "%.*f", decimals, value);
  std::string text = digits.data();
  const std::size_t point = text.find_first_not_of("-0123456789einfa");
  if (point != std::string::npos && decimals > 0) {
    text.replace(point, text.find_first_of("0123456789", point) - point, ".");
  }
  return text;
}

/// The fewest digits that read back as `value`, with an exponent where that is shorter.
template <std::floating_point Real>
std::string shortest_real(Real value) {
  std::string text;
  int decimals = -1;
  Real read{};
  do {
    text = real_with_decimals(value, ++decimals, true);
    real_from_chars(text.data(), text.data() + text.size(), read);
  } while (read != value && decimals + 1 < std::numeric_limits<Real>::max_digits10);
  const std::size_t mark = text.find('e');
  if (mark == std::string::npos) return text;
  const int exponent = int(std::strtol(text.c_str() + mark + 1, nullptr, 10));
  const std::string plain =
      real_with_decimals(value, decimals > exponent ? decimals - exponent : 0);
  return plain.size() <= text.size() ? plain : text;
}

}  // namespace TENON_NAMESPACE::detail
