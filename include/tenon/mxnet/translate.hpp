#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <map>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/mxnet/arithmetic.hpp>
#include <tenon/mxnet/layers.hpp>
#include <tenon/mxnet/recurrent.hpp>
#include <tenon/mxnet/shapes.hpp>
#include <tenon/mxnet/spatial.hpp>
#include <tenon/mxnet/upgrade.hpp>
#include <tenon/runtime/graph/inline_calls.hpp>

namespace tenon {
namespace mxnet {

/// A variable of the file that each call feeds. Its shape may use upto<N>.
struct Input {
  std::string name;
  std::vector<Extent> shape;
  ElementType element = ElementType::float32;
};

}  // namespace mxnet

namespace detail::mx {

inline const Rule& rule_for(std::string_view op) {
  static const auto by_name = [] {
    std::map<std::string_view, const Rule*> rules;
    for (const auto family : std::initializer_list<std::span<const Rule>>{
             arithmetic_rules, shape_rules, spatial_rules, layer_rules, sequence_rules}) {
      for (const Rule& rule : family) {
        for (std::size_t begin = 0, end = 0; begin < rule.names.size(); begin = end + 1) {
          end = std::min(rule.names.find(' ', begin), rule.names.size());
          rules.emplace(rule.names.substr(begin, end - begin), &rule);
        }
      }
    }
    return rules;
  }();
  const auto found = by_name.find(op);
  require(found != by_name.end(), "the op ", cited(op), " is not supported");
  return *found->second;
}

inline Graph translated(const Graph& written, const std::vector<mxnet::Input>& inputs,
                        const Workspace* weights) {
  require(written.is_mxnet(), "only a graph from a file of MXNet's can be translated");
  const Graph symbol = upgraded(inline_calls(written));
  Values values(symbol, weights);
  for (const mxnet::Input& input : inputs) values.add_input(input.name, input.shape, input.element);
  std::vector<std::pair<Symbol, std::string_view>> names;
  symbol.dfs([&](const GraphNode& each) {
    if (each.is_variable()) return;
    try {
      Node node(each, values);
      const Symbol first = rule_for(each.op()).translate(node);
      node.finish(first);
      names.emplace_back(first, each.name());
    } catch (const GraphError& error) {
      each.reject(error.what());
    }
  });

  Graph& graph = values.graph();
  for (const NodeEntry& head : symbol.outputs()) {
    if (values.is_open(head)) head.node->reject("its shape has a 0 that cannot be inferred");
    graph.add_output(values.at(head));
  }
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
