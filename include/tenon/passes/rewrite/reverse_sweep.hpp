#pragma once

#include <utility>

#include <tenon/ops/registry.hpp>
#include <tenon/passes/rewrite/trip_sum.hpp>
#include <tenon/passes/scopes.hpp>

namespace TENON_NAMESPACE::detail {

/// Reverse-mode differentiation: adds to a graph the gradients of some targets, given that of `y`.
class ReverseSweep {
 public:
  constexpr ReverseSweep(Symbol y, Symbol seed, Vector<int> targets)
      : builder_(y.builder()),
        graph_(builder_.graph),
        targets_(std::move(targets)),
        active_(y.node() + 1, false),
        gradients_(y.node() + 1, none) {
    ops::WithGradients::check_targets(graph_, y.node(), targets_);
    find_active();
    gradients_[y.node()] = seed.node();
    propagate(gradients_, 0);
  }

  constexpr Symbol gradient(int target) const { return or_zeros(gradients_, target); }

 private:
  /// By node, the node of its gradient, or `none` where that is zero.
  using Gradients = Vector<int>;

  constexpr Symbol symbol(int node) const { return {builder_, node}; }

  constexpr Symbol or_zeros(const Gradients& gradients, int node) const {
    const bool flows = node < gradients.size() && gradients[node] != none;
    return flows ? symbol(gradients[node]) : ops::zeros_like(symbol(node));
  }

  constexpr void accumulate(Gradients& gradients, int node, Symbol part) const {
    gradients[node] = (gradients[node] == none ? part : symbol(gradients[node]) + part).node();
  }

  constexpr bool takes_gradient(int node) const {
    return active_[node] && is_floating(graph_.type(node).element);
  }

  /// Marks the nodes whose value varies with a target. A bool does not count as varying.
  constexpr void find_active() {
    for (const int target : targets_) active_[target] = true;
    for (int at = 0; at < active_.size(); ++at) {
      const Node& node = graph_.nodes[at];
      bool reads_active = false;
      for (int i = 0; i < node.arity; ++i) {
        reads_active = reads_active || active_[graph_.edges[node.first_input + i]];
      }
      if (!reads_active || node.op->id == op_id<ops::StopGradient>) continue;
      // These read no element.
      if (node.op->id == op_id<ops::SizeAlong> || node.op->id == op_id<ops::Positions>) continue;
      if (graph_.type(at).element != ElementType::boolean) {
        active_[at] = true;
      } else if (node.op->id == op_id<ops::Scan>) {
        at = activate_carries(at);
      }
    }
  }

  /// A carry varies if its first or its next value does. Returns the node to go on from, which is
  /// the earliest carry that this is news to.
  constexpr int activate_carries(int scan) {
    int earliest = scan;
    for (const auto& [first, carry, next] : ops::ScanParts(graph_, scan).carries) {
      if (active_[carry] || !(active_[first] || active_[next])) continue;
      active_[carry] = true;
      if (carry < earliest) earliest = carry;
    }
    return earliest;
  }

