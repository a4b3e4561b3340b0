#pragma once

#include <tenon/import/common/symbols.hpp>

// Where MXNet's arithmetic differs from Tenon's.
namespace TENON_NAMESPACE::detail::importing::mx {

/// MXNet's cast, under which a number that is out of a byte's range wraps around.
inline Symbol converted(Symbol x, ElementType element) {
  const bool wraps = element == ElementType::uint8 && is_floating(x.element_type());
  return cast_to(wraps ? cast_to(x, ElementType::int32) : x, element);
}

/// A result that was worked out in double. MXNet's functions of integers return a float, which is
/// then truncated.
inline Symbol narrowed(Symbol result, ElementType element) {
  return converted(is_floating(element) ? result : cast_to(result, ElementType::float32), element);
}

/// `x` rounded, where `goes_outwards` takes the fraction that truncation has cut off.
inline Symbol rounded(Symbol x, Symbol (*goes_outwards)(Symbol)) {
  if (!is_floating(x.element_type())) return x;
  const Symbol whole = trunc(x);
  return where(goes_outwards(x - whole), whole + sign(x), whole);
}

/// The quotient of two integers, rounded towards zero. It is 0 for a divisor of 0.
inline Symbol integer_quotient(Symbol a, Symbol b) {
  if (a.element_type() == ElementType::int64) {
    return where(b == 0, 0, div<RoundingMode::trunc>(a, where(b == 0, 1, b)));
  }
  return cast_like(where(b == 0, 0, as_double(a) / as_double(b)), b);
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

/// In double. It has the sign of the divisor, and is 0 if that is 0. Operands of unlike signs that
/// leave nothing over give +0.
inline Symbol modulo(Symbol a, Symbol b) {
  const Symbol rest = remainder(as_double(a), where(b == 0, 1, as_double(b)));
  const Symbol positive_zero = rest - stop_gradient(rest);  // with the derivatives of `rest`
  return where(b == 0, 0, where(rest == 0 && (a < 0) != (b < 0), positive_zero, rest));
}

}  // namespace TENON_NAMESPACE::detail::importing::mx
