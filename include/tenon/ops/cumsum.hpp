#pragma once

#include <tenon/ops/loop.hpp>
#include <tenon/ops/reduce.hpp>
#include <tenon/ops/window.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// Running sums along an axis. They are kept in double or int64, so the error of a float does not
/// grow with the length.
struct RunningSums {
  ElementType element;  // of the result
  int axis;
  bool reversed;
  bool inclusive;  // an element counts towards its own sum

  constexpr Symbol of(Symbol x) const {
    const Shape shape = x.shape();
    const Extent length = shape[axis];
    const Shape row = shape.without(1 << axis);
    if (length.is_static() && length.fixed > 4 * block && shape.rank < max_rank &&
        row.largest_volume() < widest_short_row) {
      return by_blocks(x);
    }
    return from(broadcasted(constant_of(x.builder(), 0, wide()), row), x, axis);
  }

 private:
  static constexpr Index block = 32;
  static constexpr Index widest_short_row = 256;

  constexpr ElementType wide() const {
    return is_floating(element) ? ElementType::float64 : element;
  }

  /// One trip for each position along `along`.
  constexpr Symbol from(Symbol start, Symbol x, int along) const {
    LoopWriter loop(x.builder(), x.shape()[along], reversed);
    const Symbol before = loop.carry(start);
    const Symbol after = before + cast_to(loop.row(x, along), wide());
    const Symbol sum = cast_to(inclusive ? after : before, element);
    loop.pass_on(after);
    loop.keep(sum);
    return stacked(sum, loop.close(), along);
  }

  /// A trip over a short row is all overhead. So a long axis is cut into blocks, which run side by
  /// side, each from the sum of those before it.
  constexpr Symbol by_blocks(Symbol x) const {
    const Shape shape = x.shape();
    Shape padded = shape;
    padded[axis] = round_up(shape[axis].fixed, block);
    Shape cut = with_axis(shape, axis + 1, block);
    cut[axis] = padded[axis].fixed / block;
    const Symbol blocks = reshaped(resized(x, axis, padded[axis]), cut);
    const Symbol totals =
        reshaped(reduced<ReduceSum>(cast_to(blocks, wide()), 2 << axis), cut.without(2 << axis));
    const Symbol starts = RunningSums{wide(), axis, reversed, false}.of(totals);
    return narrowed(reshaped(from(starts, blocks, axis + 1), padded), axis, 0, shape[axis]);
  }
};

/// Along "axis", and from its end if "reversed" is set.
struct Cumsum : Composite<1> {
  static constexpr std::string_view name = "cumsum";

  static constexpr TensorInfo infer(auto& s) {
    s.axis(0);
    s.attributes.integer("reversed");
    return {is_floating(s[0].element) ? s[0].element : ElementType::int64, s[0].shape};
  }

  static constexpr Symbol expand(const auto& call) {
    const RunningSums sums{call.type().element, call.axis(0), is_reversed(call), true};
    return sums.of(call[0]);
  }

  static constexpr Symbol differentiate(const auto& call, Symbol g, int /*operand*/) {
    return add_op<Cumsum>({{"axis", call.axis(0)}, {"reversed", !is_reversed(call)}}, g);
  }

 private:
  static constexpr bool is_reversed(const Call& call) {
    return call.attributes().integer("reversed") != 0;
  }
};

using CumsumOps = OpList<Cumsum>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// Each element is the sum of those up to it along `Axis`. Integers and bools sum to int64.
template <int Axis>
constexpr auto cumsum(const TensorExpression auto& x) {
  return detail::emit<detail::Along<detail::ops::Cumsum, Axis>>(x);
}

}  // namespace TENON_NAMESPACE
