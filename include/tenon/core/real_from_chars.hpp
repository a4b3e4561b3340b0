#pragma once

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <system_error>

#include <tenon/core/namespace.hpp>

namespace TENON_NAMESPACE::detail {

/// A number from the start of a text, respelt for strtod.
struct PortableNumber {
  std::string spelling;
  std::size_t length = 0;  // in the text
  bool is_word = false;    // such as "inf", so that only strtod knows where it ends

  /// strtod takes the locale's decimal point, so "-12.5e3" becomes "-125e2", which has none.
  explicit PortableNumber(std::string_view text) {
    const auto take = [&](std::string_view any_of, std::size_t most = std::string_view::npos) {
      const std::string_view rest = text.substr(length, most);
      const std::string_view run = rest.substr(0, rest.find_first_not_of(any_of));
      length += run.size();
      return run;
    };
    constexpr std::string_view digits = "0123456789";
    spelling = take("-", 1);
    is_word = !take("iInN", 1).empty();
    if (is_word) {
      take("aAfFiInNtTyY");
      spelling = text.substr(0, length);
      return;
    }
    spelling += take(digits);
    const std::string_view fraction = take(".", 1).empty() ? "" : take(digits);
    std::int64_t exponent = 0;
    if (const std::size_t before = length; !take("eE", 1).empty()) {
      const bool is_negative = take("+-", 1) == "-";
      const std::string_view power = take(digits);
      constexpr std::int64_t endless = std::int64_t{1} << 48;
      for (const char digit : power) exponent = (std::min)(10 * exponent + (digit - '0'), endless);
      if (is_negative) exponent = -exponent;
      if (power.empty()) length = before;
    }
    spelling.append(fraction).append("e");
    spelling.append(std::to_string(exponent - std::int64_t(fraction.size())));
  }
};

/// std::from_chars for float and double, which libc++ 19 lacks.
template <std::floating_point Real>
std::from_chars_result real_from_chars(const char* first, const char* last, Real& value) {
  const PortableNumber number({first, last});
  const char* const start = number.spelling.c_str();
  char* end = nullptr;
  errno = 0;
  const auto read =
      Real(std::same_as<Real, float> ? std::strtof(start, &end) : std::strtod(start, &end));
  if (end == start) return {first, std::errc::invalid_argument};
  last = first + (number.is_word ? std::size_t(end - start) : number.length);
  // strtod also reports subnormal numbers, which are in range.
  if (errno == ERANGE && (read == 0 || read > 1 || read < -1)) {
    return {last, std::errc::result_out_of_range};
  }
  value = read;
  return {last, std::errc{}};
}

}  // namespace TENON_NAMESPACE::detail
