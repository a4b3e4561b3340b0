#pragma once
// What import/onnx/import.hpp declares.

#include <tenon/core/error.hpp>
#include <tenon/files/byte_source.hpp>
#include <tenon/files/paths.hpp>
#include <tenon/import/onnx/import.hpp>
#include <tenon/import/onnx/outline.hpp>
#include <tenon/import/onnx/reader.hpp>
#include <tenon/import/onnx/tensors.hpp>
#include <tenon/import/onnx/translator.hpp>

#include <filesystem>
#include <span>
#include <system_error>
#include <utility>
#include <vector>

namespace TENON_NAMESPACE {
namespace detail::importing::onnx {

/// `folders` hold the model's external data, unless the options say else.
inline Graph imported(ByteSource file, std::vector<std::filesystem::path> folders, Workspace& ws,
                      const OnnxOptions& options) {
  if (file.size() > limits::file_bytes)
    file.reject("an ONNX model has at most 2 GiB, beside its external data");
  if (!options.data_folder.empty()) folders = {options.data_folder};
  Outline outline(file);
  TensorData data(outline, std::move(folders));
  try {
    const ModelProto model = Reader::read(outline.text());
    return Translator(model, data, options).translate(ws);
  } catch (const FileError& error) {
    file.reject(error.what());
  }
}

}  // namespace detail::importing::onnx

TENON_ONNX_IMPL Graph load_onnx(const std::filesystem::path& path, Workspace& ws,
                                const OnnxOptions& options) {
  // In a hub's cache, the model and its data are links into one other folder.
  std::error_code error;
  return detail::importing::onnx::imported(detail::ByteSource(path),
                                           {detail::absolute_path(path, error).parent_path(),
                                            detail::canonical_path(path, error).parent_path()},
                                           ws, options);
}

TENON_ONNX_IMPL Graph load_onnx(std::span<const unsigned char> content, Workspace& ws,
                                const OnnxOptions& options) {
  return detail::importing::onnx::imported(detail::ByteSource(content), {}, ws, options);
}

}  // namespace TENON_NAMESPACE
