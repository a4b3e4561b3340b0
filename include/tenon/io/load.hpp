#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include <tenon/io/loader.hpp>
#include <tenon/io/shards.hpp>

namespace tenon {

/// Fills the variables of `ws` from a safetensors file, or from a sharded model's index or folder.
/// If `ws` has no parameters or buffers yet, it creates the file's tensors, and the model is
/// checked against them when it is declared.
///
/// Throws FileError, and changes nothing, if the file is malformed, is damaged or does not match.
/// The message lists every tensor that is missing, unexpected or of another shape.
inline void load(Workspace& ws, const std::filesystem::path& path,
                 const LoadOptions& options = {}) {
  detail::Loader{ws, detail::model_contents(path, options.ignore_checksum), options}.run();
}

/// The same from the content of a safetensors file, which is copied and needs no alignment.
inline void load(Workspace& ws, std::span<const unsigned char> content,
                 const LoadOptions& options = {}) {
  const bool unchecked = options.ignore_checksum;
  detail::Loader{ws, detail::safetensors_contents(detail::ByteSource{content}, unchecked), options}
      .run();
}

inline void load(Workspace& ws, std::span<const std::byte> content,
                 const LoadOptions& options = {}) {
  load(ws, std::span{reinterpret_cast<const unsigned char*>(content.data()), content.size()},
       options);
}

}  // namespace tenon
