#pragma once

#include <tenon/ops/loop.hpp>

namespace TENON_NAMESPACE::detail {

/// For each live node, the loops whose trip it varies with, each named by its Trip node.
class Scopes {
 public:
  constexpr Scopes() = default;

  constexpr Scopes(const ValueGraph& graph, const Vector<int>& uses)
      : loops_(graph.nodes.size(), {}) {
    for (int at = 0; at < graph.nodes.size(); ++at) {
      if (uses[at] == 0) continue;
      if (graph.is<ops::Trip>(at)) {
        if (loops_[at].empty()) loops_[at].push(at);
      } else if (ops::is_exit(graph, at)) {
        // A Scan runs inside every loop that one of its exits needs. If that is news, so it is
        // to the nodes in between.
        const int scan = graph.input(at, 1);
        const bool widens = inherit(scan, graph.input(at, 0), graph.input(scan, 0));
        inherit(at, scan, none);
        if (widens) at = scan;
      } else {
        const int bound = graph.is<ops::Scan>(at) ? graph.input(at, 0) : none;
        for (int i = 0; i < graph.nodes[at].arity; ++i) inherit(at, graph.input(at, i), bound);
      }
    }
  }

  constexpr const Vector<int>& trips_of(int node) const { return loops_[node]; }
  constexpr bool is_outside(int node) const { return loops_[node].empty(); }
  constexpr bool varies(int node, int trip) const { return has(loops_[node], trip); }

  /// Whether the node's place is directly in the last of the `open` loops.
  constexpr bool belongs(int node, const Vector<int>& open) const {
    for (const int trip : loops_[node]) {
      if (!has(open, trip)) return false;
    }
    return varies(node, open[open.size() - 1]);
  }

 private:
  static constexpr bool has(const Vector<int>& trips, int trip) {
    bool found = false;
    for (const int each : trips) found = found || each == trip;
    return found;
  }

  /// Adds the loops of `from`, but for `except`, to those of `node`. Returns whether one was new.
  constexpr bool inherit(int node, int from, int except) {
    const int before = loops_[node].size();
    for (const int trip : loops_[from]) {
      if (trip != except && !varies(node, trip)) loops_[node].push(trip);
    }
    return loops_[node].size() > before;
  }

  Vector<Vector<int>> loops_;
};

/// The nodes that vary with a Scan's trip and that it reads, in order. They include its Trip and
/// the parts of the loops within it. The Scan must still list all its values.
constexpr Vector<int> body_of(const ValueGraph& graph, int scan) {
  const int trip = graph.input(scan, 0);
  Vector<bool> varies(scan, false);
  varies[trip] = true;
  for (int at = trip + 1; at < scan; ++at) {
    if (graph.is<ops::Scan>(at) && graph.input(at, 0) == trip) continue;
    for (int i = ops::is_exit(graph, at) ? 1 : 0; i < graph.nodes[at].arity; ++i) {
      if (varies[graph.input(at, i)]) varies[at] = true;
    }
  }
  Vector<bool> read(scan + 1, false);
  for (int at = scan; at > trip; --at) {
    if (at < scan && !(read[at] && varies[at])) continue;
    for (int i = 0; i < graph.nodes[at].arity; ++i) read[graph.input(at, i)] = true;
  }
  Vector<int> body;
  for (int at = trip; at < scan; ++at) {
    if (read[at] && varies[at]) body.push(at);
  }
  return body;
}

}  // namespace TENON_NAMESPACE::detail
