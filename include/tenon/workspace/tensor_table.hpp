#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <tenon/ir/schedule.hpp>
#include <tenon/workspace/attachment.hpp>
#include <tenon/workspace/variable.hpp>

namespace TENON_NAMESPACE::detail {

/// A tensor as one Workspace holds it.
struct Entry {
  std::shared_ptr<Variable> variable;
  bool is_merged;
  bool is_undeclared = false;    // not made by a plan, and waiting for a role and an initialiser
  bool is_result = false;        // made by a stored graph or an operator
  bool is_strict_state = false;  // from a checkpoint, and its optimiser may not leave it unused

  // NOLINTNEXTLINE(modernize-use-equals-default): g++ would inline it at each level of a map's tree
  TENON_SETUP ~Entry() {}

  /// An input or a result of a stored graph or an operator, which is no part of a model.
  bool is_transient() const { return variable->role == Role::input; }

  bool can_serve_as(Role role) const {
    if (!is_undeclared) return variable->role == role;
    return role != Role::state || !variable->is_shared;
  }
};

using Entries = std::map<std::string, Entry, std::less<>>;

class TensorTable;

/// Waits for tensors that are yet to be declared.
struct Watcher : Attachment {
  /// Is called whenever tensors have been added, until it returns true. It cannot fail.
  virtual bool notify(const TensorTable& table) = 0;
};

/// A loaded file that must supply every parameter and buffer that is declared from now on.
struct StrictFile {
  Text file;
  Vector<Text> names;  // that it offered
};

/// What the names of a Workspace stand for. No name is both a tensor's and an alias.
class TensorTable {
 public:
  std::string owner;  // the Workspace's name
  Entries entries;

  /// A checkpoint's state that nothing has declared yet. Its variable will start from this value.
  Entries held;

  Vector<StrictFile> strict_files;

  /// Throws if a declaration contradicts the files that were loaded. The first load sets it.
  void (*check_against_files)(const TensorTable&, const Schedule&) = nullptr;

  /// Watchers, each under a key of its kind and the name that it waits for. One that is done
  /// becomes null.
  Attachments watchers;

  /// The name at the end of any chain of aliases. There need not be a tensor of that name yet.
  TENON_SETUP std::string_view resolve(std::string_view name) const {
    while (const Text* target = aliases_.find(name)) name = *target;
    return name;
  }

  TENON_SETUP const Entry* find(std::string_view name, bool external = true) const {
    const auto found = entries.find(resolve(name));
    const bool is_there = found != entries.end() && (external || !found->second.is_merged);
    return is_there ? &found->second : nullptr;
  }

  const Entry& get(std::string_view name, bool external = true) const {
    const Entry* entry = find(name, external);
    if (entry == nullptr) reject_missing(name);
    return *entry;
  }

  /// Only the owner changes the variable, since those who merged it may be on other threads.
  TENON_SETUP void adopt(std::string_view name, Role role, const Initializer& initializer) {
    Entry& entry = entries.find(resolve(name))->second;
    if (!entry.is_undeclared || entry.is_merged) return;
    entry.variable->role = role;
    entry.variable->initializer = initializer;
    entry.is_undeclared = role == Role::input;
  }

  /// The held state of this name, or null. Throws if it has another type.
  TENON_SETUP Variable* find_held(std::string_view name, const TensorInfo& type) const {
    const auto found = held.find(resolve(name));
    if (found == held.end()) return nullptr;
    require_type(*found->second.variable, type);
    return found->second.variable.get();
  }

  /// Gives a new variable the value of a checkpoint, or of a shared_step_count, or else of its
  /// initialiser.
  void initialize(Variable& variable) const;

  /// Adds or replaces, and cannot fail.
  void add(Entries& created);

  /// Notifies `watcher` at once, too. It replaces any other under that key.
  template <std::derived_from<Watcher> Kind>
  void watch(std::string_view key, std::shared_ptr<Kind> watcher) {
    if (!watcher->notify(*this)) watchers[key] = std::move(watcher);
  }

  void set_alias(std::string_view target, std::string_view alias);
  void merge_from(const TensorTable& other);

  /// Adds to strict_files, in place of an earlier load of the same file.
  void require_weights_from(const StrictFile& loaded);

  TENON_SETUP void require_type(const Variable& variable, const TensorInfo& type) const {
    if (variable.type == type) return;
    const bool may_be_widened = is_half(type.element) || type.element == ElementType::int8;
    reject(
        concatenate("holds '", variable.name, "' as ", variable.type, ", not as ", type,
                    may_be_widened ? "; a load that comes first needs {.keep_types = true}" : ""));
  }

  [[noreturn]] TENON_SETUP void reject(std::string_view fault) const {
    fail<WorkspaceError>(concatenate("workspace '", owner, "' ", fault));
  }

  [[noreturn]] void reject_write_of_follower(std::string_view name) const {
    reject(concatenate("computes '", name,
                       "' from other weights, so no plan can write it; train those, or "
                       "load it into a workspace without them"));
  }

 private:
  void notify();
  bool admits(std::string_view name, const Entry& offered, const TensorTable& other) const;
  [[noreturn]] void reject_missing(std::string_view name) const;

  NameMap<Text> aliases_;
};

}  // namespace TENON_NAMESPACE::detail
