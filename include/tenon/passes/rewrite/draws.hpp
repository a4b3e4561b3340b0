#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

#include <tenon/ops/random.hpp>
#include <tenon/ops/structure.hpp>
#include <tenon/passes/scopes.hpp>

// Which numbers a `_like` draw gets, and so each dropout.
//
// A graph does not record where a node was written, so a draw counts as inside a loop if nothing
// but that loop's body reads it. A typed body that captures a draw looks the same as one that makes
// it, and hold_draws is how the user tells them apart. A body of Symbols can tell, and `scan` adds
// that marker itself.
namespace TENON_NAMESPACE::detail {

/// How many of a node's operands, from the first, its value is made of. A draw reads none, and the
/// result of a call lists all but one only for their assigns.
constexpr int operands_read(const Node& node, const Tables& tables) {
  if (ops::is_draw_like(node.op->id)) return 0;
  const bool is_call = node.op->id == op_id<ops::WithUpdates> &&
                       tables.attributes[node.attributes].has(ops::Subgraph::name);
  return is_call ? 1 : node.arity;
}

/// Finds the loops at each step of which each draw is new.
class DrawLoops {
 public:
  /// For a graph without loops.
  constexpr DrawLoops() = default;

  /// `is_needed` tells which nodes the plan computes.
  constexpr DrawLoops(const ValueGraph& graph, const Tables& tables, const Scopes& scopes,
                      const auto& is_needed)
      : trips_(graph.nodes.size(), {}) {
    const Vector<bool> of_model = outputs_of_models(graph);
    Vector<Context> contexts(graph.nodes.size(), {});
    for (const int output : graph.outputs) contexts[output].add_reader({{}, 0});
    for (int at = graph.nodes.size() - 1; at >= 0; --at) {
      if (contexts[at].depth == none || !is_needed(at)) continue;
      if (ops::is_draw_like(graph.nodes[at].op->id)) {
        settle(at, contexts[at], scopes, of_model[at]);
      } else {
        pass_down(graph, tables, at, contexts);
      }
    }
  }

  /// The Trips of those loops, from the outermost.
  constexpr ListView<int> of(int draw) const {
    if (trips_.empty()) return {};
    return trips_[draw];
  }

  /// A draw that could be meant either way, or `none`; and why.
  int ambiguous = none;
  std::string_view reason;

 private:
  /// What is known of a loop's draws on the way to a node. Where paths meet, the later one wins.
  enum class Rule : std::uint8_t { if_varying, assumed_fresh, fresh, held };

  struct Loop {
    int trip;
    Rule rule;
    bool is_on_every_path;
  };

  /// The loops through whose bodies the paths from the outputs to a node go.
  struct Context {
    Vector<Loop> loops;
    int depth = none;  // the fewest on any one path that are not held, or none if there is no path

    constexpr int find(int trip) const {
      for (int at = 0; at < loops.size(); ++at) {
        if (loops[at].trip == trip) return at;
      }
      return none;
    }

    constexpr void add_reader(const Context& reader) {
      if (depth == none) {
        *this = reader;
        return;
      }
      depth = std::min(depth, reader.depth);
      for (Loop& own : loops)
        own.is_on_every_path = own.is_on_every_path && reader.find(own.trip) != none;
      for (const Loop& loop : reader.loops) {
        const int at = find(loop.trip);
        if (at == none) {
          loops.push({loop.trip, loop.rule, false});
        } else {
          loops[at] = {loop.trip, std::max(loops[at].rule, loop.rule),
                       loops[at].is_on_every_path && loop.is_on_every_path};
        }
      }
    }

    /// Holds the innermost loop that is not held yet, with any after it that only some paths are
    /// in.
    constexpr void hold() {
      for (int at = loops.size() - 1; at >= 0; --at) {
        if (std::exchange(loops[at].rule, Rule::held) != Rule::held && loops[at].is_on_every_path)
          break;
      }
      depth = std::max(depth - 1, 0);
    }
  };

  static constexpr void pass_down(const ValueGraph& graph, const Tables& tables, int at,
                                  Vector<Context>& contexts) {
    const Node& node = graph.nodes[at];
    const Attributes& attributes = tables.attributes[node.attributes];
    Context context = contexts[at];
    if (graph.is<ops::HoldDraws>(at)) context.hold();
    for (Loop& loop : context.loops) {
      if (graph.is<ops::FreshDraws>(at)) loop.rule = std::max(loop.rule, Rule::fresh);
    }
    // The inputs of a loop are outside it.
    while (graph.is<ops::Row>(at) && context.find(graph.input(at, 1)) != none) {
      const Loop left = context.loops.pop();
      if (left.is_on_every_path && left.rule != Rule::held)
        context.depth = std::max(context.depth - 1, 0);
    }
    // An exit's value is among the operands of its Scan.
    for (int i = ops::is_exit(graph, at) ? 1 : 0; i < operands_read(node, tables); ++i) {
      if (graph.is<ops::Scan>(at) && i == 1 + attributes.integer("carries")) {
        constexpr Rule by_body_draws[] = {Rule::if_varying, Rule::assumed_fresh, Rule::fresh};
        context.loops.push({graph.input(at, 0), by_body_draws[attributes.integer("draws")], true});
        ++context.depth;
      }
      contexts[graph.input(at, i)].add_reader(context);
    }
  }

