#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include <tenon/graph/graph.hpp>
#include <tenon/graph/leaf_rules.hpp>

namespace TENON_NAMESPACE::detail {

/// How a graph reads one of its weights.
struct WeightUses {
  bool is_multiplied = false;
  bool must_stay = false;       // since it is trained, or something needs it in 16 bits
  bool sums_over_rows = false;  // in its first product, so that groups are to run down its columns
  std::vector<const GraphNode*> lookups;  // of its rows

  /// The operand of a lookup that is the table.
  static std::size_t table_of(const GraphNode& lookup) {
    return lookup.op() == "embedding" ? 1 : 0;
  }
};

class WeightSurvey {
 public:
  explicit WeightSurvey(const Graph& graph) : readers_(graph.size()) {
    graph.dfs([this](const GraphNode& node) {
      for (std::size_t i = 0; i < node.inputs().size(); ++i)
        readers_[node.inputs()[i].node->index()].push_back({&node, i});
    });
    for (const NodeEntry& output : graph.outputs()) readers_[output.node->index()].push_back({});
  }

  WeightUses uses_of(const GraphNode& weight) const {
    WeightUses uses;
    std::vector<View> views{{&weight, false, true, is_half(declared_type(weight).element)}};
    while (!views.empty()) {
      const View view = views.back();
      views.pop_back();
      for (const Reader& reader : readers_[view.node->index()]) {
        if (const auto next = note(reader, view, uses)) views.push_back(*next);
      }
    }
    return uses;
  }

 private:
  struct Reader {
    const GraphNode* node;  // or null, for an output of the graph
    std::size_t operand;
  };

  /// A node that has only moved or widened the weight's elements.
  struct View {
    const GraphNode* node;
    bool is_transposed;
    bool is_whole;  // and in order
    bool is_half;
    bool is_looked_up = false;
  };

  static bool is_among(std::string_view op, std::initializer_list<std::string_view> ops) {
    return std::ranges::count(ops, op) > 0;
  }

  /// Returns the reader, if it is a view too.
  static std::optional<View> note(const Reader& reader, View view, WeightUses& uses) {
    const auto& [node, operand] = reader;
    const std::string_view op = node != nullptr ? node->op() : std::string_view();
    view.node = node;
    if (op == "identity" || (op == "cast" && node->get_attr("to") == "float")) {
      view.is_half = view.is_half && op == "identity";
      return view;
    }
    if (is_among(op,
                 {"transpose", "reshape", "select", "slice", "split", "squeeze", "unsqueeze"})) {
      if (op == "transpose") view.is_transposed = !view.is_transposed;
      view.is_whole = false;
      return view;
    }
    if (is_among(op, {"embedding", "index", "index_select"}) && node->inputs().size() == 2 &&
        node->integer("axis") == 0 && view.is_whole && operand == WeightUses::table_of(*node)) {
      uses.lookups.push_back(node);
      return View{node, false, false, view.is_half, true};
    }
    const bool takes_either = is_among(op, {"cast", "linear", "matmul"});
    uses.must_stay |= view.is_half && !takes_either;
    if (view.is_looked_up) return {};
    uses.must_stay |= is_among(op, {"assign", "grad", "jacfwd", "jacobian", "jvp", "vjp"});
    if (op == "matmul" || (operand == 1 && (op == "linear" || op.starts_with("conv")))) {
      if (!uses.is_multiplied)
        uses.sums_over_rows = view.is_transposed != (op == "matmul" && operand == 1);
      uses.is_multiplied = true;
    }
    return {};
  }

  std::vector<std::vector<Reader>> readers_;  // by node
};

}  // namespace TENON_NAMESPACE::detail
