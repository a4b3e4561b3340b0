#pragma once

#include <tenon/core/tensor_type.hpp>
#include <tenon/ops/elementwise.hpp>

// Ops that give a tensor's elements another shape or order.
namespace TENON_NAMESPACE::detail::ops {

/// `shape`, whose rank is below the limit, with a new axis that is `axis` of the result.
constexpr Shape with_axis(const Shape& shape, int axis, const Extent& length) {
  Shape result{};
  for (int i = 0, old = 0; i <= shape.rank; ++i) result.push(i == axis ? length : shape[old++]);
  return result;
}

struct Reshape : OfKind<OpKind::view, 1> {
  static constexpr std::string_view name = "reshape";

  static constexpr TensorInfo infer(Signature& s) {
    Shape shape = s.shape();
    int open = none;
    for (int axis = 0; axis < shape.rank; ++axis) {
      if (shape[axis] != -1) continue;
      s.require(open == none, "only one extent can be -1");
      shape[open = axis] = 1;
    }
    if (!s.require(shape_fault(shape).empty(), shape_fault(shape))) return {};
    Shape from = s[0].shape;
    Shape to = shape;
    cancel(from, to);
    if (open == none) {
      s.require_equal(from.volume(), to.volume(), "the number of elements must stay the same");
      return {s[0].element, shape};
    }
    constexpr std::string_view rule = "the extents must divide the number of elements";
    if (!s.require(to.volume() != 0, rule)) return {};
    shape[open] = from.volume() / to.volume();
    s.require_equal(from.volume(), shape[open] * to.volume(), rule);
    return {s[0].element, shape};
  }

  /// Takes out the run-time lengths that both shapes have, which keeps the formulas of their
  /// volumes short.
  static constexpr void cancel(Shape& a, Shape& b) {
    for (int i = 0; i < a.rank; ++i) {
      for (int j = 0; j < b.rank && !a[i].is_static(); ++j) {
        if (a[i] == b[j]) a[i] = b[j] = 1;
      }
    }
  }

  static constexpr Symbol differentiate(const Call& call, Symbol g, int /*operand*/);
};

constexpr Symbol reshaped(Symbol x, const Shape& shape) {
  return x.shape() == shape ? x : add_op<Reshape>({{"shape", shape}}, x);
}

/// `x` with an axis of length 1, which is `axis` of the result.
constexpr Symbol unsqueezed(Symbol x, int axis) {
  return reshaped(x, with_axis(x.shape(), axis, 1));
}

constexpr Symbol Reshape::differentiate(const Call& call, Symbol g, int /*operand*/) {
  return reshaped(g, call[0].shape());
}

/// Drops "axes", or with none every axis of static length 1.
struct Squeeze : Moving<1> {
  static constexpr std::string_view name = "squeeze";
  static constexpr TensorInfo infer(Signature& s) {
    const AxisSet axes = s.axes();
    const AxisSet unit = s[0].shape.unit_axes();
    s.require(s.attributes.integers("axes").empty() || (axes & ~unit) == 0,
              "the axis must have length 1");
    return {s[0].element, s[0].shape.without(axes & unit)};
  }
  static constexpr Symbol expand(const Call& call) { return reshaped(call[0], call.type().shape); }
};

/// Adds an axis of length 1, which is "axis" of the result.
struct Unsqueeze : Moving<1> {
  static constexpr std::string_view name = "unsqueeze";

  /// The first operand's type with a new axis of this length.
  static constexpr TensorInfo with_new_axis(Signature& s, Index length) {
    const Shape& from = s[0].shape;
    const Index axis = s.attributes.integer("axis");
    s.require(!s.attributes.has("axes"), "it takes 'axis', not 'axes'");
    s.require(from.rank < max_rank, "a tensor has at most 6 axes");
    if (!s.require(axis >= -from.rank - 1 && axis <= from.rank,
                   "the axis must be one of the result's")) {
      return {};
    }
    return {s[0].element, with_axis(from, wrap_axis(axis, from.rank + 1), length)};
  }

