#pragma once

#include <tenon/ops/matmul.hpp>
#include <tenon/ops/reduce.hpp>
#include <tenon/ops/scalar_program.hpp>
#include <tenon/ops/window.hpp>
#include <tenon/passes/scopes.hpp>

namespace TENON_NAMESPACE::detail {

/// Nodes on tiny tensors, which one ScalarProgram could compute. Nothing else reads one of them
/// before the last has been reached.
struct ScalarRegion {
  ElementType element;
  int scope_of;         // a node whose loops are those of all its members
  Vector<int> members;  // in order. A Scan stands for its body too, which is to be unrolled
  int nodes = 0;        // with those bodies
  int scalar_ops = 0;   // on one element
  int scalar_writes = 0;
  bool unrolls = false;
  bool is_open = true;

  /// As kernels, the elements that it works on one by one would each take a whole vector.
  constexpr bool pays() const { return unrolls || (scalar_ops >= 4 && scalar_writes >= 2); }
};

/// Cuts a simplified graph into such regions, in one sweep.
template <class Graph = ValueGraph>
class ScalarRegions {
 public:
  Vector<ScalarRegion> regions;
  Vector<int> region_of;       // by node, or none
  Vector<Vector<int>> bodies;  // by Trip: the nodes that vary with it, and then its exits

  constexpr ScalarRegions(const Graph& graph, const Vector<int>& uses)
      : region_of(graph.nodes.size(), none),
        graph_(graph),
        uses_(uses),
        scopes_(graph, uses),
        loops_(graph.nodes.size(), {}) {
    survey_loops();
    for (int at = 0; at < graph.nodes.size(); ++at) {
      if (uses[at] == 0 || is_known(at) || region_of[at] != none || is_unrolled(at)) continue;
      if (is<ops::Scan>(at) && unrolls(graph.input(at, 0))) {
        add_loop(at);
      } else {
        add(at);
      }
    }
  }

  /// Whether its elements are there in the graph, for any region to take.
  constexpr bool is_known(int at) const {
    const bool is_view =
        graph_.nodes[at].op->kind == OpKind::view && is_floating(graph_.type(at).element);
    const int source = is_view ? graph_.input(at, 0) : at;
    return graph_.nodes[source].op->kind == OpKind::source && !is<ops::Length>(source) &&
           volume_of(source) <= most_viewed && volume_of(at) <= most_viewed;
  }

 private:
  static constexpr Index most_computed = 16;  // elements, beyond which vectors do better
  static constexpr Index most_viewed = 1024;
  static constexpr Index most_multiplied = 64;
  static constexpr Index most_trips = 32;

  struct Loop {
    int scans = 0;
    bool is_tiny = true;
  };

  template <class Op>
  constexpr bool is(int node) const {
    return graph_.nodes[node].op->id == op_id<Op>;
  }

  constexpr Index volume_of(int at) const {
    const Shape& shape = graph_.type(at).shape;
    return shape.is_static() ? shape.largest_volume() : huge;
  }

  constexpr bool unrolls(int trip) const { return loops_[trip].is_tiny && loops_[trip].scans == 1; }

  constexpr bool is_unrolled(int at) const {
    bool is_within = false;
    for (const int trip : scopes_.trips_of(at)) is_within = is_within || unrolls(trip);
    return is_within;
  }

  /// A loop can be unrolled if it is short, has no carries and holds no other.
  constexpr void survey_loops() {
    bodies = Vector<Vector<int>>(graph_.nodes.size(), {});
    for (int at = 0; at < graph_.nodes.size(); ++at) {
      if (uses_[at] == 0) continue;
      for (const int trip : scopes_.trips_of(at)) {
        bodies[trip].push(at);
        const bool is_own = at == trip || (is<ops::Row>(at) && graph_.input(at, 1) == trip &&
                                           volume_of(graph_.input(at, 0)) <= most_viewed);
        loops_[trip].is_tiny = loops_[trip].is_tiny && (is_own || has_rule(at));
      }
      if (is<ops::Scan>(at)) {
        const ops::ScanParts parts(graph_, at);
        Loop& loop = loops_[parts.trip];
        ++loop.scans;
        loop.is_tiny = loop.is_tiny && parts.carries.empty() && parts.trips.is_static() &&
                       parts.trips.fixed <= most_trips;
      } else if (is<ops::Stacked>(at)) {
        const int trip = graph_.input(graph_.input(at, 1), 0);
        bodies[trip].push(at);
        loops_[trip].is_tiny = loops_[trip].is_tiny && volume_of(at) <= most_viewed &&
                               is_floating(graph_.type(at).element);
      }
    }
  }

