#pragma once

#include <utility>

#include <tenon/ranks/sample_flow.hpp>

namespace TENON_NAMESPACE::detail {

/// Works out what data_parallel reads in a resolved graph, which of that differs between ranks, and
/// where it is summed. It refuses what would not equal one process on the whole batch.
class BatchSurvey : SampleFlow {
 public:
  using SampleFlow::Facts;
  using SampleFlow::is_loss;

  constexpr explicit BatchSurvey(ValueGraph& graph) : SampleFlow(graph) {
    find_scope();
    if (roots_.empty()) return;
    find_batch(int(graph.attributes(roots_[0]).integer("axis")));
    follow_all();
    for (const int root : roots_) {
      if (facts_[root].varies) reject_unsummed(root);
    }
    for (const Update& update : graph.updates) {
      if (is_of_weight(update) && facts_[update.value].varies) reject_varying(update.variable);
    }
    find_what_serves_own();
    require_other_gradients_apart();
  }

  constexpr bool has_batch() const { return !roots_.empty(); }
  constexpr Vector<Facts> facts() && { return std::move(facts_); }

 private:
  /// Weights and buffers must not differ between ranks, so what updates them is within too, unless
  /// the user sees to that with all_reduce or broadcast.
  constexpr void find_scope() {
    const Vector<int> uses = count_uses(graph_);
    Vector<bool> crosses_ranks(facts_.size(), false);
    for (int at = 0; at < facts_.size(); ++at) {
      crosses_ranks[at] = is_exchange(at);
      for (const int x : operands_of(at)) crosses_ranks[at] |= crosses_ranks[x];
      if (uses[at] > 0 && graph_.is<ops::WholeBatch>(at)) roots_.push(at);
    }
    if (roots_.empty()) return;
    for (const int root : roots_) facts_[root].is_within = true;
    for (const Update& update : graph_.updates) {
      facts_[update.value].is_within |= is_of_weight(update) && !crosses_ranks[update.value];
    }
    for (int at = facts_.size() - 1; at >= 0; --at) {
      for (const int x : operands_of(at)) facts_[x].is_within |= facts_[at].is_within;
    }
  }

  constexpr void find_what_serves_own() {
    for (int at = 0; at < facts_.size(); ++at) {
      const OpDef& op = *graph_.nodes[at].op;
      for (int i = 0; ops::is_derivative(op) && i < 2; ++i) {
        facts_[graph_.input(at, i)].serves_own = false;
      }
      if (op.kind == OpKind::leaf || ops::is_derivative(op)) facts_[at].serves_own = false;
      // A custom gradient need not be linear, so it must be given the sum of the ranks' parts.
      if (op.is_custom && op.has_gradient) facts_[at].serves_own = false;
    }
    for (const int root : roots_) facts_[root].serves_own = false;
    for (const Update& update : graph_.updates) facts_[update.value].serves_own = false;
    for (int at = facts_.size() - 1; at >= 0; --at) {
      Facts& own = facts_[at];
      own.serves_own &= own.is_within && !own.varies && !own.sums_batch;
      if (!own.is_within || own.varies || own.sums_batch || own.serves_own) continue;
      const OpDef& op = *graph_.nodes[at].op;
      if (Measuring::index_of(op.id) != none) continue;
      for (const int x : operands_of(at)) {
        facts_[x].serves_own = false;
        if (is_input(x) && !ops::is_derivative(op)) require_scalar(x);
      }
    }
  }

  /// Ranks are trusted to agree on a number, such as a rate. A tensor could be a second batch.
  constexpr void require_scalar(int input) {
    if (graph_.type(input).shape.largest_volume() <= 1) return;
    graph_.reject(concatenate("data_parallel: the input '", graph_.name(input), "', ",
                              graph_.type(input), ", lacks the batch of ", batch_,
                              ", so no sum over it would cover the other ranks. Give it that "
                              "length, or make it a buffer if it is the same on all"));
  }

  /// A gradient is summed over the ranks where a common value meets a rank's own work. That would
  /// happen to a gradient that is taken outside, too.
  constexpr void require_other_gradients_apart() {
    Vector<bool> passes_a_sum(facts_.size(), false);
    for (int at = 0; at < facts_.size(); ++at) {
      const Facts& own = facts_[at];
      if (graph_.is<ops::WholeBatch>(at) || graph_.is<ops::StopGradient>(at)) continue;
      if (is_gradient(at)) {
        const bool is_summed = passes_a_sum[graph_.input(at, 0)];
        if (!own.is_within && is_summed && !facts_[graph_.input(at, 1)].varies) {
          graph_.reject(
              Text("grad: y shares work with the operand of a data_parallel, so take the gradient "
                   "of data_parallel(y), or use a plan of its own"));
        }
        continue;
      }
      for (const int x : operands_of(at)) {
        passes_a_sum[at] |=
            passes_a_sum[x] || (own.is_within && !own.is_common() && facts_[x].is_common() &&
                                is_floating(graph_.type(x).element));
      }
    }
  }

  constexpr void reject_varying(int variable) {
    graph_.reject(concatenate("data_parallel: '", graph_.name(variable),
                              "' would differ between ranks, since its new value is no sum or mean "
                              "over the batch. Make it a state if each rank is to have its own"));
  }

  constexpr void reject_unsummed(int root) {
    graph_.reject(
        concatenate("data_parallel: its operand must be a sum or a mean over the batch; got ",
                    graph_.type(root), ", which differs between ranks",
                    batch_.is_static() ? ". If it is one, declare the batch with upto<N>" : ""));
  }

  constexpr bool is_of_weight(const Update& update) const {
    return graph_.label(update.variable).role != Role::state;
  }

  Vector<int> roots_;  // the data_parallel nodes
};

}  // namespace TENON_NAMESPACE::detail
