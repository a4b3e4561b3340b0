#pragma once

#include <string_view>
#include <utility>

#include <tenon/ops/derivatives.hpp>
#include <tenon/ops/leaves.hpp>
#include <tenon/ops/loop.hpp>
#include <tenon/ops/random.hpp>
#include <tenon/ops/structure.hpp>

namespace TENON_NAMESPACE::detail {

/// The bits of a set of modes.
struct Modes {
  static constexpr int inferring = 1;
  static constexpr int learning = 2;

  /// The modes in which an op that runs in `modes` reads its operand i.
  static int of_operand(const OpDef& op, int i, int modes) {
    if (modes == 0 || (i == 1 && ops::is_derivative(op)) || ops::is_draw_like(op.id)) return 0;
    if (op.id == op_id<ops::Training>) return learning;
    if (op.id == op_id<ops::Inference>) return inferring;
    if (op.id == op_id<ops::IfTraining>) return modes & (i == 0 ? learning : inferring);
    return modes;
  }
};

/// Some of a graph's ops, as a graph of their own.
struct Selection {
  ValueGraph graph;
  Vector<int> results;  // for each output, the written node whose value it is, or none
};

/// Cuts a graph, as written, between the ops that are kept and the others. The value of an op that
/// is left out becomes an input with its node's name, and whatever such an op reads an output.
class Selector {
 public:
  explicit Selector(const ValueGraph& written)
      : graph_(builder_.graph), facts_(written.nodes.size(), Facts{}) {
    graph_ = written;
    for (const int head : graph_.outputs) facts_[head].modes = Modes::inferring;
    for (int at = facts_.size() - 1; at >= 0; --at) spread_modes(at);
    find_loops();
  }

  /// `keeps` takes an op's type, and `name_of` a node.
  Selection run(const auto& keeps, const auto& name_of) && {
    for (int at = 0; at < facts_.size(); ++at) {
      facts_[at].is_dropped = facts_[at].modes != 0 && is_op(at) && !keeps(type_of(at));
    }
    for (int at = 0; at < facts_.size(); ++at) {
      if (is_kept(at)) read_past_dropped_assigns(at);
    }
    for (int at = facts_.size() - 1; at >= 0; --at) spread_needs(at);
    for (int at = 0; at < facts_.size(); ++at) {
      if (is_kept(at) && ops::is_derivative(*graph_.nodes[at].op)) require_whole(at, name_of);
    }
    for (const int head : std::exchange(graph_.outputs, {})) {
      if (!facts_[source_of(head)].is_dropped) add_output(head, head, Modes::inferring);
    }
    for (int at = 0; at < facts_.size(); ++at) {
      const Facts& facts = facts_[at];
      if (facts.is_dropped) {
        make_input(at, name_of(at));
      } else if (is_kept(at) && (facts.is_stored || facts.has_effect)) {
        add_output(at, facts.is_stored ? at : none, facts.modes);
      }
    }
    return {std::move(graph_), std::move(results_)};
  }

 private:
  struct Facts {
    int modes;     // those it runs in; none, if it is dead
    int loop_end;  // the last Scan whose Trip it depends on
    bool is_dropped;
    bool is_stored;   // a dropped op reads it
    bool has_effect;  // with_updates asks for it
  };

  /// Whether it only hands on an operand's value.
  bool is_wrapper(int at) const {
    return graph_.is<ops::Training>(at) || graph_.is<ops::Inference>(at) ||
           graph_.is<ops::IfTraining>(at) || graph_.is<ops::WithUpdates>(at) ||
           graph_.is<ops::StopGradient>(at) || graph_.is<ops::Identity>(at) ||
           graph_.is<ops::HoldDraws>(at) || graph_.is<ops::FreshDraws>(at);
  }

  bool is_op(int at) const {
    const OpKind kind = graph_.nodes[at].op->kind;
    return kind != OpKind::leaf && kind != OpKind::source && !is_wrapper(at);
  }

  bool is_kept(int at) const {
    return facts_[at].modes != 0 && is_op(at) && !facts_[at].is_dropped;
  }

  /// A loop with its body is one op, and so is an op with its further outputs.
  std::string_view type_of(int at) const {
    if (graph_.nodes[at].op->kind == OpKind::loop || facts_[at].loop_end > at)
      return ops::Scan::name;
    return graph_.op_name(graph_.is<ops::Output>(at) ? graph_.input(at, 0) : at);
  }