  constexpr bool has_rule(int at) const {
    const Node& node = graph_.nodes[at];
    const Index volume = volume_of(at);
    for (int i = 0; i < node.arity; ++i) {
      if (volume_of(graph_.input(at, i)) > most_viewed) return false;
    }
    if (volume == 0 || node.arity == 0) return false;
    if (node.op->kind == OpKind::view || is<ops::Overwrite>(at)) return volume <= most_viewed;
    if (volume > most_computed || is_integer(graph_.type(at).element)) return false;
    const TensorInfo& first = graph_.type(graph_.input(at, 0));
    if (is<ops::Gemm>(at)) {
      return graph_.type(at).shape.rank == 2 && volume * first.shape[1].fixed <= most_multiplied;
    }
    if (is<ops::ReduceSum>(at)) return volume_of(graph_.input(at, 0)) <= most_multiplied;
    if (is<ops::Cast>(at)) return first.element == ElementType::boolean;
    return ops::ScalarProgram::Plain::index_of(node.op->id) != none ||
           ops::ScalarProgram::Functions::index_of(node.op->id) != none;
  }

  /// The floating type that a node makes or reads, or else `otherwise`.
  constexpr ElementType element_of(int at, ElementType otherwise) const {
    for (int i = -1; i < graph_.nodes[at].arity; ++i) {
      const ElementType element = graph_.type(i < 0 ? at : graph_.input(at, i)).element;
      if (is_floating(element)) return element;
    }
    return otherwise;
  }

  /// The region that takes new nodes of this type in the loops of `at`.
  constexpr int open_region(int at, ElementType element) {
    for (const int id : open_) {
      const ScalarRegion& region = regions[id];
      if (region.is_open && region.element == element &&
          scopes_.trips_of(region.scope_of) == scopes_.trips_of(at)) {
        return id;
      }
    }
    return open_[open_.push(regions.push({element, at, {}}))];
  }

  /// A program loads only its own type. It knows bools that it made, and small integers.
  constexpr bool can_read(int at, int id, int trip = none) const {
    const ElementType element = regions[id].element;
    bool can = element_of(at, element) == element;
    for (int i = 0; i < graph_.nodes[at].arity; ++i) {
      const int x = graph_.input(at, i);
      const ElementType own = graph_.type(x).element;
      const bool is_small = is<ops::Iota>(x) ? is_known(x) : x == trip;
      const bool is_made = region_of[x] == id || (trip != none && scopes_.varies(x, trip));
      can = can && (own == element || is_small || is<ops::Scan>(x) ||
                    (own == ElementType::boolean && (is_made || is_known(x))));
    }
    return can;
  }

  /// Two Scans that share a Trip may each lack some of the carries that one program would read.
  constexpr bool is_in_shared_loop(int at) const {
    bool is_shared = false;
    for (const int trip : scopes_.trips_of(at)) is_shared = is_shared || loops_[trip].scans != 1;
    return is_shared;
  }

  constexpr void close_others_read_by(int at, int own) {
    for (int i = 0; i < graph_.nodes[at].arity; ++i) {
      const int id = region_of[graph_.input(at, i)];
      if (id != none && id != own) regions[id].is_open = false;
    }
    for (int i = open_.size() - 1; i >= 0; --i) {
      if (own == none && is<ops::Scan>(at)) regions[open_[i]].is_open = false;
      if (!regions[open_[i]].is_open) open_.erase(i);
    }
  }

  constexpr void add(int at) {
    int id = none;
    if (has_rule(at) && !is_in_shared_loop(at)) {
      const int before = region_of[graph_.input(at, 0)];
      id = open_region(
          at, element_of(at, before == none ? ElementType::float32 : regions[before].element));
      if (!can_read(at, id)) id = none;
    }
    close_others_read_by(at, id);
    if (id == none) return;
    ScalarRegion& region = regions[region_of[at] = id];
    region.members.push(at);
    ++region.nodes;
    if (graph_.nodes[at].op->kind == OpKind::elementwise && volume_of(at) == 1) ++region.scalar_ops;
    if (is<ops::Overwrite>(at) && volume_of(graph_.input(at, 1)) == 1) ++region.scalar_writes;
  }

  constexpr void add_loop(int scan) {
    const int trip = graph_.input(scan, 0);
    const Vector<int>& body = bodies[trip];
    int id = open_region(scan, graph_.type(body[body.size() - 1]).element);
    for (const int at : body) {
      if (id != none && (is_in_shared_loop(scan) || !can_read(at, id, trip))) id = none;
    }
    for (const int at : body) close_others_read_by(at, id);
    close_others_read_by(scan, id);
    if (id == none) return;
    for (const int at : body) region_of[at] = id;
    regions[region_of[scan] = id].members.push(scan);
    regions[id].nodes += body.size();
    regions[id].unrolls = true;
  }

  const Graph& graph_;
  const Vector<int>& uses_;
  Scopes scopes_;
  Vector<Loop> loops_;  // by Trip
  Vector<int> open_;
};

}  // namespace TENON_NAMESPACE::detail
