#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/graph/passes/graph_passes.hpp>
#include <tenon/graph/passes/inline_calls_impl.hpp>

namespace TENON_NAMESPACE::detail {

/// Merges a batch_norm_inference into the convolution or linear layer that it alone reads.
class BatchNormFolder {
 public:
  BatchNormFolder(Graph& graph, PassResource& resource, std::string_view suffix)
      : graph_(graph), resource_(resource), suffix_(suffix), readers_(graph.size()) {
    for (const GraphNode* node : graph.topological_sort()) {
      for (const NodeEntry& input : node->inputs()) ++readers_[input.node->index()];
      if (node->op() == "assign") varying_.insert(node->inputs()[0].node->name());
      if (is_derivative(*node)) varying_.insert(node->inputs()[1].node->name());
    }
    for (const NodeEntry& output : graph.outputs()) ++readers_[output.node->index()];
  }

  void fold_if_possible(const GraphNode& norm) {
    if (norm.op() != "batch_norm_inference") return;
    const GraphNode& layer = *norm.inputs()[0].node;
    const bool is_layer = layer.op() == "conv1d" || layer.op() == "conv2d" ||
                          is_transposed(layer) || layer.op() == "linear";
    if (!is_layer || readers_[layer.index()] != 1 || !has_weights(norm) ||
        !(folded_.contains(&layer) || has_weights(layer)) ||
        !layer.inputs()[1].node->is_variable()) {
      return;
    }
    // The norm's channels are axis 1, and so are the layer's if it has one batch axis.
    const std::optional<Symbol> result = typed(norm);
    if (!result || result->rank() != graph_.symbol(layer.inputs()[1]).rank()) return;
    visit_floating(result->element_type(), [&]<class T>(T /*zero*/) {
      fold<T>(graph_.get_node(layer), norm, result->shape()[1]);
    });
  }

 private:
  static bool is_transposed(const GraphNode& layer) {
    return layer.op() == "conv_transpose1d" || layer.op() == "conv_transpose2d";
  }

  /// Nothing, if it has or reads an op or an attribute that is unknown.
  std::optional<Symbol> typed(const GraphNode& node) {
    try {
      return graph_.symbol(node);
    } catch (const GraphError&) {
      return std::nullopt;
    }
  }

  /// The number that fills a tensor, as 1 does the gain of a norm that has a fixed one.
  static std::optional<double> filling(const GraphNode& node) {
    if (node.op() != "broadcast_to" || node.inputs()[0].node->op() != "constant") return {};
    return node.inputs()[0].node->number("value");
  }

  /// Whether all operands but the first are constants, or variables that the graph takes as such.
  /// The copies of an earlier fold are not, since they cannot be followed in their turn.
  bool has_weights(const GraphNode& node) const {
    return std::all_of(node.inputs().begin() + 1, node.inputs().end(), [this](NodeEntry input) {
      const GraphNode& weight = *input.node;
      if (varying_.contains(weight.name())) return false;
      const Entry* entry = WorkspaceAccess::table(resource_.workspace()).find(weight.name());
      if (weight.is_variable() && entry != nullptr && entry->variable->has_formula()) return false;
      return weight.is_variable() ? weight.get_attr("role").value_or("input") != "input"
                                  : filling(weight).has_value();
    });
  }

