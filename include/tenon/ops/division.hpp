#pragma once

#include <cstdint>
#include <type_traits>

#include <tenon/ops/check.hpp>
#include <tenon/ops/rounding.hpp>

// Division with a whole quotient, and what it leaves over.
namespace TENON_NAMESPACE::detail::ops {

/// Rounds towards zero, and never traps: the lowest number over -1 wraps, and `a / 0` is `a`.
struct IntegerQuotient : InternalArithmetic<2, Domain::integer> {
  static constexpr std::string_view name = "integer_quotient";
  static constexpr Cost cost = Cost::slow;
  TENON_INLINE static constexpr auto compute(auto math, auto a, auto b) {
    return math.quotient(a, b);
  }
};

struct FloatingFmod : InternalArithmetic<2, Domain::floating> {
  static constexpr std::string_view name = "floating_fmod";
  static constexpr Cost cost = Cost::slow;
  static constexpr bool is_exact = false;  // since std::fmod cannot run in the compiler
  TENON_INLINE static constexpr auto compute(auto math, auto a, auto b) { return math.fmod(a, b); }
};

/// Whether the quotient by `b` that left `rest` over was rounded up, in going towards zero.
constexpr auto was_rounded_up(auto rest, auto b) {
  const auto is_below = rest < 0;
  const auto is_above = rest > 0;
  return where(b < 0, is_above, is_below);
}

/// `div` with the rounding mode "trunc".
struct TruncDivide : Stepwise<2> {
  static constexpr std::string_view name = "trunc_divide";
  static constexpr Symbol expand(const auto& call) {
    const auto b = call[1];
    if (is_floating(b.element_type())) return trunc(call[0] / b);
    return emit<IntegerQuotient>(call[0], checked(b, b != 0, DataRule::nonzero_divisor));
  }
};

struct Fmod : PointwiseComposite<2, Domain::numeric> {
  static constexpr std::string_view name = "fmod";
  static constexpr Symbol expand(const auto& call) {
    if (is_floating(call[0].element_type())) return emit<FloatingFmod>(call[0], call[1]);
    return call[0] - TruncDivide::expand(call) * call[1];
  }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int operand) {
    return operand == 0 ? g : -(g * emit<TruncDivide>(call[0], call[1]));
  }
};

struct FloorDivide : Stepwise<2> {
  static constexpr std::string_view name = "floor_divide";
  static constexpr Symbol expand(const auto& call) {
    const auto a = call[0];
    const auto b = call[1];
    const auto rest = emit<Fmod>(a, b);
    const auto excess = cast_to(was_rounded_up(rest, b), a.element_type());
    if (!is_floating(a.element_type())) return emit<TruncDivide>(a, b) - excess;

    // Python's method. floor(a / b) is wrong wherever the division rounds up to a whole number.
    const auto nearly_whole = (a - rest) / b - excess;
    const auto below = floor(nearly_whole);
    const auto above = below + 1;
    const auto whole = where(nearly_whole - below > 0.5, above, below);
    const auto ratio = a / b;
    const auto signed_zero = ratio * 0;
    const auto ordinary = where(whole == 0, signed_zero, whole);
    return where(b == 0, ratio, ordinary);
  }
};

struct Remainder : PointwiseComposite<2, Domain::numeric> {
  static constexpr std::string_view name = "remainder";
  static constexpr Symbol expand(const auto& call) {
    const auto rest = emit<Fmod>(call[0], call[1]);
    const auto wrapped = rest + call[1];
    return where(was_rounded_up(rest, call[1]), wrapped, rest);
  }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int operand) {
    return operand == 0 ? g : -(g * emit<FloorDivide>(call[0], call[1]));
  }
};

using DivisionOps =
    OpList<IntegerQuotient, FloatingFmod, TruncDivide, FloorDivide, Fmod, Remainder>;

}  // namespace TENON_NAMESPACE::detail::ops

// With each of these, a call throws DataError if an integer divisor is 0.
namespace TENON_NAMESPACE {

enum class RoundingMode : std::uint8_t { none, trunc, floor };

/// `a / b`, rounded to a whole number as `Mode` says. Integers need a mode.
template <RoundingMode Mode = RoundingMode::none, class A, class B>
  requires detail::Operands<A, B>
constexpr auto div(const A& a, const B& b) {
  using namespace detail;
  using Whole = std::conditional_t<Mode == RoundingMode::trunc, ops::TruncDivide, ops::FloorDivide>;
  return emit<std::conditional_t<Mode == RoundingMode::none, ops::Div, Whole>>(a, b);
}

/// Python's `a // b`: the quotient, rounded down.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto floor_divide(const A& a, const B& b) {
  return detail::emit<detail::ops::FloorDivide>(a, b);
}

/// What is left of `a` after a division that rounds towards zero. It has the sign of `a`.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto fmod(const A& a, const B& b) {
  return detail::emit<detail::ops::Fmod>(a, b);
}

/// What is left of `a` after `floor_divide`. It has the sign of `b`, as Python's `a % b` has.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto remainder(const A& a, const B& b) {
  return detail::emit<detail::ops::Remainder>(a, b);
}

/// `remainder(a, b)`, as in PyTorch. The `%` of C++'s own integers is `fmod`.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto operator%(const A& a, const B& b) {
  return detail::emit<detail::ops::Remainder>(a, b);
}

}  // namespace TENON_NAMESPACE
