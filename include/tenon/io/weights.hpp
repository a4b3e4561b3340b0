#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include <tenon/workspace/workspace.hpp>

// Loads and saves the variables of a Workspace.
namespace TENON_NAMESPACE {

struct LoadOptions {
  /// Variables that the file lacks keep their values. Those declared later get their initialisers'.
  bool allow_missing = false;
  /// Tensors for which there is no variable are skipped.
  bool allow_unexpected = false;
  /// From a name in the file to that of its variable. An empty result skips the tensor.
  std::function<std::string(const std::string&)> rename{};
  /// Loads a file that was edited on purpose, and so no longer matches its checksums.
  bool ignore_checksum = false;
  /// The variables that a load creates from another program's file are bfloat16, float16 or int8
  /// where the file's tensors are, and not float or int32.
  bool keep_types = false;
};

/// Fills the variables of `ws` from a safetensors file, a state dict of torch.save, a .npz file, or
/// a sharded model's index or folder. The second and third need libzip.
/// If `ws` has no parameters or buffers yet, it creates the file's tensors, and the model is
/// checked against them when it is declared. That check also follows a load that skipped weights as
/// unexpected, covers any Workspace that merges `ws`, and ends with a load that fills every weight.
///
/// A checkpoint's undeclared state is held until it is declared. It is not among `tensors()`, but
/// save_checkpoint writes it. The next checkpoint replaces it, or with `allow_missing` adds to it.
///
/// Throws FileError, and changes nothing, if the file is malformed, is damaged or does not match.
/// The message lists every tensor that is missing, unexpected or of another shape.
void load(Workspace& ws, const std::filesystem::path& path, const LoadOptions& options = {});

/// Loads weights from the content of one file, which is copied and needs no alignment.
void load(Workspace& ws, std::span<const unsigned char> content, const LoadOptions& options = {});

/// Loads weights from the content of one file, given as std::byte.
inline void load(Workspace& ws, std::span<const std::byte> content,
                 const LoadOptions& options = {}) {
  load(ws, std::span{reinterpret_cast<const unsigned char*>(content.data()), content.size()},
       options);
}

/// Writes the parameters and buffers of `ws`, merged ones included, as a safetensors file.
///
/// Throws FileError if there are none. If it throws, or the process dies, whatever was at `path` is
/// left whole.
void save(const Workspace& ws, const std::filesystem::path& path);

/// Like save, with the state and the seed too, so that training resumes with the same bits.
void save_checkpoint(const Workspace& ws, const std::filesystem::path& path);

}  // namespace TENON_NAMESPACE
