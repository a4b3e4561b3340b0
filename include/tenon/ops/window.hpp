#pragma once

#include <cstdint>
#include <limits>
#include <tuple>
#include <utility>

#include <tenon/ops/reshape.hpp>

// Ops that read or write a regular part of a tensor.
namespace TENON_NAMESPACE::detail::ops {

/// For each axis, the first index of a part and the distance between its indices.
struct Grid {
  Shape start;
  Shape step;

  static constexpr Grid whole(const Shape& shape) {
    return {{shape.rank, {}}, shape.collapsed(all_axes(max_rank))};
  }
  constexpr bool runs_backwards() const {
    bool any = false;
    for (const Extent& pace : step) any = any || pace.fixed < 0;
    return any;
  }

  static constexpr Grid in(const Attributes& attributes) {
    return {Shape::of(attributes.integers("start")), Shape::of(attributes.integers("step"))};
  }
};

/// The part of a tensor on a Grid. Only expansions make it, with a grid known to fit.
struct Window : OfKind<OpKind::view, 1> {
  static constexpr std::string_view name = "window";
  static constexpr TensorInfo infer(Signature& s) { return {s[0].element, s.shape()}; }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int /*operand*/);
};

/// The first operand, with the second written over its part on a Grid.
struct Overwrite : TakingHalves<LikeFirst<OpKind::primitive, 2>> {
  static constexpr std::string_view name = "overwrite";
  static constexpr Symbol differentiate(const Call& call, Symbol g, int operand);
};

constexpr Symbol window(Symbol x, const Grid& grid, const Shape& shape) {
  if (shape == x.shape() && !grid.runs_backwards()) return x;
  return add_op<Window>({{"start", grid.start}, {"step", grid.step}, {"shape", shape}}, x);
}

/// `count` elements of `x` along one axis, from `start` on and `step` apart. They must exist.
constexpr Symbol narrowed(auto x, int axis, const Extent& start, const Extent& count,
                          Index step = 1) {
  auto shape = x.shape();
  auto grid = Grid::whole(shape);
  grid.start[axis] = start;
  grid.step[axis] = step;
  shape[axis] = count;
  return window(x, grid, shape);
}

constexpr Symbol overwritten(Symbol base, const Grid& grid, Symbol part) {
  return add_op<Overwrite>({{"start", grid.start}, {"step", grid.step}}, base, part);
}

/// `x`, cut to `length` along an axis or padded to it with zeros.
constexpr Symbol resized(auto x, int axis, const Extent& length) {
  auto shape = x.shape();
  const auto grid = Grid::whole(shape);
  shape[axis] = min(shape[axis], length);
  x = window(x, grid, shape);
  shape[axis] = length;
  if (shape == x.shape()) return x;
  return overwritten(broadcasted(constant_of(x.builder(), 0, x.element_type()), shape), grid, x);
}

constexpr Symbol Window::differentiate(const Call& call, Symbol g, int /*operand*/) {
  const Grid grid = Grid::in(call.attributes());
  return overwritten(zeros_like(call[0]), grid, g);
}

constexpr Symbol Overwrite::differentiate(const Call& call, Symbol g, int operand) {
  const Grid grid = Grid::in(call.attributes());
  return operand == 0 ? overwritten(g, grid, zeros_like(call[1]))
                      : window(g, grid, call[1].shape());
}

/// Python's `x[start:stop:step]` on one axis. A limit clamps as Python's does if it is out of range
/// in every call. Otherwise a call in which it is out of range is refused.
struct Slice : Moving<1> {
  static constexpr std::string_view name = "slice";

  /// As a stop: past the last element in the direction of the step.
  static constexpr Index to_end = std::numeric_limits<Index>::max();

  /// From 0 to `length`, or for a step backwards from -1 to `length` - 1. A formula counts from the
  /// end if all its terms are negative, as in `-seq`.
  static constexpr Extent position(const Extent& index, const Extent& length, Index step = 1) {
    const Index shift = step < 0 ? -1 : 0;
    if (!index.is_static()) {
      return (-index).polynomial().has_no_negative_part() ? length + index : index;
    }
    if (index.fixed > length.largest() + shift) return length + shift;
    if (index.fixed < -length.largest()) return shift;
    return index.fixed < 0 ? length + index : index;
  }

  static constexpr Extent limit(ListView<Extent> given, Index otherwise) {
    return given.empty() ? otherwise : given[0];
  }

