#pragma once

#include <tenon/ops/elementwise/base.hpp>

// Tests for NaN and infinity. Integers and bools are always finite.
namespace TENON_NAMESPACE::detail::ops {

struct Classification : Composite<1> {
  static constexpr TensorInfo infer(auto& s) { return {ElementType::boolean, s[0].shape}; }
};

// NOLINTBEGIN(misc-redundant-expression): only a NaN differs from itself
struct IsNan : Classification {
  static constexpr std::string_view name = "isnan";
  static constexpr Symbol expand(const auto& call) { return call[0] != call[0]; }
};

struct IsInf : Classification {
  static constexpr std::string_view name = "isinf";
  static constexpr Symbol expand(const auto& call) {
    return is_floating(call[0].element_type()) ? abs(call[0]) == infinite : call[0] != call[0];
  }
};

struct IsFinite : Classification {
  static constexpr std::string_view name = "isfinite";
  static constexpr Symbol expand(const auto& call) {
    return is_floating(call[0].element_type()) ? abs(call[0]) < infinite : call[0] == call[0];
  }
};
// NOLINTEND(misc-redundant-expression)

using ClassifyOps = OpList<IsNan, IsInf, IsFinite>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// Where `x` is NaN.
constexpr auto isnan(const TensorExpression auto& x) { return detail::emit<detail::ops::IsNan>(x); }

/// Where `x` is an infinity of either sign.
constexpr auto isinf(const TensorExpression auto& x) { return detail::emit<detail::ops::IsInf>(x); }

/// Where `x` is neither NaN nor infinite.
constexpr auto isfinite(const TensorExpression auto& x) {
  return detail::emit<detail::ops::IsFinite>(x);
}

}  // namespace TENON_NAMESPACE
