#pragma once

#include <cstddef>
#include <memory>
#include <memory_resource>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/ir/schedule.hpp>
#include <tenon/workspace/load_checks.hpp>
#include <tenon/workspace/workspace.hpp>

namespace tenon::detail {

/// What plans and files may do with a Workspace and users may not.
struct WorkspaceAccess {
  static std::pmr::memory_resource& resource(const Workspace& ws) { return *ws.resource_; }
  static auto& seed(auto& ws) { return ws.seed_; }
  static Variable& get(const Workspace& ws, std::string_view name) { return ws.get(name); }
  static auto& table(auto& ws) { return ws.table_; }

  /// Like Workspace::set with a number.
  static void set(Variable& variable, auto number) { Workspace::write(variable, number); }

  /// The tensors that belong to a model, and so in its files.
  static std::vector<std::string> saved_names(const Workspace& ws) {
    return ws.table_.names(true, false);
  }

  /// A variable of zeros, in the memory of `ws` but not yet among its entries.
  static std::shared_ptr<Variable> make(const Workspace& ws, std::string_view name, Role role,
                                        const TensorInfo& type, const Initializer& initializer) {
    return ws.make(name, role, type, initializer);
  }

  /// Adds all of `variables` or none. The first declaration of each settles its role and
  /// initialiser.
  static void add_undeclared(Workspace& ws,
                             const std::vector<std::shared_ptr<Variable>>& variables) {
    Entries created;
    for (const auto& variable : variables)
      created.emplace(variable->name, Entry{variable, false, true});
    ws.table_.add(created);
  }

  /// The variable of a schedule's buffer, or null. Throws if it is there with another role or type.
  TENON_NOINLINE static std::shared_ptr<Variable> find(const Workspace& ws,
                                                       const Schedule& schedule, int id) {
    require_no_written_twin(ws.table_, schedule, id);
    const Entry* entry = ws.table_.find(schedule.name(id));
    if (entry == nullptr) return nullptr;
    require_match(ws.table_, *entry, schedule, id);
    return entry->variable;
  }

  /// For each buffer of the schedule its variable, or null. Creates those absent, or none at all.
  TENON_NOINLINE static std::vector<std::shared_ptr<Variable>> declare(Workspace& ws,
                                                                       const Schedule& schedule) {
    TensorTable& table = ws.table_;
    require_loaded_weights(table, schedule);
    require_same_optimiser(table, schedule);
    std::vector<std::shared_ptr<Variable>> variables(std::size_t(schedule.buffers.size()));
    Entries created;
    // A variable's own name goes first, since its initialiser is the one that counts.
    for (const bool by_alias : {false, true}) {
      for (int id = 0; id < schedule.buffers.size(); ++id) {
        const Buffer& buffer = schedule.buffers[id];
        if (buffer.storage != Storage::variable) continue;
        const std::string_view name = table.resolve(schedule.name(id));
        if ((name != schedule.name(id)) != by_alias) continue;
        auto& variable = variables[std::size_t(id)] = find(ws, schedule, id);
        if (variable) {
          if (!by_alias) require_initializer(table, name, buffer.initializer);
        } else if (const auto twin = created.find(name); twin != created.end()) {
          require_match(table, twin->second, schedule, id);
          variable = twin->second.variable;
        } else {
          variable = ws.make(name, buffer.role, schedule.type(id), buffer.initializer);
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

 private:
  TENON_NOINLINE static void require_match(const TensorTable& table, const Entry& entry,
                                           const Schedule& schedule, int id) {
    const Variable& variable = *entry.variable;
    const Role role = schedule.buffers[id].role;
    table.require_type(variable, schedule.type(id));
    if (schedule.buffers[id].written && variable.has_formula()) {
      table.reject_write_of_follower(variable.name);
    }
    if (entry.can_serve_as(role)) return;
    table.reject(concatenate("holds '", variable.name, "' as a ", name_of(variable.role),
                             ", not as a ", name_of(role)));
  }

  /// Otherwise a variable's first value would depend on which plan was compiled first.
  static void require_initializer(const TensorTable& table, std::string_view name,
                                  const Initializer& wanted) {
    const Entry& entry = table.get(name);
    if (wanted.fill == Fill::unspecified || entry.is_undeclared ||
        wanted.hash() == entry.variable->initializer.hash()) {
      return;
    }
    table.reject(
        concatenate("made '", name,
                    "' with another initialiser; declare first the expression that gives it one"));
  }

  /// The passes take two names for two variables, so they would split the gradient between them
  /// and update one in place while the other is still to be read.
  static void require_no_written_twin(const TensorTable& table, const Schedule& schedule, int id) {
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
};

}  // namespace tenon::detail
