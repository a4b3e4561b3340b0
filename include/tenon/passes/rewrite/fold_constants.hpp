#pragma once

#include <optional>
#include <type_traits>

#include <tenon/ops/registry.hpp>

namespace TENON_NAMESPACE::detail {

struct ScalarMath {
  static constexpr auto maximum(auto a, auto b) { return a < b ? b : a; }
  static constexpr auto minimum(auto a, auto b) { return b < a ? b : a; }
  static constexpr auto multiply(auto a, auto b) { return a * b; }
  static constexpr auto divide(auto a, auto b) { return a / b; }
  static constexpr auto negate(auto x) { return -x; }
  static constexpr auto abs(auto x) { return x <= 0 ? 0 - x : x; }
  static constexpr auto quotient(auto a, auto b) { return b == 0 ? a : a / b; }
  static constexpr auto shift_left(auto x, auto count) { return x << (count & 63); }
  static constexpr auto shift_right(auto x, auto count) { return x >> (count & 63); }

  static constexpr double round_down(double x) {
    const auto whole = double(std::int64_t(x));
    return whole == x ? x : whole > x ? whole - 1 : whole;
  }

  static constexpr double round_to_even(double x) {
    if (x < 0) return -round_to_even(-x);
    const double below = round_down(x);
    const bool is_odd = std::int64_t(below) % 2 != 0;
    return x - below > 0.5 || (x - below == 0.5 && is_odd) ? below + 1 : below;
  }
};

/// Whether an op's result is exactly rounded, and so the same here as on any device.
template <class Op>
struct IsExact : std::bool_constant<Op::is_exact> {};

/// Constant evaluation rejects overflow and NaN, so only numbers that cannot lead there are folded.
constexpr bool is_tame(double value) {
  const double size = value < 0 ? -value : value;
  return value == 0 || (size > 1e-18 && size < 1e18);
}
constexpr bool is_tame(std::int64_t value) { return value >= INT32_MIN && value <= INT32_MAX; }

template <class Number>
constexpr std::optional<ElementBits> fold_as(Hash op, Number a, Number b, ElementType result) {
  if (op == op_id<ops::CheckIndex> && a >= 0 && a < b) return to_bits(a, result);
  if (!is_tame(a) || !is_tame(b) || (op == op_id<ops::Div> && b == 0)) return {};
  std::optional<ElementBits> bits;
  const auto keep = [&](auto value) {
    if (fits(value, result)) bits = to_bits(value, result);
  };
  if (op == op_id<ops::Cast>) keep(a);
  ops::Selected<ops::Arithmetic, IsExact>::visit(op, [&]<class Op>(Op /*op*/) {
    if constexpr (!accepts(Op::domain, element_type_of<Number>)) {
      return;
    } else if constexpr (Op::arity == 1) {
      keep(Op::compute(ScalarMath{}, a));
    } else {
      keep(Op::compute(ScalarMath{}, a, b));
    }
  });
  return bits;
}

/// The value of an elementwise op on the constants `a` and `b` (`a` twice for a unary op), if it
/// can be worked out ahead of time.
constexpr std::optional<ElementBits> fold(Hash op, ElementBits a, ElementBits b,
                                          ElementType operands, ElementType result) {
  if (is_real(operands)) return fold_as(op, from_bits<double>(a), from_bits<double>(b), result);
  return fold_as(op, from_bits<std::int64_t>(a), from_bits<std::int64_t>(b), result);
}

}  // namespace TENON_NAMESPACE::detail
