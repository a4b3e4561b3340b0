#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/graph/passes/fold_batch_norm.hpp>
#include <tenon/graph/passes/pass_resource.hpp>

namespace tenon {

/// Rewrites of a Graph, by name. It starts with "fold_batch_norm".
class GraphPasses {
 public:
  using Pass = std::function<void(Graph& graph, const TextMap& options, PassResource& resource)>;

  GraphPasses() { add("fold_batch_norm", detail::fold_batch_norm); }

  void add(std::string_view name, Pass pass) {
    if (!pass) detail::fail<GraphError>("the pass " + detail::cited(name) + " has no function");
    Pass& slot = passes_[std::string(name)];
    if (slot) detail::fail<GraphError>("there is already a pass " + detail::cited(name));
    slot = std::move(pass);
  }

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
      detail::fail<GraphError>("there is no pass " + detail::cited(name) + "; there are: " + known);
    }
    PassResource resource(graph, ws);
    const std::vector<std::string> before = graph.output_names();
    found->second(graph, options, resource);
    const std::vector<std::string> after = graph.output_names();
    if (after.size() == before.size() && !std::ranges::is_permutation(after, before)) {
      graph.set_output_names(before);
    }
    graph.check();
    const detail::FoldedWeights folded(graph, ws);
    resource.commit();
    folded.follow_in(ws);
    return graph;
  }

 private:
  std::map<std::string, Pass, std::less<>> passes_;
};

}  // namespace tenon
