#pragma once

#include <tenon/ops/directives.hpp>
#include <tenon/ops/reshape.hpp>

namespace tenon::detail::ops {

/// `with_gradients(y, x..., g...)` is the scalar y, and its gradient with respect to each x is the
/// matching g. The caller puts y and each g behind stop_gradient, so that they get none.
struct WithGradients {
  static constexpr std::string_view name = "with_gradients";
  static constexpr OpKind kind = OpKind::composite;
  static constexpr int arity = 1;
  static constexpr int max_arity = any_number;

  static constexpr TensorInfo infer(Signature& s) {
    s.require(s[0].shape.squeezed().rank == 0 && is_floating(s[0].element),
              "the first operand must be a floating scalar");
    if (!s.require(s.arity() % 2 == 1, "each tensor needs one gradient")) return {};
    for (int count = s.arity() / 2, i = 1; i <= count; ++i) {
      s.require(s[i] == s[i + count], "a gradient must have its tensor's type");
    }
    return s[0];
  }

  static constexpr Symbol expand(const Call& call) { return call[0]; }

  static constexpr Symbol differentiate(const Call& call, Symbol g, int operand) {
    const int count = call.arity() / 2;
    if (operand == 0 || operand > count) {
      call.builder.graph.reject(
          concatenate(name, ": the value and the gradients must be behind ", StopGradient::name));
      return g;
    }
    const Symbol given = call[operand + count];
    return cast_to(reshaped(g, {}), given.element_type()) * given;
  }
};

}  // namespace tenon::detail::ops
