#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/graph/graph.hpp>

// Brings a symbol to the one form that the rules read, whichever release of MXNet wrote it.
namespace TENON_NAMESPACE::detail::importing::mx {

/// Marks an RNN that has the parts of its parameter vector as its last inputs, and counts them.
inline constexpr std::string_view unpacked_key = "__unpacked__";

/// The label of an output head shapes only its gradient.
inline void drop_label(GraphNode& node) {
  const std::string& op = node.op();
  const bool is_head = op == "SoftmaxOutput" || op == "Softmax" || op == "SVMOutput" ||
                       op.ends_with("RegressionOutput");
  if (is_head && node.inputs().size() == 2) node.set_inputs({node.inputs()[0]});
}

/// Before 0.9, files left out the auxiliary variables.
inline void add_statistics(Graph& symbol, GraphNode& node) {
  if (!node.op().starts_with("BatchNorm") || node.inputs().size() != 3) return;
  const std::string prefix = node.name().empty() ? "" : node.name() + "_";
  std::vector<NodeEntry> inputs = node.inputs();
  for (const char* statistic : {"moving_mean", "moving_var"}) {
    inputs.emplace_back(symbol.add_node(prefix + statistic, variable_op));
  }
  node.set_inputs(std::move(inputs));
}

/// Gluon flattens and joins an RNN's weights, and only the RNN knows their shapes. Handing them to
/// it directly also spares each call the copy.
inline void unpack_parameters(GraphNode& node) {
  if (node.op() != "RNN" || node.inputs().size() < 2) return;
  const GraphNode& joined = *node.inputs()[1].node;
  if (joined.op() != "_rnn_param_concat" && joined.op() != "Concat") return;
  if (joined.inputs().empty()) return;
  std::vector<NodeEntry> inputs = node.inputs();
  inputs.erase(inputs.begin() + 1);
  for (const NodeEntry& part : joined.inputs()) {
    const std::vector<NodeEntry>& flattened = part.node->inputs();
    if (part.node->op() != "Reshape" || flattened.size() != 1) return;
    if (!flattened[0].node->is_variable()) return;
    inputs.push_back(flattened[0]);
  }
  node.set_attr(unpacked_key, std::to_string(joined.inputs().size()));
  node.set_inputs(std::move(inputs));
}

/// An integer among the graph's own attributes, which MXNet writes as ["int", 10800].
inline std::optional<Index> stamp(const Graph& symbol, std::string_view key) {
  Scanner in(symbol.get_attr(key).value_or(""));
  const bool is_stamped = in.take("[") && in.take(R"("int")") && in.take(",");
  return is_stamped ? in.integer() : std::nullopt;
}

/// As in 10800 for 1.8.0. Files have said so since 0.9.
inline Index release_of(const Graph& symbol) {
  return stamp(symbol, "mxnet_version").value_or(800);
}

/// Whether it was saved under NumPy's rules for shapes, where 0 is a length like any other.
inline bool has_numpy_shapes(const Graph& symbol) { return stamp(symbol, "is_np_shape") == 1; }

/// Before 0.9.5, an axis of -1 meant all of them here.
inline void drop_old_axis(GraphNode& node) {
  const bool is_affected = node.op() == "argmax" || node.op() == "argmin";
  if (is_affected && node.get_attr("axis") == "-1") node.erase_attr("axis");
}

inline Graph upgraded(Graph symbol) {
  const Index release = release_of(symbol);
  symbol.dfs([&](GraphNode& node) {
    if (release < 905) drop_old_axis(node);
    drop_label(node);
    add_statistics(symbol, node);
    unpack_parameters(node);
  });
  return symbol;
}

}  // namespace TENON_NAMESPACE::detail::importing::mx
