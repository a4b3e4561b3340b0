#pragma once

#include <algorithm>
#include <limits>

#include <tenon/ops/matmul.hpp>
#include <tenon/ops/normalize.hpp>
#include <tenon/ops/rearrange.hpp>
#include <tenon/ops/statistics.hpp>

// The type rules and the scores that all forms of attention share.
namespace TENON_NAMESPACE::detail::ops {

/// A softmax that gives zeros, not NaN, for a row that is all -inf.
struct SafeSoftmax : Softmax {
  static constexpr std::string_view name = "safe_softmax";

  /// Any other row holds its maximum, whose weight is 1, so neither limit touches it.
  static constexpr Symbol expand(const auto& call) {
    const double lowest = call[0].element_type() == ElementType::float32
                              ? std::numeric_limits<float>::lowest()
                              : std::numeric_limits<double>::lowest();
    const Symbol weights = exp(call[0] - maximum(reduced<ReduceMax>(call[0], along(call)), lowest));
    return weights * (1 / maximum(reduced<ReduceSum>(weights, along(call)), 1));
  }
};

/// Ops over a query [..., L, E], a key [..., S, E] and perhaps a mask, which is the last operand.
/// They read "is_causal", "scale", "lower_right" and "enable_gqa".
struct Attending {
  /// [..., L, S], given the number of operands before the mask.
  static constexpr Shape shape_of_weights(Signature& s, int unmasked) {
    const Shape& query = s[0].shape;
    const Shape& key = s[1].shape;
    s.attributes.integer("is_causal");
    s.attributes.real("scale", 1);
    s.require(s.attributes.integer("lower_right") == 0 || s.attributes.integer("is_causal") != 0,
              "'lower_right' is for a causal mask");
    s.require_floating();
    for (int i = 0; i < (std::min)(unmasked, 3); ++i) {
      s.require(s[i].element == s[0].element, "element types must agree");
      s.require(s[i].shape.rank >= 2, "operands must be [..., length, features]");
    }
    if (!s.ok()) return {};
    s.agree(query[query.rank - 1], key[key.rank - 1],
            "the query and the key must have the same number of features");
    Shape shape = Matmul::batch_of(query);
    s.widen(shape, batch_of(s, 1), "batch axes must broadcast together");
    shape.push(query[query.rank - 2]);
    shape.push(key[key.rank - 2]);
    if (s.arity() > unmasked) {
      const TensorInfo& mask = s[unmasked];
      s.require(mask.element == ElementType::boolean || mask.element == s[0].element,
                "the mask must be bool, or of the query's element type");
      s.require_broadcast(mask.shape, shape, "the mask must broadcast to [..., queries, keys]");
    }
    return shape;
  }

  /// The batch axes of the key or the value, once any grouped heads are repeated.
  static constexpr Shape batch_of(Signature& s, int operand) {
    Shape batch = Matmul::batch_of(s[operand].shape);
    if (s.attributes.integer("enable_gqa") == 0) return batch;
    constexpr std::string_view rule = "the heads of the key and the value must divide the query's";
    if (!s.require(batch.rank > 0 && s[0].shape.rank > 2, rule)) return batch;
    const Extent all = s[0].shape[s[0].shape.rank - 3];
    Extent& own = batch[batch.rank - 1];
    s.require(all.is_static() && own.is_static() && own.fixed > 0 && all.fixed >= own.fixed &&
                  all.fixed % own.fixed == 0,
              rule);
    own = all;
    return batch;
  }

  /// How many of the query's heads share one of `x`.
  static constexpr Index group_of(const auto& call, Symbol x) {
    if (call.attributes().integer("enable_gqa") == 0) return 1;
    return call[0].shape()[call[0].rank() - 3].fixed / x.shape()[x.rank() - 3].fixed;
  }

  static constexpr Symbol for_each_head(const auto& call, int operand) {
    const Index group = group_of(call, call[operand]);
    return group == 1 ? call[operand]
                      : add_op<RepeatInterleave>({{"repeats", group}, {"axis", -3}}, call[operand]);
  }

  static constexpr Symbol weights(const auto& call, int unmasked) {
    return weights(call, unmasked, [](Symbol all) { return all; });
  }

  /// Those of some queries, which `rows` takes from whatever has a row for each.
  static constexpr Symbol weights(const auto& call, int unmasked, auto rows) {
    const bool is_causal = call.attributes().integer("is_causal") != 0;
    const Symbol scale = scale_of(call);
    const Symbol queries = rows(call[0]);
    Symbol scores = matmul(queries, matrix_transposed(for_each_head(call, 1))) * scale;
    if (call.arity() > unmasked) {
      const Symbol mask = rows(call[unmasked]);
      scores = is_floating(mask.element_type()) ? scores + mask : where(mask, scores, -infinite);
    }
    if (is_causal) {
      Shape shape = scores.shape();
      shape[shape.rank - 2] = rows_of(call[0]);
      const auto position = [&](int axis) {
        return index_along(call.builder, shape, 1 << (shape.rank + axis), ElementType::int32);
      };
      Symbol query = rows(position(-2));
      if (call.attributes().integer("lower_right") != 0) {
        const auto length = [&](int axis) {
          return cast_to(length_of(call.builder, shape[shape.rank + axis]), ElementType::int32);
        };
        const Symbol keys = length(-1);
        query = query + (keys - length(-2));
      }
      scores = where(position(-1) <= query, scores, -infinite);
    }
    return emit<SafeSoftmax>(scores);
  }

  static constexpr Extent rows_of(Symbol x) { return x.shape()[x.rank() - 2]; }
  static constexpr Extent columns_of(Symbol x) { return x.shape()[x.rank() - 1]; }

  static constexpr Symbol scale_of(const Call& call) {
    const Symbol query = call[0];
    if (call.attributes().has("scale")) {
      return constant_of(call.builder, call.attributes().real("scale", 1), query.element_type());
    }
    const Symbol features = length_of(call.builder, columns_of(query));
    return rsqrt(cast_to(maximum(features, 1), query.element_type()));
  }
};

/// How much each query takes from each key.
struct AttentionWeights : Composite<2, 3>, Attending {
  static constexpr std::string_view name = "attention_weights";
  static constexpr TensorInfo infer(auto& s) { return {s[0].element, shape_of_weights(s, arity)}; }
  static constexpr Symbol expand(const auto& call) { return weights(call, arity); }
};

/// Their third operand is the value [..., S, V], and any mask comes after the first `Unmasked`.
template <int Unmasked>
struct AttendingToValues : Composite<Unmasked, Unmasked + 1>, Attending {
  static constexpr TensorInfo infer(auto& s) {
    const Shape scores = shape_of_weights(s, Unmasked);
    const Shape& value = s[2].shape;
    if (!s.ok()) return {};
    s.agree(value[value.rank - 2], scores[scores.rank - 1],
            "the key and the value must have the same length");
    Shape shape = Matmul::batch_of(scores);
    s.widen(shape, batch_of(s, 2), "batch axes must broadcast together");
    shape.push(scores[scores.rank - 2]);
    shape.push(value[value.rank - 1]);
    return {s[0].element, shape};
  }
};

}  // namespace TENON_NAMESPACE::detail::ops
