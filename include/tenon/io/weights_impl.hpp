#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include <tenon/io/loader.hpp>
#include <tenon/io/shards.hpp>

namespace TENON_NAMESPACE {
namespace detail {

inline void save_workspace(const Workspace& ws, const std::filesystem::path& path,
                           bool is_checkpoint) {
  AtomicFile file{path};
  const TensorTable& table = WorkspaceAccess::table(ws);
  Stamp stamp{is_checkpoint, WorkspaceAccess::seed(ws), {}, {}};
  std::vector<const Variable*> variables;
  const auto add = [&](const Variable& variable) {
    if (variable.role == Role::state && !is_checkpoint) return;
    stamp.record(variable.name, variable.role, variable.seed);
    variables.push_back(&variable);
    if (const auto* folded = static_cast<const FoldedWeight*>(variable.formula())) {
      for (auto& operand : (stamp.foldings[variable.name] = folded->folding()).operands) {
        operand.name = std::string(table.resolve(operand.name));
      }
    }
  };
  for (const auto& [name, entry] : table.entries) {
    if (!entry.is_transient()) add(*entry.variable);
  }
  for (const auto& [name, entry] : table.held) {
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

TENON_IMPL void save(const Workspace& ws, const std::filesystem::path& path) {
  detail::save_workspace(ws, path, false);
}

TENON_IMPL void save_checkpoint(const Workspace& ws, const std::filesystem::path& path) {
  detail::save_workspace(ws, path, true);
}

TENON_IMPL void load(Workspace& ws, const std::filesystem::path& path, const LoadOptions& options) {
  detail::Loader{ws, detail::model_contents(path, options.ignore_checksum), options}.run();
}

TENON_IMPL void load(Workspace& ws, std::span<const unsigned char> content,
                     const LoadOptions& options) {
  const bool unchecked = options.ignore_checksum;
  detail::Loader{ws, detail::file_contents(detail::ByteSource{content}, unchecked), options}.run();
}

}  // namespace TENON_NAMESPACE
