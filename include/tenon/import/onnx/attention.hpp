#pragma once

#include <cmath>
#include <string_view>
#include <tenon/import/onnx/node.hpp>

namespace TENON_NAMESPACE::detail::importing::onnx {

/// From [batch, length, heads * features] to [batch, heads, length, features].
inline Symbol split_into_heads(Symbol x, Index heads) {
  require_rank(x, 3);
  return apply("split_heads", {x}, {{"heads", heads}});
}

/// Repeats each head of `x`, which are along axis 1, so that there are this many.
inline Symbol shared_heads(Symbol x, const Extent& heads) {
  const Index own = fixed_length(x.shape()[1]);
  require(own > 0 && fixed_length(heads) % own == 0, own, " heads cannot be shared among ", heads);
  return own == heads ? x : repeated(x, 1, heads / own);
}

/// Adds the mask to the scores, which are [batch, heads, queries, keys], and hides the keys that a
/// query may not see.
inline Symbol masked_scores(Node& node, Symbol scores) {
  const Extent keys = scores.shape()[3];
  const auto hide_unless = [&scores](Symbol is_seen) {
    scores = where(is_seen, scores, -infinite);
  };
  if (node.has_input(3)) {
    Symbol mask = node[3];
    // A mask that is too short hides the rest.
    const Extent missing = keys - length_along(mask, -1);
    if (missing.is_static())
      mask = padded(mask, mask.rank() - 1, 0, missing, extreme_like(mask, false));
    if (mask.element_type() == ElementType::boolean) {
      hide_unless(mask);
    } else {
      scores = scores + cast_like(mask, scores);
    }
  }
  Symbol offset = length_of(node.builder(), node.has_input(4) ? length_along(node[4], 2) : 0);
  if (node.has_input(6)) {
    const Symbol lengths = along(node[6], 0, 4);
    hide_unless(positions(scores, 3) < lengths);
    if (!node.has_input(4)) offset = lengths - length_of(node.builder(), scores.shape()[2]);
  }
  const Symbol lag = positions(scores, 2) + offset - positions(scores, 3);
  if (node.flag("is_causal")) hide_unless(lag >= 0);
  if (const Index left = node.integer("left_window_size", -1); left >= 0) hide_unless(lag <= left);
  if (const Index right = node.integer("right_window_size", -1); right >= 0)
    hide_unless(lag >= -right);
  return scores;
}

inline Symbol attention_op(Node& node) {
  const auto with_heads = [&](std::size_t i, std::string_view key) {
    if (node[0].rank() == 3) return split_into_heads(node[i], node.count(key));
    require_rank(node[i], 4);
    require(!node.has(key) || node[i].shape()[1] == node.integer(key), "'", key,
            "' must be the number of heads");
    return node[i];
  };
  const Symbol query = with_heads(0, "q_num_heads");
  Symbol key = with_heads(1, "kv_num_heads");
  Symbol value = with_heads(2, "kv_num_heads");
  if (node.has_input(4)) key = joined({node[4], key}, 2);
  if (node.has_input(5)) value = joined({node[5], value}, 2);
  node.add_output(key);
  node.add_output(value);

  const Extent heads = query.shape()[1];
  const double scale =
      node.real("scale", 1 / std::sqrt(double(std::max<Index>(fixed_length(query.shape()[3]), 1))));
  const Symbol scores = matmul(query * scale, swap_axes(shared_heads(key, heads), 2, 3));
  const double cap = node.real("softcap", 0);
  const Symbol capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  const Symbol masked = masked_scores(node, capped);
  const bool widens =
      node.element("softmax_precision", ElementType::float32) == ElementType::float64;
  const Symbol weights =
      cast_like(apply("safe_softmax", {widens ? as_double(masked) : masked}), masked);
  const Symbols stages{scores, capped, masked, weights};
  const Index stage = node.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage < std::ssize(stages), "'qk_matmul_output_mode' must be from 0 to 3");
  node.add_output(stages[std::size_t(stage)]);
  const Symbol y = matmul(cast_like(weights, value), shared_heads(value, heads));
  return node[0].rank() == 3 ? apply("merge_heads", {y}) : y;
}

