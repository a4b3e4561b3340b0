#pragma once

#include <tenon/ops/elementwise/base.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// Gives bool, through which no gradient flows.
template <Domain Accepted>
struct Predicate : Elementwise<2, Accepted> {
  static constexpr Cost cost = Cost::quick;
  static constexpr TensorInfo infer(Signature& s) {
    return {ElementType::boolean, Elementwise<2, Accepted>::infer(s).shape};
  }
};

struct Less : QuickAndExact<Predicate<Domain::numeric>> {
  static constexpr std::string_view name = "lt";
  TENON_INLINE static constexpr auto compute(auto /*math*/, auto a, auto b) { return a < b; }
};

struct LessEqual : QuickAndExact<Predicate<Domain::numeric>> {
  static constexpr std::string_view name = "le";
  TENON_INLINE static constexpr auto compute(auto /*math*/, auto a, auto b) { return a <= b; }
};

struct Greater : QuickAndExact<Predicate<Domain::numeric>> {
  static constexpr std::string_view name = "gt";
  TENON_INLINE static constexpr auto compute(auto /*math*/, auto a, auto b) { return a > b; }
};

struct GreaterEqual : QuickAndExact<Predicate<Domain::numeric>> {
  static constexpr std::string_view name = "ge";
  TENON_INLINE static constexpr auto compute(auto /*math*/, auto a, auto b) { return a >= b; }
};

struct Equal : QuickAndExact<Predicate<Domain::any>> {
  static constexpr std::string_view name = "eq";
  TENON_INLINE static constexpr auto compute(auto /*math*/, auto a, auto b) { return a == b; }
};

struct NotEqual : QuickAndExact<Predicate<Domain::any>> {
  static constexpr std::string_view name = "ne";
  TENON_INLINE static constexpr auto compute(auto /*math*/, auto a, auto b) { return a != b; }
};

/// Equal, or `a` is NaN. Gradients of maxima use it, and it has no public name.
struct Attains : Predicate<Domain::floating> {
  static constexpr std::string_view name = "attains";
  static constexpr bool is_internal = true;
  TENON_INLINE static constexpr auto compute(auto /*math*/, auto a, auto b) {
    return a == b || a != a;  // NOLINT(misc-redundant-expression)
  }
};

struct And : Predicate<Domain::boolean> {
  static constexpr std::string_view name = "logical_and";
  TENON_INLINE static constexpr auto compute(auto /*math*/, auto a, auto b) { return a && b; }
};

struct Or : Predicate<Domain::boolean> {
  static constexpr std::string_view name = "logical_or";
  TENON_INLINE static constexpr auto compute(auto /*math*/, auto a, auto b) { return a || b; }
};

struct Not : Elementwise<1, Domain::boolean> {
  static constexpr std::string_view name = "logical_not";
  static constexpr Cost cost = Cost::quick;
  TENON_INLINE static constexpr auto compute(auto /*math*/, auto x) { return !x; }
};

struct Where : TakingHalves<Elementwise<3, Domain::any>> {
  static constexpr std::string_view name = "where";
  static constexpr Cost cost = Cost::quick;
  static constexpr TensorInfo infer(Signature& s) {
    s.require(s[0].element == ElementType::boolean, "the condition must be bool");
    s.require_same_element(1);
    return {s[1].element, s.broadcast()};
  }
  TENON_INLINE static constexpr auto compute(auto math, auto condition, auto a, auto b) {
    return math.select(condition, a, b);
  }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int operand);
};

using LogicOps =
    OpList<Less, LessEqual, Greater, GreaterEqual, Equal, NotEqual, Attains, And, Or, Not, Where>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

template <>
inline constexpr int detail::first_peer<detail::ops::Where> = 1;

/// Whether `a` is below `b`, as a tensor of bool.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto operator<(const A& a, const B& b) {
  return detail::emit<detail::ops::Less>(a, b);
}

/// Whether `a` is at most `b`, as a tensor of bool.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto operator<=(const A& a, const B& b) {
  return detail::emit<detail::ops::LessEqual>(a, b);
}

/// Whether `a` is above `b`, as a tensor of bool.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto operator>(const A& a, const B& b) {
  return detail::emit<detail::ops::Greater>(a, b);
}

/// Whether `a` is at least `b`, as a tensor of bool.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto operator>=(const A& a, const B& b) {
  return detail::emit<detail::ops::GreaterEqual>(a, b);
}

/// Whether the elements are equal, as a tensor of bool.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto operator==(const A& a, const B& b) {
  return detail::emit<detail::ops::Equal>(a, b);
}

/// Whether the elements differ, as a tensor of bool.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto operator!=(const A& a, const B& b) {
  return detail::emit<detail::ops::NotEqual>(a, b);
}

/// Whether both hold. Both sides are always computed.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto operator&&(const A& a, const B& b) {
  return detail::emit<detail::ops::And>(a, b);
}

/// Whether either holds. Both sides are always computed.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto operator||(const A& a, const B& b) {
  return detail::emit<detail::ops::Or>(a, b);
}

/// The opposite of each bool.
constexpr auto operator!(const TensorExpression auto& x) {
  return detail::emit<detail::ops::Not>(x);
}

/// `a` where the condition holds, and `b` elsewhere. Either may be a scalar.
template <TensorExpression Condition, detail::Operand A, detail::Operand B>
constexpr auto where(const Condition& condition, const A& a, const B& b) {
  return detail::emit<detail::ops::Where>(condition, a, b);
}

constexpr Symbol detail::ops::Where::differentiate(const Call& call, Symbol g, int operand) {
  return operand == 1 ? where(call[0], g, 0) : where(call[0], 0, g);
}

}  // namespace TENON_NAMESPACE
