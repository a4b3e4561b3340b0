#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <tenon/core/argument.hpp>
#include <tenon/core/view.hpp>
#include <tenon/plan/call.hpp>
#include <tenon/workspace/workspace_access.hpp>

namespace tenon::detail {

/// The n that the inputs agree on: the bound, if none of them has a say.
Index checked_size(const Schedule& schedule, std::span<const Argument> arguments,
                   const auto& buffer_of) {
  const ScheduleLimits& limits = schedule.limits;
  Index n = limits.bound;
  int source = none;
  for (std::size_t i = 0; i < arguments.size() && source == none && limits.bound > 0; ++i) {
    const Index implied = implied_size(arguments[i], schedule.type(buffer_of(i)).shape);
    if (implied == none) continue;
    n = implied;
    source = buffer_of(i);
    if (n > limits.bound) {
      reject_argument(arguments[i], schedule.type(source), n,
                      concatenate("input '", schedule.name(source), "'"));
    }
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const int id = buffer_of(i);
    const TensorInfo& type = schedule.type(id);
    const auto subject = [&] { return concatenate("input '", schedule.name(id), "'"); };
    if (source == none && needs_shape(arguments[i], type.shape)) {
      reject_shapeless(arguments[i], type, subject());
    }
    if (!suits(arguments[i], type, n)) {
      reject_argument(arguments[i], type, n, subject(),
                      source == none || source == id ? "" : schedule.name(source));
    }
  }
  if (n < limits.least_size) {
    fail<DataError>(concatenate("input '", schedule.name(source), "' has too few rows: n is ", n,
                                ", and this plan needs at least ", limits.least_size));
  }
  return n;
}

/// The part of a plan that is the same on every device, typed or not: it checks a call's arguments
/// and holds its results. For a plan that `runs_on_host` it owns the whole arena, and gives every
/// buffer an address that aliases nothing written.
class CallBinder {
 public:
  TENON_NOINLINE CallBinder(Schedule schedule, std::pmr::memory_resource& resource,
                            bool runs_on_host)
      : schedule_(std::move(schedule)), addresses_(std::size_t(schedule_.buffers.size())) {
    Index largest_written = 0;
    for (int id = 0; id < schedule_.buffers.size(); ++id) {
      const Buffer& buffer = schedule_.buffers[id];
      if (buffer.storage == Storage::variable) {
        (buffer.written ? written_ids_ : unwritten_ids_).push_back(id);
      }
      if (runs_on_host && (buffer.storage == Storage::output || buffer.written)) {
        largest_written = std::max(largest_written, schedule_.type(id).largest_bytes());
      }
    }
    Index bytes = runs_on_host ? schedule_.limits.arena_bytes : 0;
    const auto reserve = [&bytes](Index room) {
      return std::exchange(bytes, bytes + round_up(room, memory_alignment));
    };
    for (int id = 0; id < schedule_.buffers.size(); ++id) {
      if (schedule_.buffers[id].storage != Storage::input) continue;
      const Index room = std::min(schedule_.type(id).largest_bytes(), largest_written);
      inputs_.push_back({id, reserve(room), room, {schedule_.type(id), 0}, {}});
    }
    for (const int id : schedule_.outputs) {
      outputs_.push_back({id, nullptr, 0, false});
      const TensorInfo& type = schedule_.type(id);
      results_.push_back(
          {runs_on_host ? schedule_.buffers[id].offset : reserve(type.largest_bytes()), {type, 0}});
    }
    arena_ = allocate_for([this] { return describe_arena(); }, bytes, resource);
    for (int id = 0; runs_on_host && id < schedule_.buffers.size(); ++id) {
      if (schedule_.buffers[id].in_arena()) {
        address(id) = arena_.data() + schedule_.buffers[id].offset;
      }
      if (schedule_.buffers[id].storage == Storage::literal)
        write_literal(schedule_, id, address(id));
    }
  }

  /// Takes the schedule's variables from `ws`, creating those absent.
  void attach(Workspace& ws) { variables_ = WorkspaceAccess::declare(ws, schedule_); }

  const Schedule& schedule() const { return schedule_; }
  std::span<const std::shared_ptr<Variable>> variables() const { return variables_; }
  std::byte* arena() const { return arena_.data(); }
  std::size_t input_count() const { return inputs_.size(); }
  std::string_view input_name(std::size_t i) const { return schedule_.name(inputs_[i].buffer); }
  const TensorInfo& input_type(std::size_t i) const { return schedule_.type(inputs_[i].buffer); }
  std::pmr::memory_resource& resource() const { return arena_.resource(); }

