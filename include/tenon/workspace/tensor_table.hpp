#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/workspace/near_names.hpp>
#include <tenon/workspace/step_counts.hpp>
#include <tenon/workspace/variable.hpp>

namespace tenon::detail {

/// A tensor as one Workspace holds it.
struct Entry {
  std::shared_ptr<Variable> variable;
  bool is_merged;
  bool is_undeclared = false;    // not made by a plan, and waiting for a role and an initialiser
  bool is_result = false;        // made by a stored graph or an operator
  bool is_strict_state = false;  // from a checkpoint, and its optimiser may not leave it unused

  /// An input or a result of a stored graph or an operator, which is no part of a model.
  bool is_transient() const { return variable->role == Role::input; }

  bool can_serve_as(Role role) const {
    if (!is_undeclared) return variable->role == role;
    return role != Role::state || !variable->is_shared;
  }

  /// Only the owner changes the variable, since those who merged it may be on other threads.
  void adopt(Role role, const Initializer& initializer) {
    if (!is_undeclared || is_merged) return;
    variable->role = role;
    variable->initializer = initializer;
    is_undeclared = role == Role::input;
  }
};

using Entries = std::map<std::string, Entry, std::less<>>;

/// A number that is set from outside the plans, as a Scheduler sets a rate. It can be set before
/// its variable exists.
struct Hyperparameter {
  double first_value = 0;
  std::weak_ptr<Variable> variable;
};

/// What the names of a Workspace stand for. No name is both a tensor's and an alias.
class TensorTable {
 public:
  std::string owner;  // the Workspace's name
  Entries entries;

  /// A checkpoint's state that nothing has declared yet. Its variable will start from this value.
  Entries held;

  /// The loaded files that must supply every parameter and buffer that is declared from now on,
  /// each with the names that it offered.
  std::map<std::string, std::vector<std::string>> strict_files;

  /// By the name of the variable that each is waiting for.
  std::map<std::string, std::shared_ptr<Hyperparameter>> waiting_hyperparameters;

  /// The name at the end of any chain of aliases. There need not be a tensor of that name yet.
  TENON_NOINLINE std::string_view resolve(std::string_view name) const {
    for (auto at = aliases_.find(name); at != aliases_.end(); at = aliases_.find(name)) {
      name = at->second;
    }
    return name;
  }

  TENON_NOINLINE const Entry* find(std::string_view name, bool external = true) const {
    const auto found = entries.find(resolve(name));
    const bool is_there = found != entries.end() && (external || !found->second.is_merged);
    return is_there ? &found->second : nullptr;
  }

  const Entry& get(std::string_view name, bool external = true) const {
    const Entry* entry = find(name, external);
    if (entry == nullptr) reject_missing(name);
    return *entry;
  }

  void adopt(std::string_view name, Role role, const Initializer& initializer) {
    entries.find(resolve(name))->second.adopt(role, initializer);
  }

  /// The held state of this name, or null. Throws if it has another type.
  Variable* find_held(std::string_view name, const TensorInfo& type) const {
    const auto found = held.find(resolve(name));
    if (found == held.end()) return nullptr;
    require_type(*found->second.variable, type);
    return found->second.variable.get();
  }

  /// Gives a new variable the value of a checkpoint, or of a shared_step_count, or of a
  /// Hyperparameter, or else of its initialiser.
  TENON_NOINLINE void initialize(Variable& variable) const {
    if (const Variable* stored = find_held(variable.name, variable.type)) {
      variable.write(stored->read());
      variable.seed = stored->seed;
      return;
    }
    const auto has_state = [this](std::string_view name) { return state_named(name) != nullptr; };
    if (const Text total = shared_step_count(variable.name, has_state); !total.empty()) {
      const Variable& count = *state_named(total);
      if (count.type == variable.type) {
        variable.write(count.read());
        return;
      }
    }
    const Initializer own = variable.initializer;
    for (const auto& [name, waiting] : waiting_hyperparameters) {
      if (resolve(name) != variable.name) continue;
      variable.initializer = {Fill::constant, waiting->first_value, 0};
    }
    variable.initialize();
    variable.initializer = own;
  }

  /// Adds or replaces, and cannot fail.
  TENON_NOINLINE void add(Entries& created) {
    for (const auto& entry : created) {
      entries.erase(entry.first);
      held.erase(entry.first);
    }
    entries.merge(created);
    std::erase_if(waiting_hyperparameters, [this](const auto& waiting) {
      const Entry* entry = find(waiting.first);
      if (entry != nullptr) waiting.second->variable = entry->variable;
      return entry != nullptr;
    });
    notify();
  }

