#pragma once

// The gradients of the elementwise ops use one another, so they are included together.
#include <tenon/ops/elementwise/arithmetic.hpp>
#include <tenon/ops/elementwise/bitwise.hpp>
#include <tenon/ops/elementwise/cast.hpp>
#include <tenon/ops/elementwise/classify.hpp>
#include <tenon/ops/elementwise/exponential.hpp>
#include <tenon/ops/elementwise/logic.hpp>
#include <tenon/ops/elementwise/trigonometric.hpp>

namespace TENON_NAMESPACE::detail::ops {

struct Sign : PointwiseComposite<1, Domain::numeric> {
  static constexpr std::string_view name = "sign";
  static constexpr Symbol expand(const Call& call) {
    const Symbol x = call[0];
    return cast_to(x > 0, x.element_type()) - cast_to(x < 0, x.element_type());
  }
};

using SignOps = OpList<Sign>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// 1 above 0, -1 below it, and else 0.
constexpr auto sign(const TensorExpression auto& x) { return detail::emit<detail::ops::Sign>(x); }

}  // namespace TENON_NAMESPACE
