#pragma once

#include <tenon/ops/elementwise/base.hpp>

namespace TENON_NAMESPACE::detail::ops {

struct Add : QuickAndExact<Binary<Add, Domain::numeric>> {
  static constexpr std::string_view name = "add";
  TENON_INLINE static constexpr auto compute(auto /*math*/, auto a, auto b) { return a + b; }
  static constexpr Symbol left(auto g, auto /*a*/, auto /*b*/, auto /*y*/) { return g; }
  static constexpr Symbol right(auto g, auto /*a*/, auto /*b*/, auto /*y*/) { return g; }
};

struct Sub : QuickAndExact<Binary<Sub, Domain::numeric>> {
  static constexpr std::string_view name = "sub";
  TENON_INLINE static constexpr auto compute(auto /*math*/, auto a, auto b) { return a - b; }
  static constexpr Symbol left(auto g, auto /*a*/, auto /*b*/, auto /*y*/) { return g; }
  static constexpr Symbol right(auto g, auto /*a*/, auto /*b*/, auto /*y*/) { return -g; }
};

struct Mul : QuickAndExact<Binary<Mul, Domain::numeric>> {
  static constexpr std::string_view name = "mul";
  TENON_INLINE static constexpr auto compute(auto math, auto a, auto b) {
    return math.multiply(a, b);
  }
  static constexpr Symbol left(auto g, auto /*a*/, auto b, auto /*y*/) { return g * b; }
  static constexpr Symbol right(auto g, auto a, auto /*b*/, auto /*y*/) { return g * a; }
};

struct Div : Binary<Div> {
  static constexpr std::string_view name = "div";
  static constexpr bool is_exact = true;
  TENON_INLINE static constexpr auto compute(auto math, auto a, auto b) {
    return math.divide(a, b);
  }
  static constexpr Symbol left(auto g, auto /*a*/, auto b, auto /*y*/) { return g / b; }
  static constexpr Symbol right(auto g, auto /*a*/, auto b, auto y) { return -g * y / b; }
};

/// NaN wins, and a tie shares the gradient.
struct Maximum : QuickAndExact<Binary<Maximum, Domain::numeric>> {
  static constexpr std::string_view name = "maximum";
  TENON_INLINE static constexpr auto compute(auto math, auto a, auto b) {
    return math.maximum(a, b);
  }
  static constexpr Symbol left(auto g, auto a, auto b, auto /*y*/) {
    return where(a < b, 0, where(a == b, g * 0.5, g));
  }
  static constexpr Symbol right(auto g, auto a, auto b, auto /*y*/) {
    return where(b < a, 0, where(a == b, g * 0.5, g));
  }
};

struct Minimum : QuickAndExact<Binary<Minimum, Domain::numeric>> {
  static constexpr std::string_view name = "minimum";
  TENON_INLINE static constexpr auto compute(auto math, auto a, auto b) {
    return math.minimum(a, b);
  }
  static constexpr Symbol left(auto g, auto a, auto b, auto /*y*/) {
    return where(a > b, 0, where(a == b, g * 0.5, g));
  }
  static constexpr Symbol right(auto g, auto a, auto b, auto /*y*/) {
    return where(b > a, 0, where(a == b, g * 0.5, g));
  }
};

struct Neg : QuickAndExact<Unary<Neg, Domain::numeric>> {
  static constexpr std::string_view name = "neg";
  TENON_INLINE static constexpr auto compute(auto math, auto x) { return math.negate(x); }
  static constexpr Symbol gradient(auto g, auto /*x*/, auto /*y*/) { return -g; }
};

struct Abs : QuickAndExact<Unary<Abs, Domain::numeric>> {
  static constexpr std::string_view name = "abs";
  TENON_INLINE static constexpr auto compute(auto math, auto x) { return math.abs(x); }
  static constexpr Symbol gradient(auto g, auto x, auto /*y*/) { return g * sign(x); }
};

using ArithmeticOps = OpList<Add, Sub, Mul, Div, Maximum, Minimum, Neg, Abs>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// The sum. As in every binary op, the operands broadcast and either may be a scalar.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto operator+(const A& a, const B& b) {
  return detail::emit<detail::ops::Add>(a, b);
}

/// The difference.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto operator-(const A& a, const B& b) {
  return detail::emit<detail::ops::Sub>(a, b);
}

/// The product, element by element.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto operator*(const A& a, const B& b) {
  return detail::emit<detail::ops::Mul>(a, b);
}

/// The quotient of floating operands. For integers, see `div`.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto operator/(const A& a, const B& b) {
  return detail::emit<detail::ops::Div>(a, b);
}

/// The greater of each pair. NaN wins, and a tie shares the gradient.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto maximum(const A& a, const B& b) {
  return detail::emit<detail::ops::Maximum>(a, b);
}

/// The lesser of each pair. NaN wins, and a tie shares the gradient.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto minimum(const A& a, const B& b) {
  return detail::emit<detail::ops::Minimum>(a, b);
}

/// The negation.
constexpr auto operator-(const TensorExpression auto& x) {
  return detail::emit<detail::ops::Neg>(x);
}

/// The magnitude, with a gradient of 0 at 0.
constexpr auto abs(const TensorExpression auto& x) { return detail::emit<detail::ops::Abs>(x); }

}  // namespace TENON_NAMESPACE
