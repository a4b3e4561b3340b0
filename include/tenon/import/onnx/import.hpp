#pragma once

#include <tenon/core/error.hpp>
#include <tenon/core/extent.hpp>
#include <tenon/graph/graph.hpp>
#include <tenon/workspace/workspace.hpp>

#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#ifdef TENON_ONNX_COMPILED
#define TENON_ONNX_IMPL
#else
#define TENON_ONNX_IMPL inline
#endif

namespace TENON_NAMESPACE {

/// What load_onnx must know beyond the file. A name that the model lacks is an error.
struct OnnxOptions {
  /// The length of each dynamic axis of the inputs, under the file's name for it, or under `x:0`
  /// for axis 0 of the input x. It is a fixed length, a formula of named sizes, or `upto<N>`, which
  /// is then named after its key.
  std::map<std::string, Extent, std::less<>> sizes{};

  /// Whole shapes of inputs, which take the place of `sizes` for those.
  std::map<std::string, std::vector<Extent>, std::less<>> shapes{};

  /// Inputs that become constants, with their elements in row-major order.
  std::map<std::string, std::vector<double>, std::less<>> constants{};

  /// Goes before the name of each weight, so that models can share a Workspace.
  std::string prefix{};

  /// Where external data lies, if not beside the model.
  std::filesystem::path data_folder{};
};

/// A shape, an axis or the like depends on the values of an input, so that the model can be
/// imported only with that input among OnnxOptions::constants.
class OnnxNeedsConstant : public GraphError {
 public:
  /// The importer throws it.
  OnnxNeedsConstant(const std::string& message, const std::string& input)
      : GraphError(message), input_(input) {}

  /// The name of the input whose values are needed.
  std::string input() const { return input_.what(); }

 private:
  Error input_;  // as text whose copy cannot throw
};

/// The graph of an ONNX model, with the file's outputs, and the inputs that they read, under their
/// names. The weights that it needs go into `ws`, where a tensor of the same name must hold the
/// same values.
///
/// Throws FileError for a malformed file, and one GraphError that lists every node that cannot be
/// imported. `ws` is then as it was.
TENON_ONNX_IMPL Graph load_onnx(const std::filesystem::path& path, Workspace& ws,
                                const OnnxOptions& options = {});

/// Imports a model from the content of an ONNX file. External data needs OnnxOptions::data_folder.
TENON_ONNX_IMPL Graph load_onnx(std::span<const unsigned char> content, Workspace& ws,
                                const OnnxOptions& options = {});

}  // namespace TENON_NAMESPACE
