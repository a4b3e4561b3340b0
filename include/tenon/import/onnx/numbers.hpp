#pragma once
// The arithmetic of single elements that are known at import, as numbers or as formulas of sizes.
// Each function gives nothing where it cannot be sure of the result.

#include <tenon/core/element.hpp>
#include <tenon/core/extent.hpp>

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>

namespace TENON_NAMESPACE::detail::importing::onnx {

/// `whole * factor`. An integer or a bool has the factor 1, and a fixed real has the whole 1.
struct Number {
  Extent whole;
  double factor = 1;
  bool is_length = false;  // and so never negative, even where its formula could be

  static Number of(ElementBits bits, ElementType type) {
    return is_real(type) ? Number{1, from_bits<double>(bits)} : Number{from_bits<Index>(bits)};
  }

  static Number real(double value, ElementType type) { return of(to_bits(value, type), type); }

  bool is_static() const { return whole.is_static(); }

  /// Of a static one.
  double value() const { return double(whole.fixed) * factor; }

  /// Of an integer.
  Index lowest() const {
    return is_length ? std::max<Index>(whole.smallest(), 0) : whole.smallest();
  }
};

using MaybeNumber = std::optional<Number>;

/// A real as the integer that it is.
inline MaybeNumber as_integer(const Number& x) {
  if (!x.is_static()) return x.factor == 1 ? MaybeNumber(x) : std::nullopt;
  const bool is_whole = std::abs(x.value()) < 0x1p24 && x.value() == std::floor(x.value());
  return is_whole ? MaybeNumber(Number{Index(x.value())}) : std::nullopt;
}

/// How far from 0 any term of a formula can be.
inline double magnitude(const Extent& x) {
  return std::abs(double(x.fixed)) +
         std::abs(double(x.scale)) * std::max(1.0, std::abs(double(x.bound)));
}

/// `length * factor`, rounded down or up, if the factor is a simple fraction.
inline std::optional<Extent> scaled_length(const Extent& length, double factor,
                                           bool rounds_up = false) {
  constexpr Index largest_term = 4096;
  if (!(factor > 0 && factor <= largest_term) || magnitude(length) > 0x1p36) return {};
  for (Index divisor = 1; divisor <= largest_term; ++divisor) {
    const double times = factor * double(divisor);
    if (std::abs(times - std::round(times)) > 1e-12 * times) continue;
    const Extent result =
        (length * Index(std::round(times)) + (rounds_up ? divisor - 1 : 0)) / divisor;
    return result.is_valid() ? std::optional(result) : std::nullopt;
  }
  return {};
}

inline MaybeNumber converted(const Number& x, ElementType from, ElementType to) {
  if (to == ElementType::boolean)
    return x.is_static() ? MaybeNumber(Number{x.value() != 0}) : std::nullopt;
  if (is_real(to)) return x.is_static() ? Number::real(x.value(), to) : x;
  Number result = x;
  if (is_real(from) && x.is_static()) {
    if (!(std::abs(x.value()) < 0x1p62)) return {};
    result = {Index(x.value())};
  } else if (x.factor != 1) {
    const auto length = x.lowest() < 0 ? std::nullopt : scaled_length(x.whole, x.factor);
    if (!length) return {};
    result = {*length, 1, true};
  }
  if (!fits(result.lowest(), to) || !fits(result.whole.largest(), to)) return {};
  return result;
}

inline MaybeNumber compared(std::string_view op, const Number& a, const Number& b) {
  bool can_be_less = a.lowest() < b.whole.largest();
  bool can_be_more = a.whole.largest() > b.lowest();
  bool can_be_equal = a.lowest() <= b.whole.largest() && a.whole.largest() >= b.lowest();
  if (a.factor != 1 || b.factor != 1) {
    if (!a.is_static() || !b.is_static() || std::isunordered(a.value(), b.value())) return {};
    can_be_less = a.value() < b.value();
    can_be_more = a.value() > b.value();
    can_be_equal = a.value() == b.value();
  } else if (!a.is_static() && !b.is_static()) {
    const Extent excess = a.whole - b.whole;
    if (!excess.is_valid()) return {};
    can_be_less = excess.smallest() < 0;
    can_be_more = excess.largest() > 0;
    can_be_equal = excess.smallest() <= 0 && excess.largest() >= 0;
  }
  const bool if_less = op == "lt" || op == "le" || op == "ne";
  const bool if_equal = op == "le" || op == "ge" || op == "eq";
  const bool if_more = op == "gt" || op == "ge" || op == "ne";
  const auto can_give = [&](bool truth) {
    return (can_be_less && if_less == truth) || (can_be_equal && if_equal == truth) ||
           (can_be_more && if_more == truth);
  };
  if (can_give(true) == can_give(false)) return {};
  return Number{can_give(true)};
}

inline std::optional<Extent> divided(std::string_view op, const Number& a, const Number& b) {
  if (a.is_static() && b.is_static()) {
    const Index x = a.whole.fixed;
    const Index y = b.whole.fixed;
    if (y == 0) return {};
    if (op == "trunc_divide") return x / y;
    return op == "fmod" || x % y == 0 || (x < 0) == (y < 0) ? x % y : x % y + y;
  }
  // Formulas round down, which is towards zero only if nothing is negative.
  if (b.lowest() < 0 || b.whole == 0 || (a.lowest() < 0 && op != "remainder")) return {};
  const Extent quotient = a.whole / b.whole;
  if (op == "trunc_divide" || !quotient.is_valid()) return quotient;
  return a.whole - quotient * b.whole;
}

/// An op of two whole numbers.
inline MaybeNumber of_integers(std::string_view op, const Number& a, const Number& b) {
  if (op == "minimum" || op == "maximum") {
    if (a.whole.largest() <= b.lowest()) return op == "minimum" ? a : b;
    if (b.whole.largest() <= a.lowest()) return op == "minimum" ? b : a;
  }
  const double reach = op == "mul" ? magnitude(a.whole) * magnitude(b.whole)
                                   : magnitude(a.whole) + magnitude(b.whole);
  if (reach > 0x1p56) return {};
  std::optional<Extent> result;
  if (op == "add" || op == "logical_or") result = a.whole + b.whole;
  if (op == "sub") result = a.whole - b.whole;
  if (op == "mul" || op == "logical_and") result = a.whole * b.whole;
  if (op == "minimum") result = min(a.whole, b.whole);
  if (op == "maximum") result = max(a.whole, b.whole);
  if (op == "trunc_divide" || op == "fmod" || op == "remainder") result = divided(op, a, b);
  if (!result || !result->is_valid() || magnitude(*result) > 0x1p56) return {};
  return Number{*result, 1, op != "sub" && a.lowest() >= 0 && b.lowest() >= 0};
}

/// An op of two reals. A formula can be scaled, or else be treated as the integer that it is.
inline MaybeNumber of_reals(std::string_view op, const Number& a, const Number& b,
                            ElementType type) {
  if (a.is_static() && b.is_static()) {
    if (op == "add") return Number::real(a.value() + b.value(), type);
    if (op == "sub") return Number::real(a.value() - b.value(), type);
    if (op == "mul") return Number::real(a.value() * b.value(), type);
    if (op == "div" && b.value() != 0) return Number::real(a.value() / b.value(), type);
    if (op == "pow") return Number::real(std::pow(a.value(), b.value()), type);
  }
  if (op == "mul" && a.is_static()) return of_reals(op, b, a, type);
  if ((op == "mul" || op == "div") && b.is_static() && b.value() > 0) {
    return Number{a.whole, op == "mul" ? a.factor * b.value() : a.factor / b.value(), a.is_length};
  }
  const MaybeNumber x = as_integer(a);
  const MaybeNumber y = as_integer(b);
  return x && y ? of_integers(op, *x, *y) : std::nullopt;
}

/// An op of two elements of this type.
inline MaybeNumber combined(std::string_view op, const Number& a, const Number& b,
                            ElementType type) {
  if (op.size() == 2) return compared(op, a, b);
  if (is_floating(type)) return of_reals(op, a, b, type);
  const MaybeNumber result = of_integers(op, a, b);
  return result ? converted(*result, ElementType::int64, type) : std::nullopt;
}

/// An op of one element of this type.
inline MaybeNumber mapped(std::string_view op, const Number& x, ElementType type) {
  if (op == "logical_not") return Number{x.whole == 0};
  if (op == "neg") return combined("mul", x, Number{-1}, type);
  if (op == "square") return combined("mul", x, x, type);
  if (op == "relu") return combined("maximum", x, Number{0}, type);
  if (op == "abs") {
    if (x.factor >= 0 && x.lowest() >= 0) return x;
    return x.is_static() ? mapped("neg", x, type) : std::nullopt;
  }
  if (!is_floating(type)) return x;  // the rest round, or take only reals
  if (x.is_static()) {
    const double value = x.value();
    return Number::real(op == "sqrt"   ? std::sqrt(value)
                        : op == "ceil" ? std::ceil(value)
                                       : std::floor(value),
                        type);
  }
  const auto length = op == "sqrt" ? std::nullopt : scaled_length(x.whole, x.factor, op == "ceil");
  return length ? MaybeNumber(Number{*length, 1, x.is_length}) : std::nullopt;
}

}  // namespace TENON_NAMESPACE::detail::importing::onnx
