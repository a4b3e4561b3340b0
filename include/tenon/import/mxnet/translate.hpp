#pragma once

#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/graph/passes/inline_calls.hpp>
#include <tenon/import/mxnet/arithmetic.hpp>
#include <tenon/import/mxnet/inference.hpp>
#include <tenon/import/mxnet/layers.hpp>
#include <tenon/import/mxnet/pooling.hpp>
#include <tenon/import/mxnet/recurrent.hpp>
#include <tenon/import/mxnet/reductions.hpp>
#include <tenon/import/mxnet/shapes.hpp>
#include <tenon/import/mxnet/spatial.hpp>
#include <tenon/import/mxnet/upgrade.hpp>

namespace tenon {
namespace mxnet {

/// A variable of the file that each call feeds. Its shape may use upto<N>.
struct Input {
  std::string name;
  std::vector<Extent> shape;
  /// Without one it is fed as float, and converted if its `__dtype__` is an integer type.
  std::optional<ElementType> element{};
};

}  // namespace mxnet

namespace detail::mx {

inline const Rule& rule_for(std::string_view op) {
  static const auto rules =
      by_name<Rule>({same_shape_rules, broadcast_rules, reduction_rules, shape_rules, spatial_rules,
                     pooling_rules, layer_rules, sequence_rules});
  const auto found = rules.find(op);
  require(found != rules.end(), "the op ", cited(op), " is not supported");
  return *found->second;
}

inline Graph translated(const Graph& written, const std::vector<mxnet::Input>& inputs,
                        const Workspace* weights) {
  require(written.is_mxnet(), "only a graph from a file of MXNet's can be translated");
  const Graph symbol = upgraded(inline_calls(written));
  Values values(symbol, weights);
  for (const mxnet::Input& input : inputs) values.add_input(input.name, input.shape, input.element);
  std::vector<std::pair<Symbol, std::string_view>> names;
  ShapeInference inference(symbol, values, [&](const GraphNode& each, Dims filled_shape) {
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
  graph.set_output_names(written.output_names());
  return std::move(graph);
}

}  // namespace detail::mx

namespace mxnet {

/// The graph of an MXNet symbol file, in Tenon's ops and with every shape settled. Its outputs are
/// the file's heads, under their names. Each variable that they need and that is not among `inputs`
/// becomes a parameter, or if it is a moving statistic a buffer, that starts at zero.
///
/// Throws GraphError, naming the node, for an op or an attribute that it cannot honour.
inline Graph translate(const Graph& symbol, const std::vector<Input>& inputs) {
  return detail::mx::translated(symbol, inputs, nullptr);
}

/// The same, for weights that are already loaded. Each must be there in the shape that its op
/// needs, and they settle the shapes that follow from nothing else.
inline Graph translate(const Graph& symbol, const std::vector<Input>& inputs,
                       const Workspace& weights) {
  return detail::mx::translated(symbol, inputs, &weights);
}

}  // namespace mxnet
}  // namespace tenon
