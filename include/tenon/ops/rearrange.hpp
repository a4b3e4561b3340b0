#pragma once

#include <cstdint>

#include <tenon/ops/division.hpp>
#include <tenon/ops/gather.hpp>
#include <tenon/ops/sliding.hpp>
#include <tenon/ops/window.hpp>

// Ops that move or repeat elements in a fixed pattern.
namespace TENON_NAMESPACE::detail::ops {

/// Each element of `x`, `times` times in a row along one axis.
constexpr Symbol interleaved(auto x, int axis, Index times) {
  return repeated(x, axis, times, axis + 1);
}

/// Rotates each of "axes" by its entry in "shifts". With no axes, rotates the flattened tensor.
struct Roll : Moving<1> {
  static constexpr std::string_view name = "roll";

  static constexpr TensorInfo infer(auto& s) {
    const auto shifts = s.attributes.integers("shifts");
    const auto axes = s.attributes.integers("axes");
    s.require(shifts.size() == (axes.empty() ? 1 : axes.size()),
              "it takes one shift for each axis, or one shift and no axes");
    for (const auto& axis : axes) s.require_axis(axis, s[0].shape.rank);
    for (const auto& shift : shifts) {
      s.require(shift.is_static() && shift.fixed >= INT32_MIN && shift.fixed <= INT32_MAX,
                "a shift must be a constant of at most 32 bits");
    }
    if (axes.empty()) s.require(s[0].shape.volume().is_valid(), intricate_length);
    return s[0];
  }

  static constexpr Symbol expand(const auto& call) {
    const auto shifts = call.attributes().integers("shifts");
    const auto axes = call.attributes().integers("axes");
    auto x = call[0];
    const auto shape = x.shape();
    if (axes.empty()) x = reshaped(x, Shape::of({shape.volume()}));
    for (int i = 0; i < shifts.size(); ++i) {
      x = rolled(x, axes.empty() ? 0 : wrap_axis(axes[i].fixed, shape.rank), shifts[i].fixed);
    }
    return reshaped(x, shape);
  }

 private:
  static constexpr Symbol rolled(auto x, int axis, Index shift) {
    const auto shape = x.shape();
    const auto length = shape[axis];
    if (!length.is_static()) {
      const auto period = length_of(x.builder(), length);
      const auto place = index_along(x.builder(), Shape::of({length}), 1);
      const auto position = remainder(place - shift, maximum(period, 1));
      return emit<Take>(x, slice_offsets(position, period, axis, shape));
    }
    if (length == 0 || shift % length.fixed == 0) return x;
    const Index cut = (length.fixed - shift % length.fixed) % length.fixed;
    const auto head = narrowed(x, axis, 0, cut);
    const auto tail = narrowed(x, axis, cut, length - cut);
    return add_op<Concat>({{"axis", axis}}, tail, head);
  }
};

/// Repeats each element "repeats" times along "axis", or with no axis in the flattened tensor.
struct RepeatInterleave : Moving<1> {
  static constexpr std::string_view name = "repeat_interleave";

  static constexpr TensorInfo infer(auto& s) {
    const Index times = s.attributes.integer("repeats", -1);
    const bool is_flat = s.attributes.integers("axis").empty();
    const int axis = is_flat ? 0 : s.axis(0);
    auto shape = is_flat ? Shape::of({s[0].shape.volume()}) : s[0].shape;
    if (!s.ok() ||
        !s.require(times >= 0 && times < Index{1} << 30 && shape[axis].largest() < Index{1} << 32,
                   "'repeats' must be from 0 to 2^30, on an axis shorter than 2^32")) {
      return {};
    }
    shape[axis] = shape[axis] * times;
    return {s[0].element, shape};
  }

  static constexpr Symbol expand(const auto& call) {
    const Index times = call.attributes().integer("repeats");
    if (!call.attributes().integers("axis").empty()) {
      return interleaved(call[0], call.axis(0), times);
    }
    return interleaved(reshaped(call[0], Shape::of({call[0].shape().volume()})), 0, times);
  }
};

/// Turns [..., channels * r * r, height, width] into [..., channels, height * r, width * r], where
/// r is "factor", or with `Inverse` the second into the first.
template <bool Inverse>
struct PixelShuffle : Composite<1> {
  static constexpr std::string_view name = Inverse ? "pixel_unshuffle" : "pixel_shuffle";

