#pragma once

#include <tenon/ops/directives.hpp>
#include <tenon/ops/reshape.hpp>

// Derivatives of tensors. As with grad, the first operand is y and the second is x.
namespace TENON_NAMESPACE::detail::ops {

struct Vjp : Directive<3> {
  static constexpr std::string_view name = "vjp";
  static constexpr TensorInfo infer(Signature& s) {
    require_floating_pair(s);
    s.agree(s[2], s[0], "the third operand must have the type of the first");
    return s[1];
  }
};

struct Jvp : Directive<3> {
  static constexpr std::string_view name = "jvp";
  static constexpr TensorInfo infer(Signature& s) {
    require_floating_pair(s);
    s.agree(s[2], s[1], "the third operand must have the type of the second");
    return s[0];
  }
};

struct Jacobian : Directive<2> {
  static constexpr std::string_view name = "jacobian";
  static constexpr TensorInfo infer(Signature& s) {
    require_floating_pair(s);
    s.require(s[0].shape.volume().is_valid(), intricate_length);
    if (!s.require(s[0].shape.rank + s[1].shape.rank <= max_rank, "a tensor has at most 6 axes")) {
      return {};
    }
    Shape shape = s[0].shape;
    for (const Extent& extent : s[1].shape) shape.push(extent);
    return {s[1].element, shape};
  }
};

struct JacobianByColumns : Jacobian {
  static constexpr std::string_view name = "jacfwd";
  static constexpr TensorInfo infer(Signature& s) {
    s.require(s[1].shape.volume().is_valid(), intricate_length);
    return Jacobian::infer(s);
  }
};

constexpr bool is_derivative(const OpDef& op) {
  return op.kind == OpKind::directive &&
         (op.id == op_id<Grad> || op.id == op_id<Vjp> || op.id == op_id<Jvp> ||
          op.id == op_id<Jacobian> || op.id == op_id<JacobianByColumns>);
}

using DerivativesOps = OpList<Vjp, Jvp, Jacobian, JacobianByColumns>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// The gradient of `sum(y * v)` with respect to `x`, at a fixed `v`. `v` has y's type.
constexpr auto vjp(const TensorExpression auto& y, const TensorExpression auto& x,
                   const TensorExpression auto& v) {
  return detail::emit<detail::ops::Vjp>(y, x, v);
}

/// The rate at which `y` changes as `x` moves along `v`, which has x's type.
constexpr auto jvp(const TensorExpression auto& y, const TensorExpression auto& x,
                   const TensorExpression auto& v) {
  return detail::emit<detail::ops::Jvp>(y, x, v);
}

/// The derivative of each element of `y` by each of `x`, with y's shape followed by x's. It takes
/// a sweep for each element of the smaller of the two.
constexpr auto jacobian(const TensorExpression auto& y, const TensorExpression auto& x) {
  return detail::emit<detail::ops::Jacobian>(y, x);
}

/// The Jacobian of `y` by `x` in forward mode, with a `jvp` for each element of `x`.
constexpr auto jacfwd(const TensorExpression auto& y, const TensorExpression auto& x) {
  return detail::emit<detail::ops::JacobianByColumns>(y, x);
}

/// The second derivatives of the scalar `y`, with x's shape twice over.
constexpr auto hessian(const TensorExpression auto& y, const TensorExpression auto& x) {
  return jacobian(grad(y, x), x);
}

}  // namespace TENON_NAMESPACE
