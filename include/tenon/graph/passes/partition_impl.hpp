#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <tenon/graph/passes/graph_passes.hpp>
#include <tenon/graph/select.hpp>
#include <tenon/graph/typer.hpp>

namespace TENON_NAMESPACE {
namespace detail {

/// Groups the supported nodes of a graph into connected regions that no path leaves and re-enters.
///
/// A node's level is at least that of each node it reads, and higher unless the two may share a
/// region. Regions are connected within one level, so a path that leaves one can only climb.
class Regions {
 public:
  Regions(const NodeList& nodes, Typer& typer,
          const std::function<bool(const GraphNode&)>& supported)
      : order_(needed(nodes)), facts_(nodes.size()) {
    for (const NodeEntry& head : nodes.heads) of(*head.node).modes |= Modes::inferring;
    for (std::size_t at = order_.size(); at-- > 0;) spread_needs(*order_[at]);
    for (const GraphNode* node : order_) {
      Facts& own = of(*node);
      own.parent = node->index();
      own.is_member = is_movable(*node) && !typer.is_in_loop(*node) && supported(*node);
      for (const NodeEntry& input : node->inputs()) {
        const std::size_t step = may_share(own, of(*input.node)) ? 0 : 1;
        own.level = std::max(own.level, of(*input.node).level + step);
      }
      for (const NodeEntry& input : node->inputs()) {
        const Facts& other = of(*input.node);
        if (may_share(own, other) && other.level == own.level) {
          facts_[root(input.node->index())].parent = root(node->index());
        }
      }
    }
    join_readers();
  }

  /// The nodes of each region, producers first.
  std::vector<std::vector<const GraphNode*>> list() {
    std::vector<std::vector<const GraphNode*>> regions;
    std::vector<std::size_t> numbers(facts_.size(), nowhere);
    for (const GraphNode* node : order_) {
      if (!of(*node).is_member) continue;
      std::size_t& number = numbers[root(node->index())];
      if (number == nowhere) {
        number = regions.size();
        regions.emplace_back();
      }
      regions[number].push_back(node);
    }
    return regions;
  }

 private:
  struct Facts {
    int modes = 0;  // that it is needed in
    bool is_pinned = false;
    bool is_member = false;
    std::size_t level = 0;
    std::size_t parent = 0;
    std::vector<std::size_t> readers;
  };

  Facts& of(const GraphNode& node) { return facts_[node.index()]; }

  /// A call needs all its operands, so it must not join what only one mode needs to the rest.
  static bool may_share(const Facts& a, const Facts& b) {
    return a.is_member && b.is_member && a.modes == b.modes;
  }

  std::size_t root(std::size_t node) {
    while (facts_[node].parent != node) {
      node = facts_[node].parent = facts_[facts_[node].parent].parent;
    }
    return node;
  }

  /// Lifts each region, from the highest down, as far as its readers allow, and joins it to those
  /// that it then has a level with.
  void join_readers() {
    auto regions = list();
    std::ranges::sort(regions, std::greater(),
                      [this](const auto& region) { return of(*region.front()).level; });
    for (const auto& region : regions) {
      const std::size_t own = root(region.front()->index());
      std::size_t ceiling = nowhere;
      std::vector<std::size_t> partners;
      for (const GraphNode* node : region) {
        for (const std::size_t reader : of(*node).readers) {
          if (root(reader) == own) continue;
          const bool shares = may_share(of(*node), facts_[reader]);
          ceiling = std::min(ceiling, facts_[root(reader)].level - (shares ? 0 : 1));
          if (shares) partners.push_back(reader);
        }
      }
      for (const std::size_t partner : partners) {
        if (facts_[root(partner)].level == ceiling) facts_[root(own)].parent = root(partner);
      }
    }
  }

  void spread_needs(const GraphNode& node) {
    const OpDef* const op = find_nameable(node.op(), {});
    const bool is_mode = node.op() == ops::Training::name || node.op() == ops::Inference::name;
    const Facts& own = of(node);
    for (int i = 0; const NodeEntry& input : node.inputs()) {
      Facts& operand = of(*input.node);
      operand.readers.push_back(node.index());
      operand.modes |= op == nullptr ? own.modes : Modes::of_operand(*op, i, own.modes);
      if (is_mode && own.is_pinned) operand.is_pinned = true;
      // The x of grad(y, x) must stay the very node that y reads.
      if (op != nullptr && ops::is_derivative(*op) && i == 1) operand.is_pinned = true;
      ++i;
    }
  }