  static constexpr TensorInfo infer(auto& s) {
    const Index factor = s.attributes.integer("factor");
    auto shape = s[0].shape;
    s.require(shape.rank >= 3, "the input must be [..., channels, height, width]");
    if (!s.require(factor > 0 && factor <= 128, "'factor' must be from 1 to 128")) return {};
    for (int axis = shape.rank - 3; axis < shape.rank; ++axis) {
      const bool is_channels = axis == shape.rank - 3;
      const Index ratio = is_channels ? factor * factor : factor;
      if (is_channels == Inverse) {
        shape[axis] = shape[axis] * ratio;
      } else {
        s.require_equal(shape[axis], shape[axis] / ratio * ratio,
                        Inverse ? "the factor must divide the height and the width"
                                : "the square of the factor must divide the channels");
        shape[axis] = shape[axis] / ratio;
      }
    }
    return {s[0].element, shape};
  }

  static constexpr Symbol expand(const auto& call) {
    const Index factor = call.attributes().integer("factor");
    const auto coarse = Inverse ? call.type().shape : call[0].shape();
    const auto fine = Inverse ? call[0].shape() : call.type().shape;
    const auto planes = fine.without(~all_axes(fine.rank - 2)).volume();
    const auto height = coarse[coarse.rank - 2];
    const auto width = coarse[coarse.rank - 1];
    if (Inverse) {
      const auto cells = reshaped(call[0], Shape::of({planes, height, factor, width, factor}));
      return reshaped(permuted(cells, {5, {0, 2, 4, 1, 3}}), coarse);
    }
    // Each column of a cell is written apart, since as an axis they would be a very short loop.
    const auto cells = reshaped(call[0], Shape::of({planes, factor, factor, height, width}));
    const auto ordered = permuted(cells, {5, {0, 3, 1, 4, 2}});
    Vector<Symbol> columns;
    for (Index column = 0; column < factor; ++column) columns.push(narrowed(ordered, 4, column, 1));
    return reshaped(add_op_over<Concat>({{"axis", 4}}, columns), fine);
  }
};

using RearrangeOps = OpList<Roll, RepeatInterleave, PixelShuffle<false>, PixelShuffle<true>>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// Moves elements `Shifts` places along `Axes`, and those that leave one end come in at the other:
/// `roll<1, 0>(x)`, `roll<{-3, -3}, {1, 2}>(x)`. With no axes, it rolls the flattened tensor.
template <nn::PerAxis Shifts, nn::PerAxis Axes = nn::PerAxis{}>
constexpr auto roll(const TensorExpression auto& x) {
  using namespace detail;
  return emit<With<ops::Roll, AxisSettings<"shifts", per_axis<Shifts>>,
                   AxisSettings<"axes", per_axis<Axes>>>>(x);
}

/// Each element, `Repeats` times in a row along `Axis`. With no axis, `x` is flattened first.
template <int Repeats, int... Axis>
constexpr auto repeat_interleave(const TensorExpression auto& x) {
  using namespace detail;
  return emit<With<ops::RepeatInterleave, Setting<"repeats", Repeats>, Settings<"axis", Axis...>>>(
      x);
}

/// Turns [..., channels * Factor * Factor, height, width] into
/// [..., channels, height * Factor, width * Factor].
template <int Factor>
constexpr auto pixel_shuffle(const TensorExpression auto& x) {
  using namespace detail;
  return emit<With<ops::PixelShuffle<false>, Setting<"factor", Factor>>>(x);
}

/// The inverse of `pixel_shuffle`.
template <int Factor>
constexpr auto pixel_unshuffle(const TensorExpression auto& x) {
  using namespace detail;
  return emit<With<ops::PixelShuffle<true>, Setting<"factor", Factor>>>(x);
}

}  // namespace TENON_NAMESPACE
