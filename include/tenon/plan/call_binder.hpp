#pragma once

#include <memory>

#include <tenon/core/argument.hpp>
#include <tenon/core/view.hpp>
#include <tenon/plan/call.hpp>
#include <tenon/plan/handover.hpp>
#include <tenon/plan/size_solver.hpp>
#include <tenon/workspace/workspace_access.hpp>

namespace TENON_NAMESPACE::detail {

/// The part of a plan that is the same on every device, typed or not: it checks a call's arguments
/// and holds its results. For a plan that `runs_on_host` it owns the whole arena, and gives every
/// buffer an address that aliases nothing written.
class CallBinder {
 public:
  TENON_LIGHT CallBinder(Schedule schedule, pmr::memory_resource& resource, bool runs_on_host);
  CallBinder(CallBinder&&) noexcept = default;
  CallBinder& operator=(CallBinder&&) noexcept = default;
  TENON_LIGHT ~CallBinder();

  /// Takes the schedule's variables from `ws`, creating those absent.
  void attach(Workspace& ws);

  const Schedule& schedule() const { return schedule_; }
  ListView<std::shared_ptr<Variable>> variables() const { return variables_; }
  std::byte* arena() const { return arena_.data(); }
  int input_count() const { return inputs_.size(); }
  std::string_view input_name(int i) const { return schedule_.name(inputs_[i].buffer); }
  TensorInfo input_type(int i) const { return schedule_.declared_type(inputs_[i].buffer); }
  pmr::memory_resource& resource() const { return arena_.resource(); }

  /// Whether a call has found that none of its variables lacks a value.
  bool has_values() const { return has_values_; }

  /// These two are of the latest call.
  const Dims& output_dims(int i) const { return results_[i].fit.dims(); }
  const Delivery& delivery(int i) const { return outputs_[i]; }

  void require_unmoved() const {
    if (arena_.data() == nullptr) fail<Error>("a plan was called after being moved from");
  }

  /// Checks a call, changing no variable. `inputs` are in the order of their buffers, and `targets`
  /// has, for each output, the caller's memory or null.
  RemoteCall accept(ListView<Argument> inputs, ListView<const Argument*> targets,
                    ListView<GivenSize> sizes);

  /// Publishes the variables that a call on the host writes, when that call ends in any way.
  class HostWrites {
   public:
    explicit HostWrites(const CallBinder& binder) : binder_(binder) {}
    HostWrites(const HostWrites&) = delete;
    HostWrites& operator=(const HostWrites&) = delete;
    ~HostWrites() {
      for (const int id : binder_.written_ids_) binder_.variable(id).publish();
    }

   private:
    const CallBinder& binder_;
  };

  /// Readies the accepted call to run on the host.
  Frame host_frame(ListView<Argument> inputs);

  /// Ends a call on the host, by copying out the results that could not be written to their targets
  /// directly.
  void deliver() const {
    for (const Delivery& output : outputs_) {
      const void* result = addresses_[output.buffer];
      if (output.target != result) Region{result, output.bytes}.copy_to(output.target);
    }
  }

  /// Empty if the result went to device memory.
  template <class T, std::size_t Rank>
  TensorView<T, Rank> output(int i) const {
    const Delivery& output = outputs_[i];
    if (output.is_on_device) return {};
    return {static_cast<const T*>(output.target), output_dims(i)};
  }

  void reset(std::string_view scope) const;

  void use_weights(const Workspace& other);

  /// Reads nothing that a call changes, so it may run beside one.
  PreparedWeights prepare_weights(const Workspace& other) const;
  void swap_weights(PreparedWeights& weights);

  /// Calls `visit` with each state that the plan writes.
  void for_each_state(const auto& visit) const {
    for (const int id : written_ids_) {
      if (schedule_.buffers[id].role == Role::state) visit(variable(id));
    }
  }

 private:
  struct Input {
    int buffer;
    // Past the arena, room for a copy, should the input be an earlier result or a variable that
    // the call writes. It is never larger than those are.
    Index staging_offset;
    Index staging_bytes;
    Fit fit;
    Region given;
  };

  struct Result {
    Index offset;  // in the arena
    Index volume_at_bounds;
    Fit fit;
  };

  /// A stream's phase, as the latest call found it in its state.
  struct Phase {
    int buffer;
    Index value;
  };

  void*& address(int buffer) { return addresses_[buffer]; }
  void* own_result(int i) const { return arena_.data() + results_[i].offset; }
  Variable& variable(int buffer) const { return *variables_[buffer]; }

  /// For an error: the largest tensor that is given room.
  Text describe_arena() const;

  /// Finds the sizes, and what each argument must be like for a later call to have the same. That
  /// does not do for an empty input, which fits several, or for sizes that were given.
  void settle_sizes(ListView<Argument> inputs, ListView<GivenSize> sizes);

  /// An imported model's weights have no initialiser, and must not pass for zeros.
  TENON_SETUP static void require_values(const Variables& variables) {
    for (const auto& variable : variables) {
      if (variable == nullptr || !variable->lacks_value()) continue;
      fail<WorkspaceError>(concatenate("the weight '", variable->name,
                                       "' has no value: load or set it before the first call"));
    }
  }