  /// Passes the gradients of the nodes from the last down to `first` on to their operands.
  constexpr void propagate(Gradients& gradients, int first) {
    Vector<int> inputs;
    for (int at = gradients.size() - 1; at >= first && !graph_.rejected(); --at) {
      if (gradients[at] == none || graph_.is<ops::StopGradient>(at)) continue;
      const Node node = graph_.nodes[at];
      if (node.op->kind == OpKind::loop && !node.op->has_gradient) {
        // Seen from inside a body, its carries and rows are given, so the sweep ends at them.
        if (ops::is_exit(graph_, at)) gradients[graph_.input(at, 1)] = at;
        if (graph_.is<ops::Scan>(at)) propagate_through(ops::ScanParts(graph_, at), gradients);
        continue;
      }
      inputs.clear();
      for (int i = 0; i < node.arity; ++i) inputs.push(graph_.edges[node.first_input + i]);
      const Call call{builder_,
                      {node.op, inputs.begin(), node.arity, node.type, node.attributes, node.label},
                      at};
      for (int i = 0; i < node.arity; ++i) {
        const int x = inputs[i];
        if (!active_[x]) continue;
        if (!is_floating(graph_.type(x).element)) {
          // An integer may choose elements, but it may not turn back into a value.
          if (graph_.is<ops::Cast>(at)) reject_missing_rule(origin_of_integer(x));
          continue;
        }
        Symbol part = apply_rule(call, symbol(gradients[at]), i);
        if (graph_.rejected()) break;
        if (graph_.nodes[part.node()].type != graph_.nodes[x].type) {
          part = ops::summed_to(part, call[i].shape());
        }
        accumulate(gradients, x, part);
      }
    }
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

  /// A loop's body, written again in a loop that runs the other way.
  struct Replay {
    Vector<int> copies;  // by node of the graph before it: itself, unless it is of the body
    Vector<int> rows;    // the Row nodes of the body
    int first;           // the copies of its rows and carries come before this node, the rest after
  };

  /// Each trip's carries are stacked by the first loop, and its values are worked out from them
  /// again. That fuses with the gradient's own work, except for products, which are stacked too.
  constexpr Replay replay(const ops::ScanParts& loop, const ops::LoopWriter& back) {
    const Vector<int> body = body_of(graph_, loop.scan);
    const auto from_stack = [&](int node) {
      return back.row(ops::stacked(symbol(node), symbol(loop.scan), 0), 0);
    };
    Replay replay{};
    Vector<int>& copies = replay.copies;
    for (int at = 0; at < loop.scan; ++at) copies.push(at);
    copies[loop.trip] = back.trip().node();
    for (const auto& [first, carry, next] : loop.carries) copies[carry] = from_stack(carry).node();
    bool has_inner_loop = false;
    for (const int at : body) {
      has_inner_loop = has_inner_loop || graph_.is<ops::Scan>(at);
      if (!graph_.is<ops::Row>(at) || graph_.input(at, 1) != loop.trip) continue;
      copies[at] = back.row(symbol(graph_.input(at, 0)), axis_of(at)).node();
      replay.rows.push(at);
    }
    replay.first = graph_.nodes.size();
    for (const int at : body) {
      if (copies[at] == at) copies[at] = copy_over(at, copies);
      inherit_activity(copies[at], at);
      if (has_inner_loop || !is_worth_saving(at)) continue;
      copies[at] = emit<ops::Saved>(symbol(copies[at]), stop_gradient(from_stack(at))).node();
      inherit_activity(copies[at], at);
    }
    for (const int target : targets_) {
      if (target >= loop.scan || copies[target] == target) continue;
      graph_.reject(Text("grad: a value in the body of a scan has no gradient outside that body"));
    }
    return replay;
  }

  constexpr int axis_of(int node) const { return int(graph_.attributes(node).integer("axis")); }

  constexpr int copy_over(int at, const Vector<int>& copies) {
    const Node node = graph_.nodes[at];
    Vector<int> inputs;
    for (int i = 0; i < node.arity; ++i) inputs.push(copies[graph_.input(at, i)]);
    return builder_.append(
        {node.op, inputs.begin(), node.arity, node.type, node.attributes, node.label});
  }

  constexpr void inherit_activity(int copy, int original) {
    while (active_.size() < graph_.nodes.size()) active_.push(false);
    active_[copy] = active_[original];
  }

  constexpr bool is_worth_saving(int at) const {
    return graph_.type(at).shape.rank < max_rank &&
           (graph_.is<ops::Gemm>(at) || graph_.is<ops::Convolve>(at) ||
            graph_.nodes[at].op->kind == OpKind::host);
  }

  /// Backpropagation through time: a loop that runs the other way, and carries the gradients of
  /// the carries. It takes the gradients of the exits in `outer`, and adds there those of the
  /// first values, the inputs and all else that the body reads.
  constexpr void propagate_through(const ops::ScanParts& loop, Gradients& outer) {
    ops::LoopWriter back(builder_, loop.trips, !loop.reversed);
    if (loop.stops) {
      back.pass_on(back.carry(emit<ops::Final>(symbol(loop.carries[0].carry), symbol(loop.scan))));
    }
    const Replay body = replay(loop, back);
    Gradients inner(graph_.nodes.size(), none);
    const auto seed = [&](int value, Symbol g) {
      if (takes_gradient(value)) accumulate(inner, body.copies[value], g);
    };
    Gradients finals(loop.scan, none);
    for (int at = loop.scan + 1; at < outer.size(); ++at) {
      if (outer[at] == none || !ops::is_exit(graph_, at) || graph_.input(at, 1) != loop.scan) {
        continue;
      }
      if (graph_.is<ops::Final>(at)) {
        accumulate(finals, graph_.input(at, 0), symbol(outer[at]));
      } else {
        seed(graph_.input(at, 0), back.row(symbol(outer[at]), axis_of(at)));
      }
    }
    Vector<Update> adjoints;  // of the first values
    for (const auto& [first, carry, next] : loop.carries) {
      if (!takes_gradient(carry)) continue;
      const Symbol adjoint = back.carry(or_zeros(finals, carry));
      seed(next, adjoint);
      if (active_[first]) adjoints.push({first, adjoint.node()});
    }

    propagate(inner, body.first);
    if (graph_.rejected()) return;
    for (const auto& [first, carry, next] : loop.carries) {
      if (takes_gradient(carry)) back.pass_on(or_zeros(inner, body.copies[carry]));
    }
    for (const int row : body.rows) {
      if (inner[body.copies[row]] != none) back.keep(symbol(inner[body.copies[row]]));
    }
    Vector<int> invariants;
    Vector<TripSum> sums;
    for (int at = 0; at < loop.scan; ++at) {
      if (inner[at] == none) continue;
      invariants.push(at);
      sums.push(TripSum(back, symbol(inner[at])));
    }

    const Symbol scan = back.close(ops::BodyDraws::none, loop.stops);
    for (const auto& [first, adjoint] : adjoints) {
      accumulate(outer, first, emit<ops::Final>(symbol(adjoint), scan));
    }
    for (const int row : body.rows) {
      const int g = inner[body.copies[row]];
      if (g == none) continue;
      accumulate(outer, graph_.input(row, 0), ops::stacked(symbol(g), scan, axis_of(row)));
    }
    for (int i = 0; i < sums.size(); ++i) accumulate(outer, invariants[i], sums[i].after(scan));
  }

  /// The node that made an active integer out of a floating value.
  constexpr int origin_of_integer(int at) const {
    for (int i = 0; i < graph_.nodes[at].arity; ++i) {
      const int x = graph_.input(at, i);
      if (active_[x] && !is_floating(graph_.type(x).element)) {
        at = x;
        i = -1;
      }
    }
    return at;
  }

  constexpr void reject_missing_rule(int at) {
    const int maker = graph_.is<ops::Output>(at) ? graph_.input(at, 0) : at;
    graph_.reject(concatenate("grad: ", graph_.op_name(maker), " has no gradient rule; it takes ",
                              graph_.type(graph_.input(maker, 0)), " to ", graph_.type(at),
                              ". Use stop_gradient to treat it as a constant"));
  }

  Builder& builder_;
  ValueGraph& graph_;
  Vector<int> targets_;
  Vector<bool> active_;
  Gradients gradients_;
};

}  // namespace TENON_NAMESPACE::detail
