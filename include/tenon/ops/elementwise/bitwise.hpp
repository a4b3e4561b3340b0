#pragma once

#include <tenon/ops/elementwise/base.hpp>

// Ops on the bits of integers. Those that are not shifts take bools too.
namespace TENON_NAMESPACE::detail::ops {

struct CommonBits : InternalArithmetic<2, Domain::integer> {
  static constexpr std::string_view name = "common_bits";
  TENON_INLINE static constexpr auto compute(auto /*math*/, auto a, auto b) { return a & b; }
};

// The two primitive shifts take any count, but only one below the width has a meaning. For 8 bits
// that width is 32.

struct ShiftLeft : InternalArithmetic<2, Domain::integer> {
  static constexpr std::string_view name = "shift_left";
  TENON_INLINE static constexpr auto compute(auto math, auto x, auto count) {
    return math.shift_left(x, count);
  }
};

struct ShiftRight : InternalArithmetic<2, Domain::integer> {
  static constexpr std::string_view name = "shift_right";
  TENON_INLINE static constexpr auto compute(auto math, auto x, auto count) {
    return math.shift_right(x, count);
  }
};

/// Arithmetic wraps around, so the other logic follows from the bits that two numbers share.
template <int Arity>
struct Bitwise : PointwiseComposite<Arity, Domain::integer_or_bool> {
  static constexpr bool takes_bools(const auto& call) {
    return call[0].element_type() == ElementType::boolean;
  }
};

struct BitwiseAnd : Bitwise<2> {
  static constexpr std::string_view name = "bitwise_and";
  static constexpr Symbol expand(const auto& call) {
    return takes_bools(call) ? call[0] && call[1] : emit<CommonBits>(call[0], call[1]);
  }
};

struct BitwiseOr : Bitwise<2> {
  static constexpr std::string_view name = "bitwise_or";
  static constexpr Symbol expand(const auto& call) {
    if (takes_bools(call)) return call[0] || call[1];
    return call[0] - emit<CommonBits>(call[0], call[1]) + call[1];
  }
};

struct BitwiseXor : Bitwise<2> {
  static constexpr std::string_view name = "bitwise_xor";
  static constexpr Symbol expand(const auto& call) {
    if (takes_bools(call)) return call[0] != call[1];
    const auto common = emit<CommonBits>(call[0], call[1]);
    return call[0] - common + call[1] - common;
  }
};

struct BitwiseNot : Bitwise<1> {
  static constexpr std::string_view name = "bitwise_not";
  static constexpr Symbol expand(const auto& call) {
    if (takes_bools(call)) return !call[0];
    const ElementType type = call[0].element_type();
    return (is_unsigned(type) ? (Index{1} << 8 * bytes_of(type)) - 1 : -1) - call[0];
  }
};

/// As in PyTorch, a count that is negative, or not below the width, shifts every bit out.
struct Shift : PointwiseComposite<2, Domain::integer> {
  static constexpr auto is_within_width(auto count) {
    return emit<CommonBits>(count, 8 * bytes_of(count.element_type()) - 1) == count;
  }
};

struct BitwiseLeftShift : Shift {
  static constexpr std::string_view name = "bitwise_left_shift";
  static constexpr Symbol expand(const auto& call) {
    const auto shifted = emit<ShiftLeft>(call[0], call[1]);
    return where(is_within_width(call[1]), shifted, 0);
  }
};

struct BitwiseRightShift : Shift {
  static constexpr std::string_view name = "bitwise_right_shift";
  static constexpr Symbol expand(const auto& call) {
    const int largest_count = call[0].element_type() == ElementType::int64 ? 63 : 31;
    return emit<ShiftRight>(call[0], where(is_within_width(call[1]), call[1], largest_count));
  }
};

using BitwiseOps = OpList<CommonBits, ShiftLeft, ShiftRight, BitwiseAnd, BitwiseOr, BitwiseXor,
                          BitwiseNot, BitwiseLeftShift, BitwiseRightShift>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// The bits that are set in both operands.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto bitwise_and(const A& a, const B& b) {
  return detail::emit<detail::ops::BitwiseAnd>(a, b);
}

/// `bitwise_and(a, b)`.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto operator&(const A& a, const B& b) {
  return detail::emit<detail::ops::BitwiseAnd>(a, b);
}

/// The bits that are set in either operand.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto bitwise_or(const A& a, const B& b) {
  return detail::emit<detail::ops::BitwiseOr>(a, b);
}

/// `bitwise_or(a, b)`.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto operator|(const A& a, const B& b) {
  return detail::emit<detail::ops::BitwiseOr>(a, b);
}

/// The bits that are set in one operand alone.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto bitwise_xor(const A& a, const B& b) {
  return detail::emit<detail::ops::BitwiseXor>(a, b);
}

/// `bitwise_xor(a, b)`.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto operator^(const A& a, const B& b) {
  return detail::emit<detail::ops::BitwiseXor>(a, b);
}

/// `a` times 2 to the `b`, wrapped around. It is 0 if `b` is negative or not below the width.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto bitwise_left_shift(const A& a, const B& b) {
  return detail::emit<detail::ops::BitwiseLeftShift>(a, b);
}

/// `bitwise_left_shift(a, b)`.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto operator<<(const A& a, const B& b) {
  return detail::emit<detail::ops::BitwiseLeftShift>(a, b);
}

/// `a` over 2 to the `b`, rounded down. It is 0 or -1 if `b` is negative or not below the width.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto bitwise_right_shift(const A& a, const B& b) {
  return detail::emit<detail::ops::BitwiseRightShift>(a, b);
}

/// `bitwise_right_shift(a, b)`.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto operator>>(const A& a, const B& b) {
  return detail::emit<detail::ops::BitwiseRightShift>(a, b);
}

/// `x` with every bit flipped.
constexpr auto bitwise_not(const TensorExpression auto& x) {
  return detail::emit<detail::ops::BitwiseNot>(x);
}

/// `bitwise_not(x)`.
constexpr auto operator~(const TensorExpression auto& x) {
  return detail::emit<detail::ops::BitwiseNot>(x);
}

}  // namespace TENON_NAMESPACE