  /// What speaks to the passes stays in their sight.
  bool is_movable(const GraphNode& node) {
    const OpDef* const op = find_nameable(node.op(), {});
    const bool is_structure =
        op != nullptr && (op->kind == OpKind::directive || op->kind == OpKind::loop ||
                          op->id == op_id<ops::WithGradients> || ops::is_draw_like(op->id));
    return !node.inputs().empty() && !is_structure && !of(node).is_pinned;
  }

  std::vector<const GraphNode*> order_;
  std::vector<Facts> facts_;  // by node
};

/// A region as a graph of its own, and the entries of the whole that its ends stand for.
struct Cutout {
  Graph body;
  std::vector<NodeEntry> operands;
  std::vector<NodeEntry> results;
};

class Partitioner {
 public:
  explicit Partitioner(NodeList& nodes) : nodes_(nodes), typer_(nodes) {}

  void run(const std::function<bool(const GraphNode&)>& supported,
           const std::function<bool(const Graph&)>& accept) {
    const auto regions = Regions(nodes_, typer_, supported).list();
    find_exports(regions);
    std::vector<Cutout> accepted;
    for (const auto& region : regions) {
      Cutout cutout = cut_out(region);
      if (!accept || accept(cutout.body)) accepted.push_back(std::move(cutout));
    }
    std::map<Key, NodeEntry> moved;
    for (std::size_t number = 0; auto& [body, operands, results] : accepted) {
      GraphNode& call = nodes_.add(spell("subgraph", number++), ops::Subgraph::name);
      call.set_inputs(operands).add_subgraph(std::move(body));
      NodeAccess::output_count(call) = results.size();
      for (std::size_t i = 0; i < results.size(); ++i) moved.try_emplace(key(results[i]), call, i);
    }
    nodes_.redirect([&moved](const NodeEntry& entry) {
      const auto found = moved.find(key(entry));
      return found == moved.end() ? entry : found->second;
    });
  }

 private:
  using Key = std::pair<std::size_t, std::size_t>;

  static Key key(const NodeEntry& entry) { return {entry.node->index(), entry.output}; }

  void find_exports(const std::vector<std::vector<const GraphNode*>>& regions) {
    std::vector<std::size_t> homes(nodes_.size(), nowhere);
    for (std::size_t number = 0; number < regions.size(); ++number) {
      for (const GraphNode* node : regions[number]) homes[node->index()] = number;
    }
    exports_.resize(nodes_.size());
    for (const GraphNode* node : needed(nodes_)) {
      for (const auto& [producer, output] : node->inputs()) {
        const std::size_t index = producer->index();
        if (homes[index] != homes[node->index()]) exports_[index].insert(output);
      }
    }
    for (const NodeEntry& head : nodes_.heads) exports_[head.node->index()].insert(head.output);
  }

  Cutout cut_out(const std::vector<const GraphNode*>& region) {
    Cutout cutout;
    NodeList& body = nodes_of(cutout.body);
    body.dialect = nodes_.dialect;
    body.custom_ops = nodes_.custom_ops;
    std::map<std::size_t, const GraphNode*> copies;
    std::map<Key, const GraphNode*> inputs;
    const auto inner = [&](const NodeEntry& outer) -> NodeEntry {
      const auto copy = copies.find(outer.node->index());
      if (copy != copies.end()) return {*copy->second, outer.output};
      const GraphNode*& input = inputs[key(outer)];
      if (input != nullptr) return *input;
      // Numbered, since the names of nodes may repeat and those of variables may not.
      GraphNode& node =
          body.add(spell(cutout.operands.size(), ":", outer.node->name()), variable_op);
      if (const auto type = typer_.try_type(outer)) node.set_attr("type", spell(*type));
      cutout.operands.push_back(outer);
      return *(input = &node);
    };
    for (const GraphNode* node : region) {
      std::vector<NodeEntry> operands;
      for (const NodeEntry& input : node->inputs()) operands.push_back(inner(input));
      const GraphNode& copy = body.add_like(*node).set_inputs(std::move(operands));
      copies[node->index()] = &copy;
      for (const std::size_t output : exports_[node->index()]) {
        body.heads.emplace_back(copy, output);
        cutout.results.emplace_back(*node, output);
      }
    }
    return cutout;
  }

  NodeList& nodes_;
  Typer typer_;
  std::vector<std::set<std::size_t>> exports_;  // by node: its outputs that other regions read
};

}  // namespace detail

TENON_IMPL Graph detail::partition(Graph graph,
                                   const std::function<bool(const GraphNode&)>& supported,
                                   const std::function<bool(const Graph&)>& accept) {
  const std::vector<std::string> names = graph.output_names();
  Partitioner(nodes_of(graph)).run(supported, accept);
  graph.remove_unused();
  graph.set_output_names(names);
  return graph;
}

}  // namespace TENON_NAMESPACE
