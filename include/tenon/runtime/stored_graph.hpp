#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <regex>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <tenon/passes/pipeline.hpp>
#include <tenon/passes/select.hpp>
#include <tenon/runtime/graph.hpp>
#include <tenon/runtime/named_call.hpp>
#include <tenon/runtime/stored_operator.hpp>

// Workspace::create_graph, and what run_graph runs.
namespace tenon {
namespace detail {

/// The name that each node of value_graph(graph) is stored under. An op's further outputs are
/// `name_output1` and so on, and a name that repeats gets `#2` and so on. Leaves keep their own.
inline std::vector<std::string> node_names(const Graph& graph) {
  const ValueGraph& values = value_graph(graph);
  std::vector<std::string> names(std::size_t(values.nodes.size()));
  std::set<std::string> taken;
  std::map<std::string, int> repeats;
  for (int at = 0; at < values.nodes.size(); ++at) {
    if (values.nodes[at].op->kind != OpKind::leaf) continue;
    taken.insert(names[std::size_t(at)] = values.name(at));
  }
  // From the last, since of the values that one node of a file becomes, that is its result.
  for (int at = values.nodes.size() - 1; at >= 0; --at) {
    std::string& name = names[std::size_t(at)];
    if (!name.empty()) continue;
    const GraphNode* node = node_of_value(graph, at);
    std::string stem(node != nullptr && !node->name().empty() ? std::string_view(node->name())
                                                              : values.op_name(at));
    if (values.is<ops::Output>(at)) {
      stem += "_output" + std::to_string(values.attributes(at).integer("index"));
    }
    name = stem;
    while (!taken.insert(name).second) name = stem + "#" + std::to_string(++repeats[stem] + 1);
  }
  return names;
}

/// A graph, and a plan for each filter and stream that it has run with.
template <Device D>
class StoredGraphOn final : public StoredGraph {
 public:
  StoredGraphOn(const Graph& graph, Workspace& ws, const D& device)
      : written_(value_graph(graph)), names_(node_names(graph)), device_(device) {
    if (written_.outputs.empty()) fail<GraphError>("the graph has no outputs");
    const Variant& whole =
        variants_.emplace(Key(), build({written_, written_.outputs}, ws)).first->second;
    for (const std::string& name : whole.inputs)
      WorkspaceAccess::table(ws).adopt(name, Role::input, {});
  }

  void run(Workspace& ws, std::string_view include, std::string_view exclude, int stream) override {
    Key key(include, exclude, stream);
    auto found = variants_.find(key);
    if (found == variants_.end()) {
      found = variants_.emplace(std::move(key), build(select(include, exclude), ws)).first;
    }
    auto& [inputs, outputs, plan] = found->second;
    if (!plan) return;
    NamedCall(ws, PlanAccess::memory(*plan).schedule(), inputs, outputs).run(*plan);
  }

 private:
  using Key = std::tuple<std::string, std::string, int>;

  struct Variant {
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    std::unique_ptr<SchedulePlan<D>> plan;  // or null, if the filter keeps nothing
  };

  static std::regex pattern_of(std::string_view text) {
    try {
      return {text.begin(), text.end()};
    } catch (const std::regex_error& error) {
      fail<GraphError>(concatenate("'", text, "' is not a regular expression: ", error.what()));
    }
  }

  Selection select(std::string_view include, std::string_view exclude) const {
    if (include.empty() && exclude.empty()) return {written_, written_.outputs};
    const std::regex included = pattern_of(include);
    const std::regex excluded = pattern_of(exclude);
    const auto keeps = [&](std::string_view type) {
      return (include.empty() || std::regex_match(type.begin(), type.end(), included)) &&
             (exclude.empty() || !std::regex_match(type.begin(), type.end(), excluded));
    };
    return Selector(written_).run(keeps, [this](int node) { return name_of(node); });
  }

  std::string_view name_of(int node) const { return names_[std::size_t(node)]; }

  /// Everything is checked before the plan creates its variables.
  Variant build(Selection selection, Workspace& ws) const {
    Variant variant;
    if (selection.results.empty()) return variant;
    std::set<int> stored;
    for (const int node : selection.results) {
      const bool is_new = node != none && written_.nodes[node].op->kind != OpKind::leaf &&
                          stored.insert(node).second;
      variant.outputs.emplace_back(is_new ? name_of(node) : "");
    }
    Schedule schedule = make_schedule(optimize(std::move(selection.graph)));
    variant.inputs = input_names(schedule);
    for (const std::string& name : variant.inputs) {
      if (!ws.has_tensor(name)) require_leaf(name, ws);
    }
    const NamedCall checked(ws, schedule, variant.inputs, variant.outputs);
    variant.plan = std::make_unique<SchedulePlan<D>>(std::move(schedule), ws, device_);
    return variant;
  }

  /// Says why an operand is missing, if it is the filter's doing.
  void require_leaf(std::string_view name, Workspace& ws) const {
    const auto node = int(std::ranges::find(names_, name) - names_.begin());
    if (node == written_.nodes.size() || written_.nodes[node].op->kind == OpKind::leaf) return;
    WorkspaceAccess::table(ws).reject(
        concatenate("has no '", name, "', which a kept op reads, and the filter leaves out the ",
                    written_.op_name(node), " that computes it"));
  }

  ValueGraph written_;
  std::vector<std::string> names_;  // of its nodes
  D device_;
  std::map<Key, Variant> variants_;
};

}  // namespace detail

template <std::same_as<Graph> G, Device D>
std::string Workspace::create_graph(const G& graph, std::string_view name, const D& device) {
  auto stored = std::make_shared<detail::StoredGraphOn<D>>(graph, *this, device);
  std::string unique = unique_name(name, "", "Graph", true);
  while (graphs_.contains(unique)) unique = unique_name(name, "", "Graph", true);
  graphs_.emplace(unique, std::move(stored));
  return unique;
}

}  // namespace tenon