  int operand_modes(int at, int i, int modes) const {
    return Modes::of_operand(*graph_.nodes[at].op, i, modes);
  }

  void spread_modes(int at) {
    for (int i = 0; i < graph_.nodes[at].arity; ++i) {
      facts_[graph_.input(at, i)].modes |= operand_modes(at, i, facts_[at].modes);
    }
  }

  void find_loops() {
    for (int at = 0; at < facts_.size(); ++at) {
      if (graph_.is<ops::Scan>(at)) facts_[graph_.input(at, 0)].loop_end = at;
    }
    for (int at = 0; at < facts_.size(); ++at) {
      for (int i = 0; i < graph_.nodes[at].arity; ++i) {
        const int end = facts_[graph_.input(at, i)].loop_end;
        if (end > facts_[at].loop_end) facts_[at].loop_end = end;
      }
    }
  }

  /// An assign that does not happen still yields its value, which an optimiser goes on to use.
  void read_past_dropped_assigns(int at) {
    for (int i = 0; i < graph_.nodes[at].arity; ++i) {
      int& x = graph_.edges[graph_.nodes[at].first_input + i];
      while (graph_.is<ops::Assign>(x) && facts_[x].is_dropped) x = graph_.input(x, 1);
    }
  }

  /// Updates come off their with_updates, to become outputs if they are kept.
  void spread_needs(int at) {
    const Facts facts = facts_[at];
    bool has_updates = false;  // leaves alone are there to count as used
    for (int i = 1; graph_.is<ops::WithUpdates>(at) && i < graph_.nodes[at].arity; ++i) {
      has_updates = has_updates || graph_.nodes[graph_.input(at, i)].op->kind != OpKind::leaf;
    }
    for (int i = 0; i < graph_.nodes[at].arity; ++i) {
      if (operand_modes(at, i, facts.modes) == 0) continue;
      Facts& operand = facts_[graph_.input(at, i)];
      const bool is_update = has_updates && i > 0;
      const bool is_passed_on = is_wrapper(at) && !is_update;
      operand.is_stored |= facts.is_dropped || (is_passed_on && facts.is_stored);
      operand.has_effect |= is_update || (is_passed_on && facts.has_effect);
    }
    if (has_updates) graph_.nodes[at].arity = 1;
  }

  /// The node whose value a head has.
  int source_of(int at) const {
    for (int mode = Modes::inferring; is_wrapper(at);) {
      const int i = operand_modes(at, 0, mode) == 0 ? 1 : 0;
      mode = operand_modes(at, i, mode);
      at = graph_.input(at, i);
    }
    return at;
  }

  /// A stored value would count as a constant, and the derivative would be wrong.
  void require_whole(int derivative, const auto& name_of) const {
    const int y = graph_.input(derivative, 0);
    const int x = graph_.input(derivative, 1);
    const Ancestry of_y(graph_, y);
    Vector<bool> uses_x(facts_.size(), false);
    uses_x[x] = true;
    for (int at = x + 1; at <= y; ++at) {
      for (int i = 0; i < graph_.nodes[at].arity; ++i) {
        uses_x[at] = uses_x[at] || uses_x[graph_.input(at, i)];
      }
      if (uses_x[at] && of_y.includes(at) && facts_[at].is_dropped) {
        fail<GraphError>(concatenate(graph_.op_name(derivative), " '", name_of(derivative),
                                     "' goes through ", type_of(at), " '", name_of(at),
                                     "', which the filter leaves out"));
      }
    }
  }

  void make_input(int at, std::string_view name) {
    const int label = builder_.label(name, Role::input);
    Node& node = graph_.nodes[at];
    node.op = &leaf_op(Role::input);
    node.arity = 0;
    node.attributes = no_attributes;
    node.label = label;
  }

  void add_output(int at, int result, int modes) {
    if ((modes & Modes::learning) != 0) {
      at = builder_.apply(op_def<ops::Training>, &at, 1, no_attributes);
    }
    graph_.outputs.push(at);
    results_.push(result);
  }

  PlainBuilder builder_;
  ValueGraph& graph_;
  Vector<Facts> facts_;
  Vector<int> results_;
};

}  // namespace TENON_NAMESPACE::detail
