#pragma once
// Small steps on Symbols that many rules take. They use only ops that a graph file can name.

#include <tenon/graph/graph.hpp>
#include <tenon/import/common/rules.hpp>
#include <tenon/ops/registry.hpp>

#include <cstddef>
#include <iterator>
#include <string_view>
#include <vector>

namespace TENON_NAMESPACE::detail::importing {

using ops::broadcasted;
using ops::cast_to;
using ops::reshaped;

using Symbols = std::vector<Symbol>;
using Extents = std::vector<Extent>;
using Integers = std::vector<Index>;

inline Shape shape_of(const Extents& lengths) {
  require(shape_fault(lengths).empty(), shape_fault(lengths));
  return Shape::of(lengths);
}

inline Extents extents_of(const Shape& shape) { return {shape.begin(), shape.end()}; }
inline Extents extents_of(Symbol x) { return extents_of(x.shape()); }
inline Extents extents_of(const Integers& values) { return {values.begin(), values.end()}; }

inline int checked_axis(Index axis, int rank) {
  require(axis >= -rank && axis < rank, "a tensor of rank ", rank, " has no axis ", axis);
  return wrap_axis(axis, rank);
}

inline Extent length_along(Symbol x, Index axis) { return x.shape()[checked_axis(axis, x.rank())]; }

inline Index fixed_length(const Extent& length) {
  require(length.is_static(), "the length ", length, " must be fixed");
  return length.fixed;
}

inline void require_rank(Symbol x, int rank) {
  require(x.rank() == rank, "it needs a tensor of rank ", rank, "; got ", x.shape());
}

/// Applies an op by name, as Graph::apply does, in the graph of the operands.
inline Symbol apply(std::string_view op, const Symbols& operands,
                    const std::vector<NodeAttribute>& attributes = {}) {
  require(!operands.empty(), "it needs an input");
  Builder& builder = operands[0].builder();
  const OpDef* const def = ops::find_op(op);
  require(def != nullptr, "there is no op ", op);
  Vector<int> inputs;
  for (const Symbol operand : operands) inputs.push(operand.node());
  return {builder, builder.apply(*def, inputs.begin(), inputs.size(),
                                 builder.intern(Attributes(attributes)))};
}

inline Symbol scalar_like(Symbol x, auto value) {
  return constant_of(x.builder(), value, x.element_type());
}

inline Symbol filled_like(Symbol x, auto value) {
  return broadcasted(scalar_like(x, value), x.shape());
}

inline Symbol cast_like(Symbol x, Symbol like) { return cast_to(x, like.element_type()); }
inline Symbol as_int64(Symbol x) { return cast_to(x, ElementType::int64); }
inline Symbol as_double(Symbol x) { return cast_to(x, ElementType::float64); }

/// The value that no element of the type of `x` is below, or with `is_highest` above.
inline Symbol extreme_like(Symbol x, bool is_highest) {
  return visit_element(x.element_type(), [&]<class T>(T /*zero*/) {
    using Limits = std::numeric_limits<T>;
    if (!std::integral<T>) return scalar_like(x, is_highest ? infinite : -infinite);
    return scalar_like(x, +(is_highest ? Limits::max() : Limits::lowest()));
  });
}

/// A tensor whose elements are written in the graph.
inline Symbol literal(Builder& builder, const TensorInfo& type, ListView<ElementBits> bits) {
  if (bits.size() <= 1) {
    return broadcasted(constant_of_bits(builder, bits.empty() ? 0 : bits[0], type.element),
                       type.shape);
  }
  return source<ops::Literal>(builder, type,
                              builder.intern(Attributes::of_elements(bits, type.element)));
}

/// 0, 1, 2... as int64, followed by `unit_axes` axes of length 1.
inline Symbol counting(Builder& builder, const Extent& count, int unit_axes = 0) {
  Extents shape(std::size_t(unit_axes) + 1, 1);
  shape[0] = count;
  return ops::index_along(builder, shape_of(shape), 1);
}

/// 0, 1, 2... along one axis of `x`, with length 1 on the others.
inline Symbol positions(Symbol x, Index axis) {
  return ops::index_along(x.builder(), x.shape(), 1 << checked_axis(axis, x.rank()));
}

/// Each element's row-major index.
inline Symbol flat_positions(Symbol x) {
  return ops::index_along(x.builder(), x.shape(), all_axes(x.rank()));
}

/// One of the lengths may be -1.
inline Symbol reshape_to(Symbol x, const Extents& shape) {
  return shape == extents_of(x.shape()) ? x : apply("reshape", {x}, {{"shape", shape}});
}

inline Symbol with_unit_axis(Symbol x, Index axis) {
  return apply("unsqueeze", {x}, {{"axis", axis}});
}

/// A vector, shaped to broadcast along one axis of a tensor of this rank.
inline Symbol along(Symbol vector, int axis, int rank) {
  Extents shape(std::size_t(rank - axis), 1);
  shape[0] = vector.shape().volume();
  return reshape_to(vector, shape);
}

inline Symbol permute(Symbol x, const Integers& order) {
  require(std::ssize(order) == x.rank(), "it needs a tensor of rank ", order.size(), "; got ",
          x.shape());
  ops::Transpose::Order axes{x.rank(), {}};
  AxisSet seen = 0;
  for (int axis = 0; axis < x.rank(); ++axis) {
    axes.from[axis] = checked_axis(order[std::size_t(axis)], x.rank());
    seen |= 1 << axes.from[axis];
  }
  require(seen == all_axes(x.rank()), "an axis cannot be repeated");
  return ops::permuted(x, axes);
}

inline Symbol swap_axes(Symbol x, Index a, Index b) {
  return a == b ? x : apply("transpose", {x}, {{"axes", {a, b}}});
}
inline Symbol flipped(Symbol x, Index axis) { return apply("flip", {x}, {{"axes", axis}}); }

inline Symbol joined(const Symbols& parts, Index axis) {
  return apply("concat", parts, {{"axis", axis}});
}

/// Each element `times` over, along one axis.
inline Symbol repeated(Symbol x, Index axis, const Extent& times) {
  return apply("repeat_interleave", {x}, {{"repeats", times}, {"axis", axis}});
}

/// Python's `x[start:stop:step]` on one axis.
inline Symbol sliced(Symbol x, Index axis, const Extent& start, const Extent& stop,
                     Index step = 1) {
  return apply("slice", {x}, {{"axis", axis}, {"start", start}, {"stop", stop}, {"step", step}});
}

/// The part of `x` at one position, without that axis.
inline Symbol part_at(Symbol x, Index axis, Index position) {
  return apply("select", {x}, {{"axis", axis}, {"index", position}});
}

/// `count` elements along an axis, from `start` on and `step` apart. They must exist.
inline Symbol part_of(Symbol x, Index axis, const Extent& start, const Extent& count,
                      Index step = 1) {
  if (start == 0 && step == 1 && count == length_along(x, axis)) return x;
  const Extent stop = count == 0 ? start : start + (count - 1) * step + 1;
  // Slice would clamp a fixed limit.
  require(start.largest() >= 0 && count.largest() >= 0 &&
              stop.smallest() <= length_along(x, axis).largest(),
          "elements ", start, " to ", stop, " are not within axis ", axis, " of ", x.shape());
  return sliced(x, axis, start, stop, step);
}

/// `x` with `fill` before and after it on one axis. The widths may vary from call to call.
inline Symbol padded(Symbol x, int axis, const Extent& before, const Extent& after, Symbol fill) {
  Symbols parts{x};
  Shape margin = x.shape();
  margin[axis] = before;
  if (before != 0) parts.insert(parts.begin(), broadcasted(fill, margin));
  margin[axis] = after;
  if (after != 0) parts.push_back(broadcasted(fill, margin));
  return parts.size() == 1 ? x : joined(parts, axis);
}

/// Applies a reduction by name, and keeps the axes with length 1. With no axes it gives `x`.
inline Symbol reduce(std::string_view op, Symbol x, AxisSet axes) {
  Extents list;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (contains(axes, axis)) list.emplace_back(axis);
  }
  return list.empty() ? x : apply(op, {x}, {{"axes", list}, {"keepdim", true}});
}

/// Axis `first` of `x` and all after it.
inline AxisSet axes_from(Symbol x, int first) { return all_axes(x.rank()) & ~all_axes(first); }

/// `x` as a matrix, whose rows are the axes before `axis`.
inline Symbol as_matrix(Symbol x, int axis) {
  const Shape shape = x.shape();
  return reshape_to(
      x, {shape.without(~all_axes(axis)).volume(), shape.without(all_axes(axis)).volume()});
}

/// Indices into an axis of this length as int64, where a negative one counts from the end.
inline Symbol wrapped_index(Symbol index, const Extent& length) {
  require(is_integer(index.element_type()), "an index must be of an integer type");
  index = as_int64(index);
  return where(index < 0, index + length_of(index.builder(), length), index);
}

}  // namespace TENON_NAMESPACE::detail::importing
