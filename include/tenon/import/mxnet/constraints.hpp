#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <tenon/import/mxnet/arithmetic.hpp>
#include <tenon/import/mxnet/partial_shape.hpp>
#include <tenon/import/mxnet/recurrent.hpp>

// How each op ties the shapes of its operands to that of its result, for ShapeInference.
namespace TENON_NAMESPACE::detail::importing::mx {

/// What is known around one node. A constraint adds what follows from it, in either direction.
struct NodeShapes {
  Options options;
  std::vector<PartialShape> operands;  // at least one
  PartialShape result;
};

struct Constraint {
  std::string_view names;  // as in a Rule
  void (*apply)(NodeShapes&);
};

namespace constraints {

inline void like_result(NodeShapes& node, std::span<PartialShape> operands) {
  for (const PartialShape& operand : operands) node.result.learn(operand);
  for (PartialShape& operand : operands) operand.learn(node.result);
}

inline void same_shape(NodeShapes& node) { like_result(node, node.operands); }
inline void like_data(NodeShapes& node) { like_result(node, std::span(node.operands).first(1)); }
inline void like_choices(NodeShapes& node) {
  like_result(node, std::span(node.operands).subspan(1));
}
inline void same_batch(NodeShapes& node) { equate(node.operands[0], 0, node.result, 0); }

/// `a` and `b` differ only on `axis`. With `b_lacks_it`, b does not have that axis at all.
inline void same_but_for(Index axis, PartialShape& a, PartialShape& b, bool b_lacks_it = false) {
  equate_ranks(b, a, b_lacks_it ? 1 : 0);
  const std::optional<Index> apart = a.wrapped(axis);
  if (!apart) return;
  for (Index i = 0; i < max_rank; ++i) {
    if (i != *apart) equate(a, i, b, b_lacks_it && i > *apart ? i - 1 : i);
  }
}

inline void fully_connected(NodeShapes& node) {
  if (node.options.flag("flatten", true)) {
    node.result.learn_rank(2);
  } else {
    same_but_for(-1, node.operands[0], node.result);
  }
  same_batch(node);
}

/// The length of a spatial axis follows from the result's only under a stride of 1.
inline void convolution(NodeShapes& node) {
  same_batch(node);
  const Extents kernel = node.options.integers("kernel");
  const Extents stride = node.options.per_axis("stride", kernel.size(), 1);
  const Extents pad = node.options.per_axis("pad", kernel.size(), 0);
  const Extents dilation = node.options.per_axis("dilate", kernel.size(), 1);
  for (std::size_t i = 0; i < kernel.size(); ++i) {
    const std::optional<Extent> length = node.result[Index(i) + 2];
    if (!length || stride[i] != 1) continue;
    const Extent whole = *length + dilation[i] * (kernel[i].fixed - 1) - pad[i] * 2;
    node.operands[0].learn(Index(i) + 2, shape_of({whole})[0]);
  }
}

inline void concat(NodeShapes& node) {
  const Index axis = node.options.integer("dim", 1);
  for (int pass = 0; pass < 2; ++pass) {  // the second tells the first operands of the last
    for (PartialShape& operand : node.operands) same_but_for(axis, operand, node.result);
  }
}

inline void split(NodeShapes& node) {
  same_but_for(node.options.integer("axis", 1), node.operands[0], node.result,
               node.options.flag("squeeze_axis"));
}

inline void expand_dims(NodeShapes& node) {
  same_but_for(node.options.integer("axis"), node.result, node.operands[0], true);
}

inline void transpose(NodeShapes& node) {
  PartialShape& x = node.operands[0];
  const Extents axes = node.options.integers("axes");
  if (!axes.empty()) x.learn_rank(Index(axes.size()));
  equate_ranks(x, node.result);
  if (!x.rank() || (!axes.empty() && x.size() != Index(axes.size()))) return;
  for (Index i = 0; i < x.size(); ++i) {
    equate(x, *x.wrapped(axes.empty() ? -1 - i : axes[std::size_t(i)].fixed), node.result, i);
  }
}

/// A leading 0 copies the first axis, and one unknown length follows from the number of elements.
inline void reshape(NodeShapes& node) {
  const Extents codes = node.options.integers("shape");
  if (!codes.empty() && codes[0] == 0 && !node.options.flag("reverse")) same_batch(node);
  const std::optional<Extents> result = node.result.dims();
  if (!result) return;
  const Shape target = shape_of(*result);
  PartialShape& x = node.operands[0];
  for (Index axis = 0; axis < x.size(); ++axis) {
    PartialShape unit = x;
    unit.learn(axis, Extent(1));
    const std::optional<Extents> others = unit.dims();
    if (x[axis] || !others) continue;
    const Extent rest = shape_of(*others).volume();
    if (const Extent length = target.volume() / rest;
        length.is_valid() && length * rest == target.volume()) {
      x.learn(axis, length);
    }
  }
}

inline void rnn(NodeShapes& node) {
  const Rnn::Sizes sizes(node.options);
  PartialShape state;
  state.learn_rank(3);
  state.learn(0, Extent(sizes.layers * sizes.directions));
  state.learn(1, node.operands[0][1]);
  state.learn(2, Extent(sizes.hidden));
  for (std::size_t i = 0; i < sizes.states && sizes.first_state + i < node.operands.size(); ++i) {
    node.operands[sizes.first_state + i].learn(state);
  }
}

inline constexpr Constraint table[] = {
    {"Activation LeakyReLU Dropout softmax log_softmax SoftmaxActivation BatchNorm BatchNorm_v1 "
     "LayerNorm InstanceNorm L2Normalization reverse flip zeros_like ones_like SequenceMask "
     "SequenceReverse",
     like_data},
    {"where", like_choices},
    {"Flatten flatten Deconvolution Pooling Pooling_v1 Embedding", same_batch},
    {"FullyConnected", fully_connected},
    {"Convolution Convolution_v1", convolution},
    {"Concat concat", concat},
    {"SliceChannel split", split},
    {"expand_dims", expand_dims},
    {"transpose", transpose},
    {"Reshape reshape", reshape},
    {"RNN", rnn},
};

}  // namespace constraints

/// Adds what follows from `op`. An op that broadcasts implies nothing, since an unknown length may
/// be 1 there; with `guesses` it counts as an op of one shape.
inline void constrain(std::string_view op, NodeShapes& node, bool guesses) {
  static const auto same_shape = by_name<Rule>({same_shape_rules});
  static const auto broadcasting = by_name<Rule>({broadcast_rules});
  static const auto others = by_name<Constraint>({constraints::table});
  if (same_shape.contains(op) || (guesses && broadcasting.contains(op))) {
    constraints::same_shape(node);
  } else if (const auto found = others.find(op); found != others.end()) {
    found->second->apply(node);
  }
}

}  // namespace TENON_NAMESPACE::detail::importing::mx
