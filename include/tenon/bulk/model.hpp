#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <tenon/bulk/package.hpp>
#include <tenon/bulk/rows.hpp>
#include <tenon/graph/graph_plan.hpp>
#include <tenon/plan/interface.hpp>

namespace TENON_NAMESPACE::detail::bulk {

/// A GraphPlan on any device.
using AnyPlan = std::function<GraphResults(std::span<const GraphInput>)>;

/// Compiles a package for one device.
using PlanMaker = std::function<AnyPlan(ModelPackage&)>;

template <Device D>
PlanMaker plan_maker(const D& device) {
  return [device](ModelPackage& package) -> AnyPlan {
    const auto plan = std::make_shared<GraphPlan<D>>(package.graph, package.workspace, device);
    return [plan](std::span<const GraphInput> inputs) { return (*plan)(inputs); };
  };
}

/// A package, with a plan for each lane that can run it.
struct Model {
  ModelPackage package;
  Interface inputs;
  std::vector<SizedType> outputs;
  std::string rows;  // the name of the size that counts them, or nothing
  Index bound = 0;
  Index least_rows = 0;
  std::string obstacle;  // why its rows cannot be split, or nothing

  /// By lane. A model that cannot be split has only the first, where its variables stay.
  std::vector<AnyPlan> plans;

  Model(const std::filesystem::path& path, std::span<const PlanMaker> lanes)
      : package(load_package(path)) {
    const ValueGraph graph = optimized_graph(package.graph);
    std::vector<TensorInfo> types;  // of the inputs, and then of the outputs
    std::vector<std::string> names;
    for (int at = 0; at < graph.nodes.size(); ++at) {
      if (!graph.is<ops::Leaf<Role::input>>(at)) continue;
      names.emplace_back(graph.name(at));
      types.push_back(graph.type(at));
    }
    for (const int output : graph.outputs) types.push_back(graph.type(output));
    const RowAnalysis analysis(graph);
    obstacle = analysis.obstacle().view();
    rows = analysis.rows().size_name();
    bound = analysis.rows().bound;
    least_rows = graph.tables.sizes.least(rows);
    if (rows.empty() && graph.updates.empty()) adopt_single_row(types, names.size());
    for (std::size_t i = 0; i < types.size(); ++i) {
      i < names.size() ? inputs.add(names[i], types[i])
                       : outputs.push_back(inputs.table.of(types[i]));
    }
    for (const PlanMaker& make : lanes.first(obstacle.empty() ? lanes.size() : 1))
      plans.push_back(make(package));
  }

 private:
  /// A model with no size of rows, whose inputs and outputs are all one row is one of upto<1>.
  void adopt_single_row(std::vector<TensorInfo>& types, std::size_t input_count) {
    std::vector<Shape*> shapes;
    for (std::size_t i = 0; i < types.size(); ++i) {
      if (i == input_count && shapes.empty()) return;
      if (i >= input_count || types[i].shape.rank > 0) shapes.push_back(&types[i].shape);
    }
    if (std::ranges::any_of(shapes, [](const Shape* shape) { return (*shape)[0] != 1; })) return;
    for (Shape* shape : shapes) (*shape)[0] = upto<1>;
    rows = unnamed_size;
    bound = least_rows = 1;
    obstacle.clear();
  }
};

}  // namespace TENON_NAMESPACE::detail::bulk
