#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>

#include <tenon/plan/call_binder.hpp>
#include <tenon/plan/explain.hpp>
#include <tenon/plan/running_flag.hpp>

namespace tenon::detail {

/// What typed plans and those of Graphs have in common.
template <Device D, class Program>
class PlanBase {
 public:
  PlanBase(PlanBase&&) noexcept = default;
  PlanBase& operator=(PlanBase&&) noexcept = default;

  /// Gives each `state` that this plan writes its first value again, an optimiser's too. Random
  /// draws go on from where they are. With a scope such as "lstm", only "lstm" and
  /// "lstm.something".
  void reset(std::string_view scope = {}) { binder_.reset(scope); }

  /// Reads and writes the parameters and buffers of `other` from now on, and keeps its own state.
  /// Allocates nothing. Throws WorkspaceError, and changes nothing, if `other` lacks one.
  void use_weights(const Workspace& other) { binder_.use_weights(other); }

  /// The number of kernels that a call runs.
  std::size_t kernel_count() const { return std::size_t(binder_.schedule().steps.size()); }

  /// A table of the kernels: what fused into each, its FLOPs and bytes, and the arena's size. With
  /// an accelerator, also what runs where.
  std::string explain() const {
    const Schedule& schedule = binder_.schedule();
    std::string text = detail::explain(schedule, D::name, arena_bytes_of(schedule));
    if constexpr (runs_remotely) text += executor_.explain(schedule);
    return text;
  }

 protected:
  /// Variables are created last, so a plan that cannot be built leaves none behind.
  TENON_SETUP PlanBase(Schedule schedule, Workspace& ws, const D& device)
      : device_(device),
        binder_(std::move(schedule), WorkspaceAccess::resource(ws), runs_on_host<D, Program>),
        executor_(device, binder_.schedule(), WorkspaceAccess::resource(ws)) {
    binder_.attach(ws);
    if constexpr (requires { &Executor::attach; }) {
      executor_.attach(binder_.schedule(), binder_.variables());
    }
  }
  ~PlanBase() = default;

  static constexpr std::size_t arena_bytes_of(const auto& schedule) {
    return std::size_t(schedule.limits.arena_bytes + D::scratch_bytes(schedule));
  }

  void run(std::span<const Argument> inputs, std::span<const Argument* const> targets,
           std::span<const GivenSize> sizes, const std::same_as<StepHook> auto&... hook) {
    const RunningFlag::Hold hold(running_, /*exact=*/true);
    run_alone(inputs, targets, sizes, hook...);
  }

  /// For a caller that holds the running flag.
  TENON_NOINLINE void run_alone(std::span<const Argument> inputs,
                                std::span<const Argument* const> targets,
                                std::span<const GivenSize> sizes,
                                const std::same_as<StepHook> auto&... hook) {
    const RemoteCall call = binder_.accept(inputs, targets, sizes);
    if constexpr (runs_on_host<D, Program> && runs_remotely) {
      if (executor_.offloads(call)) return executor_.run(call, hook...);
    }
    if constexpr (runs_on_host<D, Program>) {
      const Frame frame = binder_.host_frame(inputs);
      const CallBinder::HostWrites writes(binder_);
      executor_.run(frame, hook...);
      binder_.deliver();
    } else {
      executor_.run(call, hook...);
    }
  }

  const CallBinder& binder() const { return binder_; }

  using Executor = typename D::template Executor<Program>;
  static constexpr bool runs_remotely =
      requires(Executor& executor, RemoteCall call) { executor.run(call); };

  Executor& executor() { return executor_; }
  RunningFlag& running() { return running_; }

 private:
  friend struct PlanAccess;

  D device_;
  CallBinder binder_;
  Executor executor_;
  RunningFlag running_;
};

/// What workloads and Workspaces may do with any plan and users may not.
struct PlanAccess {
  template <class D, class Program>
  static const D& device(const PlanBase<D, Program>& plan) {
    return plan.device_;
  }

  template <class D, class Program>
  static const CallBinder& binder(const PlanBase<D, Program>& plan) {
    plan.binder_.require_unmoved();
    return plan.binder_;
  }

  template <class D, class Program>
  static std::size_t arena_bytes(const PlanBase<D, Program>& plan) {
    return plan.arena_bytes_of(binder(plan).schedule());
  }

  /// `inputs` are in the order of their buffers.
  template <class D, class Program>
  static void run(PlanBase<D, Program>& plan, std::span<const Argument> inputs,
                  std::span<const GivenSize> sizes, const auto&... hook) {
    plan.run(inputs, {}, sizes, hook...);
  }
};

}  // namespace tenon::detail
