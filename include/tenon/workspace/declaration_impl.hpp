#pragma once

#include <memory>
#include <string_view>

#include <tenon/workspace/workspace_access.hpp>

// Matches the variables of a schedule to those of a Workspace.
namespace TENON_NAMESPACE::detail {

TENON_SETUP inline void require_match(const TensorTable& table, const Entry& entry,
                                      const Schedule& schedule, int id) {
  const Variable& variable = *entry.variable;
  const Role role = schedule.buffers[id].role;
  table.require_type(variable, schedule.declared_type(id));
  if (schedule.buffers[id].written && variable.has_formula()) {
    table.reject_write_of_follower(variable.name);
  }
  if (entry.can_serve_as(role)) return;
  table.reject(concatenate("holds '", variable.name, "' as a ", name_of(variable.role),
                           ", not as a ", name_of(role)));
}

/// Otherwise a variable's first value would depend on which plan was compiled first.
TENON_SETUP inline void require_initializer(const TensorTable& table, std::string_view name,
                                            const Initializer& wanted) {
  const Entry& entry = *table.find(name);
  if (wanted.fill == Fill::unspecified || wanted.fill == Fill::required || entry.is_undeclared ||
      wanted.hash() == entry.variable->initializer.hash()) {
    return;
  }
  table.reject(
      concatenate("made '", name,
                  "' with another initialiser; declare first the expression that gives it one"));
}

/// The passes take two names for two variables, so they would split the gradient between them
/// and update one in place while the other is still to be read.
TENON_SETUP inline void require_no_written_twin(const TensorTable& table, const Schedule& schedule,
                                                int id) {
  const std::string_view name = table.resolve(schedule.name(id));
  if (name == schedule.name(id)) return;
  for (int twin = 0; twin < schedule.buffers.size(); ++twin) {
    if (twin == id || schedule.buffers[twin].storage != Storage::variable) continue;
    if ((schedule.buffers[id].written || schedule.buffers[twin].written) &&
        table.resolve(schedule.name(twin)) == name) {
      table.reject(concatenate("holds '", schedule.name(id), "' and '", schedule.name(twin),
                               "' as one variable, so a plan that writes it must use one name"));
    }
  }
}

TENON_SETUP TENON_IMPL std::shared_ptr<Variable> WorkspaceAccess::make(
    const Workspace& ws, std::string_view name, Role role, const TensorInfo& type,
    const Initializer& initializer) {
  // std::make_shared would be thirty more functions for every program to compile.
  // NOLINTNEXTLINE(modernize-make-shared)
  return std::shared_ptr<Variable>(
      new Variable(name, role, type, initializer, ws.seed_, *ws.resource_));
}

TENON_SETUP TENON_IMPL std::shared_ptr<Variable> WorkspaceAccess::find(const Workspace& ws,
                                                                       const Schedule& schedule,
                                                                       int id) {
  require_no_written_twin(ws.table_, schedule, id);
  const Entry* entry = ws.table_.find(schedule.name(id));
  if (entry == nullptr) return nullptr;
  require_match(ws.table_, *entry, schedule, id);
  return entry->variable;
}

TENON_SETUP TENON_IMPL Variables WorkspaceAccess::declare(Workspace& ws, const Schedule& schedule) {
  TensorTable& table = ws.table_;
  if (table.check_against_files != nullptr) table.check_against_files(table, schedule);
  Variables variables(schedule.buffers.size(), nullptr);
  Entries created;
  // A variable's own name goes first, since its initialiser is the one that counts.
  for (const bool by_alias : {false, true}) {
    for (int id = 0; id < schedule.buffers.size(); ++id) {
      const Buffer& buffer = schedule.buffers[id];
      if (buffer.storage != Storage::variable) continue;
      const std::string_view name = table.resolve(schedule.name(id));
      if ((name != schedule.name(id)) != by_alias) continue;
      auto& variable = variables[id] = find(ws, schedule, id);
      if (variable) {
        if (!by_alias) require_initializer(table, name, buffer.initializer);
      } else if (const auto twin = created.find(name); twin != created.end()) {
        require_match(table, twin->second, schedule, id);
        variable = twin->second.variable;
      } else {
        variable = make(ws, name, buffer.role, schedule.declared_type(id), buffer.initializer);
        table.initialize(*variable);
        created.emplace(name, Entry{variable, false});
      }
    }
  }
  table.add(created);
  for (int id = 0; id < schedule.buffers.size(); ++id) {
    const Buffer& buffer = schedule.buffers[id];
    if (buffer.storage != Storage::variable) continue;
    table.adopt(schedule.name(id), buffer.role, buffer.initializer);
  }
  return variables;
}

}  // namespace TENON_NAMESPACE::detail
