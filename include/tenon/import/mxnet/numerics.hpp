#pragma once

#include <cmath>
#include <utility>

#include <tenon/expr/scan.hpp>
#include <tenon/import/mxnet/values.hpp>

// The arithmetic that MXNet has and Tenon's primitives lack, composed from them.
namespace tenon::detail::mx {

inline Symbol as_double(Symbol x) { return ops::cast_to(x, ElementType::float64); }

/// MXNet's cast, under which a number that is out of a byte's range wraps around.
inline Symbol converted(Symbol x, ElementType element) {
  const bool wraps = element == ElementType::uint8 && is_floating(x.element_type());
  return ops::cast_to(wraps ? ops::cast_to(x, ElementType::int32) : x, element);
}

/// A result that was worked out in double. MXNet's functions of integers return a float, which is
/// then truncated.
inline Symbol narrowed(Symbol result, ElementType element) {
  return converted(is_floating(element) ? result : ops::cast_to(result, ElementType::float32),
                   element);
}

/// Towards zero. From 2^52 on every double is whole, and NaN is not below that either.
inline Symbol truncated(Symbol x) {
  if (!is_floating(x.element_type())) return x;
  x = stop_gradient(x);
  const Symbol whole = ops::cast_to(ops::cast_to(x, ElementType::int64), x.element_type());
  return where(abs(x) < 0x1p52, whole, x);
}

/// `x` rounded, where `goes_outwards` takes the fraction that truncation has cut off.
inline Symbol rounded(Symbol x, Symbol (*goes_outwards)(Symbol)) {
  if (!is_floating(x.element_type())) return x;
  const Symbol whole = truncated(x);
  return where(goes_outwards(x - whole), whole + sign(x), whole);
}

/// The quotient of two integers, rounded towards zero. It is 0 for a divisor of 0.
inline Symbol integer_quotient(Symbol a, Symbol b) {
  const auto estimate = [b](Symbol dividend) {
    return ops::cast_to(where(b == 0, 0, as_double(dividend) / as_double(b)), b.element_type());
  };
  Symbol quotient = estimate(a);
  if (a.element_type() != ElementType::int64) return quotient;
  // A double has only 53 bits. Dividing what is left makes the quotient exact, or one too far out.
  quotient = quotient + estimate(a - quotient * b);
  const Symbol overshoots = sign(a - quotient * b) * sign(a) < 0;
  return where(overshoots, quotient - sign(a) * sign(b), quotient);
}

/// In double, and scaled so that no square overflows or underflows.
inline Symbol hypotenuse(Symbol a, Symbol b) {
  const Symbol x = as_double(a);
  const Symbol y = as_double(b);
  const Symbol largest = maximum(abs(x), abs(y));
  const Symbol one = constant_of(x.builder(), 1, ElementType::float64);
  const Symbol scale = where(largest > 0x1p500, 0x1p-600, where(largest < 0x1p-500, 0x1p600, one));
  const Symbol length = sqrt(square(x * scale) + square(y * scale)) / scale;
  return where(abs(x) == infinite || abs(y) == infinite, infinite, length);
}

// A remainder is found by long division in double. Each step takes a multiple of the divisor, times
// a power of two, from what is left. The multiplier is short enough for every product to be exact.
// A step whose divisor has overflowed takes nothing.

/// The multiplier of one step, which is below 2^31.
inline Symbol multiplier(Symbol rest, Symbol divisor) {
  return as_double(ops::cast_to(rest / divisor, ElementType::int32));  // NaN gives 0
}

/// For doubles that hold floats: 24 bits of divisor leave 28 for the multiplier, and ten steps
/// cover the largest quotient, 2^277.
inline Symbol long_division_of_floats(Symbol rest, Symbol b) {
  for (int step = 9; step >= 0; --step) {
    const Symbol divisor = b * std::ldexp(1.0, 28 * step);
    const Symbol times = multiplier(rest, divisor);
    rest = where(times == 0, rest, rest - times * divisor);
  }
  return rest;
}

/// For any doubles whose quotient is below 2^`bits`. The divisor is split into a high part of 26
/// bits and a low part of 30, and the multiplier has 21.
inline Symbol long_division_of_doubles(Symbol a, Symbol b, int bits) {
  // The high part is rounded from a little below b, so that no multiple of it overflows.
  const Symbol one = constant_of(b.builder(), 1, ElementType::float64);
  const Symbol scale = where(abs(b) > 1, 0x1p-30, one);
  const Symbol below = b * scale * (1 - 0x1p-24);
  const Symbol high = (below * 0x1p27 + below - below * 0x1p27) / scale;
  const Symbol low = b - high;

  // The power of two is carried as its cube root, since it may itself be beyond a double.
  const auto step = [&](const Symbols& carry, Symbol index) {
    const Symbol rest = carry[0];
    const Symbol root = carry[1];
    const auto shifted = [root](Symbol x) { return x * root * root * root; };
    const Symbol times = multiplier(rest, shifted(b));
    const Symbol next =
        where(times == 0, rest, rest - times * shifted(high) - times * shifted(low));
    return std::pair{Symbols{next, root * 0x1p-7}, index};
  };
  const int steps = (bits + 20) / 21;
  const Symbols first{ops::broadcasted(a, (a + b).shape()), one * std::ldexp(1.0, 7 * (steps - 1))};
  const auto [last, indices] =
      scan_symbols(step, first, ops::index_along(a.builder(), shape_of({steps}), 1), 0, false);
  return last[0];
}

/// `a` less an exact multiple of `b`, smaller than b and of either sign. Both are doubles that hold
/// values of the type `element`.
inline Symbol residue(Symbol a, Symbol b, ElementType element) {
  switch (element) {
    case ElementType::float32: return long_division_of_floats(a, b);
    case ElementType::float64: return long_division_of_doubles(a, b, 1024 + 1074);
    case ElementType::int64: return long_division_of_doubles(a, b, 64);
    default: return a - truncated(a / b) * b;
  }
}

/// In double. It has the sign of the divisor, and is 0 if that is 0.
inline Symbol modulo(Symbol dividend, Symbol divisor) {
  const Symbol a = stop_gradient(as_double(dividend));
  const Symbol b = stop_gradient(as_double(divisor));
  const Symbol rest = residue(a, b, dividend.element_type());
  Symbol result = where(rest * sign(b) < 0, rest + b, rest);
  if (is_floating(dividend.element_type())) {
    // These terms are 0, and give it the derivatives of a - b * floor(a / b).
    const auto finite = [](Symbol x) { return where(abs(x) < infinite, x, 0); };
    const Symbol quotient = finite((a - result) / b);
    result = result + (as_double(dividend) - a) - quotient * finite(as_double(divisor) - b);
    result = where(abs(b) >= 0, result, b);  // a divisor that is NaN
  }
  return where(b == 0, 0, result);
}

}  // namespace tenon::detail::mx
