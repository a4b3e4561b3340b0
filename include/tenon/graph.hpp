#pragma once

// Tensor programs built, loaded or edited at run time: Graph, its files and its plan.

#include <tenon/core/needs_exceptions.hpp>
#include <tenon/tenon.hpp>

#include <tenon/core/begin_header.hpp>

#include <tenon/cpu/interpreter/kernel.hpp>
#include <tenon/graph/graph.hpp>
#include <tenon/graph/graph_plan.hpp>
#include <tenon/graph/passes/graph_passes.hpp>
#include <tenon/graph/stored_graph.hpp>

#ifdef TENON_COMPILED
#include <tenon/cpu/interpreter/compiled.hpp>
#else
#include <tenon/graph/dot.hpp>
#include <tenon/graph/graph_impl.hpp>
#include <tenon/graph/json/file.hpp>
#include <tenon/graph/passes/fold_batch_norm_impl.hpp>
#include <tenon/graph/passes/inline_calls_impl.hpp>
#include <tenon/graph/passes/partition_impl.hpp>
#include <tenon/graph/variable_notes_impl.hpp>
#endif

namespace TENON_NAMESPACE {

/// A plan that computes the graph's outputs. Creates, in `ws`, the variables that are not there
/// yet.
template <Device D = Cpu>
GraphPlan<D> compile(const Graph& graph, Workspace& ws, const D& device = {}) {
  return {graph, ws, device};
}

}  // namespace TENON_NAMESPACE

#include <tenon/core/end_header.hpp>