  static constexpr Extent start_on(const Extent& length, const Attributes& attributes) {
    const Index step = attributes.integer("step", 1);
    return position(limit(attributes.integers("start"), step < 0 ? -1 : 0), length, step);
  }

  static constexpr TensorInfo infer(Signature& s) {
    const int axis = s.axis(0);
    const Index step = s.attributes.integer("step", 1);
    for (const std::string_view key : {"start", "stop"}) {
      const auto given = s.attributes.integers(key);
      s.require(given.size() <= 1, "a limit is one position");
      const Extent place = limit(given, 0);
      // Made anew, a formula is valid only if none of its values is large enough to overflow.
      s.require(
          place.is_static() || (place.is_valid() && Extent::of(place.polynomial()).is_valid()),
          intricate_length);
    }
    if (!s.require(step != 0 && step >= -INT32_MAX && step <= INT32_MAX,
                   "the step cannot be 0, or pass 2^31 - 1")) {
      return {};
    }
    TensorInfo type = s[0];
    const Extent length = type.shape[axis];
    const Extent start = start_on(length, s.attributes);
    const Extent last = limit(s.attributes.integers("stop"), to_end);
    const Extent stop = step < 0 && last == to_end ? -1 : position(last, length, step);
    constexpr std::string_view rule = "the limits must lie within the axis, and in order";
    // A formula that comes to -1 would be taken for the place before the first element.
    for (const Extent& given : {limit(s.attributes.integers("start"), 0), last}) {
      const bool counts_from_start = !given.is_static() && (given == start || given == stop);
      if (step < 0 && counts_from_start && given != length - 1) s.require_nonnegative(given, rule);
    }
    const Extent low = step < 0 ? stop + 1 : start;
    const Extent high = step < 0 ? start + 1 : stop;
    const bool is_empty = (high - low).is_static() && (high - low).fixed < 0;
    s.require_nonnegative(low, rule);
    s.require_at_least(length, high, rule);
    if (is_empty) s.require_nonnegative(high, rule);
    if (!is_empty) s.require_at_least(high, low, rule);
    const Index pace = step < 0 ? -step : step;
    type.shape[axis] = is_empty ? 0 : (high - low + (pace - 1)) / pace;
    return type;
  }

  static constexpr Symbol expand(const Call& call) {
    const int axis = call.axis(0);
    return narrowed(call[0], axis, start_on(call[0].shape()[axis], call.attributes()),
                    call.type().shape[axis], call.attributes().integer("step", 1));
  }
};

/// Reverses "axes", or all if there are none.
struct Flip : Moving<1> {
  static constexpr std::string_view name = "flip";

  static constexpr TensorInfo infer(auto& s) {
    s.axes();
    return s[0];
  }

  static constexpr Symbol expand(const auto& call) {
    const Shape shape = call[0].shape();
    Grid grid = Grid::whole(shape);
    for (int axis = 0; axis < shape.rank; ++axis) {
      if (!contains(call.axes(), axis)) continue;
      grid.start[axis] = shape[axis] - 1;
      grid.step[axis] = -1;
    }
    return window(call[0], grid, shape);
  }
};

/// The part at "index" on one axis, without that axis. Unlike a slice's limits, the index must
/// exist.
struct Select : Moving<1> {
  static constexpr std::string_view name = "select";

  static constexpr TensorInfo infer(Signature& s) {
    const int axis = s.axis(0);
    const Index index = s.attributes.integer("index");
    if (!s.ok()) return {};
    constexpr std::string_view rule = "the index must lie within the axis";
    const Extent length = s[0].shape[axis];
    if (!s.require(index >= -length.largest() && index < length.largest(), rule)) return {};
    s.require_nonnegative(length - (index < 0 ? -index : index + 1), rule);
    return {s[0].element, s[0].shape.without(1 << axis)};
  }

  static constexpr Symbol expand(const Call& call) {
    const int axis = call.axis(0);
    const Extent start = Slice::position(call.attributes().integer("index"), call[0].shape()[axis]);
    return reshaped(narrowed(call[0], axis, start, 1), call.type().shape);
  }
};

