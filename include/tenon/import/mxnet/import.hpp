#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <tenon/graph/graph.hpp>
#include <tenon/io/weights.hpp>

namespace TENON_NAMESPACE::mxnet {

/// A variable of the file that each call feeds. Its shape may use upto<N>.
struct Input {
  std::string name;
  std::vector<Extent> shape;
  /// Without one it is fed as float, and converted if its `__dtype__` is an integer type.
  std::optional<ElementType> element{};
};

}  // namespace TENON_NAMESPACE::mxnet

namespace TENON_NAMESPACE::detail::importing::mx {

/// `weights` may be null.
Graph translated(const Graph& written, const std::vector<mxnet::Input>& inputs,
                 const Workspace* weights);

}  // namespace TENON_NAMESPACE::detail::importing::mx

namespace TENON_NAMESPACE::mxnet {

/// The graph of an MXNet symbol file, in Tenon's ops and with every shape settled. Its outputs are
/// the file's heads, under their names. Each variable that they need and that is not among `inputs`
/// becomes a parameter, or if it is a moving statistic a buffer, that must be loaded or set before
/// a call. Its type follows from the op that reads it, or else from its `__shape__` and
/// `__dtype__`. A 0 or -1 in the shape of `_zeros`, `_ones` or `_full` is inferred from the nodes
/// that read it, but in a file of NumPy's shapes 0 is an empty axis.
///
/// As in MXNet, and unlike in Tenon's own ops:
/// - BatchNorm takes gamma as 1 unless `fix_gamma` is false, and its `eps` is 0.001.
/// - Embedding, take and pick accept floating indices, and clip them to the table.
/// - An op with a scalar truncates it for a tensor of integers, and makes bools int64. With
///   `is_int=False` it makes either double. numerics.hpp has the division, remainders and casts.
/// - Pooling's convention `full` keeps a last window that lies wholly in the padding. Its maximum
///   is the lowest finite number, and its sum and mean are 0.
/// - Pooling_v1 pads with zeros, even for `max`, and `avg` always divides by the whole kernel.
/// - Within `training(...)`, Dropout, rrelu and RNN draw at random, and BatchNorm moves its
///   statistics by MXNet's rule.
///
/// Unlike in MXNet:
/// - float16 and bfloat16 are computed in float.
/// - A float beyond the range of int32 or int64 saturates when it is converted to one.
/// - Dividing integers by a tensor's 0 gives 0, and by a scalar 0 is a GraphError.
/// - An output head is only its prediction, and needs no label.
///
/// Attributes that do not affect predictions are ignored: those of the executor, such as
/// `workspace` and `cudnn_tune`, and those of training, such as `lr_mult` and `grad_scale`.
///
/// Throws GraphError, naming the node, for an op or an attribute that it cannot honour.
inline Graph translate(const Graph& symbol, const std::vector<Input>& inputs) {
  return detail::importing::mx::translated(symbol, inputs, nullptr);
}

/// Translates MXNet's graph into Tenon's ops, for weights that are already loaded. Each must be
/// there in the shape that its op needs, and they settle the shapes that follow from nothing else.
inline Graph translate(const Graph& symbol, const std::vector<Input>& inputs,
                       const Workspace& weights) {
  return detail::importing::mx::translated(symbol, inputs, &weights);
}

/// Like tenon::load, from a .params file. Names lose their `arg:` or `aux:` before any `rename`.
/// The file holds at most 2^20 dense arrays, each with a name of at most 4096 bytes.
void load_params(Workspace& ws, const std::filesystem::path& path, const LoadOptions& options = {});

/// Loads weights from the content of an MXNet `.params` file.
void load_params(Workspace& ws, std::span<const unsigned char> content,
                 const LoadOptions& options = {});

}  // namespace TENON_NAMESPACE::mxnet
