#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <tenon/workspace/near_names.hpp>
#include <tenon/workspace/step_counts.hpp>
#include <tenon/workspace/tensor_table.hpp>

namespace TENON_NAMESPACE::detail {

TENON_SETUP TENON_IMPL void TensorTable::initialize(Variable& variable) const {
  if (const Variable* stored = find_held(variable.name, variable.type)) {
    variable.write(stored->read());
    variable.seed = stored->seed;
    return;
  }
  const auto state_named = [this](std::string_view name) -> const Variable* {
    const auto found = held.find(name);
    const Entry* entry = found != held.end() ? &found->second : find(name);
    return entry != nullptr && entry->variable->role == Role::state ? entry->variable.get()
                                                                    : nullptr;
  };
  const Text total = shared_step_count(variable.name, state_named);
  const Variable* count = total.empty() ? nullptr : state_named(total);
  if (count != nullptr && count->type == variable.type) {
    variable.write(count->read());
  } else {
    variable.initialize();
  }
}

TENON_SETUP TENON_IMPL void TensorTable::add(Entries& created) {
  for (const auto& entry : created) {
    for (Entries* old : {&entries, &held}) {
      if (const auto found = old->find(std::string_view(entry.first)); found != old->end())
        old->erase(found);
    }
  }
  entries.merge(created);
  notify();
}

TENON_SETUP TENON_IMPL void TensorTable::notify() {
  for (auto& [key, watcher] : watchers) {
    if (watcher && static_cast<Watcher&>(*watcher).notify(*this)) watcher = nullptr;
  }
}

TENON_IMPL void TensorTable::require_weights_from(const StrictFile& loaded) {
  for (StrictFile& known : strict_files) {
    if (known.file != loaded.file) continue;
    known = loaded;
    return;
  }
  strict_files.push(loaded);
}

TENON_IMPL void TensorTable::set_alias(std::string_view target, std::string_view alias) {
  if (target.empty() || alias.empty()) reject("cannot take an empty name");
  if (entries.contains(alias)) {
    reject(concatenate("has a tensor '", alias, "', which an alias would hide"));
  }
  for (std::string_view name = target; name != alias;) {
    const Text* next = aliases_.find(name);
    if (next == nullptr) {
      aliases_[alias] = Text(target);
      return;
    }
    name = *next;
  }
  reject(concatenate("cannot make '", alias, "' an alias of '", target, "': that is a cycle"));
}

TENON_IMPL void TensorTable::merge_from(const TensorTable& other) {
  const auto is_offered = [](const Entry& entry) {
    return !entry.is_merged && entry.variable->role != Role::state;
  };
  TensorTable merged = *this;
  for (const StrictFile& file : other.strict_files) merged.require_weights_from(file);
  if (other.check_against_files != nullptr) merged.check_against_files = other.check_against_files;
  for (const auto& [name, entry] : other.entries) {
    if (is_offered(entry) && admits(name, entry, other)) {
      merged.entries.emplace(name, Entry{entry.variable, true, entry.is_undeclared});
    }
  }
  for (const auto& [alias, target] : other.aliases_) {
    const Entry* entry = other.find(alias);
    if (entry != nullptr && is_offered(*entry) && admits(alias, *entry, other)) {
      merged.set_alias(entry->variable->name, alias);
    }
  }
  for (const auto& [name, entry] : merged.entries) {
    if (entry.is_merged) entry.variable->is_shared = true;
  }
  *this = std::move(merged);
  notify();
}

/// Whether `name` is free for a tensor of `other`. If not, what is here wins, unless it could be
/// trained or read in place of the weights that were meant to be shared.
TENON_IMPL bool TensorTable::admits(std::string_view name, const Entry& offered,
                                    const TensorTable& other) const {
  const Entry* own = find(name);
  const bool is_alias = aliases_.find(name) != nullptr;
  if (own == nullptr && !is_alias) return true;
  if (resolve(name) == offered.variable->name && name != offered.variable->name) return false;
  if (offered.is_transient() || (own != nullptr && own->variable == offered.variable)) return false;
  if (is_alias || own->variable->role == Role::parameter ||
      (own->is_undeclared && offered.variable->role == Role::parameter)) {
    fail<WorkspaceError>(concatenate("cannot merge workspace '", other.owner, "': workspace '",
                                     owner, "' has its own '", name, "'"));
  }
  return false;
}

TENON_SETUP TENON_IMPL void TensorTable::reject_missing(std::string_view name) const {
  Text fault = concatenate("has no variable '", resolve(name), "'");
  if (resolve(name) != name) fault << ", which '" << name << "' stands for";
  if (find(name) != nullptr) reject(fault << " of its own");
  if (held.contains(resolve(name))) {
    reject(fault << " yet; compile or declare it, and it takes its value from the checkpoint");
  }
  NearNames suggestions(resolve(name));
  for (const auto& entry : entries) suggestions.offer(entry.first);
  for (const auto& alias : aliases_) {
    if (find(alias.name) != nullptr) suggestions.offer(alias.name);
  }
  reject(fault << suggestions.advice("; compile or declare creates variables"));
}

}  // namespace TENON_NAMESPACE::detail
