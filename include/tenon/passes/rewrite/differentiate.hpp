#pragma once

#include <utility>

#include <tenon/passes/rewrite/gradient_flow.hpp>
#include <tenon/passes/rewrite/reverse_sweep.hpp>
#include <tenon/passes/rewrite/rewriter.hpp>

namespace TENON_NAMESPACE::detail {

class Differentiator final : Rewriter {
 public:
  constexpr explicit Differentiator(ValueGraph&& old) : Rewriter(std::move(old)) {}
  constexpr ~Differentiator() {}  // NOLINT(modernize-use-equals-default)

  constexpr ValueGraph run() {
    for (int at = 0; at < from.nodes.size(); ++at) {
      if (ops::is_derivative(*from.nodes[at].op)) requests_.push(at);
      tells_absent_ = tells_absent_ || from.nodes[at].op->id == op_id<ops::IfGradient>;
    }
    graph.tables.has_second_derivatives = has_second_derivatives();
    return rewrite_live_nodes([this](int at) {
      if (from.nodes[at].op->id == op_id<ops::IfGradient>) {
        return alias(copies[from.input(at, is_absent(copies[from.input(at, 0)]) ? 2 : 1)]);
      }
      if (!ops::is_derivative(*from.nodes[at].op)) return carry_distinct(translate(at));
      if (copies[at] == none) answer(at);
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
  constexpr bool has_second_derivatives() const {
    bool is_of_one_y = true;
    for (const int request : requests_) {
      if (!from.is<ops::Grad>(request) && !from.is<ops::Vjp>(request)) return true;
      is_of_one_y = is_of_one_y && from.input(request, 0) == from.input(requests_[0], 0);
    }
    if (is_of_one_y) return false;
    Vector<bool> is_derived(from.nodes.size(), false);
    for (int at = 0; at < from.nodes.size(); ++at) {
      if (from.is<ops::StopGradient>(at)) continue;
      for (int i = 0; i < from.nodes[at].arity; ++i)
        is_derived[at] |= is_derived[from.input(at, i)];
      if (!ops::is_derivative(*from.nodes[at].op)) continue;
      if (is_derived[from.input(at, 0)]) return true;
      is_derived[at] = true;
    }
    return false;
  }

  /// Each node as written stays a node, even if it expands to one of its operands.
  constexpr int carry_distinct(const NodeSpec& spec) {
    const int first_new = graph.nodes.size();
    const int copy = carry(spec);
    return copy >= first_new || spec.op->kind == OpKind::leaf ? copy : alias(copy);
  }

  constexpr Symbol operand(int at, int i) { return {*this, copies[from.input(at, i)]}; }

  /// Whether y reads x. A leaf was checked as written, and may since have left y with an assign
  /// or another mode; any other x that y does not read is an error.
  constexpr bool is_read(int request, const Ancestry& of_y) {
    const int x = from.input(request, 1);
    if (!of_y.includes(x) && from.nodes[x].op->kind != OpKind::leaf) reject_unused(request, x);
    return of_y.includes(x);
  }

  constexpr Symbol zeros(int at) {
    const TensorInfo type = graph.tables.types[from.nodes[at].type];
    return ops::broadcasted(constant_of(*this, 0, type.element), type.shape);
  }

  constexpr void answer(int at) {
    const Ancestry ancestry(from, from.input(at, 0));
    if (from.is<ops::Grad>(at) || from.is<ops::Vjp>(at)) {
      answer_all_like(at, ancestry);
    } else if (!is_read(at, ancestry)) {
      copies[at] = zeros(at).node();
    } else if (from.is<ops::Jvp>(at)) {
      copies[at] = push_forward(operand(at, 0), operand(at, 1), operand(at, 2)).node();
    } else {
      copies[at] = jacobian(at, !from.is<ops::Jacobian>(at) || suits_columns(at, ancestry)).node();
    }
  }

  /// Answers from one sweep every grad of one y, or every vjp of one y and v.
  constexpr void answer_all_like(int first, const Ancestry& ancestry) {
    const bool has_seed = from.is<ops::Vjp>(first);
    Vector<int> alike;
    Vector<int> targets;
    for (const int request : requests_) {
      if (from.input(request, 0) != from.input(first, 0) ||
          from.nodes[request].op->id != from.nodes[first].op->id ||
          (has_seed && from.input(request, 2) != from.input(first, 2))) {
        continue;
      }
      alike.push(request);
      if (is_read(request, ancestry)) targets.push(copies[from.input(request, 1)]);
    }
    const Symbol y = operand(first, 0);
    const ReverseSweep sweep(y, has_seed ? operand(first, 2) : ones_like(y), std::move(targets));
    for (const int request : alike) {
      const int x = from.input(request, 1);
      copies[request] = (ancestry.includes(x) ? sweep.gradient(copies[x]) : zeros(request)).node();
    }
    if (tells_absent_) mark_absent(alike, y.node(), ancestry);
  }

  /// Gives zeros of its own to each of these requests whose x gets no gradient from `y`.
  constexpr void mark_absent(const Vector<int>& requests, int y, const Ancestry& ancestry) {
    const GradientFlow flow(graph, y, [this](int gradient) { return is_absent(gradient); });
    for (const int request : requests) {
      const int x = from.input(request, 1);
      if (ancestry.includes(x) && flow.reaches(copies[x])) continue;
      copies[request] = zeros(request).node();
      absent_.insert(Hash(copies[request]), 0);
    }
  }

  constexpr bool is_absent(int gradient) const {
    while (graph.is<ops::Identity>(gradient) || graph.is<ops::StopGradient>(gradient)) {
      gradient = graph.input(gradient, 0);
    }
    return absent_.find(Hash(gradient)) != none;
  }

  constexpr Symbol ones_like(Symbol y) {
    return ops::broadcasted(constant_of(*this, 1, y.element_type()), y.shape());
  }

  static constexpr Symbol pull_back(Symbol y, Symbol x, Symbol seed) {
    return ReverseSweep(y, seed, {x.node()}).gradient(x.node());
  }

  /// vjp(y, x, u) is linear in u, and its own vjp by u is the jvp. So no op needs a second rule,
  /// and since the result does not read u, the first sweep is dead code.
  constexpr Symbol push_forward(Symbol y, Symbol x, Symbol tangent) {
    const Symbol u{*this, alias(ops::zeros_like(y).node())};
    const Symbol pulled{*this, alias(pull_back(y, x, u).node())};
    return pull_back(pulled, u, tangent);
  }

  /// Forward mode needs gradients that are linear and have gradients, as Tenon's own ops' do.
  constexpr bool suits_columns(int at, const Ancestry& of_y) {
    const Shape inputs = operand(at, 1).shape();
    bool suits = inputs.largest_volume() < operand(at, 0).shape().largest_volume() &&
                 inputs.volume().is_valid();
    for (int node = from.input(at, 1); suits && node <= of_y.root(); ++node) {
      const OpDef& op = *from.nodes[node].op;
      suits = !of_y.includes(node) ||
              !((op.is_custom && op.has_gradient) || from.is<ops::WithGradients>(node));
    }
    return suits;
  }

  /// A Jacobian is a loop over the elements of y, or of x, with one sweep as its body.
  constexpr Symbol jacobian(int at, bool by_columns) {
    const Symbol y = operand(at, 0);
    const Symbol x = operand(at, 1);
    const Symbol seeded = by_columns ? x : y;
    const TensorInfo type = graph.tables.types[from.nodes[at].type];
    const auto sweep = [&](Symbol seed) {
      return by_columns ? ops::cast_to(push_forward(y, x, seed), type.element)
                        : pull_back(y, x, seed);
    };
    const Extent volume = seeded.shape().volume();
    if (volume == 1) return ops::reshaped(sweep(ones_like(seeded)), type.shape);
    ops::LoopWriter loop(*this, volume, false);
    const Symbol chosen =
        source<ops::Iota>(*this, {ElementType::int64, seeded.shape()}) == loop.trip();
    const Symbol part = sweep(ops::cast_to(chosen, seeded.element_type()));
    loop.keep(part);
    return ops::reshaped(ops::stacked(part, loop.close(), by_columns ? y.rank() : 0), type.shape);
  }

  Vector<int> requests_;
  bool tells_absent_ = false;  // whether an if_gradient asks
  HashMap absent_;             // the new nodes that stand for no gradient
};

/// Replaces each derivative by the ops that compute it. It runs before anything is merged or
/// simplified, so that grad(y, x) speaks of x as it was written.
constexpr ValueGraph differentiate(ValueGraph graph) {
  for (const Node& node : graph.nodes) {
    if (node.op->kind != OpKind::directive) continue;
    if (ops::is_derivative(*node.op) || node.op->id == op_id<ops::IfGradient>) {
      return Differentiator(std::move(graph)).run();
    }
  }
  return graph;
}

}  // namespace TENON_NAMESPACE::detail
