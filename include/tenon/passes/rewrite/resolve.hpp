#pragma once

#include <utility>

#include <tenon/ops/derivatives.hpp>
#include <tenon/ops/directives.hpp>
#include <tenon/ops/dropout.hpp>
#include <tenon/ops/elementwise.hpp>
#include <tenon/passes/rewrite/draws.hpp>
#include <tenon/passes/rewrite/rewriter.hpp>
#include <tenon/passes/scopes.hpp>

namespace TENON_NAMESPACE::detail {

class Resolver final : Rewriter {
 public:
  constexpr explicit Resolver(ValueGraph&& old)
      : Rewriter(std::move(old)), facts_(from.nodes.size(), Facts{}) {}
  constexpr ~Resolver() {}  // NOLINT(modernize-use-equals-default)

  constexpr ValueGraph run() {
    find_modal_nodes();
    if (has_loops_) scopes_ = Scopes(from, count_uses(from));
    for (const int output : from.outputs) facts_[output].needed[inferring] = true;
    spread_needs(facts_, from.nodes.size() - 1, 0);
    if (has_draws_) survey_draws();
    for (int at = 0; at < from.nodes.size(); ++at) {
      Facts& facts = facts_[at];
      if (facts.needed[inferring]) facts.copy[inferring] = resolve(at, inferring);
      if (facts.needed[learning]) facts.copy[learning] = resolve(at, learning);
      finish(at);
    }
    for (const int output : from.outputs) graph.outputs.push(facts_[output].copy[inferring]);
    if (!graph.tables.sizes.asks_nothing()) recompute_conditions();
    return std::move(graph);
  }

 private:
  enum Mode : std::uint8_t { inferring, learning, skipped };

  struct Facts {
    bool modal;  // its value depends on the mode; if not, one copy serves both
    bool needed[2];
    int copy[2];
  };

  constexpr bool sets_mode(int at) const {
    return from.is<ops::Training>(at) || from.is<ops::Inference>(at);
  }

  /// The mode in which a node in `mode` reads its operand i.
  constexpr Mode operand_mode(int at, int i, Mode mode) const {
    const Node& node = from.nodes[at];
    if (node.op->kind == OpKind::directive) {
      if (from.is<ops::IfTraining>(at) && (i == 0) != (mode == learning)) return skipped;
      if (sets_mode(at)) mode = from.is<ops::Training>(at) ? learning : inferring;
      if (i == 1 && ops::is_derivative(*node.op)) return target_mode(at, mode);
    } else if (has_draws_ && ops::is_draw_like(node.op->id)) {
      return skipped;
    }
    return mode == learning && facts_[from.edges[node.first_input + i]].modal ? mode : inferring;
  }

  /// The x of grad(y, x) is the one that y uses. If y uses it in both modes, grad's own decides.
  constexpr Mode target_mode(int grad, Mode mode) const {
    const int y = from.input(grad, 0);
    const int x = from.input(grad, 1);
    if (!facts_[x].modal) return inferring;
    Vector<Facts> reached(grad, Facts{});
    reached[y].needed[operand_mode(grad, 0, mode)] = true;
    spread_needs(reached, y, x + 1);
    const Mode other = mode == learning ? inferring : learning;
    return reached[x].needed[other] && !reached[x].needed[mode] ? other : mode;
  }

  /// Passes the modes that the nodes from `last` down to `first` are needed in to their operands.
  constexpr void spread_needs(Vector<Facts>& all, int last, int first) const {
    for (int at = last; at >= first; --at) {
      const Node& node = from.nodes[at];
      const Facts& facts = all[at];
      for (int mode = inferring; mode <= learning; ++mode) {
        for (int i = 0; facts.needed[mode] && i < node.arity; ++i) {
          const Mode read_in = operand_mode(at, i, Mode(mode));
          if (read_in != skipped) all[from.edges[node.first_input + i]].needed[read_in] = true;
        }
      }
    }
  }

  constexpr void find_modal_nodes() {
    bool has_modes = false;
    for (int at = 0; at < from.nodes.size(); ++at) {
      const Node& node = from.nodes[at];
      bool modal = node.op->id == op_id<ops::IfTraining>;
      has_loops_ = has_loops_ || node.op->id == op_id<ops::Trip>;
      if (node.arity == 1 && ops::is_draw_like(node.op->id)) {
        has_draws_ = true;
        continue;
      }
      for (int i = 0; has_modes && i < node.arity; ++i) {
        modal = modal || facts_[from.edges[node.first_input + i]].modal;
      }
      has_modes = has_modes || modal;
      if (modal) facts_[at].modal = !sets_mode(at);
    }
  }

  /// Nodes that were left out have no say in the sizes that a call may have.
  constexpr void recompute_conditions() {
    graph.tables.sizes = {};
    graph.tables.inferred = {};
    HashMap seen;  // signatures, which equal layers share
    for (int at = 0; at < graph.nodes.size(); ++at) {
      const Node& node = graph.nodes[at];
      Hash key = mix(node.op->id, node.type, node.attributes);
      for (int i = 0; i < node.arity; ++i) key = mix(key, graph.nodes[graph.input(at, i)].type);
      if (seen.find(key) != none) continue;
      seen.insert(key, at);
      intern(TensorInfo(graph.type(at)));
      if (node.op->kind == OpKind::unknown || node.arity == 0) continue;
      infer({node.op, &graph.edges[node.first_input], node.arity, node.type, node.attributes,
             node.label},
            0);
    }
  }