inline Symbol rotary_embedding(Node& node) {
  const bool is_merged = node[0].rank() == 3;
  const Index heads = node.integer("num_heads", 0);
  const Symbol x = is_merged ? split_into_heads(node[0], heads) : node[0];
  require_rank(x, 4);
  const Index features = fixed_length(x.shape()[3]);
  const Index given = node.integer("rotary_embedding_dim", 0);
  const Index rotated = given == 0 ? features : given;
  require(rotated > 0 && rotated % 2 == 0, "the rotated features must be an even number");
  const auto table = [&](std::size_t i) {
    const Symbol rows = node.has_input(3) ? apply("index", {node[i], node[3]}) : node[i];
    require_rank(rows, 3);
    return with_unit_axis(rows, 1);
  };
  const Symbol cosine = table(1);
  const Symbol sine = table(2);
  const bool alternates = node.flag("interleaved");
  const Index half = rotated / 2;
  const Symbol a = part_of(x, 3, 0, half, alternates ? 2 : 1);
  const Symbol b = part_of(x, 3, alternates ? 1 : half, half, alternates ? 2 : 1);
  Shape shape = x.shape();
  shape[3] = rotated;
  Symbol y = reshaped(apply("stack", {a * cosine - b * sine, a * sine + b * cosine},
                            {{"axis", alternates ? 4 : 3}}),
                      shape);
  if (rotated < features) y = joined({y, part_of(x, 3, rotated, features - rotated)}, 3);
  return is_merged ? apply("merge_heads", {y}) : y;
}

/// A recurrence over a state of [batch, heads, key features, value features].
inline Symbol linear_attention(Node& node) {
  node.ignore({"chunk_size"});  // a hint for speed
  const std::string_view rule =
      node.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const Index value_heads = node.integer("v_num_heads", 0);
  const Index heads = value_heads == 0 ? node.count("kv_num_heads") : value_heads;
  Symbol query = split_into_heads(node[0], node.count("q_num_heads"));
  if (value_heads != 0) query = shared_heads(query, heads);
  const Symbol key = shared_heads(split_into_heads(node[1], node.count("kv_num_heads")), heads);
  const Symbol value = split_into_heads(node[2], heads);
  const Shape shape = shape_of({key.shape()[0], heads, key.shape()[3], value.shape()[3]});
  const double given_scale = node.real("scale", 0);
  const double scale = given_scale != 0
                           ? given_scale
                           : 1 / std::sqrt(double(std::max<Index>(fixed_length(shape[2]), 1)));

  ops::LoopWriter loop(node.builder(), key.shape()[2], false);
  const auto column = [&](Symbol x) { return with_unit_axis(loop.row(x, 2), 3); };
  const auto read = [](Symbol state, Symbol by) { return reduce("sum", state * by, 1 << 2); };
  const Symbol before =
      loop.carry(broadcasted(node.has_input(3) ? node[3] : scalar_like(key, 0), shape));
  Symbol state = before;
  Symbol update = with_unit_axis(loop.row(value, 2), 2);
  if (rule.starts_with("gated")) state = state * exp(column(split_into_heads(node[4], heads)));
  if (rule.ends_with("delta")) {
    update = (update - read(state, column(key))) *
             column(split_into_heads(node[5], fixed_length(length_along(node[5], -1))));
  }
  state = state + column(key) * update;
  const Symbol output =
      part_at(read(shared_heads(state, query.shape()[1]), column(query)), 2, 0) * scale;
  loop.pass_on(state);
  loop.keep(state);
  loop.keep(output);
  const Symbol scan = loop.close();
  node.add_output(emit<ops::Final>(before, scan));
  node.add_output(ops::stacked(state, scan, 1));
  return apply("merge_heads", {ops::stacked(output, scan, 2)});
}

inline constexpr Rule attention_rules[] = {
    {"Attention", attention_op,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size "
     "scale softcap softmax_precision"},
    {"LinearAttention", linear_attention,
     "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
    {"RotaryEmbedding", rotary_embedding, "interleaved num_heads rotary_embedding_dim"},
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
