#pragma once

#include <algorithm>
#include <concepts>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/graph/passes/pass_resource.hpp>
#include <tenon/graph/variable_notes.hpp>

namespace TENON_NAMESPACE {
namespace detail {

/// Makes the graph one for inference alone, and folds what batch norms it can. The option "suffix"
/// ends the names of the new weights.
void fold_batch_norm(Graph& graph, const TextMap& options, PassResource& resource);

Graph partition(Graph graph, const std::function<bool(const GraphNode&)>& supported,
                const std::function<bool(const Graph&)>& accept);

}  // namespace detail

/// `graph` with the nodes of each "call" in place of it, at any depth. It computes the same, and
/// has no ops but those that its outputs need.
[[nodiscard]] Graph inline_calls(Graph graph);

/// `graph` with each connected group of `supported` nodes moved into the subgraph of one "call"
/// node. A group is cut where it would close a cycle, and is left as it was if `accept` says no.
/// Variables, constants, draws, loops, and the nodes that make derivatives, assigns and modes stay
/// outside. The outputs keep their names.
template <std::predicate<const GraphNode&> Supported>
[[nodiscard]] Graph partition(Graph graph, Supported supported,
                              const std::function<bool(const Graph&)>& accept = {}) {
  return detail::partition(std::move(graph), std::ref(supported), accept);
}

/// Rewrites of a Graph, by name. It starts with "fold_batch_norm".
class GraphPasses {
 public:
  using Pass = std::function<void(Graph& graph, const TextMap& options, PassResource& resource)>;

  /// Starts with the built-in pass, "fold_batch_norm".
  GraphPasses() { add("fold_batch_norm", detail::fold_batch_norm); }

  /// Throws GraphError if the name is taken.
  void add(std::string_view name, Pass pass) {
    if (!pass) detail::fail<GraphError>("the pass " + detail::in_quotes(name) + " has no function");
    Pass& slot = passes_[std::string(name)];
    if (slot) detail::fail<GraphError>("there is already a pass " + detail::in_quotes(name));
    slot = std::move(pass);
  }

  /// The names of its passes, in order.
  std::vector<std::string> names() const {
    std::vector<std::string> all;
    all.reserve(passes_.size());
    for (const auto& pass : passes_) all.push_back(pass.first);
    return all;
  }

  /// What the pass makes of `graph`. The outputs keep their names, unless it adds or drops one.
  /// If it throws, or leaves a node that breaks a rule, `ws` is as it was.
  [[nodiscard]] Graph run(std::string_view name, Graph graph, Workspace& ws,
                          const TextMap& options = {}) const {
    const auto found = passes_.find(name);
    if (found == passes_.end()) {
      std::string known;
      for (const auto& pass : passes_) known.append(known.empty() ? "" : ", ").append(pass.first);
      detail::fail<GraphError>("there is no pass " + detail::in_quotes(name) +
                               "; there are: " + known);
    }
    PassResource resource(graph, ws);
    const std::vector<std::string> before = graph.output_names();
    found->second(graph, options, resource);
    const std::vector<std::string> after = graph.output_names();
    if (after.size() == before.size() && !std::ranges::is_permutation(after, before)) {
      graph.set_output_names(before);
    }
    graph.check();
    detail::apply_variable_notes(graph, ws);
    resource.commit();
    return graph;
  }

 private:
  std::map<std::string, Pass, std::less<>> passes_;
};

}  // namespace TENON_NAMESPACE
