#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <memory_resource>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/core/argument.hpp>
#include <tenon/core/view.hpp>
#include <tenon/expr/operation.hpp>
#include <tenon/passes/schedule.hpp>
#include <tenon/runtime/variable.hpp>

namespace tenon {
namespace detail {
struct WorkspaceAccess;
}

/// Owns named variables, which all plans compiled against it share.
class Workspace {
 public:
  Workspace() = default;

  /// Variables, and the arenas of plans, are allocated from `resource`, which must outlive them.
  explicit Workspace(std::string name,
                     std::pmr::memory_resource* resource = std::pmr::get_default_resource())
      : name_(std::move(name)),
        resource_(resource != nullptr ? resource : std::pmr::get_default_resource()) {}
  explicit Workspace(std::pmr::memory_resource* resource) : Workspace({}, resource) {}
  Workspace(Workspace&&) = default;
  Workspace& operator=(Workspace&&) = default;

  const std::string& name() const { return name_; }

  bool has_tensor(std::string_view name) const { return find(name) != nullptr; }

  /// The names of its variables, merged ones included, in order.
  std::vector<std::string> tensors() const {
    std::vector<std::string> names;
    names.reserve(entries_.size());
    for (const auto& entry : entries_) names.push_back(entry.first);
    return names;
  }

  /// Restarts all random draws from this seed. Variables that exist keep their values.
  void seed(std::uint64_t seed) {
    seed_ = seed;
    for (const auto& entry : entries_) {
      detail::Variable& variable = *entry.second.variable;
      const detail::Fill fill = variable.initializer.fill;
      if (fill != detail::Fill::seed && fill != detail::Fill::draw_count) continue;
      variable.seed = seed;
      variable.initialize();
    }
  }

  /// Shares the parameters and buffers that `other` owns now, without copying. State stays apart.
  void merge_from(const Workspace& other) {
    auto merged = entries_;
    for (const auto& [name, entry] : other.entries_) {
      if (entry.is_merged || entry.variable->role == detail::Role::state) continue;
      const Entry shared{entry.variable, true, entry.is_undeclared};
      if (merged.try_emplace(name, shared).first->second.variable != entry.variable) {
        detail::fail<WorkspaceError>(detail::concatenate("cannot merge workspace '", other.name_,
                                                         "': workspace '", name_, "' has its own '",
                                                         name, "'"));
      }
    }
    entries_ = std::move(merged);
  }

  /// A view of a variable, good until set_buffer moves it. It does not follow what an accelerator
  /// writes later: ask again.
  template <TensorElement T = float>
  TensorView<T> value(std::string_view name) const {
    const detail::Variable& variable = get(name);
    require_type(variable, {detail::element_type_of<T>, variable.type.shape});
    return {static_cast<const T*>(variable.read()), variable.type.shape, 0};
  }

  template <detail::VariableLeaf Leaf>
  TensorView<typename Leaf::value_type, Leaf::rank()> value(const Leaf& leaf) const {
    const detail::Variable& variable = get(leaf);
    return {static_cast<const typename Leaf::value_type*>(variable.read()), variable.type.shape, 0};
  }

  /// Copies `values` into a variable. A plain number is converted to its element type.
  template <class Values>
  void set(std::string_view name, const Values& values) {
    write(get(name), values);
  }

  template <class Values>
  void set(const detail::VariableLeaf auto& leaf, const Values& values) {
    write(get(leaf), values);
  }

  template <TensorElement T>
  void set(std::string_view name, std::initializer_list<T> values) {
    write(get(name), values);
  }

  template <detail::VariableLeaf Leaf>
  void set(const Leaf& leaf, std::initializer_list<typename Leaf::value_type> values) {
    write(get(leaf), values);
  }

  /// From now on the variable is the caller's `memory`, with whatever that holds. The memory must
  /// outlive every call that uses the variable.
  template <detail::WritableTensor Memory>
  void set_buffer(std::string_view name, Memory&& memory) {
    relocate(get(name), detail::argument_of(memory));
  }

  template <detail::WritableTensor Memory>
  void set_buffer(const detail::VariableLeaf auto& leaf, Memory&& memory) {
    relocate(get(leaf), detail::argument_of(memory));
  }

 private:
  friend struct detail::WorkspaceAccess;

  struct Entry {
    std::shared_ptr<detail::Variable> variable;
    bool is_merged;
    bool is_undeclared = false;  // made from a file, and waiting for a role and an initialiser

    bool can_serve_as(detail::Role role) const {
      if (!is_undeclared) return variable->role == role;
      return role != detail::Role::state || (!is_merged && variable.use_count() == 1);
    }

    /// Only the owner changes the variable, since those who merged it may be on other threads.
    void adopt(detail::Role role, const Initializer& initializer) {
      if (!is_undeclared || is_merged) return;
      variable->role = role;
      variable->initializer = initializer;
      is_undeclared = false;
    }
  };

  const std::shared_ptr<detail::Variable>* find(std::string_view name) const {
    const auto found = entries_.find(name);
    return found == entries_.end() ? nullptr : &found->second.variable;
  }

  detail::Variable& get(std::string_view name) const {
    const auto* variable = find(name);
    if (variable == nullptr) {
      detail::fail<WorkspaceError>(detail::concatenate("workspace '", name_, "' has no variable '",
                                                       name,
                                                       "'; compile or declare creates variables"));
    }
    return **variable;
  }

  template <detail::VariableLeaf Leaf>
  detail::Variable& get(const Leaf& /*leaf*/) const {
    detail::Variable& variable = get(Leaf::Leaf::name.view());
    require_type(variable, detail::OutputTypeOf<Leaf>::info);
    return variable;
  }

