#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <set>
#include <string_view>

#include <tenon/ir/schedule.hpp>
#include <tenon/workspace/folded_weight.hpp>

// A load checks a file against the variables that are declared. These functions check the other
// order: a declaration against the files that were loaded before it.
namespace TENON_NAMESPACE::detail {

using NameSet = std::set<std::string_view, std::less<>>;

/// An optimiser called N is known by its state `N.lr`, and owns the state `N.*`. Gives the `N.lr`
/// in `states` whose optimiser owns `name`, or nothing.
inline std::string_view owning_rate(std::string_view name, const NameSet& states) {
  for (std::size_t length = name.size(); length > 0; --length) {
    if (name[length - 1] != '.') continue;
    const auto rate = states.find(concatenate(name.substr(0, length), "lr").view());
    if (rate != states.end()) return *rate;
  }
  return {};
}

/// The parts of an optimiser's state, which is called `N.field` or `N.field.<parameter>`.
struct StateName {
  std::string_view field;      // with the `N.`
  std::string_view parameter;  // or empty
  bool is_schedulers;          // and so of use to any optimiser, since one may yet be made

  /// `rate` is the `N.lr` of the optimiser.
  StateName(std::string_view name, std::string_view rate) {
    const std::size_t start = rate.size() - std::string_view("lr").size();
    field = name.substr(0, name.find('.', start));
    parameter = name.substr(std::min(field.size() + 1, name.size()));
    is_schedulers = field.substr(start) == "scheduler";
  }

  /// Whether an optimiser with the state `declared` has no such field.
  bool is_foreign(const NameSet& declared) const {
    if (is_schedulers || declared.contains(field)) return false;
    const Text prefix = concatenate(field, ".");
    const auto next = declared.lower_bound(prefix.view());
    return next == declared.end() || !next->starts_with(prefix.view());
  }

  /// Whether its parameter is not there, as when a load has renamed the parameter alone.
  bool is_orphan(const TensorTable& table) const {
    return !is_schedulers && !parameter.empty() && table.find(parameter) == nullptr;
  }
};

inline NameSet declared_state(const TensorTable& table) {
  NameSet names;
  for (const auto& [name, entry] : table.entries) {
    if (!entry.is_undeclared && entry.variable->role == Role::state) names.insert(name);
  }
  return names;
}

/// Throws if the schedule would create a parameter or buffer that a loaded file should have given.
inline void require_loaded_weights(const TensorTable& table, const Schedule& schedule) {
  if (table.strict_files.empty()) return;
  NameSet used;
  Text faults;
  for (int id = 0; id < schedule.buffers.size(); ++id) {
    if (schedule.buffers[id].storage != Storage::variable) continue;
    const std::string_view name = table.resolve(schedule.name(id));
    if (table.find(name) != nullptr || table.held.contains(name) ||
        FoldedWeight::awaits_declaration(table, schedule.name(id))) {
      used.insert(name);
    } else if (schedule.buffers[id].role != Role::state && used.insert(name).second) {
      faults << "\n  missing '" << name << "', " << schedule.declared_type(id);
    }
  }
  if (faults.empty()) return;
  Text files;
  for (const auto& [file, names] : table.strict_files) {
    files << (files.empty() ? "" : " and ") << file;
    for (const std::string_view name : names) {
      const Entry* entry = table.find(name);
      if (entry == nullptr) {
        faults << "\n  unused '" << name << "', which the load skipped";
      } else if (entry->is_undeclared && !used.contains(table.resolve(name))) {
        faults << "\n  unused '" << name << "', " << entry->variable->type;
      }
    }
  }
  table.reject(concatenate("was loaded from ", files,
                           ", which did not give it all of this model:", faults,
                           "\nIf the names differ, load into a new workspace with {.rename = ...}. "
                           "If the missing ones are to start from their initialisers, load with "
                           "{.allow_missing = true}"));
}

/// Throws if the schedule is a training step whose optimiser would resume from only a part of the
/// state that a checkpoint has for it, as plain Adam would from that of AMSGrad.
inline void require_same_optimiser(const TensorTable& table, const Schedule& schedule) {
  NameSet waiting;
  for (const Entries* entries : {&table.entries, &table.held}) {
    for (const auto& [name, entry] : *entries) {
      if (entry.is_undeclared && entry.is_strict_state) waiting.insert(name);
    }
  }
  if (waiting.empty()) return;
  NameSet own;
  bool trains = false;
  for (int id = 0; id < schedule.buffers.size(); ++id) {
    const Buffer& buffer = schedule.buffers[id];
    if (buffer.storage != Storage::variable) continue;
    if (buffer.role == Role::state) own.insert(table.resolve(schedule.name(id)));
    trains = trains || (buffer.role == Role::parameter && buffer.written);
  }
  if (!trains) return;
  NameSet declared = declared_state(table);
  declared.insert(own.begin(), own.end());
  NameSet known = declared;
  known.insert(waiting.begin(), waiting.end());
  Text faults;
  for (const std::string_view name : waiting) {
    const std::string_view rate = owning_rate(name, known);
    if (!own.contains(rate) || declared.contains(name)) continue;
    if (const StateName state(name, rate); state.is_foreign(declared) || state.is_orphan(table)) {
      faults << "\n  unexpected '" << name << "'";
    }
  }
  if (faults.empty()) return;
  table.reject(concatenate(
      "was loaded from a checkpoint whose optimiser had other options or parameters:", faults,
      "\nTo go on without that state, load with {.allow_unexpected = true}"));
}

inline void check_against_files(const TensorTable& table, const Schedule& schedule) {
  require_loaded_weights(table, schedule);
  require_same_optimiser(table, schedule);
}

}  // namespace TENON_NAMESPACE::detail
