#pragma once

// Tensor programs built, loaded or edited at run time: Graph, its files and its plan.

#include <tenon/core/needs_exceptions.hpp>
#include <tenon/tenon.hpp>

#include <tenon/core/begin_header.hpp>

#include <tenon/cpu/tiled.hpp>
#include <tenon/io/graph_file.hpp>
#include <tenon/runtime/graph.hpp>
#include <tenon/runtime/graph/bound.hpp>
#include <tenon/runtime/graph/dot.hpp>
#include <tenon/runtime/graph/inline_calls.hpp>
#include <tenon/runtime/graph/partition.hpp>
#include <tenon/runtime/graph/passes.hpp>
#include <tenon/runtime/graph_plan.hpp>
#include <tenon/runtime/stored_graph.hpp>

namespace tenon {

/// A plan that computes the graph's outputs. Creates, in `ws`, the variables that are not there
/// yet.
template <Device D = Cpu>
GraphPlan<D> compile(const Graph& graph, Workspace& ws, const D& device = {}) {
  return {graph, ws, device};
}

}  // namespace tenon

#include <tenon/core/end_header.hpp>
