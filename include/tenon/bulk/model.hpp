#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <tenon/bulk/package.hpp>
#include <tenon/bulk/rows.hpp>
#include <tenon/graph/graph_plan.hpp>

namespace tenon::detail::bulk {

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
  struct Input {
    std::string name;
    TensorInfo type;
  };

  ModelPackage package;
  std::vector<Input> inputs;
  std::vector<TensorInfo> outputs;
  Index bound;
  Index least_rows;
  std::string obstacle;  // why its rows cannot be split, or nothing

  /// By lane. A model that cannot be split has only the first, where its variables stay.
  std::vector<AnyPlan> plans;

  Model(const std::filesystem::path& path, std::span<const PlanMaker> lanes)
      : package(load_package(path)) {
    const ValueGraph graph = optimized_graph(package.graph);
    for (int at = 0; at < graph.nodes.size(); ++at) {
      if (graph.is<ops::Leaf<Role::input>>(at))
        inputs.push_back({std::string(graph.name(at)), graph.type(at)});
    }
    for (const int output : graph.outputs) outputs.push_back(graph.type(output));
    bound = graph.tables.bound;
    least_rows = graph.tables.least_size;
    obstacle = RowAnalysis(graph).obstacle().view();
    if (bound == 0 && graph.updates.empty()) adopt_single_row();
    for (const PlanMaker& make : lanes.first(obstacle.empty() ? lanes.size() : 1))
      plans.push_back(make(package));
  }

 private:
  /// A model of static shapes whose inputs and outputs are all one row is one of upto<1>.
  void adopt_single_row() {
    std::vector<Shape*> shapes;
    for (Input& input : inputs) {
      if (input.type.shape.rank > 0) shapes.push_back(&input.type.shape);
    }
    if (shapes.empty()) return;
    for (TensorInfo& output : outputs) shapes.push_back(&output.shape);
    if (std::ranges::any_of(shapes, [](const Shape* shape) { return (*shape)[0] != 1; })) return;
    for (Shape* shape : shapes) (*shape)[0] = upto<1>;
    bound = least_rows = 1;
    obstacle.clear();
  }
};

}  // namespace tenon::detail::bulk
