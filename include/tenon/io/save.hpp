#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include <tenon/io/safetensors.hpp>
#include <tenon/io/stamp.hpp>
#include <tenon/workspace/workspace_access.hpp>

namespace tenon {
namespace detail {

inline void save_workspace(const Workspace& ws, const std::filesystem::path& path,
                           bool is_checkpoint) {
  AtomicFile file{path};
  Stamp stamp{is_checkpoint, WorkspaceAccess::seed(ws), {}, {}};
  std::vector<const Variable*> variables;
  const auto add = [&](const Variable& variable) {
    if (variable.role == Role::state && !is_checkpoint) return;
    stamp.record(variable.name, variable.role, variable.seed);
    variables.push_back(&variable);
  };
  for (const std::string& name : WorkspaceAccess::saved_names(ws)) {
    add(WorkspaceAccess::get(ws, name));
  }
  for (const auto& [name, entry] : WorkspaceAccess::table(ws).held) {
    if (!ws.has_tensor(name)) add(*entry.variable);
  }
  if (variables.empty()) {
    file.reject("workspace " + in_quotes(ws.name()) + " has no " +
                (is_checkpoint ? "variables" : "parameters or buffers") +
                " to save: none was declared, or it was moved from");
  }
  write_safetensors(file, stamp.to_metadata(), std::move(variables));
}

}  // namespace detail

/// Writes the parameters and buffers of `ws`, merged ones included, as a safetensors file.
///
/// Throws FileError if there are none. If it throws, or the process dies, whatever was at `path` is
/// left whole.
inline void save(const Workspace& ws, const std::filesystem::path& path) {
  detail::save_workspace(ws, path, false);
}

/// Like save, with the state and the seed too, so that training resumes with the same bits.
inline void save_checkpoint(const Workspace& ws, const std::filesystem::path& path) {
  detail::save_workspace(ws, path, true);
}

}  // namespace tenon
