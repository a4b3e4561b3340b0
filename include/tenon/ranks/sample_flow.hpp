#pragma once

#include <bit>
#include <string_view>

#include <tenon/ranks/batch_tracker.hpp>
#include <tenon/ranks/coupled_axes.hpp>
#include <tenon/ranks/primitives.hpp>

namespace TENON_NAMESPACE::detail {

/// Follows the samples of a batch through a graph, to the ops that sum over them. It refuses an op
/// that mixes them in any other way, and a custom op that is not known to keep them apart.
class SampleFlow : protected BatchTracker {
 protected:
  /// Those that read only the shape of their operand.
  using Measuring = ops::OpList<ops::SizeAlong, ops::Positions>;

  constexpr explicit SampleFlow(ValueGraph& graph) : BatchTracker(graph) {}

  /// Sets the facts of the nodes that are within.
  constexpr void follow_all() {
    for (int at = 0; at < facts_.size() && !graph_.rejected() && first_mixer_ == none; ++at) {
      if (!facts_[at].is_within) continue;
      follow(at);
      if (graph_.is<ops::Scan>(at)) at = follow_loop(ops::ScanParts(graph_, at));
    }
  }

  static constexpr bool is_loss(Hash op) { return ops::LossOps::index_of(op) != none; }

  constexpr bool is_gradient(int at) const {
    return graph_.is<ops::Grad>(at) || graph_.is<ops::Vjp>(at);
  }
  constexpr bool is_exchange(int at) const {
    return graph_.nodes[at].op->passes != nullptr && !graph_.is<ops::WholeBatch>(at);
  }

 private:
  /// The ops that may take the batch to a sum or a mean.
  using Summing = ops::OpList<ops::Sum, ops::Mean, ops::ReduceSum, ops::Matmul, ops::Einsum,
                              ops::RunningMoment<false>, ops::RunningMoment<true>>;

  /// Those of them whose results on the ranks add up to that of one process.
  using Adding = ops::OpList<ops::Sum, ops::ReduceSum, ops::Matmul, ops::Einsum>;

  constexpr void follow(int at) {
    Facts& own = facts_[at];
    const OpDef& op = *graph_.nodes[at].op;
    if (is_exchange(at)) {
      graph_.reject(concatenate(
          "data_parallel: it sums over the ranks itself, so its operand cannot use ", op.name));
      return;
    }
    if (is_gradient(at)) {
      own.varies = facts_[graph_.input(at, 1)].varies;
      own.axis = facts_[graph_.input(at, 1)].axis;
      own.runs = facts_[graph_.input(at, 1)].runs;
      return;
    }
    int source = none;  // an operand with a batch axis
    for (const int x : operands_of(at)) {
      own.varies |= facts_[x].varies;
      if (source == none && facts_[x].axis != none) source = x;
    }
    if (source != none && op.is_custom) {
      follow_custom(at, source);
      return;
    }
    if (source != none && couples_samples(at)) reject_mixing(at, source);
    if (Measuring::index_of(op.id) != none) {
      own.varies = false;
      own.sums_batch = graph_.is<ops::SizeAlong>(at) && is_along_batch(at);
      return;
    }
    if (graph_.is<ops::Row>(at) && is_along_batch(at)) {
      facts_[graph_.input(at, 1)].visits = source;
      return;
    }
    const bool is_known = find_axis(at, source);
    own.varies |= own.axis != none;
    if (source == none || op.kind == OpKind::loop) return;

    if (own.axis != none) {
      if (!is_multiple_of_batch(graph_.type(at).shape[own.axis])) reject_mixing(at, source);
    } else if (is_known && (Summing::index_of(op.id) != none || is_loss(op.id))) {
      own.sums_batch = true;
      own.varies = false;
    } else {
      reject_mixing(at, source);
    }
  }

  /// Returns the node to go on after. That is the Trip if a carry turns out to hold a batch of
  /// fixed length, since the body was followed without knowing that.
  constexpr int follow_loop(const ops::ScanParts& loop) {
    if (const int samples = facts_[loop.trip].visits; samples != none && !loop.carries.empty()) {
      reject_recurrence(loop.scan, samples);
    }
    int resume = loop.scan;
    for (const auto& [first, carry, next] : loop.carries) {
      const Facts& value = facts_[facts_[first].axis != none ? first : next];
      if (!batch_.is_static() || facts_[carry].axis != none || value.axis == none) continue;
      facts_[carry].axis = value.axis;
      facts_[carry].runs = value.runs;
      resume = loop.trip;
    }
    return resume;
  }

  constexpr bool couples_samples(int at) const {
    for (int i = 0; i < graph_.nodes[at].arity; ++i) {
      const int axis = facts_[graph_.input(at, i)].axis;
      if (axis != none && contains(ops::coupled_axes(graph_, at, i), axis)) return true;
    }
    return graph_.is<ops::Einsum>(at) && has_two_labels_for_batch(at);
  }

  constexpr bool has_two_labels_for_batch(int einsum) const {
    Vector<TensorInfo> types;
    for (const int x : operands_of(einsum)) types.push(graph_.type(x));
    Signature signature{types, {graph_.attributes(einsum)}};
    const ops::Equation equation(signature);
    ops::LabelSet labels = 0;
    for (int i = 0; i < types.size(); ++i) {
      const int axis = facts_[graph_.input(einsum, i)].axis;
      if (axis != none) labels |= ops::label_bit(equation.operands[i][axis]);
    }
    return std::popcount(labels) > 1;
  }

