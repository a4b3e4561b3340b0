#pragma once

#include <span>
#include <utility>

#include <tenon/ops/random.hpp>
#include <tenon/ops/structure.hpp>
#include <tenon/passes/scopes.hpp>

// Which numbers a `_like` draw gets, and so each dropout.
//
// A graph does not record where a node was written, so a draw counts as inside a loop if nothing
// but that loop's body reads it. A typed body that captures a draw looks the same as one that makes
// it; hold_draws is how it says so. A body of Symbols can tell, and `scan` adds the markers for it.
namespace tenon::detail {

/// How many of a node's operands, from the first, its value is made of. A draw reads none, and the
/// result of a call lists all but one only for their assigns.
constexpr int operands_read(const Node& node, const Tables& tables) {
  if (ops::is_draw_like(node.op->id)) return 0;
  const bool is_call = node.op->id == op_id<ops::WithUpdates> &&
                       tables.attributes[node.attributes].has(ops::Subgraph::name);
  return is_call ? 1 : node.arity;
}

/// For each node, the loops through whose bodies every path to it from the outputs goes.
class EnclosingLoops {
 public:
  struct Loop {
    int trip;
    bool is_confirmed;  // by a fresh_draws within it
  };

  /// For a graph without loops.
  constexpr EnclosingLoops() = default;

  /// `is_needed` tells which nodes the plan computes.
  constexpr EnclosingLoops(const ValueGraph& graph, const Tables& tables, const auto& is_needed)
      : facts_(graph.nodes.size(), {}) {
    for (const int output : graph.outputs) meet(output, {});
    for (int at = graph.nodes.size() - 1; at >= 0; --at) {
      if (!facts_[at].is_read || !is_needed(at)) continue;
      pass_down(graph, tables, at);
    }
  }

  /// From the outermost.
  constexpr std::span<const Loop> around(int node) const {
    if (facts_.empty()) return {};
    return {facts_[node].loops.begin(), facts_[node].loops.end()};
  }

 private:
  struct Facts {
    bool is_read = false;
    Vector<Loop> loops;
  };

  constexpr void pass_down(const ValueGraph& graph, const Tables& tables, int at) {
    const Node& node = graph.nodes[at];
    Vector<Loop> loops = facts_[at].loops;
    if (graph.is<ops::HoldDraws>(at) && !loops.empty()) loops.pop();
    if (graph.is<ops::FreshDraws>(at)) {
      for (Loop& loop : loops) loop.is_confirmed = true;
    }
    // The inputs of a loop are outside it.
    while (graph.is<ops::Row>(at) && find(loops, graph.input(at, 1)) != none) loops.pop();
    // An exit's value is among the operands of its Scan.
    for (int i = ops::is_exit(graph, at) ? 1 : 0; i < operands_read(node, tables); ++i) {
      if (graph.is<ops::Scan>(at) &&
          i == 1 + tables.attributes[node.attributes].integer("carries")) {
        loops.push({graph.input(at, 0), false});
      }
      meet(graph.input(at, i), loops);
    }
  }

  /// Keeps those of the node's loops that are around this reader too.
  constexpr void meet(int node, const Vector<Loop>& of_reader) {
    Facts& facts = facts_[node];
    Vector<Loop> common;
    for (const Loop& loop : facts.is_read ? facts.loops : of_reader) {
      const int at = find(of_reader, loop.trip);
      if (at != none) common.push({loop.trip, loop.is_confirmed || of_reader[at].is_confirmed});
    }
    facts = {true, std::move(common)};
  }

  static constexpr int find(const Vector<Loop>& loops, int trip) {
    for (int at = 0; at < loops.size(); ++at) {
      if (loops[at].trip == trip) return at;
    }
    return none;
  }

  Vector<Facts> facts_;
};

/// A draw that would make a loop run a model again at each step, though none of that model's
/// operands varies with the step; or `none`. More often than not the body has captured an encoder's
/// output or a sampled latent, so neither meaning is safe to assume. A model is whatever depends on
/// both an input and a parameter.
constexpr int ambiguous_draw(const ValueGraph& graph, const Scopes& scopes,
                             const EnclosingLoops& enclosing, const auto& is_needed) {
  struct Facts {
    bool has_input = false;
    bool has_parameter = false;
    int draw = none;  // which alone would make the node vary with `trip`
    int trip = none;
  };
  Vector<Facts> all(graph.nodes.size(), {});
  for (int at = 0; at < all.size(); ++at) {
    Facts& own = all[at];
    own.has_input = graph.is<ops::Leaf<Role::input>>(at);
    own.has_parameter = graph.is<ops::Leaf<Role::parameter>>(at);
    const auto suspect = [&](int draw, int trip) {
      if (!is_needed(at) || scopes.varies(at, trip)) return;
      for (const auto& loop : enclosing.around(at)) {
        if (loop.trip != trip || loop.is_confirmed) continue;
        own.draw = draw;
        own.trip = trip;
      }
    };
    for (int i = 0; i < graph.nodes[at].arity; ++i) {
      const Facts& operand = all[graph.input(at, i)];
      own.has_input = own.has_input || operand.has_input;
      own.has_parameter = own.has_parameter || operand.has_parameter;
      if (operand.draw != none) suspect(operand.draw, operand.trip);
    }
    if (ops::is_draw_like(graph.nodes[at].op->id)) {
      for (const auto& loop : enclosing.around(at)) suspect(at, loop.trip);
    }
    if (own.draw != none && own.has_input && own.has_parameter) return own.draw;
  }
  return none;
}

/// Numbers the independent draws that share a name: those of another operand, kind or loop. They
/// are taken depth first from the outputs, an order that saving or partitioning a graph does not
/// change.
class DrawUses {
 public:
  constexpr DrawUses() = default;

  constexpr DrawUses(const ValueGraph& graph, const Tables& tables, const EnclosingLoops& enclosing,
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
      uses_[at] = ops::is_draw_like(node.op->id) ? number(graph, tables, enclosing, at) : 0;
      for (int i = operands_read(node, tables) - 1; i >= 0; --i) stack.push(graph.input(at, i));
    }
  }

  constexpr int of(int draw) const { return uses_[draw]; }

 private:
  /// Use 0 is that of a plain `randu` or `randn` of the name, unless that is of another kind.
  constexpr int number(const ValueGraph& graph, const Tables& tables,
                       const EnclosingLoops& enclosing, int at) {
    const Node& node = graph.nodes[at];
    const Hash name = ops::name_of_stream(tables.attributes[node.attributes]).hash();
    const Hash kind = mix(name, graph.is<ops::DrawLike<true>>(at), node.type);
    Hash key = mix(kind, graph.input(at, 0));
    for (const auto& loop : enclosing.around(at)) key = mix(key, loop.trip);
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

}  // namespace tenon::detail
