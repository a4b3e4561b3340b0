#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include <tenon/ops/registry.hpp>

namespace TENON_NAMESPACE::detail {

/// Finds the axis of the batch in one node at a time.
///
/// A batch of varying length shows in every type. One of fixed length does not, so each op's type
/// rule is asked what it would make of a varying one. A reshape leaves each sample where it was in
/// memory, and where another op insists on the fixed length, the lengths of its result decide.
class BatchTracker {
 protected:
  struct Facts {
    bool is_within = false;   // it stands for the whole batch
    bool varies = false;      // from rank to rank
    int axis = none;          // along which this rank's samples lie, if that is known
    Index runs = 1;           // how often that axis goes through a fixed batch: T, for [T * B]
    bool sums_batch = false;  // its operands vary, and it does not
    bool serves_own = true;   // it does not vary, but all its readers do, or else serve those
    int visits = none;        // for the Trip of a loop over samples, the batch that has them

    /// Whether all ranks have it, and must agree on its gradient.
    constexpr bool is_common() const { return !varies && !serves_own; }
  };

  constexpr explicit BatchTracker(ValueGraph& graph)
      : graph_(graph), facts_(graph.nodes.size(), Facts{}) {}

  /// Sets a node's axis, given an operand that has one, or `none`. Returns false if it cannot tell.
  constexpr bool find_axis(int at, int source) {
    Facts& own = facts_[at];
    if (!batch_.is_static()) {
      own.axis = axis_with(batch_.size_name(), graph_.type(at).shape, at);
    } else if (is_input(at)) {
      own.axis = has_batch_at(at, input_axis_) ? input_axis_ : has_batch_at(at, 0) ? 0 : none;
    } else if (stacks_samples(at)) {
      own.axis = wrap_axis(graph_.attributes(at).integer("axis"), graph_.type(at).shape.rank);
    } else if (source != none && Reshaping::index_of(graph_.nodes[at].op->id) != none) {
      follow_reshape(at, source);
    } else if (source != none) {
      return follow_fixed(at, source);
    }
    return true;
  }

  /// The batch is the given axis of the largest input, and by choice of one where that varies.
  constexpr void find_batch(int axis) {
    input_axis_ = axis;
    Index largest = -1;
    for (int at = 0; at < facts_.size(); ++at) {
      const Shape& shape = graph_.type(at).shape;
      if (!facts_[at].is_within || !is_input(at) || shape.rank <= input_axis_) continue;
      const bool is_fixed = shape[input_axis_].is_static();
      if (is_fixed == batch_.is_static() ? shape.largest_volume() <= largest : is_fixed) continue;
      largest = shape.largest_volume();
      batch_ = shape[input_axis_];
    }
    if (batch_ == 0) {
      graph_.reject(concatenate("data_parallel: no input has a batch on axis ", input_axis_));
    } else if (!batch_.is_static() && batch_.size_name().empty()) {
      graph_.reject(concatenate("data_parallel: the batch must have one size; got ", batch_));
    }
  }

  /// Only then do the ranks' lengths add up to that of one process.
  constexpr bool is_multiple_of_batch(const Extent& length) const {
    if (length == batch_) return true;
    if (batch_.is_static()) return length.fixed % batch_.fixed + length.scale % batch_.fixed == 0;
    if (!length.size_name().empty()) return length.fixed == 0;
    const Extent size = batch_.with(0, 1);
    return length / size * size == length;
  }

  constexpr bool is_along_batch(int at) const {
    const int x = graph_.input(at, 0);
    const Index axis = graph_.attributes(at).integer("axis");
    return wrap_axis(axis, graph_.type(x).shape.rank) == facts_[x].axis;
  }

  constexpr void reject_mixing(int at, int samples) {
    if (is_trial_) {
      if (first_mixer_ == none) first_mixer_ = at;
      return;
    }
    graph_.reject(concatenate("data_parallel: ", graph_.op_name(at), " mixes the samples of ",
                              graph_.type(samples),
                              ", which lie on several ranks. Only sums, means, losses and batch "
                              "norm can do that"));
  }

  constexpr bool is_input(int at) const { return graph_.is<ops::Leaf<Role::input>>(at); }

  constexpr ListView<int> operands_of(int at) const {
    const Node& node = graph_.nodes[at];
    return {graph_.edges.begin() + node.first_input, node.arity};
  }

  ValueGraph& graph_;
  Vector<Facts> facts_;
  Extent batch_ = 0;
  bool is_trial_ = false;   // of a custom op's code, whose faults are reported under its name
  int first_mixer_ = none;  // the node of a trial that mixes samples

 private:
  using Reshaping = ops::OpList<ops::Reshape, ops::Flatten>;

