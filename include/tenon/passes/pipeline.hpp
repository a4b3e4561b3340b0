#pragma once

#include <cstdint>
#include <utility>

#include <tenon/passes/rewrite/convolve_directly.hpp>
#include <tenon/passes/rewrite/differentiate.hpp>
#include <tenon/passes/rewrite/flatten.hpp>
#include <tenon/passes/rewrite/mask_skipped_trips.hpp>
#include <tenon/passes/rewrite/pool_first.hpp>
#include <tenon/passes/rewrite/resolve.hpp>
#include <tenon/passes/rewrite/simplify.hpp>
#include <tenon/passes/rewrite/vectorize.hpp>
#include <tenon/passes/scalar/scalarize.hpp>
#include <tenon/passes/schedule/fuse.hpp>
#include <tenon/passes/schedule/itemize.hpp>
#include <tenon/passes/schedule/pair_convolutions.hpp>
#include <tenon/passes/schedule/place_updates.hpp>
#include <tenon/passes/schedule/plan_memory.hpp>
#include <tenon/passes/schedule/write_kernels.hpp>

// The compiler runs these for typed programs, and the program runs them for Graphs.
namespace TENON_NAMESPACE::detail {

/// What a graph may use. Only `cpu` has the CPU's own routines and kernels, and `small_memory` has
/// no matmul either. With `undecided`, it will be optimised again for its device.
enum class Target : std::uint8_t { any_device, cpu, small_memory, undecided };

/// From a graph as written to one of primitives alone. Stops at the first error.
constexpr ValueGraph optimize(ValueGraph graph, Target target = Target::any_device) {
  const bool is_for_cpu = graph.tables.is_for_cpu = target == Target::cpu;
  graph.tables.saves_memory = target == Target::small_memory;
  const auto run = [&graph](ValueGraph (*pass)(ValueGraph)) {
    if (!graph.rejected()) graph = pass(std::move(graph));
  };
  for (const auto pass : {flatten, resolve}) run(pass);
  const OwnPasses* own = nullptr;
  for (const Node& node : graph.nodes) {
    if (node.op->passes != nullptr) own = node.op->passes;
  }
  if (own != nullptr) run(own->after_resolve);
  for (const auto pass : {pool_first, differentiate, simplify}) run(pass);
  if (graph.rejected()) return graph;
  if (is_for_cpu) graph = scalarize(std::move(graph));
  graph = vectorize(std::move(graph));
  graph.tables.are_loops_final = target != Target::undecided;
  if (graph.tables.awaits_loops) run(simplify);
  graph = mask_skipped_trips(std::move(graph), is_for_cpu);
  if (is_for_cpu) graph = convolve_directly(std::move(graph));
  if (own != nullptr) run(own->last);
  return graph;
}

/// From an optimised graph to its kernels and memory plan.
constexpr ScheduleDraft make_schedule(ValueGraph graph) {
  WorkList work = itemize(std::move(graph));
  fuse(work);
  place_updates(work);
  write_kernels(work);
  pair_convolutions(work.schedule);
  plan_memory(work.schedule);
  return std::move(work.schedule);
}

}  // namespace TENON_NAMESPACE::detail
