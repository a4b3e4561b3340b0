#pragma once

// Typed tensor programs on the CPU: expressions, ops, layers, optimisers, Workspace and Plan.

#include <tenon/core/begin_header.hpp>

#include <tenon/cpu/device.hpp>
#include <tenon/expr/apply_op.hpp>
#include <tenon/expr/custom.hpp>
#include <tenon/expr/leaves.hpp>
#include <tenon/expr/parameters.hpp>
#include <tenon/expr/scan_while.hpp>
#include <tenon/expr/streaming.hpp>
#include <tenon/nn/all.hpp>
#include <tenon/ops/registry.hpp>
#include <tenon/optim/all.hpp>
#include <tenon/plan/plan.hpp>
#include <tenon/plan/xtensor.hpp>
#include <tenon/workspace/workspace.hpp>

#ifdef TENON_COMPILED
#include <tenon/cpu/compiled.hpp>
#else
#include <tenon/cpu/threads_impl.hpp>
#include <tenon/plan/call_binder_impl.hpp>
#include <tenon/plan/explain_impl.hpp>
#include <tenon/workspace/workspace_impl.hpp>
#endif

namespace TENON_NAMESPACE {

/// A plan that computes `Outputs`. Creates, in `ws`, the variables that are not there yet.
template <auto... Outputs, Device D = Cpu>
auto compile(Workspace& ws, const D& device = {}) {
  return Plan<D, Outputs...>(ws, device);
}

/// Compiles `Outputs`, runs them once, and returns an xtensor or a tuple of xtensors.
template <auto... Outputs, class... Bindings, Device D = Cpu>
auto evaluate(Workspace& ws, const Bindings&... bindings) {
  Plan<D, Outputs...> plan(ws);
  return detail::owning(plan(bindings...));
}

/// Compiles `Outputs` and runs them once in a new Workspace, so variables have their first values.
template <auto... Outputs, class... Bindings, Device D = Cpu>
  requires(!std::same_as<Bindings, Workspace> && ...)
auto evaluate(const Bindings&... bindings) {
  Workspace ws;
  Plan<D, Outputs...> plan(ws);  // not through the other overload, which would lengthen errors
  return detail::owning(plan(bindings...));
}

}  // namespace TENON_NAMESPACE

#include <tenon/core/end_header.hpp>
