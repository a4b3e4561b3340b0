#pragma once

#include <memory>
#include <string_view>

#include <tenon/core/pmr.hpp>
#include <tenon/ir/schedule.hpp>
#include <tenon/workspace/workspace.hpp>

namespace TENON_NAMESPACE::detail {

using Variables = Vector<std::shared_ptr<Variable>>;

/// What plans and files may do with a Workspace and users may not.
struct WorkspaceAccess {
  static pmr::memory_resource& resource(const Workspace& ws) { return *ws.resource_; }
  static auto& seed(auto& ws) { return ws.seed_; }
  static Variable& get(const Workspace& ws, std::string_view name) { return ws.get(name); }
  static auto& table(auto& ws) { return ws.table_; }

  /// Like Workspace::set with a number.
  static void set(Variable& variable, auto number) { Workspace::write(variable, number); }

  /// A variable of zeros, in the memory of `ws` but not yet among its entries.
  static std::shared_ptr<Variable> make(const Workspace& ws, std::string_view name, Role role,
                                        const TensorInfo& type, const Initializer& initializer);

  /// The variable of a schedule's buffer, or null. Throws if it is there with another role or type.
  static std::shared_ptr<Variable> find(const Workspace& ws, const Schedule& schedule, int id);

  /// For each buffer of the schedule its variable, or null. Creates those absent, or none at all.
  static Variables declare(Workspace& ws, const Schedule& schedule);
};

}  // namespace TENON_NAMESPACE::detail
