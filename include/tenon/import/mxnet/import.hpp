#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <tenon/graph/graph.hpp>
#include <tenon/io/weights.hpp>

namespace tenon::mxnet {

/// A variable of the file that each call feeds. Its shape may use upto<N>.
struct Input {
  std::string name;
  std::vector<Extent> shape;
  /// Without one it is fed as float, and converted if its `__dtype__` is an integer type.
  std::optional<ElementType> element{};
};

}  // namespace tenon::mxnet

namespace tenon::detail::mx {

/// `weights` may be null.
Graph translated(const Graph& written, const std::vector<mxnet::Input>& inputs,
                 const Workspace* weights);

}  // namespace tenon::detail::mx

namespace tenon::mxnet {

/// The graph of an MXNet symbol file, in Tenon's ops and with every shape settled. Its outputs are
/// the file's heads, under their names. Each variable that they need and that is not among `inputs`
/// becomes a parameter, or if it is a moving statistic a buffer, that must be loaded or set before
/// a call.
///
/// Throws GraphError, naming the node, for an op or an attribute that it cannot honour.
inline Graph translate(const Graph& symbol, const std::vector<Input>& inputs) {
  return detail::mx::translated(symbol, inputs, nullptr);
}

/// The same, for weights that are already loaded. Each must be there in the shape that its op
/// needs, and they settle the shapes that follow from nothing else.
inline Graph translate(const Graph& symbol, const std::vector<Input>& inputs,
                       const Workspace& weights) {
  return detail::mx::translated(symbol, inputs, &weights);
}

/// Like tenon::load, from a .params file. Names lose their `arg:` or `aux:` before any `rename`.
void load_params(Workspace& ws, const std::filesystem::path& path, const LoadOptions& options = {});

/// The same from the content of such a file.
void load_params(Workspace& ws, std::span<const unsigned char> content,
                 const LoadOptions& options = {});

}  // namespace tenon::mxnet
