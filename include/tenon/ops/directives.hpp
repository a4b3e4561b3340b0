#pragma once

#include <tenon/ops/emit.hpp>

// Ops that tell a pass what to do. None is left by the time a graph is scheduled.
namespace TENON_NAMESPACE::detail::ops {

template <int Arity, int MaxArity = Arity>
using Directive = LikeFirst<OpKind::directive, Arity, MaxArity>;

/// Requires that the first two operands are floating. Their element types may differ.
constexpr void require_floating_pair(Signature& s) {
  s.require(is_floating(s[0].element) && is_floating(s[1].element),
            "operands must be float or double");
}

struct Grad : Directive<2> {
  static constexpr std::string_view name = "grad";
  static constexpr TensorInfo infer(Signature& s) {
    s.require(s[0].shape.squeezed().rank == 0, "the first operand must be a scalar");
    require_floating_pair(s);
    return s[1];
  }
};

struct StopGradient : Directive<1> {
  static constexpr std::string_view name = "stop_gradient";
};

struct Assign : Directive<2> {
  static constexpr std::string_view name = "assign";
  static constexpr TensorInfo infer(Signature& s) {
    s.agree(s[0], s[1], "the value must have the variable's type");
    return s[0];
  }
};

struct WithUpdates : Directive<1, any_number> {
  static constexpr std::string_view name = "with_updates";
};

struct Training : Directive<1> {
  static constexpr std::string_view name = "training";
};

struct Inference : Directive<1> {
  static constexpr std::string_view name = "inference";
};

struct IfTraining : Directive<2> {
  static constexpr std::string_view name = "if_training";
  static constexpr TensorInfo infer(Signature& s) {
    s.agree(s[0], s[1], "both alternatives must have one type");
    return s[0];
  }
};

struct IfGradient : Directive<3> {
  static constexpr std::string_view name = "if_gradient";
  static constexpr TensorInfo infer(Signature& s) {
    s.agree(s[1], s[2], "both alternatives must have one type");
    return s[1];
  }
};

/// Its operand, with a mark that is read before composites are expanded.
struct Marker : TakingHalves<LikeFirst<OpKind::composite, 1>> {
  static constexpr Symbol expand(const Call& call) { return call[0]; }
};

/// Hides from parameters() those within "scope", or with none those that its operand uses.
struct Frozen : Marker {
  static constexpr std::string_view name = "frozen";
  static constexpr TensorInfo infer(Signature& s) {
    s.attributes.text("scope");
    return s[0];
  }
};

using DirectivesOps = OpList<Grad, StopGradient, Assign, WithUpdates, Training, Inference,
                             IfTraining, IfGradient, Frozen>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// The gradient of the scalar `y` with respect to `x`, any leaf or inner expression that `y` uses.
constexpr auto grad(const TensorExpression auto& y, const TensorExpression auto& x) {
  return detail::emit<detail::ops::Grad>(y, x);
}

/// The value of `x`, as a constant for grad.
constexpr auto stop_gradient(const TensorExpression auto& x) {
  return detail::emit<detail::ops::StopGradient>(x);
}

/// Yields `next`, and stores it in `variable` when the call ends: all reads see the old value.
template <TensorExpression Variable, detail::Operand Next>
constexpr auto assign(const Variable& variable, const Next& next) {
  return detail::emit<detail::ops::Assign>(variable, next);
}

/// Yields `value`, and makes the assigns within `updates` part of the same call.
constexpr auto with_updates(const TensorExpression auto& value,
                            const TensorExpression auto&... updates) {
  return detail::emit<detail::ops::WithUpdates>(value, updates...);
}

/// `x` in training mode. The innermost training() or inference() wins.
constexpr auto training(const TensorExpression auto& x) {
  return detail::emit<detail::ops::Training>(x);
}

/// `x` in inference mode, even within training().
constexpr auto inference(const TensorExpression auto& x) {
  return detail::emit<detail::ops::Inference>(x);
}

/// `when_training` in training mode and `otherwise` outside it. The alternative not taken is left
/// out of the plan, with its assigns and random draws.
constexpr auto if_training(const TensorExpression auto& when_training,
                           const TensorExpression auto& otherwise) {
  return detail::emit<detail::ops::IfTraining>(when_training, otherwise);
}

/// `next`, unless `gradient` is a `grad(y, x)` in which x gets no gradient at all, since y uses it
/// only behind stop_gradient or in comparisons. PyTorch's `x.grad` would then be None. The choice
/// is made when the plan is, and costs a call nothing.
constexpr auto if_gradient(const TensorExpression auto& gradient, const TensorExpression auto& next,
                           const TensorExpression auto& otherwise) {
  return detail::emit<detail::ops::IfGradient>(gradient, next, otherwise);
}

}  // namespace TENON_NAMESPACE
