#pragma once

#include <memory>
#include <utility>

#include <tenon/graph/graph.hpp>
#include <tenon/passes/pipeline.hpp>

// Runs the passes at run time.
namespace tenon::detail {

TENON_IMPL ValueGraph optimized_graph(const Graph& graph) { return optimize(value_graph(graph)); }

TENON_IMPL Schedule schedule_of(ValueGraph written) {
  if (written.outputs.empty()) fail<GraphError>("the graph has no outputs");
  const auto draft = std::make_shared<ScheduleDraft>(make_schedule(optimize(std::move(written))));
  Schedule schedule{{}, draft};
  draft->copy_to(schedule, [](const auto& from, auto& to) { to = {from.begin(), from.size()}; });
  return schedule;
}

}  // namespace tenon::detail
