#pragma once

#include <tenon/cpu/math.hpp>

#include <cmath>
#include <concepts>
#include <cstddef>
#include <limits>
#include <string>
#include <vector>

#include "expect.hpp"

namespace portability {

/// Compares a function with <cmath>'s from `low` to `high`, and at the special values.
template <class T>
void check_function(const std::string& name, xsimd::batch<T> (*function)(xsimd::batch<T>),
                    double (*exact)(double), double low, double high) {
  using Batch = xsimd::batch<T>;
  using Limits = std::numeric_limits<T>;
  std::vector<T> values(1024);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = T(low + (high - low) * (double(i) + 0.5) / double(values.size()));
  }
#ifndef __FAST_MATH__
  std::size_t at = 0;
  for (const T special : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(), T(0)}) {
    values[at += 7] = special;
  }
#endif
  Doubles expected = doubles(values);
  for (double& value : expected) value = exact(value);
  for (std::size_t i = 0; i < values.size(); i += Batch::size) {
    function(Batch::load_unaligned(&values[i])).store_unaligned(&values[i]);
  }
  // The documented errors stay below 3.5 ULP, and the C library has 1 of its own in double.
  const double tolerance = (std::same_as<T, float> ? 3.5 : 4.5) * double(Limits::epsilon());
  expect_close(name + (std::same_as<T, float> ? " of floats" : " of doubles"), values, expected,
               tolerance, 0);
}

template <class T>
void check_vector_math() {
  namespace vector_math = tenon::detail::cpu::vector_math;
  using Math = tenon::detail::cpu::VectorMath;
  using Batch = xsimd::batch<T>;
  constexpr auto check = check_function<T>;
  check("sqrt", vector_math::square_root, std::sqrt, 0, 1e6);
  check("exp", vector_math::exp, std::exp, -80, 80);
  check("expm1", vector_math::expm1, std::expm1, -3, 3);
  check("log", vector_math::log, std::log, 0, 50);
  check("log2", vector_math::log2, std::log2, 0, 50);
  check("floor", vector_math::round_down, std::floor, -50, 50);
  check("round", vector_math::round_to_even, std::rint, -512, 512);
  check("log1p", vector_math::log1p, std::log1p, -1, 3);
  check("erf", vector_math::erf, std::erf, -7, 7);
  check("sin", vector_math::sin, std::sin, -100, 100);
  check("cos", vector_math::cos, std::cos, -100, 100);
  check("tan", vector_math::tan, std::tan, -10, 10);
  check("asin", vector_math::asin, std::asin, -1, 1);
  check("acos", vector_math::acos, std::acos, -1, 1);
  check("atan", vector_math::atan, std::atan, -20, 20);
  check("sinh", vector_math::sinh, std::sinh, -20, 20);
  check("cosh", vector_math::cosh, std::cosh, -20, 20);
  check("tanh", vector_math::tanh, std::tanh, -50, 50);
  check("asinh", vector_math::asinh, std::asinh, -20, 20);
  check("acosh", vector_math::acosh, std::acosh, 1, 20);
  check("atanh", vector_math::atanh, std::atanh, -1, 1);
  check("sigmoid", vector_math::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, -50, 50);
  check(
      "divide", [](Batch x) { return Math::divide(Batch(3), x); }, [](double x) { return 3 / x; },
      -9, 9);
  check(
      "pow", [](Batch x) { return vector_math::pow(x, Batch(2.5)); },
      [](double x) { return std::pow(x, 2.5); }, 0, 30);
  check(
      "fmod", [](Batch x) { return vector_math::fmod(x, Batch(0.75)); },
      [](double x) { return std::fmod(x, 0.75); }, -30, 30);
  check(
      "atan2", [](Batch y) { return vector_math::atan2(y, Batch(-2)); },
      [](double y) { return std::atan2(y, -2.0); }, -9, 9);
  check(
      "maximum", [](Batch x) { return Math::maximum(Batch(1), x); },
      [](double x) { return x < 1 ? 1 : x; }, -9, 9);
  check(
      "minimum", [](Batch x) { return Math::minimum(x, Batch(1)); },
      [](double x) { return x > 1 ? 1 : x; }, -9, 9);
}

}  // namespace portability
