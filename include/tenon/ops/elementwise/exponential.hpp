#pragma once

#include <numbers>

#include <tenon/ops/elementwise/base.hpp>

namespace TENON_NAMESPACE::detail::ops {

struct Exp : Unary<Exp> {
  static constexpr std::string_view name = "exp";
  static constexpr Cost cost = Cost::long_chain;
  static constexpr Symbol gradient(auto g, auto /*x*/, auto y) { return g * y; }
};

struct Expm1 : Unary<Expm1> {
  static constexpr std::string_view name = "expm1";
  static constexpr Symbol gradient(auto g, auto /*x*/, auto y) { return g * (y + 1); }
};

struct Log : Unary<Log> {
  static constexpr std::string_view name = "log";
  static constexpr Symbol gradient(auto g, auto x, auto /*y*/) { return g / x; }
};

/// A primitive, so that it is exact at powers of two.
struct Log2 : Unary<Log2> {
  static constexpr std::string_view name = "log2";
  static constexpr Symbol gradient(auto g, auto x, auto /*y*/) {
    return g / (x * std::numbers::ln2);
  }
};

struct Log1p : Unary<Log1p> {
  static constexpr std::string_view name = "log1p";
  static constexpr Symbol gradient(auto g, auto x, auto /*y*/) { return g / (x + 1); }
};

struct Sqrt : Unary<Sqrt> {
  static constexpr std::string_view name = "sqrt";
  static constexpr Symbol gradient(auto g, auto /*x*/, auto y) { return g / (y * 2); }
};

struct Sigmoid : Unary<Sigmoid> {
  static constexpr std::string_view name = "sigmoid";
  static constexpr Cost cost = Cost::long_chain;
  static constexpr Symbol gradient(auto g, auto /*x*/, auto y) { return g * y * (1 - y); }
};

struct Erf : Unary<Erf> {
  static constexpr std::string_view name = "erf";
  static constexpr Cost cost = Cost::long_chain;
  static constexpr Symbol gradient(auto g, auto x, auto /*y*/) {
    return g * (2 * std::numbers::inv_sqrtpi) * exp(-(x * x));
  }
};

/// Where the formulas give 0 * inf, the gradients are 0, as in PyTorch. The infinite factor is
/// masked as well as the product, since a jvp multiplies the factors in the opposite order.
struct Pow : Binary<Pow> {
  static constexpr std::string_view name = "pow";
  static constexpr Symbol left(auto g, auto a, auto b, auto /*y*/) {
    const Symbol is_flat = b == 0;
    return where(is_flat, 0, g * b * pow(a, where(is_flat, 0, b - 1)));
  }
  static constexpr Symbol right(auto g, auto a, auto b, auto y) {
    const Symbol is_flat = a == 0 && b >= 0;
    return where(is_flat, 0, g * y * log(where(is_flat, 1, a)));
  }
};

using ExponentialOps = OpList<Exp, Expm1, Log, Log2, Log1p, Sqrt, Sigmoid, Erf, Pow>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// e to the `x`.
constexpr auto exp(const TensorExpression auto& x) { return detail::emit<detail::ops::Exp>(x); }

/// `exp(x) - 1`, accurate near 0.
constexpr auto expm1(const TensorExpression auto& x) { return detail::emit<detail::ops::Expm1>(x); }

/// The natural logarithm.
constexpr auto log(const TensorExpression auto& x) { return detail::emit<detail::ops::Log>(x); }

/// The logarithm to base 2.
constexpr auto log2(const TensorExpression auto& x) { return detail::emit<detail::ops::Log2>(x); }

/// `log(1 + x)`, accurate near 0.
constexpr auto log1p(const TensorExpression auto& x) { return detail::emit<detail::ops::Log1p>(x); }

/// The square root.
constexpr auto sqrt(const TensorExpression auto& x) { return detail::emit<detail::ops::Sqrt>(x); }

/// `1 / (1 + exp(-x))`.
constexpr auto sigmoid(const TensorExpression auto& x) {
  return detail::emit<detail::ops::Sigmoid>(x);
}

/// The error function.
constexpr auto erf(const TensorExpression auto& x) { return detail::emit<detail::ops::Erf>(x); }

/// `a` to the `b`, for floating elements.
template <class A, class B>
  requires detail::Operands<A, B>
constexpr auto pow(const A& a, const B& b) {
  return detail::emit<detail::ops::Pow>(a, b);
}

}  // namespace TENON_NAMESPACE