  constexpr void settle(int draw, const Context& context, const Scopes& scopes, bool is_of_model) {
    int common = 0;
    for (const Loop& loop : context.loops)
      common += loop.is_on_every_path && loop.rule != Rule::held ? 1 : 0;
    // A reader outside a loop shows that its body captured the draw. One in another loop does not.
    const bool is_read_outside = context.depth <= common;
    for (const auto& [trip, rule, is_on_every_path] : context.loops) {
      const bool varies = scopes.varies(draw, trip);
      if (rule == Rule::held || (rule == Rule::if_varying && !varies)) continue;
      if (is_on_every_path) trips_[draw].push(trip);
      if (!is_on_every_path && (rule == Rule::fresh || !is_read_outside)) {
        ambiguous = draw;
        reason =
            "is read both in a body and elsewhere. Wrap it in hold_draws(...) for one draw "
            "throughout, or give each use a name of its own";
      } else if (is_on_every_path && rule == Rule::assumed_fresh && !varies && is_of_model) {
        ambiguous = draw;
        reason =
            "is of a model's output that does not vary with the step. Wrap what the body reads "
            "in hold_draws(...) for one draw throughout, or in fresh_draws(...) to compute it "
            "again at each step";
      }
    }
  }

  /// Which nodes depend on both an input and a parameter. A body that reads a draw of such a value
  /// has more often than not captured it, as a decoder does an encoder's output or a sampled
  /// latent.
  static constexpr Vector<bool> outputs_of_models(const ValueGraph& graph) {
    Vector<bool> has_input(graph.nodes.size(), false);
    Vector<bool> has_parameter(graph.nodes.size(), false);
    Vector<bool> has_both;
    for (int at = 0; at < graph.nodes.size(); ++at) {
      has_input[at] = graph.is<ops::Leaf<Role::input>>(at);
      has_parameter[at] = graph.is<ops::Leaf<Role::parameter>>(at);
      for (int i = 0; i < graph.nodes[at].arity; ++i) {
        has_input[at] = has_input[at] || has_input[graph.input(at, i)];
        has_parameter[at] = has_parameter[at] || has_parameter[graph.input(at, i)];
      }
      has_both.push(has_input[at] && has_parameter[at]);
    }
    return has_both;
  }

  Vector<Vector<int>> trips_;  // by node
};

/// Numbers the independent draws that share a name: those of another operand, kind or loop. They
/// are taken depth first from the outputs, an order that saving or partitioning a graph does not
/// change.
class DrawUses {
 public:
  constexpr DrawUses() = default;

  constexpr DrawUses(const ValueGraph& graph, const Tables& tables, const DrawLoops& loops,
                     const auto& is_needed)
      : uses_(graph.nodes.size(), none) {
    Vector<int> stack;
    for (int at = graph.nodes.size() - 1; at >= 0; --at) {
      const Node& node = graph.nodes[at];
      if (ops::is_draw_like(node.op->id)) stack.push(at);  // in case only an assign reads it
      if (graph.is<ops::RandomUniform>(at) || graph.is<ops::RandomNormal>(at)) {
        const Hash name = tables.names[tables.labels[node.label].name].hash();
        plain_.insert(name, 0);
        plain_.insert(mix(name, graph.is<ops::RandomNormal>(at), node.type), 0);
      }
    }
    for (int i = graph.outputs.size() - 1; i >= 0; --i) stack.push(graph.outputs[i]);
    while (!stack.empty()) {
      const int at = stack.pop();
      if (uses_[at] != none || !is_needed(at)) continue;
      const Node& node = graph.nodes[at];
      uses_[at] = ops::is_draw_like(node.op->id) ? number(graph, tables, loops, at) : 0;
      for (int i = operands_read(node, tables) - 1; i >= 0; --i) stack.push(graph.input(at, i));
    }
  }

  constexpr int of(int draw) const { return uses_[draw]; }

 private:
  /// A plain `randu` or `randn` of the same name has the number 0. The first `_like` draw shares
  /// its values if the two agree in distribution and type, which is their kind, and otherwise
  /// starts at 1.
  constexpr int number(const ValueGraph& graph, const Tables& tables, const DrawLoops& loops,
                       int at) {
    const Node& node = graph.nodes[at];
    const Hash name = ops::name_of_stream(tables.attributes[node.attributes]).hash();
    const Hash kind = mix(name, graph.is<ops::DrawLike<true>>(at), node.type);
    Hash key = mix(kind, graph.input(at, 0));
    for (const int trip : loops.of(at)) key = mix(key, trip);
    if (const int known = numbers_.find(key); known != none) return known;
    int counter = counters_.find(name);
    if (counter == none) {
      const bool is_taken = plain_.find(name) != none && plain_.find(kind) == none;
      counter = counters_.insert(name, next_.push(is_taken ? 1 : 0));
    }
    return numbers_.insert(key, next_[counter]++);
  }

  Vector<int> uses_;  // by node
  HashMap plain_;     // the names and kinds of plain draws
  HashMap numbers_;
  HashMap counters_;  // by name, into next_
  Vector<int> next_;
};

}  // namespace TENON_NAMESPACE::detail
