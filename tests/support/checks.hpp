#pragma once

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <cmath>
#include <cstddef>
#include <string>
#include <vector>

// What the tests of the typed API share.
namespace tenon::checks {

using Catch::Matchers::ContainsSubstring;
using Floats = std::vector<float>;
using Doubles = std::vector<double>;
using Sizes = std::vector<std::size_t>;

/// A copy of the elements of a view or container.
template <class Range>
auto elements(const Range& range) {
  return std::vector<typename Range::value_type>(range.begin(), range.end());
}

Sizes shape_of(const auto& tensor) {
  const auto& shape = tensor.shape();
  return Sizes(shape.begin(), shape.end());
}

/// The message of the `Failure` that `call` throws.
template <class Failure>
std::string message_of(auto call) {
  try {
    call();
  } catch (const Failure& failure) {
    return failure.what();
  }
  return "nothing was thrown";
}

/// Each element must be within `tolerance * (1 + |expected|)`.
void check_close(const auto& actual, const Doubles& expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  std::size_t index = 0;
  for (const auto value : actual) {
    CAPTURE(index, value, expected[index]);
    CHECK(std::abs(double(value) - expected[index]) <= tolerance * (1 + std::abs(expected[index])));
    ++index;
  }
}

}  // namespace tenon::checks
