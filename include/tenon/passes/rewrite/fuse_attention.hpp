#pragma once

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include <tenon/ops/attention.hpp>
#include <tenon/passes/rewrite/rewriter.hpp>
#include <tenon/passes/rewrite/simplify.hpp>

namespace TENON_NAMESPACE::detail {

/// Finds `softmax(query key^T * scale + bias) value` among the primitives of a simplified graph,
/// however it was written. Nothing else may read the scores or the weights, so a graph that has
/// their gradients keeps them.
class AttentionFinder {
 public:
  /// Nodes of the graph. The scale and the bias may be none.
  struct Parts {
    int scores = none;  // the first product
    int scale = none;
    bool divides = false;
    int bias = none;
    ops::Attend::Undefined undefined = ops::Attend::Undefined::is_nan;
  };

  explicit AttentionFinder(const ValueGraph& graph) : graph_(graph), uses_(count_uses(graph)) {}

  /// The parts of the attention whose last product is `at`.
  std::optional<Parts> ending_at(int at) const {
    if (uses_[at] == 0 || !graph_.is<ops::Gemm>(at)) return {};
    if (graph_.type(at).element != ElementType::float32) return {};
    Parts parts;
    const int scores = scores_of_softmax(graph_.input(at, 0), parts);
    if (scores == none || !find_product(scores, parts)) return {};
    const Shape& weights = graph_.type(scores).shape;
    const Shape& result = graph_.type(at).shape;
    const Shape& query = graph_.type(graph_.input(parts.scores, 0)).shape;
    // The queries lie along the lanes, which too few would leave idle.
    const bool suits = graph_.type(parts.scores).shape == weights &&
                       weights[weights.rank - 2].largest() >= fewest_queries &&
                       query[query.rank - 1].is_static() && result[result.rank - 1].is_static();
    return suits ? std::optional(parts) : std::nullopt;
  }

 private:
  static constexpr Index fewest_queries = 7;

  /// Whether a node is that op, and has no more readers than the pattern gives it.
  template <class Op>
  bool is(int node, int readers = 1) const {
    return graph_.is<Op>(node) && uses_[node] == readers;
  }

  bool equals(int node, float value) const {
    return graph_.is<ops::Constant>(node) &&
           graph_.attributes(node).element(0) == to_bits(value, ElementType::float32);
  }

  /// Whether `node` reduces the last axis of `x`, and is then raised to `least` if `is_bounded`.
  template <class Reduce>
  bool reduces(int node, int x, bool is_bounded, float least) const {
    if (is_bounded) {
      if (!is<ops::Maximum>(node) || !equals(graph_.input(node, 1), least)) return false;
      node = graph_.input(node, 0);
    }
    return is<Reduce>(node) && graph_.input(node, 0) == x &&
           ops::Reduction::axes(graph_.attributes(node)) == 1 << (graph_.type(x).shape.rank - 1);
  }

  /// The operand of the Softmax or the SafeSoftmax that `weights` is, or none.
  int scores_of_softmax(int weights, Parts& parts) const {
    using enum ops::Attend::Undefined;
    int readers = 1;
    if (is<ops::Where>(weights)) {  // where(isnan(weights), 0, weights)
      const int test = graph_.input(weights, 0);
      const int zero = graph_.input(weights, 1);
      weights = graph_.input(weights, 2);
      if (!is<ops::NotEqual>(test) || !equals(zero, 0) || graph_.input(test, 0) != weights ||
          graph_.input(test, 1) != weights) {
        return none;
      }
      readers = 3;
      parts.undefined = is_zero;
    }
    if (!is<ops::Mul>(weights, readers)) return none;
    const int powers = graph_.input(weights, 0);
    const int inverse = graph_.input(weights, 1);
    if (!is<ops::Exp>(powers, 2) || !is<ops::Div>(inverse) ||
        !equals(graph_.input(inverse, 0), 1) || !is<ops::Sub>(graph_.input(powers, 0))) {
      return none;
    }
    const int total = graph_.input(inverse, 1);
    const int scores = graph_.input(graph_.input(powers, 0), 0);
    const int largest = graph_.input(graph_.input(powers, 0), 1);
    const bool is_safe = graph_.is<ops::Maximum>(total);
    if (is_safe && parts.undefined == is_nan) parts.undefined = is_zero_if_masked;
    const bool found =
        reduces<ops::ReduceSum>(total, powers, is_safe, 1) &&
        reduces<ops::ReduceMax>(largest, scores, is_safe, std::numeric_limits<float>::lowest());
    return found ? scores : none;
  }

  bool find_product(int scores, Parts& parts) const {
    if (!is<ops::Add>(scores, 2)) return find_scaled_product(scores, 2, parts);
    return std::ranges::any_of(std::initializer_list{0, 1}, [&](int side) {
      parts.bias = graph_.input(scores, 1 - side);
      return find_scaled_product(graph_.input(scores, side), 1, parts);
    });
  }

  bool find_scaled_product(int node, int readers, Parts& parts) const {
    const auto is_scalar = [&](int side) {
      return graph_.type(graph_.input(node, side)).shape.volume() == 1;
    };
    parts.scale = none;
    parts.divides = is<ops::Div>(node, readers);
    if (parts.divides || is<ops::Mul>(node, readers)) {
      const int side = parts.divides || is_scalar(1) ? 1 : 0;
      if (!is_scalar(side)) return false;
      parts.scale = graph_.input(node, side);
      node = graph_.input(node, 1 - side);
      readers = 1;
    }
    parts.scores = node;
    return is<ops::Gemm>(node, readers);
  }

  const ValueGraph& graph_;
  Vector<int> uses_;
};

class AttentionFuser final : Rewriter {
 public:
  using Found = Vector<std::optional<AttentionFinder::Parts>>;  // by node

  explicit AttentionFuser(ValueGraph&& old) : Rewriter(std::move(old)) {}

  ValueGraph run(const Found& found) {
    return rewrite_live_nodes(
        [&](int at) { return found[at] ? fused(at, *found[at]).node() : carry(translate(at)); });
  }

 private:
  Symbol copy_of(int old) { return {*this, copies[old]}; }

  Symbol fused(int at, const AttentionFinder::Parts& parts) {
    const Shape shape = graph.tables.types[from.nodes[at].type].shape;
    Symbol query = copy_of(from.input(parts.scores, 0));
    if (parts.scale != none) {
      const Symbol scale = ops::reshaped(copy_of(parts.scale), {});
      query = parts.divides ? query / scale : query * scale;
    }
    const Symbol key = ops::matrix_transposed(copy_of(from.input(parts.scores, 1)));
    const Symbol bias =
        parts.bias == none ? constant_of(*this, 0, ElementType::float32) : copy_of(parts.bias);
    return ops::Attendance<>{shape, query, key, copy_of(from.input(at, 1)), bias, parts.undefined}
        .forward();
  }
};

/// Replaces each attention by the CPU's routine, which never stores all the scores.
inline ValueGraph fuse_attention(ValueGraph graph) {
  const AttentionFinder finder(graph);
  AttentionFuser::Found found;
  bool has_any = false;
  for (int at = 0; at < graph.nodes.size(); ++at) {
    has_any = found[found.push(finder.ending_at(at))] || has_any;
  }
  return has_any ? simplify(AttentionFuser(std::move(graph)).run(found)) : std::move(graph);
}

}  // namespace TENON_NAMESPACE::detail
