#pragma once

#include <tenon/ops/elementwise/base.hpp>

namespace TENON_NAMESPACE::detail::ops {

struct Sin : Unary<Sin> {
  static constexpr std::string_view name = "sin";
  static constexpr Symbol gradient(auto g, auto x, auto /*y*/) { return g * cos(x); }
};

struct Cos : Unary<Cos> {
  static constexpr std::string_view name = "cos";
  static constexpr Symbol gradient(auto g, auto x, auto /*y*/) { return -g * sin(x); }
};

struct Tan : Unary<Tan> {
  static constexpr std::string_view name = "tan";
  static constexpr Symbol gradient(auto g, auto /*x*/, auto y) { return g * (1 + y * y); }
};

struct Asin : Unary<Asin> {
  static constexpr std::string_view name = "asin";
  static constexpr Symbol gradient(auto g, auto x, auto /*y*/) {
    return g / sqrt((1 - x) * (1 + x));
  }
};

struct Acos : Unary<Acos> {
  static constexpr std::string_view name = "acos";
  static constexpr Symbol gradient(auto g, auto x, auto /*y*/) {
    return -g / sqrt((1 - x) * (1 + x));
  }
};

struct Atan : Unary<Atan> {
  static constexpr std::string_view name = "atan";
  static constexpr Symbol gradient(auto g, auto x, auto /*y*/) { return g / (1 + x * x); }
};

struct Sinh : Unary<Sinh> {
  static constexpr std::string_view name = "sinh";
  static constexpr Symbol gradient(auto g, auto x, auto /*y*/) { return g * cosh(x); }
};

struct Cosh : Unary<Cosh> {
  static constexpr std::string_view name = "cosh";
  static constexpr Symbol gradient(auto g, auto x, auto /*y*/) { return g * sinh(x); }
};

struct Tanh : Unary<Tanh> {
  static constexpr std::string_view name = "tanh";
  static constexpr Cost cost = Cost::long_chain;
  static constexpr Symbol gradient(auto g, auto /*x*/, auto y) { return g * (1 - y * y); }
};

struct Asinh : Unary<Asinh> {
  static constexpr std::string_view name = "asinh";
  static constexpr Symbol gradient(auto g, auto x, auto /*y*/) { return g / sqrt(x * x + 1); }
};

struct Acosh : Unary<Acosh> {
  static constexpr std::string_view name = "acosh";
  static constexpr Symbol gradient(auto g, auto x, auto /*y*/) {
    return g / sqrt((x - 1) * (x + 1));
  }
};

struct Atanh : Unary<Atanh> {
  static constexpr std::string_view name = "atanh";
  static constexpr Symbol gradient(auto g, auto x, auto /*y*/) { return g / ((1 - x) * (1 + x)); }
};

struct Atan2 : Binary<Atan2> {
  static constexpr std::string_view name = "atan2";
  static constexpr Symbol left(auto g, auto a, auto b, auto /*y*/) {
    return over_squared_radius(g * b, a, b);
  }
  static constexpr Symbol right(auto g, auto a, auto b, auto /*y*/) {
    return over_squared_radius(-g * a, a, b);
  }

 private:
  /// 0 at the origin, where not even a jvp may divide by zero.
  static constexpr Symbol over_squared_radius(auto x, auto a, auto b) {
    const Symbol is_origin = a == 0 && b == 0;
    return where(is_origin, 0, x / where(is_origin, 1, a * a + b * b));
  }
};

using TrigonometricOps =
    OpList<Sin, Cos, Tan, Asin, Acos, Atan, Atan2, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// The sine of `x` radians.
constexpr auto sin(const TensorExpression auto& x) { return detail::emit<detail::ops::Sin>(x); }

/// The cosine of `x` radians.
constexpr auto cos(const TensorExpression auto& x) { return detail::emit<detail::ops::Cos>(x); }

/// The tangent of `x` radians.
constexpr auto tan(const TensorExpression auto& x) { return detail::emit<detail::ops::Tan>(x); }

/// The inverse sine, in radians.
constexpr auto asin(const TensorExpression auto& x) { return detail::emit<detail::ops::Asin>(x); }

/// The inverse cosine, in radians.
constexpr auto acos(const TensorExpression auto& x) { return detail::emit<detail::ops::Acos>(x); }

/// The inverse tangent, in radians.
constexpr auto atan(const TensorExpression auto& x) { return detail::emit<detail::ops::Atan>(x); }

/// The hyperbolic sine.
constexpr auto sinh(const TensorExpression auto& x) { return detail::emit<detail::ops::Sinh>(x); }

/// The hyperbolic cosine.
constexpr auto cosh(const TensorExpression auto& x) { return detail::emit<detail::ops::Cosh>(x); }

/// The hyperbolic tangent.
constexpr auto tanh(const TensorExpression auto& x) { return detail::emit<detail::ops::Tanh>(x); }

/// The inverse of `sinh`.
constexpr auto asinh(const TensorExpression auto& x) { return detail::emit<detail::ops::Asinh>(x); }

/// The inverse of `cosh`.
constexpr auto acosh(const TensorExpression auto& x) { return detail::emit<detail::ops::Acosh>(x); }

/// The inverse of `tanh`.
constexpr auto atanh(const TensorExpression auto& x) { return detail::emit<detail::ops::Atanh>(x); }

/// The angle of the point (b, a), from -pi to pi.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto atan2(const A& a, const B& b) {
  return detail::emit<detail::ops::Atan2>(a, b);
}

}  // namespace TENON_NAMESPACE
