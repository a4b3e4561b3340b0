#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <tenon/plan/plan_base.hpp>
#include <tenon/workspace/tensor_info.hpp>

namespace TENON_NAMESPACE::detail {

/// The tensors of a Workspace that one run of a schedule reads and writes. Making it checks them
/// all, and changes nothing.
class NamedCall {
 public:
  /// An output whose name is empty is not stored. Only a caller that `names_targets` itself may
  /// have one replace a variable.
  NamedCall(Workspace& ws, const Schedule& schedule, std::span<const std::string> inputs,
            std::span<const std::string> outputs, bool names_targets = false)
      : ws_(ws), names_targets_(names_targets) {
    for (const std::string& name : inputs) {
      const Variable& variable = WorkspaceAccess::get(ws, name);
      arguments_.push_back(
          dense_argument(variable.read(), variable.type.element, variable.type.shape.largest()));
    }
    SizeSolver solver(schedule);
    const Sizes n = solver.solve(arguments_);
    for (const std::string& name : outputs) {
      const SizedType& sized = schedule.type(schedule.outputs[int(results_.size())]);
      TensorInfo type{sized.element, {}};
      for (const Size& length : sized.shape) type.shape.push(length.at(n));
      results_.push_back(name.empty() ? nullptr : result(name, type));
    }
  }

  void run(auto& plan) && {
    PlanAccess::run(plan, arguments_, {});
    table().add(created_);
    for (std::size_t i = 0; i < results_.size(); ++i) {
      if (results_[i] == nullptr) continue;
      results_[i]->write(PlanAccess::binder(plan).delivery(int(i)).target);
    }
  }

 private:
  TensorTable& table() const { return WorkspaceAccess::table(ws_); }

  /// Another Workspace's results are hidden, not overwritten, so that threads can run one graph. An
  /// earlier result of another type gives way, unless it has since become a variable or has been
  /// given the caller's memory.
  static bool gives_way(const Entry& entry, const TensorInfo& type) {
    if (!entry.is_transient()) return false;
    return entry.is_merged ||
           (entry.is_result && entry.variable->type != type && !entry.variable->is_borrowed());
  }

  Variable* result(std::string_view alias, const TensorInfo& type) {
    const std::string_view name = table().resolve(alias);
    if (std::ranges::any_of(results_,
                            [name](auto* other) { return other && other->name == name; })) {
      table().reject(concatenate("cannot store two results in '", name, "'"));
    }
    const Entry* entry = table().find(name);
    if (entry == nullptr || gives_way(*entry, type)) {
      const Entry fresh{.variable = WorkspaceAccess::make(ws_, name, Role::input, type, {}),
                        .is_merged = false,
                        .is_undeclared = true,
                        .is_result = true};
      entry = &created_.emplace(name, fresh).first->second;
    }
    if (!names_targets_ && !entry->is_transient() && !entry->is_undeclared) {
      table().reject(concatenate("holds '", name, "' as a ", name_of(entry->variable->role),
                                 ", which a graph's result cannot replace"));
    }
    table().require_type(*entry->variable, type);
    return entry->variable.get();
  }

  Workspace& ws_;
  bool names_targets_;
  std::vector<Argument> arguments_;
  std::vector<Variable*> results_;
  Entries created_;
};

/// The plan of a schedule that was made at run time.
template <Device D>
class SchedulePlan : public PlanBase<D, RunTimeProgram> {
 public:
  SchedulePlan(Schedule schedule, Workspace& ws, const D& device)
      : SchedulePlan::PlanBase(std::move(schedule), ws, device) {}
};

inline std::vector<std::string> buffer_names(const Schedule& schedule, Storage storage) {
  std::vector<std::string> names;
  for (int id = 0; id < schedule.buffers.size(); ++id) {
    if (schedule.buffers[id].storage == storage) names.emplace_back(schedule.name(id));
  }
  return names;
}

}  // namespace TENON_NAMESPACE::detail