  /// The note for an operand of this shape, which is `otherwise` if the node has none.
  template <class T>
  std::string operand(const GraphNode& node, std::size_t i, const Shape& shape,
                      double otherwise = 0) const {
    if (i >= node.inputs().size()) return spell_real(otherwise);
    const GraphNode& weight = *node.inputs()[i].node;
    if (const auto value = filling(weight)) return spell_real(*value);
    if (!std::ranges::equal(
            resource_.value<T>(weight.name()).shape(), shape,
            [](std::size_t length, const Extent& extent) { return extent == length; })) {
      weight.reject("the workspace holds it with another shape");
    }
    return spell(FoldNotes::variable, weight.name());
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

  /// Gives the layer a weight and a bias of its own, which as yet have no norm folded in.
  template <class T>
  void copy_weights(GraphNode& layer, const Extent& channels) {
    const GraphNode& old = *layer.inputs()[1].node;
    const Shape shape = graph_.symbol(old).shape();
    GraphNode& weight =
        resource_.alloc_arg<T>(fresh_name(old.name()), {shape.begin(), shape.end()}).node;
    GraphNode& bias = resource_.alloc_arg<T>(fresh_name(bias_name(old.name())), {channels}).node;
    weight.set_attr(FoldNotes::source, operand<T>(layer, 1, shape));
    bias.set_attr(FoldNotes::source, operand<T>(layer, 2, Shape::of({channels})));
    if (is_transposed(layer)) weight.set_attr(FoldNotes::groups, spell(layer.integer("groups", 1)));
    layer.set_inputs({layer.inputs()[0], weight, bias});
  }

  /// The values are computed from the notes when they are first read.
  template <class T>
  void fold(GraphNode& layer, const GraphNode& norm, const Extent& channels) {
    if (folded_.insert(&layer).second) copy_weights<T>(layer, channels);
    const Shape shape = Shape::of({channels});
    const std::string parts[] = {operand<T>(norm, 1, shape), operand<T>(norm, 2, shape),
                                 operand<T>(norm, 3, shape, 1), operand<T>(norm, 4, shape),
                                 spell_real(norm.number("eps", 1e-5))};
    for (const std::size_t input : {1U, 2U}) {
      GraphNode& copy = graph_.get_node(*layer.inputs()[input].node);
      const std::size_t count = FoldNotes::norm_count(copy);
      for (std::size_t i = 0; i < std::size(parts); ++i) {
        copy.set_attr(FoldNotes::key(count, FoldNotes::parts[i]), parts[i]);
      }
    }
    graph_.replace_uses(norm, layer);
    readers_[layer.index()] = readers_[norm.index()];
  }

  Graph& graph_;
  PassResource& resource_;
  std::string suffix_;
  std::vector<int> readers_;           // by node
  std::set<std::string> varying_;      // the names of what is assigned, or differentiated by
  std::set<const GraphNode*> folded_;  // the layers that have been given copies
};

/// Takes the inference branch of each if_training, and drops the updates that assign nothing.
inline void drop_training_branches(Graph& graph) {
  std::vector<bool> assigns(graph.size());  // by node, or one that it reads
  const auto has_assign = [&assigns](NodeEntry entry) -> bool {
    return assigns[entry.node->index()];
  };
  graph.dfs([&](GraphNode& node) {
    std::vector<NodeEntry> inputs = node.inputs();
    if (node.op() == "if_training") {
      node.set_op("identity").set_inputs({inputs[1]});
    } else if (node.op() == "with_updates") {
      inputs.erase(std::remove_if(inputs.begin() + 1, inputs.end(), std::not_fn(has_assign)),
                   inputs.end());
      if (inputs.size() == 1) node.set_op("identity");
      node.set_inputs(std::move(inputs));
    }
    assigns[node.index()] = node.op() == "assign" || std::ranges::any_of(node.inputs(), has_assign);
  });
}

/// Has each node read past any identity, but for one that a derivative tells from its operand.
inline void skip_identities(Graph& graph) {
  std::set<const GraphNode*> targets;
  graph.dfs([&targets](const GraphNode& node) {
    if (is_derivative(node)) targets.insert(node.inputs()[1].node);
  });
  const auto is_skipped = [&targets](const GraphNode& node) {
    return node.op() == "identity" && node.attrs().empty() && !targets.contains(&node);
  };
  nodes_of(graph).redirect([&is_skipped](NodeEntry entry) {
    while (is_skipped(*entry.node)) entry = entry.node->inputs()[0];
    return entry;
  });
}

TENON_IMPL void fold_batch_norm(Graph& graph, const TextMap& options, PassResource& resource) {
  for (const auto& option : options) {
    if (option.first == "suffix") continue;
    fail<GraphError>("fold_batch_norm has no option " + in_quotes(option.first));
  }
  if (const NodeList& nodes = nodes_of(graph); nodes.is_foreign()) {
    fail<GraphError>(spell("fold_batch_norm: translate a graph of ", nodes.dialect, "'s first"));
  }
  graph.check();
  graph = inline_calls(std::move(graph));
  graph.check();  // of a subgraph whose operands have no types, nothing has been checked yet
  graph.dfs([](const GraphNode& node) {
    if (node.op() == "training" || node.op() == "grad") {
      node.reject("fold_batch_norm takes a graph that does not train");
    }
  });
  drop_training_branches(graph);
  skip_identities(graph);
  graph.remove_unused();
  BatchNormFolder folder(graph, resource, text_at(options, "suffix").value_or("_folded"));
  graph.dfs([&folder](const GraphNode& node) { folder.fold_if_possible(node); });
  graph.remove_unused();
}

}  // namespace TENON_NAMESPACE::detail