  bool overlaps_arena(const Region& region) const {
    return region.overlaps({arena_.data(), schedule_.limits.arena_bytes});
  }

  bool overlaps_any(const Vector<int>& variables, const Region& region) const {
    bool any = false;
    for (const int id : variables) any |= region.overlaps(variable(id).region());
    return any;
  }

  /// Gives each input and output its address, for a call whose memory is not that of the last.
  void bind_all(ListView<Argument> inputs);

  /// Returns whether kernels read it where it is.
  TENON_SETUP bool bind_input(Input& input, const Argument& argument) {
    input.given.data = argument.data;
    address(input.buffer) = const_cast<void*>(argument.data);
    // An empty container may have no address, and kernels add offsets to theirs.
    if (argument.data == nullptr || argument.is_on_device || overlaps_arena(input.given) ||
        overlaps_any(written_ids_, input.given)) [[unlikely]] {
      stage(input, argument.is_on_device);
      return false;
    }
    return true;
  }

  /// The size that a variable would give, if it were a stream's phase.
  std::string_view phase_size(int id) const {
    const std::string_view name = schedule_.name(id);
    return name.substr(0, name.find('.'));
  }

  TENON_SETUP bool is_phase(int id) const {
    const std::string_view size = phase_size(id);
    return size.starts_with(phase_prefix) && slot_of_size(schedule_.size_rules, size) != none &&
           schedule_.type(id).largest_bytes() == sizeof(Index);
  }

  /// Typed streams that differ only in a plain scalar share the size that is their phase. Returns
  /// the first phase to give that size, and throws if this one is out of step with it.
  TENON_SETUP const Phase* checked_leader(const Phase& phase) const {
    const Phase* first = phases_.begin();
    while (phase_size(first->buffer) != phase_size(phase.buffer)) ++first;
    if (first->value != phase.value) {
      fail<DataError>(concatenate("the states '", schedule_.name(first->buffer), "' and '",
                                  schedule_.name(phase.buffer),
                                  "' are of streams that are out of step; call them in plans of "
                                  "their own, or reset this one"));
    }
    return first;
  }

  bool is_weight(int id) const {
    return schedule_.buffers[id].storage == Storage::variable &&
           schedule_.buffers[id].role != Role::state;
  }

  /// The variable of `other` for such a buffer. Throws WorkspaceError if there is none like it.
  std::shared_ptr<Variable> weight_in(const Workspace& other, int id) const {
    const Hash constants = WorkspaceAccess::get(other, schedule_.name(id)).constants;
    if (constants != 0 && constants_[id] != 0 && constants != constants_[id]) {
      fail<WorkspaceError>(
          concatenate("'", schedule_.name(id),
                      "' was imported with other constants than the plan's, such as a learned "
                      "scalar. Those are part of the graph, so compile that model's own"));
    }
    return WorkspaceAccess::find(other, schedule_, id);
  }

  void stage(const Input& input, bool is_on_device);

  void accept_output(int index, const Argument* target) {
    Delivery& output = outputs_[index];
    if (target != nullptr && (index > 0 || !results_[index].fit.takes(*target))) {
      check_target(index, *target);
    }
    output.target = target == nullptr ? own_result(index) : const_cast<void*>(target->data);
    output.is_on_device = target != nullptr && target->is_on_device;
  }

  void check_target(int index, const Argument& target) const;

  /// Kernels write to the caller's memory only if the call cannot throw, and reads none of it.
  /// Returns whether they write to the target.
  TENON_SETUP bool bind_output(int index) {
    const Delivery& output = outputs_[index];
    address(output.buffer) = own_result(index);
    if (output.target == own_result(index)) return true;
    if (output.is_on_device) reject_device_memory(concatenate("output ", index));
    const Region region{output.target, output.bytes};
    bool is_direct = output.target != nullptr && !schedule_.limits.has_checks &&
                     !overlaps_arena(region) && !overlaps_any(written_ids_, region) &&
                     !overlaps_any(unwritten_ids_, region);
    for (const Input& input : inputs_) is_direct = is_direct && !region.overlaps(input.given);
    if (is_direct) address(output.buffer) = output.target;
    return is_direct;
  }

  Schedule schedule_;
  Vector<void*> addresses_;
  Variables variables_;      // by buffer
  Variables states_;         // likewise, but only those that no other weights can replace
  Vector<Hash> constants_;   // likewise, Variable::constants of the first weights
  std::uint64_t number_;     // that no other plan has
  Vector<int> written_ids_;  // of variables
  Vector<int> unwritten_ids_;
  Vector<Phase> phases_;
  Vector<Input> inputs_;
  Vector<Delivery> outputs_;
  Vector<Result> results_;
  Allocation arena_;
  SizeSolver solver_;
  Index epoch_ = 0;
  bool is_settled_ = false;
  bool has_values_ = false;
  // The latest call on the host used all memory where it was, so the next need not look for
  // overlaps if it has the same addresses and sizes.
  bool is_apart_ = false;
};

}  // namespace TENON_NAMESPACE::detail
