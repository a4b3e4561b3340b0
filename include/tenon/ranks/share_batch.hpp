#pragma once

#include <utility>

#include <tenon/passes/rewrite/rewriter.hpp>
#include <tenon/ranks/batch_survey.hpp>

namespace TENON_NAMESPACE::detail {

class BatchSharer final : Rewriter {
 public:
  constexpr BatchSharer(ValueGraph&& old, Vector<BatchSurvey::Facts>&& facts)
      : Rewriter(std::move(old)),
        facts_(std::move(facts)),
        shared_(from.nodes.size(), none),
        own_(from.nodes.size(), none) {
    graph.tables.shares_batch = true;
    for (const Update& update : from.updates) {
      trains_ |= graph.tables.labels[from.nodes[update.variable].label].role == Role::parameter;
    }
  }
  constexpr ~BatchSharer() {}  // NOLINT(modernize-use-equals-default)

  constexpr ValueGraph run() {
    ValueGraph result = rewrite_live_nodes([this](int at) {
      if (!facts_[at].is_within) return copy_for_this_rank(at);
      if (needs_own_copy(at)) own_[at] = copy_for_this_rank(at);
      return copy_for_all_ranks(at);
    });
    for (int i = 0; i < result.outputs.size(); ++i) result.outputs[i] = own(from.outputs[i]);
    return result;
  }

  /// Moves a draw to this rank's stream. Rank 0 keeps that of a single process.
  constexpr int add(const NodeSpec& spec) override {
    const Hash op = spec.op->id;
    if (!draws_apart_ || (op != op_id<ops::RandomBits<24>> && op != op_id<ops::RandomBits<53>>)) {
      return append(spec);
    }
    const Symbol key = Symbol(*this, spec.inputs[2]) + ops::int64_of<ops::Rank>(*this) * 0x9e3779b9;
    const int inputs[] = {spec.inputs[0], spec.inputs[1], key.node()};
    return append({spec.op, inputs, 3, spec.type, spec.attributes, none});
  }

 private:
  /// To a reader outside data_parallel, a sum over the batch stays this rank's. A gradient that
  /// is within is the whole batch's to all.
  constexpr bool needs_own_copy(int at) const {
    if (!facts_[at].is_common() || from.is<ops::WholeBatch>(at) ||
        ops::is_derivative(*from.nodes[at].op)) {
      return false;
    }
    bool needs = facts_[at].sums_batch;
    for (int i = 0; i < from.nodes[at].arity; ++i) needs |= own_[from.input(at, i)] != none;
    return needs;
  }

  constexpr int own(int at) const { return own_[at] != none ? own_[at] : copies[at]; }

  constexpr int copy_for_this_rank(int at) {
    draws_apart_ = false;
    Vector<int> inputs;
    for (int i = 0; i < from.nodes[at].arity; ++i) {
      const bool is_target = i == 1 && ops::is_derivative(*from.nodes[at].op);
      inputs.push(is_target ? copies[from.input(at, i)] : own(from.input(at, i)));
    }
    return carry(over(at, inputs));
  }

  constexpr int copy_for_all_ranks(int at) {
    const BatchSurvey::Facts& facts = facts_[at];
    const OpDef& op = *from.nodes[at].op;
    draws_apart_ = !facts.is_common();
    Vector<int> inputs;
    for (int i = 0; i < from.nodes[at].arity; ++i) {
      const bool reads_value = i > 1 || !ops::is_derivative(op);
      const int x = from.input(at, i);
      inputs.push((draws_apart_ || facts.sums_batch) && reads_value ? shared(x) : copies[x]);
    }
    NodeSpec spec = over(at, inputs);
    const Call call{*this, spec};
    if (facts.sums_batch) return summed(call).node();
    if (from.is<ops::WholeBatch>(at)) return alias(inputs[0]);
    if (draws_apart_ && (from.is<ops::RandomUniform>(at) || from.is<ops::RandomNormal>(at))) {
      return op.expand(call).node();
    }
    if (from.is<ops::BatchNormTraining<>>(at) && facts.axis != none && facts.axis != 1) {
      spec.op = &op_def<ops::BatchNormTraining<ops::AllSamples>>;
    }
    return carry(spec);
  }

  constexpr NodeSpec over(int at, const Vector<int>& inputs) const {
    const Node& node = from.nodes[at];
    return {node.op, inputs.begin(), node.arity, node.type, node.attributes, node.label};
  }

  /// A value as this rank's own work reads it. The node is made at the first such read, so the
  /// backward pass reaches it, and can send its gradient, as soon as that is complete.
  constexpr int shared(int at) {
    const Symbol x{*this, copies[at]};
    if (!facts_[at].is_common() || !is_floating(x.element_type())) return x.node();
    if (shared_[at] == none) shared_[at] = emit<ops::Shared>(x).node();
    return shared_[at];
  }

  /// The whole batch's result of an op that does away with the batch.
  constexpr Symbol summed(const Call& call) {
    const auto as = [&](const OpDef& op, int attributes) {
      return Symbol(*this, apply(op, call.spec.inputs, call.arity(), attributes));
    };
    const OpDef& op = *call.spec.op;
    const int attributes = call.spec.attributes;
    if (op.id == op_id<ops::RunningMoment<false>>) {
      return as(op_def<ops::RunningMoment<false, ops::AllSamples>>, attributes);
    }
    if (op.id == op_id<ops::RunningMoment<true>>) {
      return as(op_def<ops::RunningMoment<true, ops::AllSamples>>, attributes);
    }
    if (op.id == op_id<ops::Mean>) {
      const Symbol count = ops::count_of(*this, call[0].shape(), call.axes());
      return mean_of(as(op_def<ops::Sum>, attributes), count);
    }
    if (BatchSurvey::is_loss(op.id) && ops::Loss::takes_mean(call)) {
      const Symbol count = op.id == op_id<ops::CrossEntropy>
                               ? ops::CrossEntropy::weight_of_samples(call)
                               : ops::count_of(*this, call[0].shape(), all_axes(max_rank));
      return mean_of(as(op, intern(call.attributes().with({"reduction", "sum"}))), count);
    }
    const Symbol part = as(op, attributes);
    return ops::cast_to(emit<ops::Total>(ops::OverAxes::widened(part)), part.element_type());
  }

  constexpr Symbol mean_of(Symbol own_sum, Symbol own_count) const {
    Symbol count = emit<ops::Total>(ops::cast_to(own_count, own_sum.element_type()));
    if (trains_) count = ops::checked(count, count != 0, DataRule::some_samples);
    return emit<ops::Total>(own_sum) / count;
  }

  Vector<BatchSurvey::Facts> facts_;
  Vector<int> shared_;  // by old node
  Vector<int> own_;     // likewise
  bool trains_ = false;
  bool draws_apart_ = false;
};

/// Has all that data_parallel reads stand for the batch of all ranks. A sum over the batch becomes
/// one over the ranks too. Where a value that all ranks have meets a rank's own samples, it is
/// marked Shared, from which `differentiate` makes the sum of its gradients.
constexpr ValueGraph share_batch(ValueGraph graph) {
  BatchSurvey survey(graph);
  if (!survey.has_batch() || graph.rejected()) return graph;
  auto facts = std::move(survey).facts();
  return BatchSharer(std::move(graph), std::move(facts)).run();
}

}  // namespace TENON_NAMESPACE::detail
