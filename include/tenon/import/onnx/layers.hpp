#pragma once
// Normalisation, dropout and losses.

#include <string_view>
#include <tenon/import/onnx/node.hpp>
#include <tenon/import/onnx/reductions.hpp>

namespace TENON_NAMESPACE::detail::importing::onnx {

inline double epsilon_of(Node& node) { return node.real("epsilon", 1e-5F); }

/// The type that a norm's statistics are to have. They are never worked out in less than the
/// input's.
inline ElementType stash_type(Node& node) {
  return node.element("stash_type", ElementType::float32);
}

inline Symbol stashed(Node& node) {
  return stash_type(node) == ElementType::float64 ? as_double(node[0]) : node[0];
}

inline Symbol batch_normalization(Node& node) {
  node.require_modern();
  require(node.flag("spatial", true), "'spatial' = 0 is not supported");
  const Symbol x = node[0];
  const auto vector = [&](std::size_t i) { return cast_like(node[i], x); };
  const double momentum = node.real("momentum", 0.9F);
  node.weights().freeze(node[3]);
  node.weights().freeze(node[4]);
  if (!node.flag("training_mode")) {
    return apply("batch_norm_inference", {x, vector(3), vector(4), vector(1), vector(2)},
                 {{"eps", epsilon_of(node)}});
  }
  const AxisSet samples = all_axes(x.rank()) & ~0b10;
  const Symbol mean = reduce("mean", x, samples);
  const Symbol variance = reduce("mean", square(x - mean), samples);
  node.add_output(node[3] * momentum + cast_like(reshape_to(mean, {-1}), node[3]) * (1 - momentum));
  node.add_output(node[4] * momentum +
                  cast_like(reshape_to(variance, {-1}), node[4]) * (1 - momentum));
  return apply("batch_norm_training", {x, vector(1), vector(2)}, {{"eps", epsilon_of(node)}});
}

/// LayerNormalization and RMSNormalization.
inline Symbol trailing_norm(Node& node) {
  const bool centres = node.op() == "LayerNormalization";
  const Symbol x = stashed(node);
  const AxisSet axes = axes_from(x, node.axis("axis", x, -1));
  const bool has_bias = centres && node.has_input(2);
  const auto is_plain = [&](std::size_t i) {
    return node[i].shape() == x.shape().without(~axes) &&
           node[i].element_type() == x.element_type();
  };
  const Symbol mean = reduce("mean", x, axes);
  const Symbol centred = centres ? x - mean : x;
  const Symbol scale = rsqrt(reduce("mean", centred * centred, axes) + epsilon_of(node));
  if (centres) {
    node.add_output(cast_to(mean, stash_type(node)));
    node.add_output(cast_to(scale, stash_type(node)));
  }
  if (is_plain(1) && (!has_bias || is_plain(2))) {
    return apply(centres ? "layer_norm" : "rms_norm",
                 has_bias ? Symbols{x, node[1], node[2]} : Symbols{x, node[1]},
                 {{"eps", epsilon_of(node)}});
  }
  const Symbol y = cast_like(centred * scale, node[1]) * node[1];
  return has_bias ? y + node[2] : y;
}

/// Before opset 21 it has a scale and a bias for each group, and not for each channel.
inline Symbol group_normalization(Node& node) {
  const Symbol x = stashed(node);
  const Index groups = node.count("num_groups");
  const auto per_channel = [&](std::size_t i) {
    const Symbol given = cast_like(node[i], x);
    return node.opset() >= 21
               ? given
               : apply("repeat_interleave", {given}, {{"repeats", length_along(x, 1) / groups}});
  };
  return cast_like(apply("group_norm", {x, per_channel(1), per_channel(2)},
                         {{"groups", groups}, {"eps", epsilon_of(node)}}),
                   node[0]);
}

inline Symbol instance_normalization(Node& node) {
  return apply("instance_norm", {node[0], node[1], node[2]}, {{"eps", epsilon_of(node)}});
}

inline Symbol lp_normalization(Node& node) {
  const Symbol x = node[0];
  const Symbol norm =
      apply("norm", {x},
            {{"axes", node.axis("axis", x, -1)}, {"keepdim", true}, {"ord", node.integer("p", 2)}});
  return x / where(norm == 0, 1, norm);
}

inline Symbol mean_variance_normalization(Node& node) {
  const Symbol x = node[0];
  const Integers listed = node.has("axes") ? node.integers("axes") : Integers{0, 2, 3};
  const AxisSet axes = listed.empty() ? all_axes(x.rank()) : checked_axes(listed, x.rank());
  const Symbol centred = x - reduce("mean", x, axes);
  return centred / (sqrt(reduce("mean", centred * centred, axes)) + node.real("epsilon", 1e-9F));
}

inline Symbol dropout_op(Node& node) {
  node.require_modern();
  node.ignore({"ratio", "seed"});
  node.ignore_input(1);
  const bool trains = node.has_input(2) && node.fixed_real(2) != 0;
  require(!trains || (node.has_input(1) && node.fixed_real(1) == 0),
          "dropout in training mode is not supported");
  const Symbol x = node[0];
  node.add_output(
      cast_to(filled_like(x, 1), node.opset() < 10 ? x.element_type() : ElementType::boolean));
  return x;
}

/// NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss.
inline Symbol likelihood_loss(Node& node) {
  Symbol scores = node[0];
  if (node.op() == "SoftmaxCrossEntropyLoss") {
    scores = precise_log_softmax(scores, checked_axis(1, scores.rank()));
    node.add_output(scores);
  }
  require(is_integer(node[1].element_type()), "the target must be of an integer type");
  const Symbol target = as_int64(node[1]);
  const Symbol counts = node.has("ignore_index") ? target != node.integer("ignore_index")
                                                 : filled_like(target == 0, true);
  const Symbol label = where(counts, target, 0);
  const Symbol weight = where(
      counts, node.has_input(2) ? apply("index", {node[2], label}) : scalar_like(scores, 1), 0);
  const Symbol picked =
      part_at(apply("gather", {scores, with_unit_axis(label, 1)}, {{"axis", 1}}), 1, 0);
  const Symbol losses = where(counts, -picked * weight, 0);
  const std::string_view kind = node.choice("reduction", {"mean", "sum", "none"});
  return kind == "none" ? losses : kind == "sum" ? sum(losses) : sum(losses) / sum(weight);
}

inline constexpr Rule layer_rules[] = {
    {"BatchNormalization", batch_normalization, "epsilon momentum spatial training_mode"},
    {"LayerNormalization RMSNormalization", trailing_norm, "axis epsilon stash_type"},
    {"GroupNormalization", group_normalization, "epsilon num_groups stash_type"},
    {"InstanceNormalization", instance_normalization, "epsilon"},
    {"LpNormalization", lp_normalization, "axis p"},
    {"MeanVarianceNormalization", mean_variance_normalization, "axes epsilon"},
    {"Dropout", dropout_op, "ratio seed"},
    {"NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", likelihood_loss,
     "ignore_index reduction"},
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
