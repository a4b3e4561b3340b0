#pragma once

#include <algorithm>
#include <atomic>
#include <utility>

#include <tenon/plan/call_binder.hpp>
#include <tenon/plan/size_solver_impl.hpp>

namespace tenon::common_detail {
inline constinit std::atomic<std::uint64_t> plans_made = 0;
}  // namespace tenon::common_detail

namespace TENON_NAMESPACE::detail {

TENON_SETUP TENON_IMPL CallBinder::CallBinder(Schedule schedule, pmr::memory_resource& resource,
                                              bool runs_on_host)
    : schedule_(std::move(schedule)),
      addresses_(schedule_.buffers.size(), nullptr),
      solver_(schedule_) {
  number_ = ++common_detail::plans_made;
  Index largest_written = 0;
  for (int id = 0; id < schedule_.buffers.size(); ++id) {
    const Buffer& buffer = schedule_.buffers[id];
    if (buffer.storage == Storage::variable) {
      (buffer.written ? written_ids_ : unwritten_ids_).push(id);
      if (is_phase(id)) phases_.push({id, 0});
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
    inputs_.push({id, reserve(room), room, {}, {}});
  }
  for (const int id : schedule_.outputs) {
    outputs_.push({id, nullptr, 0, false});
    const Index room = schedule_.type(id).largest_bytes();
    results_.push({runs_on_host ? schedule_.buffers[id].offset : reserve(room),
                   schedule_.type(id).shape.volume_at(solver_.set_to_bounds()),
                   {}});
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

// NOLINTNEXTLINE(modernize-use-equals-default): g++ warns of the attribute on a defaulted one
TENON_SETUP TENON_IMPL CallBinder::~CallBinder() {}

TENON_SETUP TENON_IMPL void CallBinder::attach(Workspace& ws) {
  variables_ = WorkspaceAccess::declare(ws, schedule_);
  states_ = Variables(variables_.size(), nullptr);
  for (int id = 0; id < states_.size(); ++id) {
    if (!is_weight(id)) states_[id] = variables_[id];
    constants_.push(is_weight(id) ? variables_[id]->constants : 0);
  }
}

TENON_NOINLINE TENON_IMPL RemoteCall CallBinder::accept(ListView<Argument> inputs,
                                                        ListView<const Argument*> targets,
                                                        ListView<GivenSize> sizes) {
  require_unmoved();
  bool as_before = is_settled_ && sizes.empty();
  for (int i = 0; i < inputs_.size(); ++i) {
    as_before = as_before && inputs_[i].fit.takes(inputs[i]);
  }
  for (Phase& phase : phases_) {
    const Index before = phase.value;
    variable(phase.buffer).read_into(&phase.value);
    as_before = as_before && phase.value == before;
  }
  if (!as_before) [[unlikely]]
    settle_sizes(inputs, sizes);
  for (int i = 0; i < outputs_.size(); ++i) {
    accept_output(i, targets.empty() ? nullptr : targets[i]);
  }
  return {schedule_, solver_.sizes(), inputs, outputs_, variables()};
}

TENON_NOINLINE TENON_IMPL Frame CallBinder::host_frame(ListView<Argument> inputs) {
  bool is_as_before = is_apart_;
  const auto place = [&](int id, const void* memory) {
    is_as_before &= std::exchange(address(id), const_cast<void*>(memory)) == memory;
  };
  for (const int id : written_ids_) {
    void* const memory = variable(id).modify();
    if (variable(id).is_sliding()) {
      address(id) = memory;  // no argument can overlap it
    } else {
      place(id, memory);
    }
  }
  for (const int id : unwritten_ids_) place(id, variable(id).read());
  for (int i = 0; i < inputs_.size(); ++i) {
    const Argument& input = inputs[i];
    is_as_before &= address(inputs_[i].buffer) == input.data && !input.is_on_device;
  }
  for (const Delivery& output : outputs_) {
    is_as_before &= address(output.buffer) == output.target && !output.is_on_device;
  }
  if (!is_as_before) bind_all(inputs);
  return {schedule_, addresses_.begin(), solver_.sizes(), variables_.begin(), epoch_};
}

TENON_SETUP TENON_IMPL void CallBinder::bind_all(ListView<Argument> inputs) {
  is_apart_ = false;  // until all are bound
  bool is_apart = true;
  for (int i = 0; i < inputs_.size(); ++i) is_apart &= bind_input(inputs_[i], inputs[i]);
  for (int i = 0; i < outputs_.size(); ++i) is_apart &= bind_output(i);
  is_apart_ = is_apart;
}

TENON_IMPL void CallBinder::reset(std::string_view scope) const {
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

TENON_IMPL void CallBinder::use_weights(const Workspace& other) {
  for (const bool checked : {false, true}) {
    for (int id = 0; id < schedule_.buffers.size(); ++id) {
      if (!is_weight(id)) continue;
      auto found = weight_in(other, id);
      if (!checked) continue;
      found->is_shared = true;
      variables_[id] = std::move(found);
    }
  }
  is_settled_ = has_values_ = false;
}

TENON_IMPL PreparedWeights CallBinder::prepare_weights(const Workspace& other) const {
  PreparedWeights weights;
  weights.variables_ = Variables(states_.size(), nullptr);
  for (int id = 0; id < states_.size(); ++id) {
    if (is_weight(id)) weights.variables_[id] = weight_in(other, id);
  }
  require_values(weights.variables_);
  for (int id = 0; id < states_.size(); ++id) {
    if (is_weight(id)) weights.variables_[id]->is_shared = true;
    if (!is_weight(id)) weights.variables_[id] = states_[id];
  }
  weights.plan_ = number_;
  weights.has_values_ = true;
  return weights;
}

TENON_IMPL void CallBinder::swap_weights(PreparedWeights& weights) {
  if (weights.plan_ != number_ || weights.variables_.size() != variables_.size()) {
    fail<DataError>("swap_weights: these weights were not prepared for this plan");
  }
  std::swap(variables_, weights.variables_);
  const bool had_values = std::exchange(has_values_, has_values_ && weights.has_values_);
  weights.has_values_ = had_values;
  is_settled_ = is_settled_ && has_values_;
}

TENON_SETUP TENON_IMPL Text CallBinder::describe_arena() const {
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
  const SizedType& type = schedule_.type(largest);
  Text text = concatenate("the plan's arena, whose largest tensor is ", role, ", ",
                          schedule_.declared_type(largest), " of ", type.largest_bytes(), " bytes");
  for (const Input& input : inputs_) {
    if (schedule_.type(input.buffer).shape != type.shape) continue;
    return text << ", shaped like input '" << schedule_.name(input.buffer) << "'";
  }
  return text;
}

TENON_SETUP TENON_IMPL void CallBinder::settle_sizes(ListView<Argument> inputs,
                                                     ListView<GivenSize> sizes) {
  if (!has_values_) require_values(variables_);
  has_values_ = true;
  is_settled_ = is_apart_ = false;
  ++epoch_;
  GivenSize given[2 * most_sizes + 1];  // of more than that, a repeat is among the first
  int count = 0;
  for (const Phase& phase : phases_) {
    if (checked_leader(phase) == &phase) given[count++] = {phase_size(phase.buffer), phase.value};
  }
  for (const GivenSize& size : sizes) {
    if (count < std::ssize(given)) given[count++] = size;
  }
  const Sizes n = solver_.solve(inputs, {given, count});
  is_settled_ = sizes.empty();
  for (Input& input : inputs_) {
    const SizedType& type = schedule_.type(input.buffer);
    input.fit = {type.element, type.shape.at(n)};
    input.given.bytes = input.fit.bytes();
    is_settled_ = is_settled_ && input.given.bytes > 0;
    if (needs_shape(type.shape)) input.fit.require_shape();
  }
  for (int i = 0; i < outputs_.size(); ++i) {
    const SizedType& type = schedule_.type(outputs_[i].buffer);
    results_[i].fit = {type.element, type.shape.at(n)};
    outputs_[i].bytes = results_[i].fit.bytes();
  }
}

TENON_SETUP TENON_IMPL void CallBinder::stage(const Input& input, bool is_on_device) {
  const std::string_view name = schedule_.name(input.buffer);
  if (is_on_device) reject_device_memory(concatenate("input '", name, "'"));
  if (input.given.bytes > input.staging_bytes) {
    fail<DataError>(
        concatenate("input '", name, "' partly overlaps a variable that the call writes"));
  }
  address(input.buffer) = arena_.data() + input.staging_offset;
  input.given.copy_to(address(input.buffer));
}

TENON_SETUP TENON_IMPL void CallBinder::check_target(int index, const Argument& target) const {
  const SizedType& type = schedule_.type(outputs_[index].buffer);
  const auto has_size = [&](Index size) { return Fit(type.element, {1, {size}}).takes(target); };
  // A length may be largest short of the bounds, as a stream's is in one of its phases.
  const Index largest = type.largest_bytes() / bytes_of(type.element);
  if (!results_[index].fit.takes(target) &&
      !(target.rank == flat && target.size >= results_[index].fit.dims().volume() &&
        (has_size(results_[index].volume_at_bounds) || has_size(largest)))) {
    solver_.reject(target, type, concatenate("output ", index));
  }
  const Region region{target.data, outputs_[index].bytes};
  for (int other = 0; other < index; ++other) {
    if (outputs_[other].target != own_result(other) &&
        region.overlaps({outputs_[other].target, outputs_[other].bytes})) {
      fail<DataError>(
          concatenate("outputs ", other, " and ", index, " are given overlapping memory"));
    }
  }
}

}  // namespace TENON_NAMESPACE::detail
