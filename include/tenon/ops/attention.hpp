#pragma once

#include <utility>

#include <tenon/ops/attention_in_blocks.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// Whether a call of attention is to store no scores. Few are quicker to store, and to compile.
template <bool Drops>
constexpr bool suits_blocks(const auto& call) {
  constexpr Index most_stored = Index{1} << 16;
  const Shape result = call.type().shape;
  const Extent queries = Attending::rows_of(call[0]);
  const Extent keys = Attending::rows_of(call[1]);
  Shape scores = result;
  scores[scores.rank - 1] = keys;
  const bool has_many = saturated_product(queries.largest(), keys.largest()) > most_stored;
  const bool pays = AttendingInBlocks<Drops>::has_routines(call)
                        ? has_many || call.attributes().integer("lower_right") != 0 ||
                              call.attributes().integer("enable_gqa") != 0
                        : has_many && RowRuns<decltype(call[0])>::suit(scores);
  return pays && !call.builder.graph.tables.has_second_derivatives &&
         Attending::columns_of(call[1]).is_static() && Attending::columns_of(call[2]).is_static() &&
         (Matmul::batch_of(result).volume() * (queries + keys)).is_valid();
}

struct ScaledDotProductAttention : AttendingToValues<3> {
  static constexpr std::string_view name = "scaled_dot_product_attention";

  static constexpr Symbol expand(const auto& call) {
    if (!suits_blocks<false>(call)) {
      const Symbol all = weights(call, arity);
      return matmul(all, for_each_head(call, 2));
    }
    using InBlocks = AttentionInBlocks<false>;
    const int settings = call.spec.attributes;
    return call.arity() == 3 ? add_op<InBlocks>(settings, call[0], call[1], call[2])
                             : add_op<InBlocks>(settings, call[0], call[1], call[2], call[3]);
  }
};

/// The same with Dropout of the weights. Its fourth operand is the draw for that, of their shape.
struct AttentionWithDropout : AttendingToValues<4> {
  static constexpr std::string_view name = "attention_with_dropout";

  static constexpr TensorInfo infer(auto& s) {
    const TensorInfo result = AttendingToValues::infer(s);
    Dropout::require_probability(s);
    if (!s.ok()) return {};
    Shape shape = result.shape;
    shape[shape.rank - 1] = s[1].shape[s[1].shape.rank - 2];
    s.require(is_floating(s[3].element), "the draw must be float or double");
    s.require_broadcast(s[3].shape, shape, "the draw must broadcast to [..., queries, keys]");
    return result;
  }

  static constexpr Symbol expand(const auto& call) {
    const int bits = RandomStream::bits_behind(call[3]);
    const Symbol all = weights(call, arity);
    if (bits == none || call[3].shape() != all.shape() || !suits_blocks<true>(call)) {
      return matmul(Dropout::applied(all, call[3], call.attributes()), for_each_head(call, 2));
    }
    const Symbol count{call.builder, call.builder.graph.input(bits, 1)};
    const Symbol key{call.builder, call.builder.graph.input(bits, 2)};
    const auto in_blocks = [&](auto... mask) {
      return add_op<AttentionInBlocks<true>>(call.spec.attributes, call[0], call[1], call[2], count,
                                             key, mask...);
    };
    return call.arity() == arity ? in_blocks() : in_blocks(call[arity]);
  }
};

/// From [..., length, heads * features] to [..., heads, length, features].
struct SplitHeads : Moving<1> {
  static constexpr std::string_view name = "split_heads";
  static constexpr TensorInfo infer(auto& s) {
    const Shape& from = s[0].shape;
    const Index heads = s.attributes.integer("heads");
    if (!s.require(from.rank >= 2 && from.rank < max_rank,
                   "the operand must be [..., length, features], with at most 5 axes")) {
      return {};
    }
    const Extent features = from[from.rank - 1];
    if (!s.require(heads > 0 && features.is_static() && features.fixed % heads == 0,
                   "the number of heads must divide the number of features")) {
      return {};
    }
    Shape shape = Matmul::batch_of(from);
    shape.push(heads);
    shape.push(from[from.rank - 2]);
    shape.push(features.fixed / heads);
    return {s[0].element, shape};
  }
  static constexpr Symbol expand(const auto& call) {
    Shape shape = call.type().shape;
    std::swap(shape[shape.rank - 3], shape[shape.rank - 2]);
    return transpose<-3, -2>(reshaped(call[0], shape));
  }
};

/// Undoes SplitHeads.
struct MergeHeads : Moving<1> {
  static constexpr std::string_view name = "merge_heads";
  static constexpr TensorInfo infer(auto& s) {
    const Shape& from = s[0].shape;
    const int heads = from.rank - 3;
    if (!s.require(heads >= 0, "the operand must be [..., heads, length, features]")) {
      return {};
    }
    Shape shape = from.without(1 << heads);
    shape[heads + 1] = shape[heads + 1] * from[heads];
    return {s[0].element, shape};
  }
  static constexpr Symbol expand(const auto& call) {
    return reshaped(transpose<-3, -2>(call[0]), call.type().shape);
  }
};

using AttentionOps = OpList<SafeSoftmax, AttentionWeights, ScaledDotProductAttention,
                            AttentionWithDropout, SplitHeads, MergeHeads>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {
namespace nn {

struct Attention {
  /// Query i sees keys 0 to i.
  bool is_causal = false;
  /// What the products are multiplied by. 0 stands for 1 / sqrt(features).
  double scale = 0;
  /// The key and the value may have fewer heads, along axis -3, each for a run of the query's.
  bool enable_gqa = false;
  /// With `is_causal`, the queries are the last tokens and not the first, as those after a cache
  /// are: the last one sees every key.
  bool lower_right = false;
};

}  // namespace nn

/// `softmax(query key^T * scale + mask) value`, for [..., L, E], [..., S, E] and [..., S, V]. The
/// optional mask broadcasts to [..., L, S]; a bool one is true where a query may see a key. A query
/// that sees none gives zeros.
template <nn::Attention Options = nn::Attention{}>
constexpr auto scaled_dot_product_attention(const TensorExpression auto& query,
                                            const TensorExpression auto& key,
                                            const TensorExpression auto& value,
                                            const TensorExpression auto&... mask) {
  using namespace detail;
  using Causal = With<ops::ScaledDotProductAttention, Setting<"is_causal", Options.is_causal>>;
  using Scaled = WithUnlessZero<Causal, "scale", Options.scale>;
  using Grouped = WithUnlessZero<Scaled, "enable_gqa", Options.enable_gqa>;
  return emit<WithUnlessZero<Grouped, "lower_right", Options.lower_right>>(query, key, value,
                                                                           mask...);
}

}  // namespace TENON_NAMESPACE
