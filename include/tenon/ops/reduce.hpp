#pragma once

#include <cstdint>
#include <limits>

#include <tenon/ops/reshape.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// Combines elements along the AxisSet "over", and keeps those axes with length 1.
struct Reduction : OfKind<OpKind::reduction, 1> {
  static constexpr bool is_internal = true;
  static constexpr AxisSet axes(const Attributes& attributes) {
    return AxisSet(attributes.integer("over"));
  }
  static constexpr TensorInfo infer(Signature& s) {
    return {s[0].element, s[0].shape.collapsed(axes(s.attributes))};
  }
};

template <class Op>
constexpr Symbol reduced(Symbol x, AxisSet axes) {
  axes &= ~x.shape().unit_axes();
  return axes == 0 ? x : add_op<Op>({{"over", axes}}, x);
}

struct ReduceSum : Reduction {
  static constexpr std::string_view name = "reduce_sum";
  static constexpr Symbol differentiate(const Call& call, Symbol g, int /*operand*/) {
    return broadcasted(g, call[0].shape());
  }
};

/// Where `x` is the `extreme` that a reduction found in it. A NaN always is.
constexpr Symbol attains(Symbol x, Symbol extreme) {
  return is_floating(x.element_type()) ? emit<Attains>(x, extreme) : x == extreme;
}

/// Tied elements share the gradient evenly.
struct ReduceExtreme : Reduction {
  static constexpr Symbol differentiate(const Call& call, Symbol g, int /*operand*/) {
    const AxisSet over = axes(call.attributes());
    const Symbol chosen = cast_to(attains(call[0], call.result()), g.element_type());
    return chosen * (g / reduced<ReduceSum>(chosen, over));
  }
};

struct ReduceMax : ReduceExtreme {
  static constexpr std::string_view name = "reduce_max";
};

struct ReduceMin : ReduceExtreme {
  static constexpr std::string_view name = "reduce_min";
};

/// Undoes broadcasting: sums `x` down to `shape`.
constexpr Symbol summed_to(Symbol x, const Shape& shape) {
  const int extra = x.rank() - shape.rank;
  return reshaped(reduced<ReduceSum>(x, all_axes(extra) | (shape.unit_axes() << extra)), shape);
}

/// The number of elements along `axes` in this call, as an int64 of rank 0.
constexpr Symbol count_of(Builder& builder, const Shape& shape, AxisSet axes) {
  Symbol count = constant_of(builder, 1, ElementType::int64);
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (contains(axes, axis)) count = count * length_of(builder, shape[axis]);
  }
  return count;
}

/// The length of "axis" in this call, as an int64 of rank 0.
struct SizeAlong : Moving<1> {
  static constexpr std::string_view name = "size_along";

  static constexpr TensorInfo infer(auto& s) {
    s.axis(0);
    return {ElementType::int64, {}};
  }

  static constexpr Symbol expand(const auto& call) {
    return length_of(call.builder, call[0].shape()[call.axis(0)]);
  }
};

/// The mean along `axes`, which are kept with length 1.
constexpr Symbol averaged(Symbol x, AxisSet axes) {
  for (const Extent& length : x.shape().without(~axes))
    x.builder().graph.tables.sizes.note_mean_over(length);
  const Symbol count = cast_to(count_of(x.builder(), x.shape(), axes), x.element_type());
  return reduced<ReduceSum>(x, axes) / count;
}

/// Each element's row-major index within `axes` of `shape`.
constexpr Symbol index_along(Builder& builder, const Shape& shape, AxisSet axes,
                             ElementType element = ElementType::int64) {
  return source<Iota>(builder, {element, shape.collapsed(~axes)});
}

/// Reduces along "axes", or along all if there are none, and drops them unless "keepdim" is set.
struct OverAxes : Composite<1> {
  static constexpr Shape shape(Signature& s) {
    const AxisSet axes = s.axes();
    return s.attributes.integer("keepdim") != 0 ? s[0].shape.collapsed(axes)
                                                : s[0].shape.without(axes);
  }

  /// For the ops that pick an element, and so need one.
  static constexpr Shape shape_of_choice(Signature& s) {
    const AxisSet axes = s.axes();
    for (int axis = 0; axis < s[0].shape.rank; ++axis) {
      if (contains(axes, axis)) {
        s.require_nonnegative(s[0].shape[axis] - 1, "the axis cannot be empty");
      }
    }
    return shape(s);
  }

  /// Kernels reduce int32 and wider.
  static constexpr Symbol widened(Symbol x) {
    return bytes_of(x.element_type()) < 4 ? cast_to(x, ElementType::int32) : x;
  }
};

/// A sum or a product, which for integers and bools is an int64.
template <class Reduce>
struct Accumulation : OverAxes {
  static constexpr TensorInfo infer(Signature& s) {
    return {is_floating(s[0].element) ? s[0].element : ElementType::int64, shape(s)};
  }
  static constexpr Symbol expand(const Call& call) {
    const TensorInfo type = call.type();
    return reshaped(reduced<Reduce>(cast_to(call[0], type.element), call.axes()), type.shape);
  }
};

struct Sum : Accumulation<ReduceSum> {
  static constexpr std::string_view name = "sum";
};

struct Mean : OverAxes {
  static constexpr std::string_view name = "mean";
  static constexpr TensorInfo infer(Signature& s) {
    s.require_floating();
    return {s[0].element, shape(s)};
  }
  static constexpr Symbol expand(const Call& call) {
    return reshaped(averaged(call[0], call.axes()), call.type().shape);
  }
};