  static constexpr TensorInfo infer(Signature& s) { return with_new_axis(s, 1); }
  static constexpr Symbol expand(const Call& call) { return reshaped(call[0], call.type().shape); }
};

struct BroadcastTo : OfKind<OpKind::view, 1> {
  static constexpr std::string_view name = "broadcast_to";
  static constexpr TensorInfo infer(Signature& s) {
    const Shape wanted = s.shape();
    if (s.require(shape_fault(wanted).empty(), shape_fault(wanted))) {
      s.require_broadcast(s[0].shape, wanted, "the operand must broadcast to the shape");
    }
    return {s[0].element, wanted};
  }
  /// The differentiator sums every gradient down to its operand's shape.
  static constexpr Symbol differentiate(const Call& /*call*/, Symbol g, int /*operand*/) {
    return g;
  }
};

constexpr Symbol broadcasted(Symbol x, const Shape& shape) {
  return x.shape() == shape ? x : add_op<BroadcastTo>({{"shape", shape}}, x);
}

constexpr Symbol zeros_like(Symbol x) {
  return broadcasted(constant_of(x.builder(), 0, x.element_type()), x.shape());
}

/// With no "axes" it reverses them all, with two it swaps those, and with more it takes them as
/// the new order.
struct Transpose : OfKind<OpKind::view, 1> {
  static constexpr std::string_view name = "transpose";

  /// For each axis of the result, the operand's axis.
  struct Order {
    int rank;
    int from[max_rank];
  };

  static constexpr Order order(const Attributes& attributes, int rank) {
    const auto axes = attributes.integers("axes");
    const auto listed = [&](int i) { return wrap_axis(axes[i].fixed, rank); };
    Order order{rank, {}};
    for (int axis = 0; axis < rank; ++axis) {
      order.from[axis] = axes.empty() ? rank - 1 - axis : axes.size() == 2 ? axis : listed(axis);
    }
    if (axes.size() == 2) std::swap(order.from[listed(0)], order.from[listed(1)]);
    return order;
  }

  static constexpr TensorInfo infer(Signature& s) {
    const Shape& from = s[0].shape;
    const int count = s.attributes.integers("axes").size();
    s.axes();
    if (!s.require(count == 0 || count == 2 || count == from.rank,
                   "it takes no axes, two to swap, or all in their new order")) {
      return {};
    }
    const Order axes = order(s.attributes, from.rank);
    Shape shape{};
    for (int axis = 0; axis < from.rank; ++axis) shape.push(from[axes.from[axis]]);
    return {s[0].element, shape};
  }

