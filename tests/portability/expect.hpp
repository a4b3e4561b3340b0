#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <span>
#include <string_view>
#include <vector>

// A few assertions, since Catch2 is not built for every compiler and processor.
namespace portability {

using Doubles = std::vector<double>;
using Floats = std::vector<float>;

#ifdef __FAST_MATH__
inline constexpr bool has_nans = false;
#else
inline constexpr bool has_nans = true;
#endif

inline int checks = 0;
inline int failures = 0;

inline bool expect(std::string_view what, bool holds) {
  ++checks;
  if (holds) return true;
  ++failures;
  std::printf("FAILED: %.*s\n", int(what.size()), what.data());
  return false;
}

// NaNs and infinities are told by their bits, which -ffast-math cannot assume away.
inline constexpr std::uint64_t infinite_size = std::uint64_t{0x7ff} << 53;
inline std::uint64_t size_bits(double x) { return std::bit_cast<std::uint64_t>(x) << 1; }
inline bool is_nan(double x) { return size_bits(x) > infinite_size; }

/// The tolerance is relative to the expected value or to `floor`, whichever is larger. NaNs and
/// infinities must match.
inline bool is_close(double actual, double expected, double tolerance, double floor) {
  if (is_nan(actual) || is_nan(expected)) return is_nan(actual) && is_nan(expected);
  if (size_bits(actual) == infinite_size || size_bits(expected) == infinite_size) {
    return std::bit_cast<std::uint64_t>(actual) == std::bit_cast<std::uint64_t>(expected);
  }
  return std::abs(actual - expected) <= tolerance * std::fmax(std::abs(expected), floor);
}

inline void expect_values(std::string_view what, const Doubles& actual, const Doubles& expected,
                          double tolerance, double floor) {
  if (!expect(what, !expected.empty() && actual.size() == expected.size())) return;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (is_close(actual[i], expected[i], tolerance, floor)) continue;
    expect(what, false);
    std::printf("  element %zu is %.17g, not %.17g\n", i, actual[i], expected[i]);
    return;
  }
}

Doubles doubles(const auto& values) {
  Doubles copy;
  copy.reserve(values.size());
  for (const auto value : values) copy.push_back(double(value));
  return copy;
}

void expect_close(std::string_view what, const auto& actual, const Doubles& expected,
                  double tolerance = 0, double floor = 1) {
  expect_values(what, doubles(actual), expected, tolerance, floor);
}

/// Multiples of 1/8 from -1 to 1 in no short pattern, so that sums of products are exact.
template <class T = float>
std::vector<T> eighths(std::int64_t count) {
  static std::uint32_t state = 1;
  std::vector<T> values(static_cast<std::size_t>(count));
  for (T& value : values) {
    state = state * 1664525 + 1013904223;
    value = T(int((state >> 16) % 17) - 8) / 8;
  }
  return values;
}

}  // namespace portability
