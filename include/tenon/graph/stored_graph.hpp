#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <map>
#include <memory>
#include <regex>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <tenon/graph/named_call.hpp>
#include <tenon/graph/passes/graph_passes.hpp>
#include <tenon/graph/select.hpp>
#include <tenon/graph/stored_operator.hpp>
#include <tenon/graph/variable_notes.hpp>

// Workspace::create_graph, and what run_graph runs.
namespace TENON_NAMESPACE::detail {

/// The name that each value of a graph is stored under. Leaves keep their own. If others
/// share one, the last output has it, or else the last node, and the rest get `#2` and so on.
inline std::vector<std::string> node_names(const TypedGraph& graph) {
  const ValueGraph& values = graph.values;
  std::vector<std::string> names(std::size_t(values.nodes.size()));
  std::set<std::string> taken;
  std::map<std::string, int> repeats;
  for (int at = 0; at < values.nodes.size(); ++at) {
    if (values.nodes[at].op->kind != OpKind::leaf) continue;
    taken.insert(names[std::size_t(at)] = values.name(at));
  }
  const auto give_name = [&](int at) {
    std::string& name = names[std::size_t(at)];
    if (!name.empty()) return;
    const Index output = values.is<ops::Output>(at) ? values.attributes(at).integer("index") : 0;
    const std::string stem = output_name({*graph.origins[std::size_t(at)], std::size_t(output)});
    name = stem;
    while (!taken.insert(name).second) name = stem + "#" + std::to_string(++repeats[stem] + 1);
  };
  for (int i = values.outputs.size() - 1; i >= 0; --i) give_name(values.outputs[i]);
  for (int at = values.nodes.size() - 1; at >= 0; --at) give_name(at);
  return names;
}

/// A graph, and a plan for each filter and stream that it has run with.
template <Device D>
class StoredGraphOn final : public StoredGraph {
 public:
  StoredGraphOn(const TypedGraph& graph, Workspace& ws, const D& device)
      : written_(graph.values), names_(node_names(graph)), device_(device) {
    if (written_.outputs.empty()) fail<GraphError>("the graph has no outputs");
    adopt_inputs(variant_for({}, ws), ws);
  }

  void run(Workspace& ws, std::string_view include, std::string_view exclude, int stream) override {
    const Variant& variant = variant_for(Key(include, exclude, stream), ws);
    if (!variant.plan) return;
    NamedCall(ws, PlanAccess::binder(*variant.plan).schedule(), variant.inputs, variant.outputs)
        .run(*variant.plan);
    adopt_inputs(variant, ws);
  }

 private:
  using Key = std::tuple<std::string, std::string, int>;

  struct Variant {
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    std::vector<std::pair<std::string, const Variable*>> variables;  // as the plan found them
    std::unique_ptr<SchedulePlan<D>> plan;  // or null, if the filter keeps nothing
  };

  /// A plan keeps its variables, so it is made again when an alias points one of them elsewhere.
  const Variant& variant_for(const Key& key, Workspace& ws) {
    const auto is_current = [&ws](const auto& variable) {
      const Entry* entry = WorkspaceAccess::table(ws).find(variable.first);
      return entry != nullptr && entry->variable.get() == variable.second;
    };
    const auto found = variants_.find(key);
    if (found != variants_.end() && std::ranges::all_of(found->second.variables, is_current)) {
      return found->second;
    }
    Variant variant = build(select(std::get<0>(key), std::get<1>(key)), ws);
    return variants_.insert_or_assign(key, std::move(variant)).first->second;
  }

  static void adopt_inputs(const Variant& variant, Workspace& ws) {
    for (const std::string& name : variant.inputs) {
      WorkspaceAccess::table(ws).adopt(name, Role::input, {});
    }
  }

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
    Schedule schedule = schedule_of(std::move(selection.graph));
    variant.inputs = buffer_names(schedule, Storage::input);
    for (const std::string& name : variant.inputs) {
      if (!ws.has_tensor(name)) require_leaf(name, ws);
    }
    const NamedCall checked(ws, schedule, variant.inputs, variant.outputs);
    const std::vector<std::string> variables = buffer_names(schedule, Storage::variable);
    variant.plan = std::make_unique<SchedulePlan<D>>(std::move(schedule), ws, device_);
    for (const std::string& name : variables) {
      variant.variables.emplace_back(name, &WorkspaceAccess::get(ws, name));
    }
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

}  // namespace TENON_NAMESPACE::detail

namespace tenon {

template <std::same_as<Graph> G, Device D>
std::string Workspace::create_graph(const G& graph, std::string_view name, const D& device) {
  detail::value_graph(graph);  // checks each call's operands, while there are calls
  const Graph flat = inline_calls(graph);
  detail::apply_variable_notes(flat, *this);
  auto stored =
      std::make_shared<detail::StoredGraphOn<D>>(detail::typed_graph(flat), *this, device);
  std::string unique = unique_name(name, "", "Graph", true);
  while (graphs_.find(unique) != nullptr) unique = unique_name(name, "", "Graph", true);
  graphs_[unique] = std::move(stored);
  return unique;
}

}  // namespace tenon