/// Cuts an axis into "sections" equal parts, or into parts of these "sizes". It has one output for
/// each, or only the one numbered "part".
struct Split : Moving<1> {
  static constexpr std::string_view name = "split";
  static constexpr TensorInfo infer(Signature& s) {
    const int axis = s.axis(0);
    const auto sizes = s.attributes.integers("sizes");
    const Index count = s.attributes.integer("sections", std::ssize(sizes));
    const Index part = s.attributes.integer("part", s.output);
    s.require(sizes.empty() || !s.attributes.has("sections"), "it takes 'sections' or 'sizes'");
    s.require(count > 0 && count < any_number, "'sections' must be positive");
    if (!s.require(part >= 0 && part < count, "'part' must be one of the parts")) return {};
    s.output_count = s.attributes.has("part") ? 1 : int(count);
    TensorInfo type = s[0];
    Extent& length = type.shape[axis];
    if (sizes.empty()) {
      s.require_equal(length, length / count * count, "the sections must divide the axis");
      length = length / count;
      return type;
    }
    Extent total = 0;
    for (const Extent& size : sizes) {
      const std::string_view fault = shape_fault(Shape::of({size}));
      s.require(fault.empty(), fault);
      if (!s.require(total.is_valid() && total.largest() < huge / 2, intricate_length)) break;
      s.require_nonnegative(size, "a size cannot be negative");
      total = total + size;
    }
    s.require_equal(total, length, "the sizes must add up to the length of the axis");
    length = sizes[int(part)];
    return type;
  }
  static constexpr Symbol expand(const Call& call) {
    const int axis = call.axis(0);
    const Extent length = call.type().shape[axis];
    const auto sizes = call.attributes().integers("sizes");
    const Index part = call.attributes().integer("part", call.output);
    Extent start = sizes.empty() ? length * part : 0;
    for (int i = 0; i < part && !sizes.empty(); ++i) start = start + sizes[i];
    return narrowed(call[0], axis, start, length);
  }
};

struct Concat : Moving<1, any_number> {
  static constexpr std::string_view name = "concat";
  static constexpr TensorInfo infer(Signature& s) {
    const int axis = s.axis(0);
    if (!s.require_same_element()) return {};
    TensorInfo type = s[0];
    for (int i = 1; i < s.arity(); ++i) {
      if (!s.agree(s[i].shape.collapsed(1 << axis), type.shape.collapsed(1 << axis),
                   "shapes must agree on every other axis")) {
        return {};
      }
      type.shape[axis] = type.shape[axis] + s[i].shape[axis];
    }
    return type;
  }
  static constexpr Symbol expand(const Call& call) {
    if (call.arity() == 1) return call[0];
    const int axis = call.axis(0);
    Symbol joined = source<Uninitialized>(call.builder, call.type());
    // The part that is made last goes last, so that the kernel that makes it can write it.
    int latest = 0;
    for (int i = 1; i < call.arity(); ++i) {
      if (call[i].node() >= call[latest].node()) latest = i;
    }
    Grid grid = Grid::whole(joined.shape());
    Grid last = grid;
    for (int i = 0; i < call.arity(); ++i) {
      if (i == latest) {
        last = grid;
      } else {
        joined = overwritten(joined, grid, call[i]);
      }
      grid.start[axis] = grid.start[axis] + call[i].shape()[axis];
    }
    return overwritten(joined, last, call[latest]);
  }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int operand) {
    const int axis = call.axis(0);
    Grid grid = Grid::whole(g.shape());
    for (int i = 0; i < operand; ++i) grid.start[axis] = grid.start[axis] + call[i].shape()[axis];
    return window(g, grid, call[operand].shape());
  }
};

/// Joins tensors of one shape along a new axis.
struct Stack : Moving<1, any_number> {
  static constexpr std::string_view name = "stack";
  static constexpr TensorInfo infer(Signature& s) {
    s.require_same_element();
    for (const TensorInfo& input : s.inputs) {
      s.agree(input.shape, s[0].shape, "shapes must agree");
    }
    return Unsqueeze::with_new_axis(s, s.arity());
  }
  static constexpr Symbol expand(const Call& call) {
    const Shape shape = call.type().shape;
    const int axis = wrap_axis(call.attributes().integer("axis"), shape.rank);
    Vector<Symbol> parts;
    for (int i = 0; i < call.arity(); ++i) {
      parts.push(reshaped(call[i], shape.collapsed(1 << axis)));
    }
    return add_op_over<Concat>({{"axis", axis}}, parts);
  }
};

