#pragma once
// Ops that address a tensor by the values of another. A call throws if an index is out of range.

#include <string_view>
#include <tenon/import/onnx/node.hpp>

namespace TENON_NAMESPACE::detail::importing::onnx {

inline Symbol gather_op(Node& node) {
  const Symbol x = node[0];
  const Symbol index = node[1];
  const int axis = node.axis("axis", x, 0);
  if (index.rank() == 0 && is_integer(index.element_type())) {
    if (const auto position = node.constant(index)) return part_at(x, axis, position->whole.fixed);
  }
  return apply("index", {x, index}, {{"axis", axis}});
}

inline Symbol gathered_elements(Symbol x, Symbol index, int axis) {
  return apply("gather", {x, wrapped_index(index, x.shape()[axis])}, {{"axis", axis}});
}

/// `x` at the tuples along the last axis of `tuples`, after the leading axes that the two share.
inline Symbol gathered_tuples(Symbol x, Symbol tuples, Index shared_axes = 0) {
  const Index count = fixed_length(length_along(tuples, -1));
  require(shared_axes >= 0 && shared_axes < tuples.rank() && count > 0 &&
              shared_axes + count <= x.rank(),
          "the indices of ", tuples.shape(), " do not address ", x.shape());
  const Symbol first = part_at(tuples, -1, 0);
  Symbols operands{x};
  for (Index axis = 0; axis < shared_axes; ++axis) operands.push_back(positions(first, axis));
  for (Index i = 0; i < count; ++i) operands.push_back(i == 0 ? first : part_at(tuples, -1, i));
  return apply("index", operands, {});
}

/// `x`, with each of `updates` combined in turn with the element at its flat offset.
inline Symbol scattered(Node& node, Symbol x, Symbol offsets, Symbol updates) {
  const std::string_view kind = node.choice("reduction", {"none", "add", "mul", "max", "min"});
  require(updates.rank() == offsets.rank(), "the updates must be ", offsets.shape(), "; got ",
          updates.shape());
  const Symbol flat = reshape_to(x, {-1});
  if (kind == "none" || kind == "add") {
    return reshaped(apply("index_put", {flat, offsets, updates}, {{"accumulate", kind == "add"}}),
                    x.shape());
  }
  ops::LoopWriter loop(node.builder(), offsets.shape().volume(), false);
  const Symbol before = loop.carry(flat);
  const Symbol offset = loop.row(reshape_to(offsets, {-1}), 0);
  const Symbol update = loop.row(reshape_to(broadcasted(updates, offsets.shape()), {-1}), 0);
  const Symbol next = apply(kind == "mul"   ? "mul"
                            : kind == "max" ? "maximum"
                                            : "minimum",
                            {apply("index", {before, offset}), update});
  loop.pass_on(apply("index_copy", {before, offset, next}));
  return reshaped(emit<ops::Final>(before, loop.close()), x.shape());
}

inline Symbol scatter_elements(Node& node) {
  const Symbol x = node[0];
  return scattered(node, x, gathered_elements(flat_positions(x), node[1], node.axis("axis", x, 0)),
                   node[2]);
}

inline Symbol scatter_tuples(Node& node) {
  return scattered(node, node[0], gathered_tuples(flat_positions(node[0]), node[1]), node[2]);
}

inline Symbol tensor_scatter(Node& node) {
  const Symbol cache = node[0];
  const Symbol update = node[1];
  const int axis = node.axis("axis", cache, -2);
  Symbol place = positions(update, axis);
  if (node.has_input(2)) place = place + along(node[2], 0, update.rank());
  if (node.choice("mode", {"linear", "circular"}) == "circular")
    place = place % length_of(node.builder(), cache.shape()[axis]);
  return apply("scatter", {cache, broadcasted(place, update.shape()), update}, {{"axis", axis}});
}

inline Symbol reverse_sequence(Node& node) {
  const Symbol x = node[0];
  const int time = node.axis("time_axis", x, 0);
  const Symbol lengths = along(node[1], node.axis("batch_axis", x, 1), x.rank());
  const Symbol step = positions(x, time);
  const Symbol source = where(step < lengths, lengths - 1 - step, step);
  return apply("gather", {x, broadcasted(source, x.shape())}, {{"axis", time}});
}

inline constexpr Rule indexing_rules[] = {
    {"Gather", gather_op, "axis"},
    {"GatherElements",
     [](Node& node) { return gathered_elements(node[0], node[1], node.axis("axis", node[0], 0)); },
     "axis"},
    {"GatherND",
     [](Node& node) { return gathered_tuples(node[0], node[1], node.integer("batch_dims", 0)); },
     "batch_dims"},
    {"Scatter ScatterElements", scatter_elements, "axis reduction"},
    {"ScatterND", scatter_tuples, "reduction"},
    {"TensorScatter", tensor_scatter, "axis mode"},
    {"ReverseSequence", reverse_sequence, "batch_axis time_axis"},
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
