#pragma once
// Ops that combine or order the elements along axes.

#include <string_view>
#include <tenon/import/onnx/node.hpp>

namespace TENON_NAMESPACE::detail::importing::onnx {

inline AxisSet checked_axes(const Integers& axes, int rank) {
  AxisSet set = 0;
  for (const Index axis : axes) set |= 1 << checked_axis(axis, rank);
  return set;
}

inline Symbol mean_along(Symbol x, AxisSet axes) {
  if (is_floating(x.element_type())) return reduce("mean", x, axes);
  const Symbol count = length_of(x.builder(), x.shape().without(~axes).volume());
  return apply("trunc_divide", {as_int64(reduce("sum", x, axes)), count});
}

/// Of no elements it is the opposite extreme.
inline Symbol extreme_along(Symbol x, AxisSet axes, bool is_highest) {
  if (x.shape().without(~axes).volume() != 0) return reduce(is_highest ? "max" : "min", x, axes);
  return broadcasted(extreme_like(x, !is_highest), x.shape().collapsed(axes));
}

/// `kind` is the name of the op after "Reduce". The result may be of a wider type than `x`.
inline Symbol reduced_by(std::string_view kind, Symbol x, AxisSet axes) {
  if (kind == "Sum") return reduce("sum", x, axes);
  if (kind == "Prod") return reduce("prod", x, axes);
  if (kind == "Mean") return mean_along(x, axes);
  if (kind == "Max" || kind == "Min") return extreme_along(x, axes, kind == "Max");
  if (kind == "L1") return reduce("sum", abs(x), axes);
  if (kind == "SumSquare") return reduce("sum", x * x, axes);
  if (!is_floating(x.element_type())) x = as_double(x);
  if (kind == "L2") return reduce("norm", axes == 0 ? abs(x) : x, axes);
  return kind == "LogSum" ? log(reduce("sum", x, axes)) : reduce("logsumexp", x, axes);
}

inline Symbol reduction(Node& node) {
  const Symbol x = node[0];
  const Index since = node.op() == "ReduceSum" ? 13 : 18;
  const Integers listed = node.moved_integers("axes", since, 1);
  const bool may_be_none = node.opset() >= since && node.flag("noop_with_empty_axes");
  const AxisSet axes =
      listed.empty() && !may_be_none ? all_axes(x.rank()) : checked_axes(listed, x.rank());
  const Symbol y = cast_like(reduced_by(node.op().substr(std::size("Reduce") - 1), x, axes), x);
  return node.flag("keepdims", true) ? y : reshaped(y, x.shape().without(axes));
}

inline Symbol index_of_extreme(Node& node) {
  const Symbol x = node[0];
  const int axis = node.axis("axis", x, 0);
  const bool is_last = node.flag("select_last_index");
  const Symbol found =
      apply(node.op() == "ArgMax" ? "argmax" : "argmin", {is_last ? flipped(x, axis) : x},
            {{"axes", axis}, {"keepdim", node.flag("keepdims", true)}});
  return is_last ? length_of(node.builder(), x.shape()[axis]) - 1 - found : found;
}

inline Symbol cumulative(Node& node) {
  Symbol x = node[0];
  const int axis = checked_axis(node.fixed_number(1), x.rank());
  const bool is_sum = node.op() == "CumSum";
  const bool is_reversed = node.flag("reverse");
  if (is_reversed) x = flipped(x, axis);
  if (node.flag("exclusive")) {
    x = part_of(padded(x, axis, 1, 0, scalar_like(x, is_sum ? 0 : 1)), axis, 0, x.shape()[axis]);
  }
  x = cast_like(apply(is_sum ? "cumsum" : "cumprod", {x}, {{"axis", axis}}), x);
  return is_reversed ? flipped(x, axis) : x;
}

inline Symbol log_cumulative_sum(Node& node) {
  const Symbol x = node[0];
  const int axis = node.axis("axis", x, -1);
  ops::LoopWriter loop(node.builder(), x.shape()[axis], false);
  const Symbol before =
      loop.carry(broadcasted(scalar_like(x, -infinite), x.shape().without(1 << axis)));
  const Symbol after =
      apply("logsumexp", {apply("stack", {before, loop.row(x, axis)})}, {{"axes", 0}});
  loop.pass_on(after);
  loop.keep(after);
  return ops::stacked(after, loop.close(), axis);
}

inline Symbol top_k(Node& node) {
  node.ignore({"sorted"});  // they always are
  const Extent k = node.opset() < 10 ? node.integer("k") : node.length(1);
  const auto part = [&](int which) {
    return apply("topk", {node[0]},
                 {{"k", k},
                  {"axis", node.integer("axis", -1)},
                  {"largest", node.flag("largest", true)},
                  {"part", which}});
  };
  node.add_output(part(1));
  return part(0);
}

/// ONNX wants a log-probability near 0 to its last digits, so the 1 that the largest element adds
/// to the sum is kept apart.
inline Symbol precise_log_softmax(Symbol x, int axis) {
  const Symbol shifted = x - stop_gradient(reduce("max", x, 1 << axis));
  const Symbol ones = cast_like(shifted == 0, x);
  const Symbol ties = reduce("sum", ones, 1 << axis) - 1;
  return shifted - log1p(reduce("sum", exp(shifted) - ones, 1 << axis) + ties);
}

/// Before opset 13 these treat all the axes from theirs on as one.
inline Symbol softmax_family(Node& node) {
  const bool flattens = node.opset() < 13;
  Symbol x = node[0];
  int axis = node.axis("axis", x, flattens ? 1 : -1);
  if (flattens && axis != x.rank() - 1) {
    x = as_matrix(x, axis);
    axis = 1;
  }
  const Symbol y = node.op() == "Hardmax"
                       ? cast_like(positions(x, axis) == reduce("argmax", x, 1 << axis), x)
                   : node.op() == "Softmax" ? apply("softmax", {x}, {{"axis", axis}})
                                            : precise_log_softmax(x, axis);
  return reshaped(y, node[0].shape());
}

inline constexpr Rule reduction_rules[] = {
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare",
     reduction, "axes keepdims noop_with_empty_axes"},
    {"ArgMax ArgMin", index_of_extreme, "axis keepdims select_last_index"},
    {"CumProd CumSum", cumulative, "exclusive reverse"},
    {"LogCumSumExp", log_cumulative_sum, "axis"},
    {"TopK", top_k, "axis k largest sorted"},
    {"Hardmax LogSoftmax Softmax", softmax_family, "axis"},
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
