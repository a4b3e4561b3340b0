#pragma once

#include <algorithm>
#include <utility>

#include <tenon/passes/rewrite/rewriter.hpp>
#include <tenon/passes/scopes.hpp>
#include <tenon/ranks/primitives.hpp>

namespace TENON_NAMESPACE::detail {

/// Reorders a graph around its reductions over ranks, and packs those into messages.
///
/// A reduction is urgent if another one, or a check, needs its result, as with batch norm's sums.
/// It is waited for where it stands, together with any that only small ops part from it. The
/// others, such as gradients, leave in a few large messages while the work goes on, and all that
/// needs them moves to the end.
class MessagePoster final : Rewriter {
 public:
  constexpr explicit MessagePoster(ValueGraph&& old)
      : Rewriter(std::move(old)),
        uses_(count_uses(from)),
        is_late_(from.nodes.size(), false),
        receipts_(from.nodes.size(), none) {}
  constexpr ~MessagePoster() {}  // NOLINT(modernize-use-equals-default)

  constexpr ValueGraph run() {
    survey();
    if (graph.rejected()) return std::move(graph);
    // First, where they cut no kernel in two.
    for (int at = 0; at < from.nodes.size(); ++at) {
      const bool is_rank = from.is<ops::Rank>(at) || from.is<ops::RankCount>(at);
      if (from.nodes[at].op->kind == OpKind::leaf || (is_rank && uses_[at] > 0)) copy(at);
    }
    for (int at = 0; at < from.nodes.size(); ++at) {
      if (uses_[at] == 0 || copies[at] != none || (is_late_[at] && !is_reduction(at))) continue;
      offer(at);
      if (!waiting_.empty() && waiting_[waiting_.size() - 1] == at && !is_small(at)) catch_up();
    }
    catch_up();
    send(bucket_);
    if (has_unreported_check_ && messages_ > 0) report_checks();
    for (const bool reductions : {true, false}) {
      for (int at = 0; at < from.nodes.size(); ++at) {
        if (uses_[at] == 0 || !is_late_[at] || is_reduction(at) != reductions) continue;
        reductions ? receive(at) : copy(at);
      }
    }
    return with_results();
  }

 private:
  /// Smaller messages would spend their time on latency, and more would gain little overlap.
  static constexpr Index least_bucket_bytes = Index{256} << 10;
  static constexpr Index most_buckets = 8;

  constexpr bool is_reduction(int at) const {
    return from.is<ops::Total>(at) || from.is<ops::Highest>(at);
  }

  constexpr bool is_check(int at) const {
    const OpDef& op = *from.nodes[at].op;
    return op.id == op_id<ops::CheckIndex> || (op.may_throw && !op.is_collective);
  }

  constexpr const TensorInfo& type_of(int at) const {
    return graph.tables.types[from.nodes[at].type];
  }

  constexpr void survey() {
    const Scopes scopes(from, uses_);
    Vector<bool> is_urgent(from.nodes.size(), false);
    for (int at = from.nodes.size() - 1; at >= 0; --at) {
      if (uses_[at] == 0 || !(is_urgent[at] || is_reduction(at) || is_check(at))) continue;
      for (int i = 0; i < from.nodes[at].arity; ++i) is_urgent[from.input(at, i)] = true;
    }
    Index late_bytes = 0;
    for (int at = 0; at < from.nodes.size(); ++at) {
      for (int i = 0; i < from.nodes[at].arity; ++i) is_late_[at] |= is_late_[from.input(at, i)];
      if (uses_[at] == 0 || !is_reduction(at)) continue;
      is_late_[at] = !is_urgent[at];
      if (is_late_[at]) late_bytes += type_of(at).largest_bytes();
      if (!scopes.is_outside(at)) {
        graph.reject(
            Text("a reduction over ranks cannot be in the body of a scan or a Jacobian, "
                 "since ranks may make different numbers of trips"));
      } else if (!type_of(at).shape.is_static()) {
        graph.reject(concatenate("a reduction over ranks needs a fixed shape; got ", type_of(at)));
      }
    }
    full_bucket_bytes_ = std::max(least_bucket_bytes, late_bytes / most_buckets);
  }

  /// Whether putting it off leaves the order of the real work as it was.
  constexpr bool is_small(int at) const {
    Index largest = 1;
    for (const int urgent : urgent_)
      largest = std::max(largest, type_of(urgent).shape.largest_volume());
    return from.nodes[at].op->kind != OpKind::loop && type_of(at).shape.largest_volume() <= largest;
  }

  /// Places a node, or has it wait for its operands.
  constexpr void offer(int at) {
    for (int i = 0; i < from.nodes[at].arity; ++i) {
      if (copies[from.input(at, i)] != none) continue;
      waiting_.push(at);
      return;
    }
    if (!is_reduction(at)) {
      copy(at);
      return;
    }
    (is_late_[at] ? bucket_ : urgent_).push(at);
    if (is_late_[at]) bucket_bytes_ += type_of(at).largest_bytes();
    if (bucket_bytes_ < full_bucket_bytes_) return;
    send(std::exchange(bucket_, {}));
    bucket_bytes_ = 0;
  }

  constexpr void catch_up() {
    while (!urgent_.empty()) {
      send(urgent_);
      for (const int at : std::exchange(urgent_, {})) receive(at);
      for (const int at : std::exchange(waiting_, {})) offer(at);
    }
  }

  constexpr void copy(int at) {
    has_unreported_check_ |= is_check(at);
    copies[at] = carry(translate(at));
    finish(at);
  }

  /// One message for each element type and kind of reduction.
  constexpr void send(const Vector<int>& reductions) {
    for (const int first : reductions) {
      if (receipts_[first] != none) continue;
      const int settings = next_message(from.is<ops::Highest>(first));
      for (const int at : reductions) {
        if (from.nodes[at].op->id != from.nodes[first].op->id ||
            type_of(at).element != type_of(first).element) {
          continue;
        }
        receipts_[at] =
            add_op<ops::Send>(settings, Symbol(*this, copies[from.input(at, 0)])).node();
        finish(at);
      }
    }
  }

  /// Each message tells whether its sender has failed so far.
  constexpr int next_message(bool takes_maxima) {
    has_unreported_check_ = false;
    return intern(Attributes{{"settings", {messages_++, takes_maxima ? 1 : 0}}});
  }

  constexpr int received(int receipt, int type) {
    return append({&op_def<ops::Receive>, &receipt, 1, type, no_attributes, none});
  }

  constexpr void receive(int at) {
    copies[at] = received(receipts_[at], from.nodes[at].type);
    finish(at);
  }

  /// No rank may write a variable before it knows that all have passed their checks.
  constexpr void report_checks() {
    const Symbol nothing = constant_of(*this, 0, ElementType::int32);
    const int receipt = add_op<ops::Send>(next_message(false), nothing).node();
    graph.effects.push(received(receipt, graph.nodes[nothing.node()].type));
    finish(from.nodes.size() - 1);
  }

  Vector<int> uses_;
  Vector<bool> is_late_;  // a reduction that is not urgent, or a node that needs one
  Vector<int> receipts_;  // by reduction
  Vector<int> urgent_;    // not yet sent
  Vector<int> bucket_;    // likewise, and late
  Vector<int> waiting_;   // for an urgent reduction
  Index bucket_bytes_ = 0;
  Index full_bucket_bytes_ = 0;
  int messages_ = 0;
  bool has_unreported_check_ = false;
};

constexpr ValueGraph post_messages(ValueGraph graph) {
  return MessagePoster(std::move(graph)).run();
}

}  // namespace TENON_NAMESPACE::detail
