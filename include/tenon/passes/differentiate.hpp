#pragma once

#include <utility>

#include <tenon/ops/catalogue.hpp>
#include <tenon/passes/rewriter.hpp>

namespace tenon::detail {

class Differentiator final : Rewriter {
 public:
  constexpr explicit Differentiator(ValueGraph&& old) : Rewriter(std::move(old)) {}
  constexpr ~Differentiator() {}  // NOLINT(modernize-use-equals-default)

  constexpr ValueGraph run() {
    for (int at = 0; at < from.nodes.size(); ++at) {
      if (from.is<ops::Grad>(at)) requests_.push(at);
    }
    return rewrite_live_nodes([this](int at) {
      if (!from.is<ops::Grad>(at)) return carry_distinct(translate(at));
      if (copies[at] == none) answer_requests(from.input(at, 0));
      return graph.rejected() ? none : alias(copies[at]);
    });
  }

  /// Expands the composites that have no gradient of their own, so the sweep never meets one.
  constexpr int add(const NodeSpec& spec) override {
    const bool expands = spec.op->kind == OpKind::composite && !spec.op->has_gradient &&
                         is_floating(graph.tables.types[spec.type].element);
    return expands ? spec.op->expand({*this, spec}).node() : append(spec);
  }

 private:
  /// Each node as written stays a node, even if it expands to one of its operands.
  constexpr int carry_distinct(const NodeSpec& spec) {
    const int first_new = graph.nodes.size();
    const int copy = carry(spec);
    return copy >= first_new || spec.op->kind == OpKind::leaf ? copy : alias(copy);
  }

  /// Answers every grad(y, ...) of the old graph from one reverse sweep.
  constexpr void answer_requests(int y) {
    const Ancestry ancestry(from, y);
    Vector<int> targets;
    for (const int request : requests_) {
      if (from.input(request, 0) != y) continue;
      const int x = from.input(request, 1);
      if (ancestry.includes(x)) targets.push(copies[x]);
      // A leaf was checked as written, and may since have left y with an assign or another mode.
      if (!ancestry.includes(x) && from.nodes[x].op->kind != OpKind::leaf) reject_unused(x);
    }
    const Vector<int> gradients = sweep(copies[y], targets);
    for (const int request : requests_) {
      if (from.input(request, 0) != y) continue;
      const int x = from.input(request, 1);
      const bool flows = ancestry.includes(x) && gradients[copies[x]] != none;
      copies[request] = flows ? gradients[copies[x]] : zeros(from.nodes[x].type);
    }
  }

  constexpr int zeros(int type_id) {
    const TensorInfo type = graph.tables.types[type_id];
    return ops::broadcasted(constant_of(*this, 0, type.element), type.shape).node();
  }

  /// The nodes up to `y` whose value varies with a target. A bool does not count as varying.
  constexpr Vector<bool> find_active(int y, const Vector<int>& targets) const {
    Vector<bool> active(y + 1, false);
    for (const int target : targets) active[target] = true;
    for (int at = 0; at <= y; ++at) {
      const Node& node = graph.nodes[at];
      bool reads_active = false;
      for (int i = 0; i < node.arity; ++i) {
        reads_active = reads_active || active[graph.edges[node.first_input + i]];
      }
      if (reads_active && node.op->id != op_id<ops::StopGradient> &&
          graph.type(at).element != ElementType::boolean) {
        active[at] = true;
      }
    }
    return active;
  }

  /// The gradient of `y` with respect to each node up to it, or `none` where that is zero.
  constexpr Vector<int> sweep(int y, const Vector<int>& targets) {
    const Vector<bool> active = find_active(y, targets);
    Vector<int> gradients(y + 1, none);
    const TensorInfo type = graph.type(y);
    gradients[y] = ops::broadcasted(constant_of(*this, 1, type.element), type.shape).node();
    Vector<int> inputs;
    for (int at = y; at >= 0 && !graph.rejected(); --at) {
      if (gradients[at] == none || graph.is<ops::StopGradient>(at)) continue;
      const Node node = graph.nodes[at];
      inputs.clear();
      for (int i = 0; i < node.arity; ++i) inputs.push(graph.edges[node.first_input + i]);
      const Call call{
          *this, {node.op, inputs.begin(), node.arity, node.type, node.attributes, node.label}, at};
      for (int i = 0; i < node.arity; ++i) {
        const int x = inputs[i];
        if (!active[x]) continue;
        if (!is_floating(graph.type(x).element)) {
          // An integer may choose elements, but it may not turn back into a value.
          if (graph.is<ops::Cast>(at)) reject_missing_rule(origin_of_integer(x, active));
          continue;
        }
        Symbol part = apply_rule(call, {*this, gradients[at]}, i);
        if (graph.rejected()) break;
        if (graph.nodes[part.node()].type != graph.nodes[x].type) {
          part = ops::summed_to(part, call[i].shape());
        }
        gradients[x] = (gradients[x] == none ? part : Symbol(*this, gradients[x]) + part).node();
      }
    }
    return gradients;
  }

  constexpr Symbol apply_rule(const Call& call, Symbol g, int operand) {
    const OpDef& op = *call.spec.op;
    if (op.has_gradient) return op.differentiate(call, g, operand);
    Symbol part = g;
    const bool found = ops::Arithmetic::visit(op.id, [&]<class Op>(Op /*op*/) {
      if constexpr (requires { Op::chain; }) part = Op::chain(call, g, operand);
    });
    if (!found) reject_missing_rule(call.node);
    return part;
  }

  /// The node that made an active integer out of a floating value.
  constexpr int origin_of_integer(int at, const Vector<bool>& active) const {
    for (int i = 0; i < graph.nodes[at].arity; ++i) {
      const int x = graph.input(at, i);
      if (active[x] && !is_floating(graph.type(x).element)) {
        at = x;
        i = -1;
      }
    }
    return at;
  }

  constexpr void reject_missing_rule(int at) {
    const int maker = graph.is<ops::Output>(at) ? graph.input(at, 0) : at;
    graph.reject(concatenate("grad: ", graph.op_name(maker), " has no gradient rule; it takes ",
                             graph.type(graph.input(maker, 0)), " to ", graph.type(at),
                             ". Use stop_gradient to treat it as a constant"));
  }

  Vector<int> requests_;
};

/// Replaces each grad node by the ops that compute it. It runs before anything is merged or
/// simplified, so that grad(y, x) speaks of x as it was written.
constexpr ValueGraph differentiate(ValueGraph graph) {
  return Differentiator(std::move(graph)).run();
}

}  // namespace tenon::detail
