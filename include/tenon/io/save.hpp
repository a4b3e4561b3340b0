#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include <tenon/io/safetensors.hpp>
#include <tenon/io/stamp.hpp>
#include <tenon/runtime/workspace_access.hpp>

namespace tenon {
namespace detail {

inline void save_workspace(const Workspace& ws, const std::filesystem::path& path,
                           bool is_checkpoint) {
  Stamp stamp{is_checkpoint, WorkspaceAccess::seed(ws), {}, {}};
  std::vector<const Variable*> variables;
  for (const std::string& name : WorkspaceAccess::saved_names(ws)) {
    const Variable& variable = WorkspaceAccess::get(ws, name);
    if (variable.role == Role::state) {
      if (!is_checkpoint) continue;
      if (variable.seed != stamp.seed) stamp.own_seeds[name] = variable.seed;
    }
    stamp.roles[name] = variable.role;
    variables.push_back(&variable);
  }
  write_safetensors(path, stamp.to_metadata(), std::move(variables));
}

}  // namespace detail

/// Writes the parameters and buffers of `ws`, merged ones included, as a safetensors file.
///
/// If it throws FileError, or the process dies, whatever was at `path` is left whole.
inline void save(const Workspace& ws, const std::filesystem::path& path) {
  detail::save_workspace(ws, path, false);
}

/// Like save, with the state and the seed too, so that training resumes with the same bits.
inline void save_checkpoint(const Workspace& ws, const std::filesystem::path& path) {
  detail::save_workspace(ws, path, true);
}

}  // namespace tenon