  constexpr int resolve(int at, Mode mode) {
    const Node& node = from.nodes[at];
    if (has_draws_ && ops::is_draw_like(node.op->id)) return draw_like(at);
    if (has_loops_ && from.is<ops::Trip>(at)) return copy_of_trip(at);
    operands_.clear();
    for (int i = 0; i < node.arity; ++i) {
      const Mode read_in = operand_mode(at, i, mode);
      if (read_in != skipped) {
        operands_.push(facts_[from.edges[node.first_input + i]].copy[read_in]);
      }
    }
    if (node.op->kind == OpKind::directive) {
      if (sets_mode(at)) return operands_[0];
      if (ops::is_derivative(*node.op)) check_leaf_is_used(at);
      if (from.is<ops::Assign>(at)) return record_update(operands_[0], as_typed(operands_[1], at));
      if (from.is<ops::WithUpdates>(at) || from.is<ops::IfTraining>(at))
        return alias(as_typed(operands_[0], at));
    }
    if (has_loops_ && from.is<ops::Dropout>(at)) draw_at_each_trip(from.input(at, 0), operands_[1]);
    return carry({node.op, operands_.begin(), node.arity, node.type, node.attributes, node.label});
  }

  /// `value` with the shape of the old node that it replaces. Only a call may be able to tell that
  /// they are the same, and the node that would have asked it to is about to go.
  constexpr int as_typed(int value, int old) {
    const int type = from.nodes[old].type;
    if (graph.nodes[value].type == type) return value;
    return ops::broadcasted({*this, value}, Shape(graph.tables.types[type].shape)).node();
  }

  constexpr bool is_needed(int at) const {
    return facts_[at].needed[inferring] || facts_[at].needed[learning];
  }

  /// A draw may need it before its own turn comes.
  constexpr int copy_of_trip(int at) {
    if (copies[at] == none) copies[at] = append(translate(at));
    return copies[at];
  }

  constexpr Text stream_of(int draw) const {
    return ops::name_of_stream(graph.tables.attributes[from.nodes[draw].attributes]);
  }

  constexpr void survey_draws() {
    const auto needed = [this](int at) { return is_needed(at); };
    if (has_loops_) draw_loops_ = DrawLoops(from, graph.tables, scopes_, needed);
    draw_uses_ = DrawUses(from, graph.tables, draw_loops_, needed);
    if (draw_loops_.ambiguous == none) return;
    graph.reject(concatenate("scan: the draw '", stream_of(draw_loops_.ambiguous), "' ",
                             draw_loops_.reason));
  }

  /// A backward loop visits the same positions, and so makes the same draws again.
  constexpr int draw_like(int at) {
    const bool is_normal = from.is<ops::DrawLike<true>>(at);
    ops::DrawKey key{stream_of(at), draw_uses_.of(at)};
    for (const int trip : draw_loops_.of(at)) key.trips.push(copy_of_trip(trip));
    const TensorInfo type = graph.tables.types[from.nodes[at].type];
    const auto draw = is_normal ? ops::RandomNormal::draw : ops::RandomUniform::draw;
    return draw(*this, type, key).node();
  }

  /// For a dropout node that is given a plain `randu`, as in a graph file: makes that draw vary
  /// with the loops that its operand, the old node `x`, varies with.
  constexpr void draw_at_each_trip(int x, int& draw) {
    if (scopes_.is_outside(x) || !graph.is<ops::RandomUniform>(draw)) return;
    ops::DrawKey key{Text(graph.name(draw))};
    for (const int trip : scopes_.trips_of(x)) {
      if (is_needed(trip)) key.trips.push(copy_of_trip(trip));
    }
    draw = ops::RandomUniform::draw(*this, TensorInfo(graph.type(draw)), key).node();
  }

  /// This is the last pass to see y as it was written.
  constexpr void check_leaf_is_used(int derivative) {
    const int y = from.input(derivative, 0);
    int x = from.input(derivative, 1);
    while (sets_mode(x)) x = from.input(x, 0);
    if (from.nodes[x].op->kind != OpKind::leaf) return;
    if (ancestry_.root() != y) ancestry_ = Ancestry(from, y);
    if (!ancestry_.includes(x)) reject_unused(derivative, x);
  }

  constexpr int record_update(int variable, int value) {
    if (graph.nodes[variable].op->kind != OpKind::leaf ||
        graph.label(variable).role == Role::input) {
      graph.reject(concatenate("assign: the target must be a parameter, buffer or state; got ",
                               graph.op_name(variable), " ", graph.type(variable)));
    }
    graph.updates.push({variable, value});
    return alias(value);
  }

  Vector<Facts> facts_;
  bool has_loops_ = false;
  bool has_draws_ = false;  // of the `_like` kind
  Scopes scopes_;           // of the old graph, if it has loops
  DrawLoops draw_loops_;    // likewise, if it has draws too
  DrawUses draw_uses_;
  Ancestry ancestry_;  // of the latest y
  Vector<int> operands_;
};

/// Keeps what the outputs reach, settles the mode of every node and the key of every draw, and
/// moves assigns to the graph's list of updates, where no later pass can lose them.
constexpr ValueGraph resolve(ValueGraph graph) { return Resolver(std::move(graph)).run(); }

}  // namespace TENON_NAMESPACE::detail
