#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/ops/derivatives.hpp>
#include <tenon/ops/loop.hpp>

namespace TENON_NAMESPACE::detail {

/// The shape that `scan` gives a loop, and that the passes rely on, as rules for nodes from
/// elsewhere. Each node is checked before its type rule runs and it is added.
class LoopRules {
 public:
  /// The most loops and carries that one value can vary with.
  static constexpr std::size_t most_bindings = 256;

  explicit LoopRules(const ValueGraph& graph) : graph_(&graph) {}

  void check(const NodeSpec& spec) const {
    const Hash id = spec.op->id;
    const bool is_exit = id == op_id<ops::Final> || id == op_id<ops::Stacked>;
    for (int i = 0; i < spec.arity; ++i) {
      require(is<ops::Scan>(spec, i) == (is_exit && i == 1),
              "a scan is the second operand of scan_final and scan_output, and of nothing else");
      require(is<ops::Uninitialized>(spec, i) == (id == op_id<ops::Carry> && i == 0),
              "uninitialized is the first operand of scan_carry, and of nothing else");
    }
    if (spec.arity < spec.op->min_arity || spec.arity > spec.op->max_arity) return;
    if (id == op_id<ops::Row> || id == op_id<ops::Carry>) {
      require(is<ops::Trip>(spec, 1), "the second operand must be a scan_trip");
    }
    if (id == op_id<ops::Row>) require_trips(spec, spec.inputs[1]);
    if (id == op_id<ops::Scan>) check_scan(spec);
    if (is_exit) check_exit(spec);
    if (ops::is_derivative(*spec.op)) {
      require(std::ranges::includes(bindings(spec.inputs[0]), open_among(bindings(spec.inputs[1]))),
              "the second operand lies in a loop that the first is outside of, and has no gradient "
              "outside that body");
    }
  }

  /// Works out what a node that has just been added varies with.
  void note(int node) {
    Bindings own;
    const int arity = graph_->nodes[node].arity;
    for (int i = ops::is_exit(*graph_, node) ? 1 : 0; i < arity; ++i) {
      own = joined(own, bindings(graph_->input(node, i)));
    }
    if (graph_->is<ops::Trip>(node) || graph_->is<ops::Carry>(node)) own.push_back(node);
    if (graph_->is<ops::Scan>(node)) close(ops::ScanParts(*graph_, node), own);
    require(own.size() <= most_bindings, "a value varies with at most 256 loops and carries");
    if (own.empty()) return;
    bindings_.resize(std::size_t(node) + 1);
    bindings_.back() = std::move(own);
  }

  bool is_outside(int node) const { return bindings(node).empty(); }

 private:
  /// In order: `~trip` for each loop within the open ones, then the open Trips and Carries.
  using Bindings = std::vector<int>;

  static std::span<const int> open_among(const Bindings& all) {
    return {std::ranges::lower_bound(all, 0), all.end()};
  }

  static void require(bool holds, std::string_view rule) {
    if (!holds) fail<GraphError>(rule);
  }

  static Bindings joined(const Bindings& a, const Bindings& b) {
    Bindings both;
    std::ranges::set_union(a, b, std::back_inserter(both));
    return both;
  }

  const Bindings& bindings(int node) const {
    return std::size_t(node) < bindings_.size() ? bindings_[std::size_t(node)] : no_bindings_;
  }

  bool has(int node, int binding) const {
    return std::ranges::binary_search(bindings(node), binding);
  }

  template <class Op>
  bool is(const NodeSpec& spec, int operand) const {
    return graph_->is<Op>(spec.inputs[operand]);
  }

  void require_trips(const NodeSpec& spec, int trip) const {
    require(std::ranges::equal(graph_->tables.attributes[spec.attributes].integers("trips"),
                               graph_->attributes(trip).integers("trips")),
            "'trips' must be that of its scan_trip");
  }

  void check_scan(const NodeSpec& spec) const {
    const int trip = spec.inputs[0];
    const Index count = graph_->tables.attributes[spec.attributes].integer("carries");
    require(is<ops::Trip>(spec, 0), "the first operand must be a scan_trip");
    require(count >= 0 && count <= (spec.arity - 1) / 3, "each of 'carries' needs three operands");
    for (int k = 0; k < count; ++k) {
      const int first = spec.inputs[1 + k];
      const int carry = spec.inputs[1 + count + k];
      require(graph_->is<ops::Carry>(carry) && graph_->input(carry, 1) == trip &&
                  graph_->attributes(carry).integer("index") == k,
              "its carries must be scan_carry nodes of its scan_trip, in the order of 'index'");
      require(graph_->type(first) == graph_->type(carry) && !has(first, trip),
              "a carry must start from a value of its type, made outside the loop");
    }
    for (Index i = 1 + 2 * count; i < spec.arity; ++i) {
      require(!has(spec.inputs[i], ~trip), "a scan within it has the same scan_trip");
    }
  }

  void check_exit(const NodeSpec& spec) const {
    const int scan = spec.inputs[1];
    const int* const operands = &graph_->edges[graph_->nodes[scan].first_input];
    const Index count = graph_->attributes(scan).integer("carries");
    const auto is_among = [&](Index first, Index end) {
      return std::find(operands + first, operands + end, spec.inputs[0]) != operands + end;
    };
    if (spec.op->id == op_id<ops::Final>) {
      require(is_among(1 + count, 1 + 2 * count), "the first operand must be a carry of the scan");
    } else {
      require(is_among(1 + count, graph_->nodes[scan].arity), "the scan must list the value");
      require_trips(spec, operands[0]);
    }
  }

  void close(const ops::ScanParts& loop, Bindings& own) const {
    std::erase(own, loop.trip);
    for (const auto& carried : loop.carries) std::erase(own, carried.carry);
    for (const int binding : open_among(own)) {
      require(!graph_->is<ops::Carry>(binding) || graph_->input(binding, 1) != loop.trip,
              "its body reads a scan_carry that it does not list");
    }
    own = open_among(own).empty() ? Bindings{} : joined(own, {~loop.trip});
  }

  const ValueGraph* graph_;
  std::vector<Bindings> bindings_;  // by node, up to the last that has any
  Bindings no_bindings_;
};

}  // namespace TENON_NAMESPACE::detail
