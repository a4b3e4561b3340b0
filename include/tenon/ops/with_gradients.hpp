#pragma once

#include <tenon/ops/directives.hpp>
#include <tenon/ops/reshape.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// `with_gradients(y, x..., g...)` is the scalar y, and its gradient with respect to each x is the
/// matching g. The caller puts y and each g behind stop_gradient, so that they get none.
struct WithGradients : Composite<1, any_number> {
  static constexpr std::string_view name = "with_gradients";

  static constexpr TensorInfo infer(Signature& s) {
    s.require(s[0].shape.squeezed().rank == 0 && is_floating(s[0].element),
              "the first operand must be a floating scalar");
    if (!s.require(s.arity() % 2 == 1, "each tensor needs one gradient")) return {};
    for (int count = s.arity() / 2, i = 1; i <= count; ++i) {
      s.agree(s[i], s[i + count], "a gradient must have its tensor's type");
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

  /// Rejects a target that `root` reads through the y of such a node but that is not among its x,
  /// since that gradient would be a silent zero.
  static constexpr void check_targets(ValueGraph& graph, int root, const Vector<int>& targets) {
    for (int at = 0; at <= root; ++at) {
      if (graph.nodes[at].op->id != op_id<WithGradients> || !flows(graph, root, at)) continue;
      const Ancestry of_y(graph, graph.input(at, 0));
      for (const int target : targets) {
        if (!of_y.includes(target) || is_given(graph, at, target)) continue;
        Text what(graph.op_name(target));
        if (graph.nodes[target].op->kind == OpKind::leaf) what << " '" << graph.name(target) << "'";
        graph.reject(
            concatenate("grad: a clipped loss has gradients for parameters(loss) only; "
                        "use the unclipped loss for ",
                        what));
      }
    }
  }

 private:
  static constexpr bool is_given(const ValueGraph& graph, int node, int x) {
    for (int i = 1; i <= graph.nodes[node].arity / 2; ++i) {
      if (graph.input(node, i) == x) return true;
    }
    return false;
  }

  /// Whether `root` reads `node` by a path with no stop_gradient.
  static constexpr bool flows(const ValueGraph& graph, int root, int node) {
    Vector<bool> reached(root + 1, false);
    reached[root] = true;
    for (int at = root; at > node; --at) {
      if (!reached[at] || graph.is<StopGradient>(at)) continue;
      for (int i = 0; i < graph.nodes[at].arity; ++i) reached[graph.input(at, i)] = true;
    }
    return reached[node];
  }
};

using WithGradientsOps = OpList<WithGradients>;

}  // namespace TENON_NAMESPACE::detail::ops
