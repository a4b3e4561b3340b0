#pragma once

#include <ranges>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/graph/passes/graph_passes.hpp>
#include <tenon/import/mxnet/arithmetic.hpp>
#include <tenon/import/mxnet/import.hpp>
#include <tenon/import/mxnet/inference.hpp>
#include <tenon/import/mxnet/layers.hpp>
#include <tenon/import/mxnet/pooling.hpp>
#include <tenon/import/mxnet/recurrent.hpp>
#include <tenon/import/mxnet/reductions.hpp>
#include <tenon/import/mxnet/shapes.hpp>
#include <tenon/import/mxnet/spatial.hpp>
#include <tenon/import/mxnet/upgrade.hpp>

namespace TENON_NAMESPACE::detail::importing::mx {

inline const Rule& rule_for(std::string_view op) {
  static const auto rules =
      by_name<Rule>({same_shape_rules, broadcast_rules, reduction_rules, shape_rules, spatial_rules,
                     pooling_rules, layer_rules, sequence_rules});
  const auto found = rules.find(op);
  require(found != rules.end(), "the op ", in_quotes(op), " is not supported");
  return *found->second;
}

TENON_IMPL Graph translated(const Graph& written, const std::vector<mxnet::Input>& inputs,
                            const Workspace* weights) {
  require(written.is_mxnet(), "only a graph from a file of MXNet's can be translated");
  const Graph symbol = upgraded(inline_calls(written));
  Values values(symbol, weights);
  for (const mxnet::Input& input : inputs) values.add_input(input.name, input.shape, input.element);
  std::vector<std::pair<Symbol, std::string_view>> names;
  ShapeInference inference(symbol, values, [&](const GraphNode& each, Extents filled_shape) {
    Node node(each, values, std::move(filled_shape));
    const Symbol first = rule_for(each.op()).translate(node);
    node.finish(first);
    names.emplace_back(first, each.name());
  });
  symbol.dfs([&](const GraphNode& each) {
    if (each.is_variable()) return;
    // An unsupported op is the cause to report, even if it also stops a shape from being inferred.
    blaming(each, [&] { rule_for(each.op()); });
    inference.add(each);
  });
  inference.finish();

  Graph& graph = values.graph();
  for (const NodeEntry& head : symbol.outputs()) graph.add_output(values.at(head));
  // Backwards, so that an op that only passes a value on does not rename it.
  for (const auto& [value, name] : std::views::reverse(names)) {
    if (GraphNode& node = graph.get_node(value); !node.is_variable()) node.set_name(name);
  }
  for (const GraphNode* variable : graph.inputs()) {
    const bool is_weight = variable->get_attr("role") != name_of(Role::input);
    if (is_weight) graph.get_node(*variable).set_attr(needs_value_note, "1");
  }
  graph.set_output_names(written.output_names());
  return std::move(graph);
}

}  // namespace TENON_NAMESPACE::detail::importing::mx
