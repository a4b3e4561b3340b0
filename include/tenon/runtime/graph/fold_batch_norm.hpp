#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/runtime/graph/pass_resource.hpp>

// A pass that needs nothing but the public interface, as a user's own would be written.
namespace tenon::detail {

/// Merges a batch_norm_inference into the convolution or linear layer that it alone reads.
class BatchNormFolder {
 public:
  BatchNormFolder(Graph& graph, PassResource& resource, std::string_view suffix)
      : graph_(graph), resource_(resource), suffix_(suffix), readers_(graph.size()) {
    for (const GraphNode* node : graph.topological_sort()) {
      for (const NodeEntry& input : node->inputs()) ++readers_[input.node->index()];
      if (node->op() == "assign") written_.push_back(node->inputs().at(0).node);
    }
    for (const NodeEntry& output : graph.outputs()) ++readers_[output.node->index()];
  }

  void fold_if_possible(const GraphNode& norm) {
    if (norm.op() != "batch_norm_inference") return;
    const Symbol result = graph_.symbol(norm);
    const GraphNode& layer = *norm.inputs()[0].node;
    const bool is_layer =
        layer.op() == "conv1d" || layer.op() == "conv2d" || layer.op() == "linear";
    if (!is_layer || readers_[layer.index()] != 1 || !has_weights(norm) || !has_weights(layer)) {
      return;
    }
    // The channels are axis 1, and a linear layer's features are the last.
    if (layer.op() == "linear" && result.rank() != 2) return;
    if (result.element_type() == ElementType::float32) {
      fold<float>(graph_.get_node(layer), norm);
    } else {
      fold<double>(graph_.get_node(layer), norm);
    }
  }

 private:
  /// Whether all operands but the first are variables that the graph leaves as they are.
  bool has_weights(const GraphNode& node) const {
    return std::all_of(node.inputs().begin() + 1, node.inputs().end(), [this](NodeEntry input) {
      return input.node->is_variable() &&
             input.node->get_attr("role").value_or("input") != "input" &&
             std::ranges::find(written_, input.node) == written_.end();
    });
  }

  /// The operand's elements, or `count` times `otherwise` if the node has no such operand.
  template <class T>
  std::vector<double> operand(const GraphNode& node, std::size_t i, std::size_t count,
                              double otherwise = 0) const {
    if (i >= node.inputs().size()) return std::vector(count, otherwise);
    const GraphNode& variable = *node.inputs()[i].node;
    const auto values = resource_.value<T>(variable.name());
    if (values.size() != count) variable.reject("the workspace holds it with another shape");
    return {values.begin(), values.end()};
  }

  /// "conv.bias" for "conv.weight".
  static std::string bias_name(const std::string& weight) {
    return weight.ends_with("weight") ? weight.substr(0, weight.rfind("weight")) + "bias"
                                      : weight + "_bias";
  }

  std::string fresh_name(const std::string& stem) const {
    std::string name = stem + suffix_;
    for (int i = 2; !resource_.is_free(name); ++i) name = stem + suffix_ + std::to_string(i);
    return name;
  }

  template <class T>
  void fold(GraphNode& layer, const GraphNode& norm) {
    const GraphNode& old_weight = *layer.inputs()[1].node;
    const auto shape = graph_.symbol(old_weight).shape();
    const auto channels = std::size_t(shape[0].fixed);
    const auto weight =
        resource_.alloc_arg<T>(fresh_name(old_weight.name()), {shape.begin(), shape.end()});
    const auto bias = resource_.alloc_arg<T>(fresh_name(bias_name(old_weight.name())), {channels});

    const auto old = operand<T>(layer, 1, weight.values.size());
    const auto offset = operand<T>(layer, 2, channels);
    const auto mean = operand<T>(norm, 1, channels);
    const auto variance = operand<T>(norm, 2, channels);
    const auto gain = operand<T>(norm, 3, channels, 1);
    const auto shift = operand<T>(norm, 4, channels);
    const double epsilon = norm.number("eps", 1e-5);
    for (std::size_t c = 0, at = 0; c < channels; ++c) {
      const double scale = gain[c] / std::sqrt(variance[c] + epsilon);
      bias.values[c] = T((offset[c] - mean[c]) * scale + shift[c]);
      for (; at < old.size() / channels * (c + 1); ++at) weight.values[at] = T(old[at] * scale);
    }
    layer.set_inputs({layer.inputs()[0], weight.node, bias.node});
    graph_.replace_uses(norm, layer);
    readers_[layer.index()] = readers_[norm.index()];
  }

  Graph& graph_;
  PassResource& resource_;
  std::string suffix_;
  std::vector<int> readers_;  // by node
  std::vector<const GraphNode*> written_;
};

/// Makes the graph one for inference alone, and folds what batch norms it can. The option "suffix"
/// ends the names of the new weights.
inline void fold_batch_norm(Graph& graph, const TextMap& options, PassResource& resource) {
  for (const auto& option : options) {
    if (option.first == "suffix") continue;
    fail<GraphError>("fold_batch_norm has no option " + cited(option.first));
  }
  graph.check();
  graph.dfs([](const GraphNode& node) {
    if (node.op() == "training" || node.op() == "grad") {
      node.reject("fold_batch_norm takes a graph that does not train");
    }
  });
  graph.dfs([&graph](const GraphNode& node) {
    if (node.op() == "if_training") graph.replace_uses(node, node.inputs().at(1));
    // What is left of a layer's count of batches.
    if (node.op() == "with_updates" && node.inputs().size() == 2 &&
        node.inputs()[1].node->is_variable()) {
      graph.replace_uses(node, node.inputs()[0]);
    }
  });
  graph.remove_unused();
  const auto suffix = options.find("suffix");
  BatchNormFolder folder(graph, resource, suffix == options.end() ? "_folded" : suffix->second);
  graph.dfs([&folder](const GraphNode& node) { folder.fold_if_possible(node); });
  graph.remove_unused();
}

}  // namespace tenon::detail
