#pragma once

#include <boost/hana/tuple.hpp>
#include <initializer_list>
#include <string_view>

#include <tenon/core/initializer.hpp>
#include <tenon/workspace/workspace_access.hpp>

namespace TENON_NAMESPACE {
namespace detail {

inline void refill(Workspace& ws, std::initializer_list<std::string_view> names,
                   const Initializer& initializer) {
  for (const std::string_view name : names) {
    const TensorInfo& type = WorkspaceAccess::get(ws, name).type;
    if (can_fill(initializer, type.element)) continue;
    fail<DataError>(concatenate("variable '", name, "': the initialiser does not suit ", type));
  }
  // Not in the memory of `ws`, whose resource may never reuse what it is given back.
  Workspace scratch{pmr::new_delete_resource()};
  scratch.seed(WorkspaceAccess::seed(ws));
  for (const std::string_view name : names) {
    const TensorInfo type = WorkspaceAccess::get(ws, name).type;
    const auto fresh = WorkspaceAccess::make(scratch, name, Role::parameter, type, initializer);
    fresh->initialize();
    WorkspaceAccess::get(ws, name).write(fresh->read());
  }
}

}  // namespace detail

namespace init {

/// Gives a variable the values that it would start with, had it been declared just now with
/// `initializer`. Throws, and changes nothing, if it is absent or the initialiser does not suit it.
inline void fill(Workspace& ws, std::string_view name, const Initializer& initializer) {
  detail::refill(ws, {name}, initializer);
}

/// Gives the variable of a typed leaf the values that `initializer` would start it with.
template <detail::VariableLeaf Leaf>
void fill(Workspace& ws, const Leaf& /*leaf*/, const Initializer& initializer) {
  detail::refill(ws, {Leaf::name().view()}, initializer);
}

/// Initialises each of a tuple of leaves anew, such as `optim::weights(loss)`.
template <detail::VariableLeaf... Leaves>
void fill(Workspace& ws, const boost::hana::tuple<Leaves...>& /*leaves*/,
          const Initializer& initializer) {
  detail::refill(ws, {Leaves::name().view()...}, initializer);
}

}  // namespace init
}  // namespace TENON_NAMESPACE