  void require_type(const detail::Variable& variable, const detail::TensorInfo& type) const {
    if (variable.type == type) return;
    detail::fail<WorkspaceError>(detail::concatenate("workspace '", name_, "' holds '",
                                                     variable.name, "' as ", variable.type,
                                                     ", not as ", type));
  }

  static void require_fit(const detail::Variable& variable, const detail::Argument& argument) {
    if (detail::suits(argument, variable.type, 0)) return;
    detail::reject_argument(argument, variable.type, 0,
                            detail::concatenate("variable '", variable.name, "'"));
  }

  template <class Values>
  static void write(detail::Variable& variable, const Values& values) {
    const auto copy = [&variable](const detail::Argument& argument) {
      require_fit(variable, argument);
      detail::Region{argument.data, variable.bytes}.copy_to(variable.overwrite());
    };
    if constexpr (std::is_arithmetic_v<Values>) {
      if (!detail::fits(values, variable.type.element)) {
        detail::fail<DataError>(detail::concatenate("variable '", variable.name,
                                                    "': the value does not fit ", variable.type));
      }
      detail::visit_element(variable.type.element,
                            [&]<class T>(T /*zero*/) { copy(detail::argument_of(T(values))); });
    } else if constexpr (detail::HostTensor<const Values>) {
      copy(detail::argument_of(values));
    } else {
      static_assert(detail::HostTensor<const Values>,
                    "tenon: set takes a tensor in memory, a contiguous range or a number; "
                    "pass a lazy xtensor expression through xt::eval");
    }
  }

  void relocate(detail::Variable& variable, const detail::Argument& memory) const {
    require_fit(variable, memory);
    for (const auto& [name, entry] : entries_) {
      if (entry.variable.get() != &variable &&
          entry.variable->region().overlaps({memory.data, variable.bytes})) {
        detail::fail<DataError>(detail::concatenate("the memory for '", variable.name,
                                                    "' overlaps that of '", name, "'"));
      }
    }
    variable.borrow(const_cast<void*>(memory.data));
  }

  std::string name_;
  std::pmr::memory_resource* resource_ = std::pmr::get_default_resource();
  std::uint64_t seed_ = 0;
  std::map<std::string, Entry, std::less<>> entries_;
};

namespace detail {

/// What plans and files may do with a Workspace and users may not.
struct WorkspaceAccess {
  static std::pmr::memory_resource& resource(const Workspace& ws) { return *ws.resource_; }
  static auto& seed(auto& ws) { return ws.seed_; }
  static Variable& get(const Workspace& ws, std::string_view name) { return ws.get(name); }

  /// A variable of zeros, in the memory of `ws` but not yet among its entries.
  static std::shared_ptr<Variable> make(const Workspace& ws, std::string_view name, Role role,
                                        const TensorInfo& type, const Initializer& initializer) {
    return std::make_shared<Variable>(name, role, type, initializer, ws.seed_, *ws.resource_);
  }

  /// Adds all of `variables` or none. The first declaration of each settles its role and
  /// initialiser.
  static void add_undeclared(Workspace& ws,
                             const std::vector<std::shared_ptr<Variable>>& variables) {
    decltype(ws.entries_) created;
    for (const auto& variable : variables) {
      created.emplace(variable->name, Workspace::Entry{variable, false, true});
    }
    ws.entries_.merge(created);
  }

  /// The variable of this name, or null. Throws if it is there with another role or type.
  static std::shared_ptr<Variable> find(const Workspace& ws, std::string_view name, Role role,
                                        const TensorInfo& type) {
    const auto* found = ws.find(name);
    if (found == nullptr) return nullptr;
    ws.require_type(**found, type);
    if (!ws.entries_.find(name)->second.can_serve_as(role)) {
      fail<WorkspaceError>(concatenate("workspace '", ws.name_, "' holds '", name, "' as a ",
                                       name_of((*found)->role), ", not as a ", name_of(role)));
    }
    return *found;
  }

  /// Otherwise a variable's first value would depend on which plan was compiled first.
  static void require_initializer(const Workspace& ws, const Variable& variable,
                                  const Initializer& wanted) {
    if (wanted.fill == Fill::unspecified || wanted.hash() == variable.initializer.hash() ||
        ws.entries_.find(variable.name)->second.is_undeclared) {
      return;
    }
    fail<WorkspaceError>(
        concatenate("workspace '", ws.name_, "' made '", variable.name,
                    "' with another initialiser; declare first the expression that gives it one"));
  }

  /// For each buffer of the schedule its variable, or null. Creates those absent, or none at all.
  TENON_NOINLINE static std::vector<std::shared_ptr<Variable>> declare(Workspace& ws,
                                                                       const Schedule& schedule) {
    std::vector<std::shared_ptr<Variable>> variables(std::size_t(schedule.buffers.size()));
    decltype(ws.entries_) created;
    for (int id = 0; id < schedule.buffers.size(); ++id) {
      const Buffer& buffer = schedule.buffers[id];
      if (buffer.storage != Storage::variable) continue;
      const TensorInfo& type = schedule.type(id);
      auto& variable = variables[std::size_t(id)] = find(ws, schedule.name(id), buffer.role, type);
      if (variable) {
        require_initializer(ws, *variable, buffer.initializer);
        continue;
      }
      variable = make(ws, schedule.name(id), buffer.role, type, buffer.initializer);
      variable->initialize();
      created.emplace(variable->name, Workspace::Entry{variable, false});
    }
    ws.entries_.merge(created);
    for (int id = 0; id < schedule.buffers.size(); ++id) {
      const Buffer& buffer = schedule.buffers[id];
      if (buffer.storage != Storage::variable) continue;
      ws.entries_.find(schedule.name(id))->second.adopt(buffer.role, buffer.initializer);
    }
    return variables;
  }
};

}  // namespace detail
}  // namespace tenon