  static constexpr Symbol differentiate(const Call& call, Symbol g, int /*operand*/);
};

constexpr Symbol permuted(Symbol x, const Transpose::Order& order) {
  Shape axes{};
  bool moves = false;
  for (int axis = 0; axis < order.rank; ++axis) {
    axes.push(order.from[axis]);
    moves = moves || order.from[axis] != axis;
  }
  if (!moves) return x;
  return order.rank == 2 ? add_op<Transpose>(no_attributes, x)
                         : add_op<Transpose>({{"axes", axes}}, x);
}

/// Swaps the last two axes.
constexpr Symbol matrix_transposed(Symbol x) {
  return x.rank() == 2 ? add_op<Transpose>(no_attributes, x)
                       : add_op<Transpose>({{"axes", {-2, -1}}}, x);
}

constexpr Symbol Transpose::differentiate(const Call& call, Symbol g, int /*operand*/) {
  const Order forward = order(call.attributes(), g.rank());
  Order backward = forward;
  for (int axis = 0; axis < forward.rank; ++axis) backward.from[forward.from[axis]] = axis;
  return permuted(g, backward);
}

/// `x` made `times` as long on `axis`, by copies of each block that the axes from `inner` on span.
constexpr Symbol repeated(Symbol x, int axis, Index times, int inner) {
  Shape shape = x.shape();
  Shape split = shape;
  if (shape.rank == max_rank) {  // two axes make room by merging
    const int first = inner < 2 ? inner : 0;
    split = shape.without(2 << first);
    split[first] = shape[first] * shape[first + 1];
    if (first < inner) --inner;
  }
  split = with_axis(split, inner, 1);
  x = reshaped(x, split);
  split[inner] = times;
  shape[axis] = shape[axis] * times;
  return reshaped(broadcasted(x, split), shape);
}

/// Repeats the whole tensor "repeats" times along each axis, counted from the last.
struct Tile : Moving<1> {
  static constexpr std::string_view name = "tile";
  static constexpr TensorInfo infer(Signature& s) {
    const auto repeats = s.attributes.integers("repeats");
    if (!s.require(repeats.size() <= max_rank, "a tensor has at most 6 axes")) return {};
    Shape shape = Shape::of(repeats).collapsed(all_axes(max_rank));
    broadcast_into(shape, s[0].shape);
    int axis = shape.rank - repeats.size();
    for (const Extent& times : repeats) {
      if (!s.require(times.is_static() && times.fixed >= 0 && times.fixed < Index{1} << 30 &&
                         shape[axis].largest() < Index{1} << 32,
                     "repeats must be from 0 to 2^30, on an axis shorter than 2^32")) {
        return {};
      }
      shape[axis] = shape[axis] * times.fixed;
      ++axis;
    }
    return {s[0].element, shape};
  }

  /// One axis at a time, broadcast along a new axis before it.
  static constexpr Symbol expand(const Call& call) {
    const Shape wanted = call.type().shape;
    Shape shape = wanted.collapsed(all_axes(max_rank));
    broadcast_into(shape, call[0].shape());
    Symbol x = reshaped(call[0], shape);
    int axis = wanted.rank - call.attributes().integers("repeats").size();
    for (const Extent& times : call.attributes().integers("repeats")) {
      if (times != 1) x = repeated(x, axis, times.fixed, axis);
      ++axis;
    }
    return x;
  }
};

using ReshapeOps = OpList<Reshape, Squeeze, Unsqueeze, BroadcastTo, Transpose, Tile>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// One extent may be -1, and is then worked out.
template <auto... Dims>
constexpr auto reshape(const TensorExpression auto& x) {
  using namespace detail;
  return emit<With<ops::Reshape, Settings<"shape", canonical_dim<Dims>...>>>(x);
}

/// Drops `Axes`, which must have length 1, or with none every axis of static length 1.
template <int... Axes>
constexpr auto squeeze(const TensorExpression auto& x) {
  return detail::emit<detail::With<detail::ops::Squeeze, detail::Settings<"axes", Axes...>>>(x);
}

/// Adds an axis of length 1, which is `Axis` of the result.
template <int Axis>
constexpr auto unsqueeze(const TensorExpression auto& x) {
  return detail::emit<detail::Along<detail::ops::Unsqueeze, Axis>>(x);
}

/// `x`, broadcast to this shape by NumPy's rules.
template <auto... Dims>
constexpr auto broadcast_to(const TensorExpression auto& x) {
  using namespace detail;
  return emit<With<ops::BroadcastTo, Settings<"shape", canonical_dim<Dims>...>>>(x);
}

/// `transpose(x)` reverses the axes, `transpose<a, b>(x)` swaps two, and `transpose<2, 0, 1>(x)`
/// puts them all in that order.
template <int... Axes>
constexpr auto transpose(const TensorExpression auto& x) {
  return detail::emit<detail::With<detail::ops::Transpose, detail::Settings<"axes", Axes...>>>(x);
}

/// `x`, repeated whole so many times along each axis.
template <int... Repeats>
constexpr auto tile(const TensorExpression auto& x) {
  return detail::emit<detail::With<detail::ops::Tile, detail::Settings<"repeats", Repeats...>>>(x);
}

}  // namespace TENON_NAMESPACE