using WindowOps = OpList<Slice, Flip, Select, Split, Concat, Stack>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {
namespace detail {

template <auto Limit>
inline constexpr auto slice_limit = Extent(Limit).fixed;
template <auto Limit>
  requires(!Extent(Limit).is_static())
inline constexpr auto slice_limit<Limit> = canonical_dim<Limit>;

/// The outputs of a split whose parts are described by the setting `Parts`.
template <int Axis, class Parts, int... I>
constexpr auto split_into(const auto& x, std::integer_sequence<int, I...> /*parts*/) {
  return std::tuple{emit<With<ops::Split, Setting<"axis", Axis>, Parts, Setting<"part", I>>>(x)...};
}

/// Parts of length `Size`, but for a shorter last one.
template <int Axis, Index Size, Index Length, int... I>
constexpr auto split_by(const auto& x, std::integer_sequence<int, I...> parts) {
  using Sizes = Settings<"sizes", (Length - I * Size < Size ? Length - I * Size : Size)...>;
  return split_into<Axis, Sizes>(x, parts);
}

}  // namespace detail

/// As the stop of a slice, the end of the axis.
inline constexpr std::int64_t to_end = detail::ops::Slice::to_end;

/// `x[Start:Stop:Step]` along `Axis`. A position is an integer or an Extent, and a negative one
/// counts from the end. `to_end` as the stop goes as far as the step leads.
template <int Axis, auto Start, auto Stop = to_end, int Step = 1>
constexpr auto slice(const TensorExpression auto& x) {
  using namespace detail;
  return emit<With<ops::Slice, Setting<"axis", Axis>, Setting<"start", slice_limit<Start>>,
                   Setting<"stop", slice_limit<Stop>>, Setting<"step", Step>>>(x);
}

/// `x` in reverse order along each of `Axes`, or along all.
template <int... Axes>
constexpr auto flip(const TensorExpression auto& x) {
  return detail::emit<detail::With<detail::ops::Flip, detail::Settings<"axes", Axes...>>>(x);
}

/// `x[Position]` along `Axis`, which the result lacks. A negative position counts from the end.
template <int Axis, std::int64_t Position>
constexpr auto select(const TensorExpression auto& x) {
  using namespace detail;
  return emit<With<ops::Select, Setting<"axis", Axis>, Setting<"index", Position>>>(x);
}

/// Joins tensors along an axis that they have.
template <int Axis = 0>
constexpr auto concat(const TensorExpression auto& first, const TensorExpression auto&... rest) {
  return detail::emit<detail::Along<detail::ops::Concat, Axis>>(first, rest...);
}

/// Joins tensors of one shape along a new axis, which is `Axis` of the result.
template <int Axis = 0>
constexpr auto stack(const TensorExpression auto& first, const TensorExpression auto&... rest) {
  return detail::emit<detail::Along<detail::ops::Stack, Axis>>(first, rest...);
}

/// A std::tuple of `Count` equal parts. `Count` must divide the axis.
template <int Axis, int Count>
  requires(Count > 0)
constexpr auto chunk(const TensorExpression auto& x) {
  using namespace detail;
  return split_into<Axis, Setting<"sections", Count>>(x, std::make_integer_sequence<int, Count>{});
}

/// A std::tuple of parts with these lengths, which must add up to that of the axis.
template <int Axis, auto... Sizes>
  requires(sizeof...(Sizes) > 1)
constexpr auto split(const TensorExpression auto& x) {
  using namespace detail;
  return split_into<Axis, Settings<"sizes", canonical_dim<Sizes>...>>(
      x, std::make_integer_sequence<int, sizeof...(Sizes)>{});
}

/// A std::tuple of parts of length `Size`, the last of which may be shorter.
template <int Axis, int Size, TensorExpression X>
  requires(Size > 0)
constexpr auto split(const X& x) {
  using namespace detail;
  static_assert(!std::same_as<X, Symbol>,
                "tenon: to split a Symbol, give every size or use chunk, which fix the count");
  constexpr Shape shape = decltype(X::output_type())::info.shape;
  constexpr bool has_axis = Axis >= -shape.rank && Axis < shape.rank;
  constexpr Extent length = has_axis ? shape[wrap_axis(Axis, shape.rank)] : 0;
  static_assert(
      length.is_static(),
      "tenon: to split a run-time axis, give every size or use chunk, which fix the count");
  constexpr int count = length.fixed > 0 ? int((length.fixed + Size - 1) / Size) : 1;
  return split_by<Axis, Size, length.fixed>(x, std::make_integer_sequence<int, count>{});
}

}  // namespace TENON_NAMESPACE
