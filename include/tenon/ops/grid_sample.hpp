#pragma once

#include <string_view>

#include <tenon/ops/resampling.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// Writes the expansion of one grid_sample. `Value` is Symbol: as a template, this costs nothing to
/// compile in a program with no grid_sample.
template <class Value>
class GridSampler {
 public:
  constexpr explicit GridSampler(const auto& call)
      : x_(call[0]),
        shape_(call.type().shape),
        padding_(call.attributes().text("padding_mode")),
        is_aligned_(call.attributes().integer("align_corners") != 0) {
    if (const auto mode = call.attributes().text("mode"); !mode.empty()) {
      interpolant_ = Interpolant::named(mode);
    }
    for (int axis = 2; axis < shape_.rank; ++axis) locate(call[1], axis);
  }

  /// Interpolates along the axes from `axis` on. `offset` holds the taps taken on those before.
  constexpr Value sampled(int axis, Value offset) const {
    const auto from = x_.shape();
    if (axis == shape_.rank) {
      const auto plane = index_along(x_.builder(), shape_, all_axes(2));
      return emit<Take>(x_, plane * count_of(x_.builder(), from, ~all_axes(2)) + offset);
    }
    const auto first = offset * length_of(x_.builder(), from[axis]);
    const auto sample = [&](int tap) -> Value {
      auto point = before_[axis] + interpolant_.offset(tap);
      if (interpolant_.count == 4) point = padded(point, axis);
      const auto position = cast_to(point, ElementType::int64);
      const auto in_range = clamped_position(position, from[axis]);
      const auto value = sampled(axis + 1, first + in_range);
      return where(position == in_range, value, 0);
    };
    return interpolant_.blend(sample,
                              [&](int tap) { return interpolant_.weight(tap, fraction_[axis]); });
  }

 private:
  constexpr Value length(int axis) const {
    return cast_to(length_of(x_.builder(), x_.shape()[axis]), x_.element_type());
  }

  /// Turns the grid's coordinate for one axis into a sample and a fraction. The grid lists the last
  /// axis first.
  constexpr void locate(Value grid, int axis) {
    auto point = add_op<Select>({{"axis", -1}, {"index", shape_.rank - 1 - axis}}, grid);
    point = reshaped(point, shape_.collapsed(1 << 1));
    point = where(point == point, point, -1) + 1;  // NOLINT(misc-redundant-expression): not NaN
    point = is_aligned_ ? point * ((length(axis) - 1) / 2) : point * (length(axis) / 2) - 0.5;
    // A cubic mode pads each tap instead.
    if (interpolant_.count < 4) point = padded(point, axis);
    // Beyond the reach of any tap all points are alike, and an infinite one has no fraction.
    if (padding_.view() != "reflection") point = clipped(point, -3, length(axis) + 2);
    before_[axis] =
        interpolant_.count == 1 ? round(stop_gradient(point)) : floor(stop_gradient(point));
    fraction_[axis] = point - before_[axis];
  }

  /// The point within the axis that stands for one outside it, unless the padding is zeros.
  constexpr Value padded(Value point, int axis) const {
    const auto last = length(axis) - 1;
    if (padding_.view() == "reflection") {
      const double mirror = is_aligned_ ? 0 : -0.5;
      const auto period = maximum(2 * (last - 2 * mirror), 1);
      point = point - mirror;
      point = abs(point - period * round(stop_gradient(point) / period)) + mirror;
    }
    return padding_.empty() || padding_.view() == "zeros" ? point : clipped(point, 0, last);
  }

  /// Unlike `clamp`, it passes no gradient at a limit, and turns NaN into `low`.
  static constexpr Value clipped(Value point, int low, Value high) {
    const auto capped = where(point < high, point, high);
    return where(point > low, capped, low);
  }

  Value x_;
  Shape shape_;  // of the result
  Text padding_;
  bool is_aligned_;
  Interpolant interpolant_{2};
  Value before_[max_rank]{};    // by axis, the sample at or before each point, or the nearest
  Value fraction_[max_rank]{};  // how far beyond that sample the point lies
};

/// `(x, grid)`, with "mode", "padding_mode" and "align_corners".
struct GridSample : Composite<2> {
  static constexpr std::string_view name = "grid_sample";

  static constexpr TensorInfo infer(auto& s) {
    constexpr std::string_view rule =
        "the grid must be [batch, the result's spatial axes..., a coordinate for each]";
    const int axes = checked_spatial_axes(s);
    const auto padding = s.attributes.text("padding_mode");
    s.require_same_element();
    s.require_floating();
    s.attributes.integer("align_corners");
    Interpolant::checked(s, axes);
    s.require(
        padding.empty() || padding == "zeros" || padding == "border" || padding == "reflection",
        "the padding mode must be zeros, border or reflection");
    const auto& grid = s[1].shape;
    if (!s.require(grid.rank == axes + 2, rule)) return {};
    auto shape = s[0].shape;
    s.agree(grid[0], shape[0], rule);
    s.require_equal(grid[axes + 1], axes, rule);
    for (int axis = 2; axis < shape.rank; ++axis) shape[axis] = grid[axis - 1];
    return {s[0].element, shape};
  }

  static constexpr Symbol expand(const auto& call) {
    const GridSampler<decltype(call[0])> sampler(call);
    return sampler.sampled(2, constant_of(call.builder, 0, ElementType::int64));
  }
};

using GridSampleOps = OpList<GridSample>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// Samples [batch, channels, height, width] at the points (x, y) of a grid of
/// [batch, rows, columns, 2], whose coordinates run from -1 to 1 across the image; and likewise on
/// 1 or 3 axes. The modes are "nearest", "bilinear" and "bicubic". What lies outside is "zeros",
/// the "border" or a "reflection". A coordinate that is NaN counts as -1.
template <Name Mode = "linear", Name Padding = "zeros",
          detail::OptionFor<"align_corners"> auto... Options>
constexpr auto grid_sample(const TensorExpression auto& x, const TensorExpression auto& grid) {
  using namespace detail;
  return emit<With<ops::GridSample, Setting<"mode", Mode>, Setting<"padding_mode", Padding>,
                   decltype(setting_of(Options))...>>(x, grid);
}

}  // namespace TENON_NAMESPACE