template <class Reduce>
struct Extreme : OverAxes {
  static constexpr TensorInfo infer(Signature& s) { return {s[0].element, shape_of_choice(s)}; }
  static constexpr Symbol expand(const Call& call) {
    const TensorInfo type = call.type();
    return reshaped(cast_to(reduced<Reduce>(widened(call[0]), call.axes()), type.element),
                    type.shape);
  }
};

struct Max : Extreme<ReduceMax> {
  static constexpr std::string_view name = "max";
};

struct Min : Extreme<ReduceMin> {
  static constexpr std::string_view name = "min";
};

/// The index of the first extreme element, or of the first NaN. Several axes count as one, flat.
template <class Reduce>
struct IndexOfExtreme : OverAxes {
  static constexpr TensorInfo infer(Signature& s) {
    return {ElementType::int64, shape_of_choice(s)};
  }
  static constexpr Symbol expand(const Call& call) {
    const AxisSet axes = call.axes();
    const Symbol x = call[0];
    // The second pass compares in x's own type, or the first would have to store the wider one.
    const Symbol chosen = attains(x, cast_to(reduced<Reduce>(widened(x), axes), x.element_type()));
    const Symbol index = index_along(call.builder, x.shape(), axes);
    const Symbol candidates = where(chosen, index, std::numeric_limits<std::int64_t>::max());
    return reshaped(reduced<ReduceMin>(candidates, axes), call.type().shape);
  }
};

struct ArgMax : IndexOfExtreme<ReduceMax> {
  static constexpr std::string_view name = "argmax";
};

struct ArgMin : IndexOfExtreme<ReduceMin> {
  static constexpr std::string_view name = "argmin";
};

using ReduceOps =
    OpList<ReduceSum, ReduceMax, ReduceMin, Sum, Mean, Max, Min, ArgMax, ArgMin, SizeAlong>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {
namespace detail {

/// A template argument that stands among a reduction's axes and sets an attribute.
template <Name Key, auto Value>
struct Option {
  static constexpr auto key = Key;
};

template <class T, Name Key>
concept OptionFor = T::key.view() == Key.view();

/// Sorts the template arguments of a reduction into its axes and its options.
template <class Sorted, auto... Arguments>
struct ReductionWith {
  using type = Sorted;
};

template <class Op, auto... Axes, class... Options, std::integral auto Axis, auto... Rest>
struct ReductionWith<With<Op, Settings<"axes", Axes...>, Options...>, Axis, Rest...>
    : ReductionWith<With<Op, Settings<"axes", Axes..., int(Axis)>, Options...>, Rest...> {};

template <Name Key, auto Value>
Setting<Key, Value> setting_of(Option<Key, Value> option);

template <class Op, class Axes, class... Options, auto Next, auto... Rest>
  requires(!std::integral<decltype(Next)>)
struct ReductionWith<With<Op, Axes, Options...>, Next, Rest...>
    : ReductionWith<With<Op, Axes, Options..., decltype(setting_of(Next))>, Rest...> {};

template <class T>
concept AxisOrKeepDim = std::integral<T> || OptionFor<T, "keepdim">;

template <class Op, auto... Arguments>
using Reducing = typename ReductionWith<With<Op, Settings<"axes">>, Arguments...>::type;

}  // namespace detail

/// Among a reduction's axes, keeps them with length 1: `sum<1, keepdim>(x)`.
inline constexpr detail::Option<"keepdim", true> keepdim{};

/// The length of an axis of `x` in this call, as an int64 of rank 0.
template <int Axis>
constexpr auto size_along(const TensorExpression auto& x) {
  return detail::emit<detail::Along<detail::ops::SizeAlong, Axis>>(x);
}

/// The sum along `Axes`, or along all if there are none. Integers and bools give int64.
template <detail::AxisOrKeepDim auto... Axes>
constexpr auto sum(const TensorExpression auto& x) {
  return detail::emit<detail::Reducing<detail::ops::Sum, Axes...>>(x);
}

/// The mean of floating elements along `Axes`, or along all if there are none.
template <detail::AxisOrKeepDim auto... Axes>
constexpr auto mean(const TensorExpression auto& x) {
  return detail::emit<detail::Reducing<detail::ops::Mean, Axes...>>(x);
}

/// The greatest value along `Axes`, or along all. NaN wins, and ties share the gradient.
template <detail::AxisOrKeepDim auto... Axes>
constexpr auto max(const TensorExpression auto& x) {
  return detail::emit<detail::Reducing<detail::ops::Max, Axes...>>(x);
}

/// The least value along `Axes`, or along all. NaN wins, and ties share the gradient.
template <detail::AxisOrKeepDim auto... Axes>
constexpr auto min(const TensorExpression auto& x) {
  return detail::emit<detail::Reducing<detail::ops::Min, Axes...>>(x);
}

/// The position of the first greatest value or NaN, as int64. Several axes count as one.
template <detail::AxisOrKeepDim auto... Axes>
constexpr auto argmax(const TensorExpression auto& x) {
  return detail::emit<detail::Reducing<detail::ops::ArgMax, Axes...>>(x);
}

/// The position of the first least value or NaN, as int64. Several axes count as one.
template <detail::AxisOrKeepDim auto... Axes>
constexpr auto argmin(const TensorExpression auto& x) {
  return detail::emit<detail::Reducing<detail::ops::ArgMin, Axes...>>(x);
}

}  // namespace TENON_NAMESPACE