  /// Is called whenever tensors have been added, until it returns true. It cannot fail.
  using Watcher = std::function<bool(const TensorTable&)>;

  /// Calls `watcher` at once, too. It replaces any other for that `name`.
  void watch(const std::string& name, const auto& watcher) {
    if (!watcher(*this)) watchers_.insert_or_assign(name, watcher);
  }

  std::vector<std::string> names(bool external, bool transient) const {
    std::vector<std::string> listed;
    for (const auto& [name, entry] : entries) {
      if ((external || !entry.is_merged) && (transient || !entry.is_transient())) {
        listed.push_back(name);
      }
    }
    return listed;
  }

  void set_alias(std::string_view target, std::string_view alias) {
    if (target.empty() || alias.empty()) reject("cannot take an empty name");
    if (entries.contains(alias)) {
      reject(concatenate("has a tensor '", alias, "', which an alias would hide"));
    }
    for (std::string_view name = target; name != alias;) {
      const auto next = aliases_.find(name);
      if (next == aliases_.end()) {
        aliases_.insert_or_assign(std::string(alias), std::string(target));
        return;
      }
      name = next->second;
    }
    reject(concatenate("cannot make '", alias, "' an alias of '", target, "': that is a cycle"));
  }

  void merge_from(const TensorTable& other) {
    TensorTable merged = *this;
    merged.strict_files.insert(other.strict_files.begin(), other.strict_files.end());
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

  void clear() {
    entries.clear();
    aliases_.clear();
    held.clear();
    watchers_.clear();
    strict_files.clear();
    waiting_hyperparameters.clear();
  }

  void require_type(const Variable& variable, const TensorInfo& type) const {
    if (variable.type == type) return;
    reject(concatenate("holds '", variable.name, "' as ", variable.type, ", not as ", type));
  }

  [[noreturn]] TENON_NOINLINE void reject(std::string_view fault) const {
    fail<WorkspaceError>(concatenate("workspace '", owner, "' ", fault));
  }

  [[noreturn]] void reject_write_of_follower(std::string_view name) const {
    reject(concatenate("computes '", name,
                       "' from other weights, so no plan can write it; train those, or "
                       "load it into a workspace without them"));
  }

 private:
  /// Declared or not, or null.
  const Variable* state_named(std::string_view name) const {
    const auto found = held.find(name);
    const Entry* entry = found != held.end() ? &found->second : find(name);
    return entry != nullptr && entry->variable->role == Role::state ? entry->variable.get()
                                                                    : nullptr;
  }

  void notify() {
    std::erase_if(watchers_, [this](const auto& watcher) { return watcher.second(*this); });
  }

  static bool is_offered(const Entry& entry) {
    return !entry.is_merged && entry.variable->role != Role::state;
  }

  /// Whether `name` is free for a tensor of `other`. If not, what is here wins, unless it could be
  /// trained or read in place of the weights that were meant to be shared.
  bool admits(std::string_view name, const Entry& offered, const TensorTable& other) const {
    const Entry* own = find(name);
    const bool is_alias = aliases_.contains(name);
    if (own == nullptr && !is_alias) return true;
    if (resolve(name) == offered.variable->name && name != offered.variable->name) return false;
    if (offered.is_transient() || (own != nullptr && own->variable == offered.variable))
      return false;
    if (is_alias || own->variable->role == Role::parameter ||
        (own->is_undeclared && offered.variable->role == Role::parameter)) {
      fail<WorkspaceError>(concatenate("cannot merge workspace '", other.owner, "': workspace '",
                                       owner, "' has its own '", name, "'"));
    }
    return false;
  }

  [[noreturn]] TENON_NOINLINE void reject_missing(std::string_view name) const {
    Text fault = concatenate("has no variable '", resolve(name), "'");
    if (resolve(name) != name) fault << ", which '" << name << "' stands for";
    if (find(name) != nullptr) reject(fault << " of its own");
    if (held.contains(resolve(name))) {
      reject(fault << " yet; compile or declare it, and it takes its value from the checkpoint");
    }
    NearNames suggestions(resolve(name));
    for (const auto& entry : entries) suggestions.offer(entry.first);
    for (const auto& alias : aliases_) {
      if (find(alias.first) != nullptr) suggestions.offer(alias.first);
    }
    reject(fault << suggestions.advice("; compile or declare creates variables"));
  }

  std::map<std::string, std::string, std::less<>> aliases_;  // to their targets
  std::map<std::string, Watcher> watchers_;
};

}  // namespace tenon::detail
