#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <string>

#include <tenon/device/source/writer.hpp>
#include <tenon/ops/elementwise.hpp>

// The value type that turns an op's `compute` into device source.
namespace TENON_NAMESPACE::detail::device {

/// An expression of device code. Operands are always plain names, so they may be repeated.
struct Code {
  std::string text;
  ElementType element;

  /// Integers wrap, as on the CPU. In C only unsigned ones do.
  friend Code arithmetic(const Code& a, std::string_view sign, const Code& b) {
    if (is_floating(a.element)) return {fill("($ $ $)", {a.text, sign, b.text}), a.element};
    const char* const word = a.element == ElementType::int64 ? "u64" : "u32";
    return {fill("($)(($)$ $ ($)$)", {a.element, word, a.text, sign, word, b.text}), a.element};
  }

  friend Code predicate(const Code& a, std::string_view sign, const Code& b) {
    return {fill("($ $ $)", {a.text, sign, b.text}), ElementType::boolean};
  }

  friend Code operator+(const Code& a, const Code& b) { return arithmetic(a, "+", b); }
  friend Code operator-(const Code& a, const Code& b) { return arithmetic(a, "-", b); }
  friend Code operator&(const Code& a, const Code& b) { return arithmetic(a, "&", b); }

  friend Code operator<(const Code& a, const Code& b) { return predicate(a, "<", b); }
  friend Code operator<=(const Code& a, const Code& b) { return predicate(a, "<=", b); }
  friend Code operator>(const Code& a, const Code& b) { return predicate(a, ">", b); }
  friend Code operator>=(const Code& a, const Code& b) { return predicate(a, ">=", b); }
  friend Code operator==(const Code& a, const Code& b) { return predicate(a, "==", b); }
  friend Code operator!=(const Code& a, const Code& b) { return predicate(a, "!=", b); }
  friend Code operator&&(const Code& a, const Code& b) { return predicate(a, "&&", b); }
  friend Code operator||(const Code& a, const Code& b) { return predicate(a, "||", b); }
  friend Code operator!(const Code& x) { return {"!" + x.text, x.element}; }
  friend Code operator-(const Code& x) {
    return is_floating(x.element) ? Code{"-" + x.text, x.element} : Code{"0", x.element} - x;
  }
};

/// Spelt in bits, which is exact and covers infinities and NaN.
template <class T>
Code literal_code(T value) {
  constexpr ElementType element = element_type_of<T>;
  if constexpr (element == ElementType::float32) {
    return {fill("F32($U)", {std::bit_cast<std::uint32_t>(value)}), element};
  } else if constexpr (element == ElementType::float64) {
    return {fill("F64(U64($))", {std::bit_cast<std::uint64_t>(value)}), element};
  } else if constexpr (HalfFloat<T>) {
    return {fill("($)$", {element, value.bits}), element};
  } else {
    return {fill("($)U64($)", {element, std::uint64_t(value)}), element};
  }
}

/// The highest or lowest value of a type.
inline Code extreme_code(ElementType element, bool highest) {
  return visit_element(element, [highest]<class T>(T /*zero*/) {
    using Limits = std::numeric_limits<T>;
    if constexpr (!std::integral<T>) {
      return literal_code(T(highest ? infinite : -infinite));
    } else {
      return literal_code(highest ? Limits::max() : Limits::lowest());
    }
  });
}

/// As ops::Cast has it: floating to integer saturates, with NaN as 0.
inline std::string cast_code(const Code& x, ElementType to) {
  if (is_half(x.element)) {
    return cast_code({fill("from_$($)", {x.element, x.text}), ElementType::float32}, to);
  }
  if (is_half(to)) return fill("to_$((f32)$)", {to, x.text});
  if (to == ElementType::boolean) return fill("$ != 0", {x.text});
  if (!is_floating(x.element) || is_floating(to)) return fill("($)$", {to, x.text});
  const std::string top = extreme_code(to, true).text;
  const std::string bottom = extreme_code(to, false).text;
  return fill("$ != $ ? ($)0 : $ >= ($)$ ? $ : $ <= ($)$ ? $ : ($)$",
              {x.text, x.text, to, x.text, x.element, top, top, x.text, x.element, bottom, bottom,
               to, x.text});
}

/// The functions that `compute` asks for. Both dialects spell the elementary ones as C does.
struct SourceMath {
  static Code select(const Code& condition, const Code& a, const Code& b) {
    return {fill("($ ? $ : $)", {condition.text, a.text, b.text}), a.element};
  }

  static Code maximum(const Code& a, const Code& b) { return select(or_nan(a > b, a), a, b); }
  static Code minimum(const Code& a, const Code& b) { return select(or_nan(a < b, a), a, b); }
  static Code multiply(const Code& a, const Code& b) { return arithmetic(a, "*", b); }
  static Code divide(const Code& a, const Code& b) { return arithmetic(a, "/", b); }
  static Code negate(const Code& x) { return -x; }

  static Code abs(const Code& x) {
    return is_floating(x.element) ? Code{fill("fabs($)", {x.text}), x.element}
                                  : select(x > Code{"0", x.element}, x, -x);
  }

  static Code round_down(const Code& x) { return {fill("floor($)", {x.text}), x.element}; }
  static Code round_to_even(const Code& x) { return {fill("rint($)", {x.text}), x.element}; }

  static Code fmod(const Code& a, const Code& b) {
    return {fill("fmod($, $)", {a.text, b.text}), a.element};
  }

  /// Of integers. It divides by neither 0 nor -1, either of which could trap.
  static Code quotient(const Code& a, const Code& b) {
    return {fill("($ == -1 ? $ : $ == 0 ? $ : $ / $)",
                 {b.text, (-a).text, b.text, a.text, a.text, b.text}),
            a.element};
  }

  static Code shift_left(const Code& x, const Code& count) {
    return arithmetic(x, "<<", within_width(count));
  }

  static Code shift_right(const Code& x, const Code& count) {
    return {fill("($ >> $)", {x.text, within_width(count).text}), x.element};
  }

  static Code call(ops::Sigmoid /*op*/, const Code& x) {
    return {fill("1 / (1 + exp(-$))", {x.text}), x.element};
  }

  static Code random_bits(const Code& index, const Code& count, const Code& key, int bits) {
    return {fill("(i64)(philox($, $, $) >> $)", {index.text, count.text, key.text, 64 - bits}),
            index.element};
  }

  template <class Op>
  static Code call(Op /*op*/, const Code& x) {
    return {fill("$($)", {Op::name, x.text}), x.element};
  }

  template <class Op>
  static Code call(Op /*op*/, const Code& a, const Code& b) {
    return {fill("$($, $)", {Op::name, a.text, b.text}), a.element};
  }

 private:
  static Code within_width(const Code& count) {
    return count & Code{count.element == ElementType::int64 ? "63" : "31", count.element};
  }

  static Code or_nan(const Code& condition, const Code& x) {
    return is_floating(x.element) ? condition || predicate(x, "!=", x) : condition;
  }
};

}  // namespace TENON_NAMESPACE::detail::device