  static constexpr std::string_view stand_in = "rank_share";

  constexpr bool stacks_samples(int at) const {
    return graph_.is<ops::Stacked>(at) &&
           facts_[graph_.input(graph_.input(at, 1), 0)].visits != none;
  }

  /// Finds the axis that holds all of the batch. If that has one sample, several may, and one of
  /// length 1 is preferred.
  constexpr void follow_reshape(int at, int source) {
    const Shape& shape = graph_.type(at).shape;
    const Shape outer = graph_.type(source).shape.without(~all_axes(facts_[source].axis));
    const Index runs = outer.largest_volume() * facts_[source].runs;
    Facts& own = facts_[at];
    own.axis = none;
    Index before = 1;
    for (int axis = 0; axis < shape.rank && before * runs > 0; before *= shape[axis++].largest()) {
      if (runs % before != 0 || before * shape[axis].largest() % (runs * batch_.fixed) != 0)
        continue;
      if (own.axis != none && (has_batch_at(at, own.axis) || !has_batch_at(at, axis))) continue;
      own.axis = axis;
      own.runs = runs / before;
    }
  }

  /// Sets the axis, or `none` if the op does away with it. Returns false if the trail is lost.
  constexpr bool follow_fixed(int at, int source) {
    const Node& node = graph_.nodes[at];
    Facts& own = facts_[at];
    own.axis = none;
    if (node.op->infer != nullptr && !graph_.is<ops::Scan>(at)) {
      Vector<TensorInfo> types;
      for (const int x : operands_of(at)) {
        Shape& shape = types[types.push(graph_.type(x))].shape;
        const int axis = facts_[x].axis;
        if (axis != none) shape[axis] = named_size(stand_in, shape[axis].largest());
      }
      Signature signature{types, {graph_.attributes(at)}};
      const Shape shape = node.op->check(signature).shape;
      if (signature.ok()) own.axis = axis_with(stand_in, shape, at);
      if (own.axis == none && signature.ok() && !binds_stand_in(signature)) return true;
    }
    if (own.axis == none) own.axis = axis_of_batch_length(at, source);
    if (own.axis == none) return false;

    // Joining, tiling or splitting the axis changes the number of runs.
    const Index old_length = graph_.type(source).shape[facts_[source].axis].largest();
    const Index length = graph_.is<ops::RepeatInterleave>(at)
                             ? old_length
                             : graph_.type(at).shape[own.axis].largest();
    own.runs = std::max(facts_[source].runs * length / std::max(old_length, Index{1}), Index{1});
    return true;
  }

  /// Whether the op works for only one length of the batch.
  static constexpr bool binds_stand_in(const Signature& signature) {
    bool binds = false;
    for (const Condition& condition : signature.conditions) {
      binds |= condition.is_equality &&
               (mentions(condition.left, stand_in) || mentions(condition.right, stand_in));
    }
    return binds;
  }

  /// The axis that is most likely a batch of fixed length, or `none`.
  constexpr int axis_of_batch_length(int at, int source) const {
    const Shape& shape = graph_.type(at).shape;
    const Shape& from = graph_.type(source).shape;
    const int own = facts_[source].axis;
    for (const int same : {own + shape.rank - from.rank, own}) {
      if (same >= 0 && same < shape.rank && shape[same] == from[own]) return same;
    }
    for (int axis = 0; axis < shape.rank; ++axis) {
      if (has_batch_at(at, axis)) return axis;
    }
    for (int axis = 0; axis < shape.rank; ++axis) {
      if (is_multiple_of_batch(shape[axis])) return axis;
    }
    return none;
  }

  constexpr bool has_batch_at(int at, int axis) const {
    const Shape& shape = graph_.type(at).shape;
    return axis < shape.rank && shape[axis] == batch_;
  }

  static constexpr bool mentions(const Extent& extent, std::string_view size) {
    if (extent.is_static() || !extent.size_name().empty()) return extent.size_name() == size;
    SizeConditions mentioned;
    mentioned.mention(extent);
    bool has_it = false;
    for (const auto& named : mentioned.sizes) has_it |= named.name.view() == size;
    return has_it;
  }

  /// Two such axes would pair each sample with every other.
  constexpr int axis_with(std::string_view size, const Shape& shape, int at) {
    int found = none;
    for (int axis = 0; axis < shape.rank; ++axis) {
      if (!mentions(shape[axis], size)) continue;
      if (found != none) reject_mixing(at, graph_.nodes[at].arity > 0 ? graph_.input(at, 0) : at);
      found = axis;
    }
    return found;
  }

  int input_axis_ = 0;
};

}  // namespace TENON_NAMESPACE::detail