  /// These two are of the latest call.
  Index size() const { return n_; }
  const Delivery& delivery(std::size_t i) const { return outputs_[i]; }

  void require_unmoved() const {
    if (arena_.data() == nullptr) fail<Error>("a plan was called after being moved from");
  }

  /// Checks a call, changing no variable. `inputs` are in the order of their buffers, and `targets`
  /// has, for each output, the caller's memory or null.
  RemoteCall accept(std::span<const Argument> inputs, std::span<const Argument* const> targets) {
    require_unmoved();
    bool as_before = is_settled_;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      as_before = as_before && inputs_[i].fit.takes(inputs[i]);
    }
    if (!as_before) [[unlikely]]
      settle_size(inputs);
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      accept_output(i, targets.empty() ? nullptr : targets[i]);
    }
    return {schedule_, n_, inputs, outputs_, variables_};
  }

  /// Publishes the variables that a call on the host writes, when that call ends in any way.
  class HostWrites {
   public:
    explicit HostWrites(const CallBinder& memory) : memory_(memory) {}
    HostWrites(const HostWrites&) = delete;
    HostWrites& operator=(const HostWrites&) = delete;
    ~HostWrites() {
      for (const int id : memory_.written_ids_) memory_.variable(id).publish();
    }

   private:
    const CallBinder& memory_;
  };

  /// Readies the accepted call to run on the host.
  Frame host_frame(std::span<const Argument> inputs) {
    for (const int id : written_ids_) address(id) = variable(id).modify();
    for (const int id : unwritten_ids_) address(id) = const_cast<void*>(variable(id).read());
    for (std::size_t i = 0; i < inputs.size(); ++i) bind_input(inputs_[i], inputs[i]);
    for (std::size_t i = 0; i < outputs_.size(); ++i) bind_output(i);
    return {schedule_, addresses_.data(), n_, variables_.data()};
  }

  /// Ends a call on the host, by copying out the results that could not be written to their targets
  /// directly.
  void deliver() const {
    for (const Delivery& output : outputs_) {
      const void* result = addresses_[std::size_t(output.buffer)];
      if (output.target != result) Region{result, output.bytes}.copy_to(output.target);
    }
  }

  /// Empty if the result went to device memory.
  template <class T, std::size_t Rank>
  TensorView<T, Rank> output(std::size_t i) const {
    const Delivery& output = outputs_[i];
    if (output.is_on_device) return {};
    return {static_cast<const T*>(output.target), schedule_.type(output.buffer).shape, n_};
  }

  void reset(std::string_view scope) const {
    bool found = scope.empty();
    for (const int id : written_ids_) {
      const Buffer& buffer = schedule_.buffers[id];
      if (buffer.role != Role::state || !is_within(schedule_.name(id), scope)) continue;
      if (buffer.initializer.fill == Fill::draw_count && scope.empty()) continue;
      variable(id).initialize();
      found = true;
    }
    if (!found) fail<WorkspaceError>(concatenate("the plan writes no state within '", scope, "'"));
  }

  void use_weights(const Workspace& other) {
    const auto find = [&](int id) {
      WorkspaceAccess::get(other, schedule_.name(id));
      return WorkspaceAccess::find(other, schedule_, id);
    };
    for (const bool checked : {false, true}) {
      for (int id = 0; id < schedule_.buffers.size(); ++id) {
        const Buffer& buffer = schedule_.buffers[id];
        if (buffer.storage != Storage::variable || buffer.role == Role::state) continue;
        auto found = find(id);
        if (!checked) continue;
        found->is_shared = true;
        variables_[std::size_t(id)] = std::move(found);
      }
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
    Fit fit;
  };

  void*& address(int buffer) { return addresses_[std::size_t(buffer)]; }
  void* own_result(std::size_t i) const { return arena_.data() + results_[i].offset; }
  Variable& variable(int buffer) const { return *variables_[std::size_t(buffer)]; }

  /// For an error: the largest tensor that is given room.
  TENON_NOINLINE Text describe_arena() const {
    int largest = none;
    for (int id = 0; id < schedule_.buffers.size(); ++id) {
      if (!schedule_.buffers[id].in_arena()) continue;
      const Index bytes = schedule_.type(id).largest_bytes();
      if (largest == none || bytes > schedule_.type(largest).largest_bytes()) largest = id;
    }
    Text role("an intermediate value");
    for (int i = 0; i < schedule_.outputs.size(); ++i) {
      if (schedule_.outputs[i] == largest) role = concatenate("output ", i);
    }
    const TensorInfo& type = schedule_.type(largest);
    Text text = concatenate("the plan's arena, whose largest tensor is ", role, ", ", type, " of ",
                            type.largest_bytes(), " bytes");
    for (const Input& input : inputs_) {
      if (schedule_.type(input.buffer).shape != type.shape) continue;
      return text << ", shaped like input '" << schedule_.name(input.buffer) << "'";
    }
    return text;
  }

  /// Finds n, and what each argument must be like for a later call to have the same. That does not
  /// do for an empty input, which fits several, or for one that may need a shape.
  TENON_NOINLINE void settle_size(std::span<const Argument> inputs) {
    n_ = checked_size(schedule_, inputs, [this](std::size_t i) { return inputs_[i].buffer; });
    is_settled_ = true;
    for (Input& input : inputs_) {
      input.fit = {schedule_.type(input.buffer), n_};
      input.given.bytes = input.fit.bytes();
      const Index degree = schedule_.type(input.buffer).shape.volume().degree;
      is_settled_ = is_settled_ && input.given.bytes > 0 && degree <= 1;
    }
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      results_[i].fit = {schedule_.type(outputs_[i].buffer), n_};
      outputs_[i].bytes = results_[i].fit.bytes();
    }
  }

  bool overlaps_arena(const Region& region) const {
    return region.overlaps({arena_.data(), schedule_.limits.arena_bytes});
  }

  bool overlaps_any(const std::vector<int>& variables, const Region& region) const {
    bool any = false;
    for (const int id : variables) any |= region.overlaps(variable(id).region());
    return any;
  }

  void bind_input(Input& input, const Argument& argument) {
    input.given.data = argument.data;
    address(input.buffer) = const_cast<void*>(argument.data);
    if (argument.is_on_device || overlaps_arena(input.given) ||
        overlaps_any(written_ids_, input.given)) [[unlikely]] {
      stage(input, argument.is_on_device);
    }
  }

  TENON_NOINLINE void stage(const Input& input, bool is_on_device) {
    const std::string_view name = schedule_.name(input.buffer);
    if (is_on_device) reject_device_memory(concatenate("input '", name, "'"));
    if (input.given.bytes > input.staging_bytes) {
      fail<DataError>(
          concatenate("input '", name, "' partly overlaps a variable that the call writes"));
    }
    address(input.buffer) = arena_.data() + input.staging_offset;
    input.given.copy_to(address(input.buffer));
  }

  void accept_output(std::size_t index, const Argument* target) {
    Delivery& output = outputs_[index];
    if (target != nullptr && (index > 0 || !results_[index].fit.takes(*target))) {
      check_target(index, *target);
    }
    output.target = target == nullptr ? own_result(index) : const_cast<void*>(target->data);
    output.is_on_device = target != nullptr && target->is_on_device;
  }

  TENON_NOINLINE void check_target(std::size_t index, const Argument& target) const {
    const TensorInfo& type = schedule_.type(outputs_[index].buffer);
    if (!results_[index].fit.takes(target) &&
        !(target.rank == flat && suits(target, type, schedule_.limits.bound))) {
      reject_argument(target, type, n_, concatenate("output ", index));
    }
    const Region region{target.data, outputs_[index].bytes};
    for (std::size_t other = 0; other < index; ++other) {
      if (outputs_[other].target != own_result(other) &&
          region.overlaps({outputs_[other].target, outputs_[other].bytes})) {
        fail<DataError>(
            concatenate("outputs ", other, " and ", index, " are given overlapping memory"));
      }
    }
  }

  /// Kernels write to the caller's memory only if the call cannot throw, and reads none of it.
  void bind_output(std::size_t index) {
    const Delivery& output = outputs_[index];
    address(output.buffer) = own_result(index);
    if (output.target == own_result(index)) return;
    if (output.is_on_device) reject_device_memory(concatenate("output ", index));
    const Region region{output.target, output.bytes};
    bool is_direct = !schedule_.limits.has_checks && !overlaps_arena(region) &&
                     !overlaps_any(written_ids_, region) && !overlaps_any(unwritten_ids_, region);
    for (const Input& input : inputs_) is_direct = is_direct && !region.overlaps(input.given);
    if (is_direct) address(output.buffer) = output.target;
  }

  Schedule schedule_;
  std::vector<void*> addresses_;
  std::vector<std::shared_ptr<Variable>> variables_;  // by buffer
  std::vector<int> written_ids_;                      // of variables
  std::vector<int> unwritten_ids_;
  std::vector<Input> inputs_;
  std::vector<Delivery> outputs_;
  std::vector<Result> results_;
  Allocation arena_;
  Index n_ = 0;
  bool is_settled_ = false;
};

}  // namespace tenon::detail
