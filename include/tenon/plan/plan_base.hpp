#pragma once

#include <cstddef>
#include <string>
#include <utility>

#include <tenon/plan/call_binder.hpp>
#include <tenon/plan/explain.hpp>
#include <tenon/plan/running_flag.hpp>

namespace TENON_NAMESPACE::detail {

/// Whether the device is one of several ranks, which make and call a plan together.
template <class D>
inline constexpr bool is_distributed = requires { typename D::Compilation; };

/// What such a device must keep alive from before a plan's schedule is made until the plan is.
template <class D>
auto announce_compilation([[maybe_unused]] const D& device) {
  if constexpr (is_distributed<D>) return typename D::Compilation(device.communicator);
}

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

  /// Checks the parameters and buffers of `other`, and packs them as this plan's kernels read them.
  /// Another thread may be calling the plan meanwhile. Throws WorkspaceError if `other` lacks one.
  PreparedWeights prepare_weights(const Workspace& other) const {
    PreparedWeights weights = binder_.prepare_weights(other);
    if constexpr (requires { &Executor::pack; }) {
      executor_.pack(binder_.schedule(), weights.variables_);
    }
    return weights;
  }

  /// Exchanges the plan's weights with `weights`, in constant time, and keeps its state. It neither
  /// allocates nor frees. Throws DataError if they were prepared for another plan.
  void swap_weights(PreparedWeights& weights) { binder_.swap_weights(weights); }

  /// A copy of each `state` that this plan writes.
  PlanState capture_state() const {
    PlanState state;
    state.layout_ = layout_of_states();
    std::size_t bytes = 0;
    binder_.for_each_state([&](const Variable& each) { bytes += std::size_t(each.bytes); });
    state.bytes_.resize(bytes);
    capture_state(state);
    return state;
  }

  /// The same into an earlier copy, without allocating. Throws DataError if that is of other
  /// states.
  void capture_state(PlanState& state) const {
    visit_states(state, [](Variable& each, std::byte* bytes) { each.read_into(bytes); });
  }

  /// Goes on from a copy, without allocating. Throws DataError if that is of other states.
  void restore_state(const PlanState& state) {
    visit_states(state, [](Variable& each, const std::byte* bytes) { each.write(bytes); });
  }

  /// The number of kernels that a call runs.
  std::size_t kernel_count() const { return std::size_t(binder_.schedule().steps.size()); }

  /// A table of the kernels: what fused into each, its FLOPs and bytes, and the arena's size. With
  /// an accelerator, also what runs where.
  std::string explain() const {
    const Schedule& schedule = binder_.schedule();
    std::string text = detail::explain(schedule, D::name, arena_bytes_of(schedule));
    if constexpr (runs_remotely || is_distributed<D>) text += executor_.explain(schedule);
    return text;
  }

 protected:
  /// Variables are created last, so a plan that cannot be built leaves none behind.
  TENON_SETUP PlanBase(Schedule schedule, Workspace& ws, const D& device)
      : device_(device),
        binder_(std::move(schedule), WorkspaceAccess::resource(ws), runs_on_host<D, Program>),
        executor_(device, binder_.schedule(), WorkspaceAccess::resource(ws)) {
    if (!is_distributed<D> && binder_.schedule().limits.has_collectives) {
      fail<DeviceError>("data_parallel, all_reduce and broadcast need a Distributed device");
    }
    binder_.attach(ws);
    if constexpr (requires { &Executor::attach; }) {
      executor_.attach(binder_.schedule(), binder_.variables());
    }
  }
  ~PlanBase() = default;

  static constexpr std::size_t arena_bytes_of(const auto& schedule) {
    return std::size_t(schedule.limits.arena_bytes + D::scratch_bytes(schedule));
  }

  void run(ListView<Argument> inputs, ListView<const Argument*> targets, ListView<GivenSize> sizes,
           const std::same_as<StepHook> auto&... hook) {
    const RunningFlag::Hold hold(running_, /*exact=*/true);
    if constexpr (is_distributed<D>) {
      executor_.together(binder_, [&] { run_alone(inputs, targets, sizes, hook...); });
    } else {
      run_alone(inputs, targets, sizes, hook...);
    }
  }

  /// For a caller that holds the running flag.
  TENON_NOINLINE void run_alone(ListView<Argument> inputs, ListView<const Argument*> targets,
                                ListView<GivenSize> sizes,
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

  Hash layout_of_states() const {
    Hash hash = 1;
    binder_.for_each_state(
        [&](const Variable& each) { hash = mix(hash, hash_of(each.name), each.type.hash()); });
    return hash;
  }

  void visit_states(auto& state, const auto& visit) const {
    Index total = 0;
    binder_.for_each_state([&](const Variable& each) { total += each.bytes; });
    if (state.layout_ != layout_of_states() || std::ssize(state.bytes_) != total) {
      fail<DataError>("the PlanState was not captured from a plan with these states");
    }
    auto* bytes = state.bytes_.data();
    binder_.for_each_state(
        [&](Variable& each) { visit(each, std::exchange(bytes, bytes + each.bytes)); });
  }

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
  static void run(PlanBase<D, Program>& plan, ListView<Argument> inputs, ListView<GivenSize> sizes,
                  const auto&... hook) {
    plan.run(inputs, {}, sizes, hook...);
  }
};

}  // namespace TENON_NAMESPACE::detail
