#pragma once

#include <utility>

#include <tenon/passes/rewrite/simplify.hpp>

namespace TENON_NAMESPACE::detail {

template <class Graph = ValueGraph>
class TripMasker final : Rewriter {
 public:
  constexpr TripMasker(Graph&& old, Vector<int> limits, bool device_skips)
      : Rewriter(std::move(old)), limits_(std::move(limits)), device_skips_(device_skips) {}
  constexpr ~TripMasker() {}  // NOLINT(modernize-use-equals-default)

  constexpr Graph run(const Scopes& scopes) {
    return rewrite_live_nodes([&](int at) {
      if (copies[at] != none) return copies[at];
      if (from.is<ops::Stacked>(at) && stops(from.input(at, 1))) return zeroed_past_limit(at);
      if (device_skips_) return carry(translate(at));
      if (from.is<ops::Scan>(at) && stops(at)) return with_held_carries(at);
      if (!from.is<ops::CheckIndex>(at)) return carry(translate(at));
      Symbol index = copy_of(from.input(at, 0));
      for (const int trip : scopes.trips_of(at)) {
        if (limits_[trip] != none) index = where(runs(trip), index, 0);
      }
      return emit<ops::CheckIndex>(index, copy_of(from.input(at, 1))).node();
    });
  }

 private:
  constexpr Symbol copy_of(int old) { return {*this, copies[old]}; }
  constexpr const Attributes& attributes_of(int old) const {
    return graph.tables.attributes[from.nodes[old].attributes];
  }
  constexpr bool stops(int scan) const { return ops::Scan::stops(attributes_of(scan)); }

  /// Whether the present trip is one that counts. A check may ask before the Carry's turn comes.
  constexpr Symbol runs(int trip) {
    const int limit = limits_[trip];
    for (const int node : {from.input(limit, 0), limit}) {
      if (copies[node] == none) copies[node] = append(translate(node));
    }
    return copy_of(trip) < copy_of(limit);
  }

  constexpr int zeroed_past_limit(int at) {
    const int scan = from.input(at, 1);
    const Symbol all{*this, append(translate(at))};
    const Symbol limit = emit<ops::Final>(copy_of(limits_[from.input(scan, 0)]), copy_of(scan));
    const int axis = wrap_axis(attributes_of(at).integer("axis"), all.rank());
    return where(ops::index_along(*this, all.shape(), 1 << axis) < limit, all,
                 constant_of(*this, 0, all.element_type()))
        .node();
  }

  constexpr int with_held_carries(int scan) {
    const auto count = int(attributes_of(scan).integer("carries"));
    Vector<int> operands;
    for (int i = 0; i <= 3 * count; ++i) operands.push(copies[from.input(scan, i)]);
    for (int k = count + 1; k <= 2 * count; ++k) {
      const Symbol next{*this, operands[count + k]};
      operands[count + k] =
          where(runs(from.input(scan, 0)), next, Symbol(*this, operands[k])).node();
    }
    return apply(op_def<ops::Scan>, operands.begin(), operands.size(),
                 intern(Attributes{{"carries", count}}));
  }

  Vector<int> limits_;  // by Trip: the Carry that limits its loop, or none
  bool device_skips_;
};

/// Gives zeros for the trips that a loop leaves out. A device that cannot skip those runs them all
/// the same, with its carries held and no index checked.
constexpr ValueGraph mask_skipped_trips(ValueGraph graph, bool device_skips) {
  if (!graph.tables.has_loops) return graph;
  Vector<int> limits(graph.nodes.size(), none);
  bool has_any = false;
  for (int at = 0; at < graph.nodes.size(); ++at) {
    if (!graph.is<ops::Scan>(at) || !ops::Scan::stops(graph.attributes(at))) continue;
    limits[graph.input(at, 0)] = ops::ScanParts(graph, at).carries[0].carry;
    has_any = true;
  }
  if (!has_any) return graph;
  const Scopes scopes(graph, count_uses(graph));
  return simplify(TripMasker(std::move(graph), std::move(limits), device_skips).run(scopes));
}

}  // namespace TENON_NAMESPACE::detail
