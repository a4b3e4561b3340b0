#pragma once

#include <cmath>
#include <string_view>

#include <tenon/import/mxnet/arithmetic.hpp>
#include <tenon/import/mxnet/spatial.hpp>

// MXNet's dense layers, activations, norms and output heads.
namespace TENON_NAMESPACE::detail::importing::mx {

inline Symbol fully_connected(Node& node) {
  Symbol x = node[0];
  if (node.flag("flatten", true)) x = flattened(x);
  const Index out = node.count("num_hidden");
  Symbols operands{x, node.weight(1, x, {out, channels_of(x, Node::checked_axis(-1, x))})};
  if (!node.flag("no_bias")) operands.push_back(node.weight(2, x, {out}));
  return apply("linear", operands, {});
}

inline Symbol embedding(Node& node) {
  node.ignore({"sparse_grad"});
  const Index rows = node.count("input_dim");
  const Symbol index = clipped_index(node[0], rows);
  const Symbol table = node.weight(1, node.zero(), {rows, node.count("output_dim")});
  return apply("embedding", {index, table});
}

inline Symbol activation(Node& node) {
  const Symbol x = node[0];
  const std::string_view type = node.text("act_type");
  if (type == "relu" || type == "sigmoid" || type == "tanh") return apply(type, {x});
  if (type == "softrelu") return softplus(x);
  if (type == "softsign") return softsign(x);
  if (type == "log_sigmoid") return -softplus(-x);
  if (type == "mish") return x * tanh(softplus(x));
  node.unsupported("act_type");
}

/// A vector of slopes goes along the channels. One of any other shape broadcasts.
inline Symbol learnt_slopes(Node& node, Symbol x) {
  const int axis = x.rank() > 1 ? 1 : 0;
  const Symbol slopes =
      node.weight(1, x, node.has_shape(1) ? extents_of(node[1]) : Extents{channels_of(x, axis)});
  return slopes.rank() == 1 && x.rank() > 2 ? along(slopes, 1, x.rank()) : slopes;
}

inline Symbol leaky_relu(Node& node) {
  const Symbol x = node[0];
  const std::string_view type =
      node.choice("act_type", {"leaky", "elu", "selu", "gelu", "prelu", "rrelu"});
  const double slope = node.real("slope", 0.25);
  const double low = node.real("lower_bound", 0.125);
  const double high = node.real("upper_bound", 0.334);
  if (type == "leaky") return apply("leaky_relu", {x}, {{"negative_slope", slope}});
  if (type == "elu") return apply("elu", {x}, {{"alpha", slope}});
  if (type == "selu") return selu(x);
  if (type == "gelu") return gelu(x);
  if (type == "prelu") return where(x > 0, x, x * learnt_slopes(node, x));
  const Symbol random = cast_to(node.draw(x, x.shape()), x.element_type());
  return if_training(where(x > 0, x, x * (random * (high - low) + low)),
                     apply("leaky_relu", {x}, {{"negative_slope", (low + high) / 2}}));
}

inline Symbol dropout(Node& node) {
  const Symbol x = node[0];
  const double p = node.real("p", 0.5);
  const bool always = node.choice("mode", {"training", "always"}) == "always";
  AxisSet shared = 0;
  for (const Extent& axis : node.integers("axes")) shared |= 1 << Node::checked_axis(axis.fixed, x);
  if (p == 0) return x;
  const Symbol y = apply("dropout", {x, node.draw(x, x.shape().collapsed(shared))}, {{"p", p}});
  return always ? y : if_training(y, x);
}

inline Symbol batch_norm(Node& node) {
  node.ignore({"ndev", "key"});  // of SyncBatchNorm
  node.require_off("output_mean_var");
  const int axis = node.axis("axis", node[0], 1);
  require(node[0].rank() > 1, "the input must have a batch and channels; got ", node[0].shape());
  const Symbol x = swap_axes(node[0], 1, axis);
  const Extents channels{channels_of(x)};
  Symbol gamma = node.weight(1, x, channels);
  const Symbol beta = node.weight(2, x, channels);
  const Symbol mean = node.weight(3, x, channels, Role::buffer);
  const Symbol variance = node.weight(4, x, channels, Role::buffer);
  // A fixed gamma is 1 whatever the file holds. It stays a variable, so that the file still loads.
  if (node.flag("fix_gamma", true)) gamma = with_updates(filled_like(gamma, 1), gamma);
  const NodeAttribute eps{"eps", node.real("eps", 1e-3)};
  const double kept = node.real("momentum", 0.9);

  Symbol y = apply("batch_norm_inference", {x, mean, variance, gamma, beta}, {eps});
  if (!node.flag("use_global_stats")) {
    Extents samples{0};
    for (int other = 2; other < x.rank(); ++other) samples.emplace_back(other);
    const auto moved = [&](Symbol statistic, Symbol of_batch) {
      return assign(statistic, statistic * kept + of_batch * (1 - kept));
    };
    const Symbol batch_mean = apply("mean", {x}, {{"axes", samples}});
    const Symbol batch_variance = apply("var", {x}, {{"axes", samples}, {"correction", 0}});
    y = if_training(with_updates(apply("batch_norm_training", {x, gamma, beta}, {eps}),
                                 moved(mean, batch_mean), moved(variance, batch_variance)),
                    y);
  }
  return swap_axes(y, 1, axis);
}

inline Symbol layer_norm(Node& node) {
  node.require_off("output_mean_var");
  const int axis = node.axis("axis", node[0], -1);
  const int last = node[0].rank() - 1;
  const Symbol x = swap_axes(node[0], axis, last);
  const Extents features{channels_of(x, last)};
  const Symbol y =
      apply("layer_norm", {x, node.weight(1, x, features), node.weight(2, x, features)},
            {{"eps", node.real("eps", 1e-5)}});
  return swap_axes(y, axis, last);
}

inline Symbol instance_norm(Node& node) {
  const Symbol x = node[0];
  const Index channels = channels_of(x);
  return apply("group_norm", {x, node.weight(1, x, {channels}), node.weight(2, x, {channels})},
               {{"groups", channels}, {"eps", node.real("eps", 1e-3)}});
}

inline Symbol l2_normalization(Node& node) {
  const Symbol x = node[0];
  const std::string_view mode = node.choice("mode", {"instance", "channel", "spatial"});
  const AxisSet named = mode == "instance" ? ~0b1 : mode == "channel" ? 0b10 : ~0b11;
  const AxisSet axes = named & all_axes(x.rank());
  require(axes != 0, "the input has too few axes: ", x.shape());
  return x / sqrt(reduce("sum", square(x), axes) + node.real("eps", 1e-10));
}

inline Symbol softmax(Node& node) {
  Symbol x = cast_to(node[0], node.element(node[0].element_type()));
  if (node.has("temperature")) x = x / node.real("temperature");
  const int axis = node.axis("axis", x, -1);
  if (node.op() != "softmax") node.require_off("use_length");
  if (!node.flag("use_length")) return apply(node.op(), {x}, {{"axis", axis}});
  const Symbol lengths = reshape_to(as_int64(node[1]), extents_of(x.shape().collapsed(1 << axis)));
  const Symbol counts = positions(x, axis) < lengths;
  const Symbol masked = where(counts, x, -infinite);
  return where(counts, apply("softmax", {masked}, {{"axis", axis}}), 0);
}

inline Symbol div_sqrt_dim(Node& node) {
  const Symbol x = node[0];
  return x / std::sqrt(double(channels_of(x, Node::checked_axis(-1, x))));
}

inline Symbol softmax_activation(Node& node) {
  const bool by_channel = node.choice("mode", {"instance", "channel"}) == "channel";
  return apply("softmax", {node[0]}, {{"axis", by_channel ? 1 : -1}});
}

/// The operand of an output head, whose loss and its settings are left behind.
inline Symbol prediction(Node& node) {
  node.ignore({"grad_scale", "ignore_label", "use_ignore", "normalization", "out_grad",
               "smooth_alpha", "valid_thresh", "margin", "regularization_coefficient",
               "use_linear"});
  return node[0];
}

inline Symbol softmax_output(Node& node) {
  const Symbol x = prediction(node);
  const bool over_last = node.flag("preserve_shape");
  if (node.flag("multi_output")) return apply("softmax", {x}, {{"axis", 1}});
  return reshape_to(apply("softmax", {over_last ? x : flattened(x)}, {{"axis", -1}}),
                    extents_of(x));
}

inline constexpr Rule layer_rules[] = {
    {"FullyConnected", fully_connected},
    {"Embedding", embedding},
    {"Activation", activation},
    {"LeakyReLU", leaky_relu},
    {"Dropout", dropout},
    {"BatchNorm BatchNorm_v1 _contrib_SyncBatchNorm", batch_norm},
    {"LayerNorm", layer_norm},
    {"InstanceNorm", instance_norm},
    {"L2Normalization", l2_normalization},
    {"softmax log_softmax", softmax},
    {"_contrib_div_sqrt_dim", div_sqrt_dim},
    {"SoftmaxActivation", softmax_activation},
    {"SoftmaxOutput Softmax", softmax_output},
    {"LogisticRegressionOutput", [](Node& node) { return sigmoid(prediction(node)); }},
    {"LinearRegressionOutput MAERegressionOutput SVMOutput MakeLoss make_loss", prediction},
};

}  // namespace TENON_NAMESPACE::detail::importing::mx