  constexpr void follow_custom(int at, int source) {
    const OpDef& op = *graph_.nodes[at].op;
    if (op.batch_dims != nullptr) {
      follow_declared(at, source);
    } else if (op.kind == OpKind::host) {
      reject_custom(at, source, "it is a host kernel");
    } else {
      follow_composition(at, source);
    }
  }

  constexpr void follow_declared(int at, int source) {
    const Node& node = graph_.nodes[at];
    const Shape& result = graph_.type(at).shape;
    const int axis = facts_[source].axis;
    for (int i = 0; i < node.arity; ++i) {
      const int x = graph_.input(at, i);
      if (facts_[x].axis == none) continue;
      if (facts_[x].axis >= node.op->batch_dims[i]) {
        reject_custom(
            at, x,
            concatenate("its batch_dims leave out axis ", facts_[x].axis, " of operand ", i));
      } else if (facts_[x].axis != axis || axis >= result.rank ||
                 result[axis] != graph_.type(x).shape[axis]) {
        reject_custom(at, x, "its result does not have them on the same axis");
      }
    }
    facts_[at].axis = axis;
    facts_[at].runs = facts_[source].runs;
  }

  /// Follows the op's composition and its gradient, in a graph apart.
  constexpr void follow_composition(int at, int source) {
    const Node& node = graph_.nodes[at];
    PlainBuilder code;
    const auto like = [&](int x) {
      return detail::source<ops::Uninitialized>(code, graph_.type(x));
    };
    Vector<int> operands;
    for (const int x : operands_of(at)) operands.push(like(x).node());
    const int type = code.intern(graph_.type(at));
    Call call{code, {node.op, operands.begin(), node.arity, type, no_attributes, none}};
    call.node = node.op->expand(call).node();
    const Symbol g = like(at);
    Vector<int> gradients(node.arity, none);
    for (int i = 0; i < node.arity && node.op->has_gradient; ++i) {
      if (is_floating(g.element_type()) && is_floating(call[i].element_type()))
        gradients[i] = node.op->differentiate(call, g, i).node();
    }

    SampleFlow trial(code.graph);
    trial.is_trial_ = true;
    trial.batch_ = batch_;
    const auto lay_like = [&](int copy, int x) {
      trial.facts_[copy] = {
          .varies = facts_[x].varies, .axis = facts_[x].axis, .runs = facts_[x].runs};
    };
    for (int i = 0; i < node.arity; ++i) lay_like(operands[i], graph_.input(at, i));
    const auto require_apart = [&](std::string_view part, int root, int allowed_sum) {
      const int mixer = trial.find_mixer(root, allowed_sum);
      if (code.graph.rejected()) graph_.reject(code.graph.tables.error);
      if (mixer != none)
        reject_custom(at, source,
                      concatenate(part, " uses ", code.graph.op_name(mixer), " across them"));
    };
    require_apart("it", call.node, none);
    facts_[at].axis = trial.facts_[call.node].axis;
    facts_[at].runs = trial.facts_[call.node].runs;
    lay_like(g.node(), at);

    // The ranks' gradients of an operand that they share are added, so each must be a part of a
    // sum.
    for (int i = 0; i < node.arity; ++i) {
      if (gradients[i] == none) continue;
      const bool is_shared = !facts_[graph_.input(at, i)].varies;
      const int last = trial.without_views(gradients[i]);
      const bool adds = Adding::index_of(code.graph.nodes[last].op->id) != none;
      require_apart("its gradient", gradients[i], is_shared && adds ? last : none);
      const Facts& facts = trial.facts_[last];
      if (is_shared && !facts.varies && !facts.sums_batch && !trial.is_zero(last))
        reject_custom(at, source,
                      concatenate("its gradient for operand ", i, " is no sum over them"));
    }
  }

  /// In a trial, follows what `root` reads. Returns a node that mixes or sums samples, or `none`.
  constexpr int find_mixer(int root, int allowed_sum) {
    const Ancestry ancestry(graph_, root);
    for (int at = 0; at < facts_.size(); ++at) facts_[at].is_within = ancestry.includes(at);
    follow_all();
    for (int at = 0; at <= root && first_mixer_ == none; ++at) {
      if (facts_[at].is_within && facts_[at].sums_batch && at != allowed_sum) return at;
    }
    return first_mixer_;
  }

  constexpr int without_views(int at) const {
    while (graph_.nodes[at].op->kind == OpKind::view && graph_.nodes[at].arity == 1) {
      at = graph_.input(at, 0);
    }
    return at;
  }

  constexpr bool is_zero(int at) const {
    return graph_.is<ops::Constant>(at) && graph_.attributes(at).element(0) == 0;
  }

  constexpr void reject_custom(int at, int samples, std::string_view cause) {
    graph_.reject(concatenate("data_parallel: the custom op '", graph_.op_name(at),
                              "' may mix the samples of ", graph_.type(samples),
                              ", which lie on several ranks: ", cause,
                              ". If it treats each alone, say so in its batch_dims. Otherwise "
                              "take its sums and means over the batch outside it"));
  }

  constexpr void reject_recurrence(int scan, int samples) {
    if (is_trial_) {
      reject_mixing(scan, samples);
      return;
    }
    graph_.reject(concatenate("data_parallel: a scan runs along the batch of ",
                              graph_.type(samples),
                              ". If the inputs are [time, batch, ...], write data_parallel<1>"));
  }
};

}  // namespace TENON_NAMESPACE::detail
