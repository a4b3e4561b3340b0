#pragma once
// What import/onnx/import.hpp declares.

#include <tenon/files/byte_source.hpp>
#include <tenon/files/file_error.hpp>
#include <tenon/import/onnx/import.hpp>
#include <tenon/import/onnx/reader.hpp>
#include <tenon/import/onnx/tensors.hpp>
#include <tenon/import/onnx/translator.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace tenon {
namespace detail::onnx {

inline void require_protobuf_size(const std::string& name, std::uint64_t bytes) {
  if (bytes > limits::file_bytes)
    fail_file(name, "an ONNX model has at most 2 GiB, beside its external data");
}

/// `name` is the file's, for errors. `folders` hold its external data, unless the options say else.
inline Graph imported(std::span<const unsigned char> content, const std::string& name,
                      std::vector<std::filesystem::path> folders, Workspace& ws,
                      const OnnxOptions& options) {
  require_protobuf_size(name, content.size());
  if (!options.data_folder.empty()) folders = {options.data_folder};
  TensorData data(content, std::move(folders));
  try {
    const ModelProto model =
        Reader::read({reinterpret_cast<const char*>(content.data()), content.size()});
    return Translator(model, data, options).translate(ws);
  } catch (const FileError& error) {
    fail_file(name, error.what());
  }
}

}  // namespace detail::onnx

TENON_ONNX_IMPL Graph load_onnx(const std::filesystem::path& path, Workspace& ws,
                                const OnnxOptions& options) {
  detail::ByteSource file(path);
  detail::onnx::require_protobuf_size(file.name(), file.size());
  const std::string content = file.text(0, std::size_t(file.size()), "the model");
  // In a hub's cache, the model and its data are links into one other folder.
  std::error_code error;
  return detail::onnx::imported(
      {reinterpret_cast<const unsigned char*>(content.data()), content.size()}, file.name(),
      {std::filesystem::absolute(path, error).parent_path(),
       std::filesystem::canonical(path, error).parent_path()},
      ws, options);
}

TENON_ONNX_IMPL Graph load_onnx(std::span<const unsigned char> content, Workspace& ws,
                                const OnnxOptions& options) {
  return detail::onnx::imported(content, "<memory>", {}, ws, options);
}

}  // namespace tenon
