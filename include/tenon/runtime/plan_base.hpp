#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>

#include <tenon/runtime/device.hpp>
#include <tenon/runtime/explain.hpp>
#include <tenon/runtime/plan_memory.hpp>

namespace tenon::detail {

/// What typed plans and those of Graphs have in common.
template <Device D, class Program>
class PlanBase {
 public:
  PlanBase(PlanBase&&) noexcept = default;
  PlanBase& operator=(PlanBase&&) noexcept = default;

  /// Gives each `state` that this plan writes its first value again: an optimiser's and the counts
  /// of random draws too. With a scope such as "lstm", only "lstm" and "lstm.something".
  void reset(std::string_view scope = {}) { memory_.reset(scope); }

  /// Reads and writes the parameters and buffers of `other` from now on, and keeps its own state.
  /// Allocates nothing. Throws WorkspaceError, and changes nothing, if `other` lacks one.
  void use_weights(const Workspace& other) { memory_.use_weights(other); }

  /// The number of kernels that a call runs.
  std::size_t kernel_count() const { return std::size_t(memory_.schedule().steps.size()); }

  /// A table of the kernels: what fused into each, its FLOPs and bytes, and the arena's size.
  std::string explain() const {
    return detail::explain(memory_.schedule(), D::name, arena_bytes_of(memory_.schedule()));
  }

 protected:
  /// Variables are created last, so a plan that cannot be built leaves none behind.
  PlanBase(Schedule schedule, Workspace& ws, const D& device)
      : memory_(std::move(schedule), WorkspaceAccess::resource(ws)),
        executor_(device, memory_.schedule(), WorkspaceAccess::resource(ws)) {
    memory_.attach(ws);
  }
  ~PlanBase() = default;

  static constexpr std::size_t arena_bytes_of(const auto& schedule) {
    return std::size_t(schedule.limits.arena_bytes + D::scratch_bytes(schedule));
  }

  void run(std::span<const Argument> inputs, std::span<const Argument* const> targets) {
    executor_.run(memory_.bind(inputs, targets));
    memory_.deliver();
  }

  const PlanMemory& memory() const { return memory_; }

 private:
  PlanMemory memory_;
  typename D::template Executor<Program> executor_;
};

}  // namespace tenon::detail
