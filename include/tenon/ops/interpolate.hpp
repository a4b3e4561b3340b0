#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>

#include <tenon/ops/rearrange.hpp>
#include <tenon/ops/resampling.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// Resizes the axes after the first two, one at a time. It takes the result's "size", or a
/// "scale_factor" for all axes, or one for each: "scale_d", "scale_h" and "scale_w".
struct Interpolate : Composite<1> {
  static constexpr std::string_view name = "interpolate";

  static constexpr TensorInfo infer(auto& s) {
    const int axes = checked_spatial_axes(s);
    const auto mode = s.attributes.text("mode");
    const bool blends = mode != "nearest-exact" && Interpolant::checked(s, axes).count > 1;
    s.require(mode != "bilinear" || axes == 2, "bilinear needs two spatial axes");
    s.require(s.attributes.integer("align_corners") == 0 || blends,
              "'align_corners' needs a linear or a cubic mode");
    if (blends) s.require_floating();
    if (!check_target(s, axes)) return {};
    const auto sizes = s.attributes.integers("size");
    auto shape = s[0].shape;
    for (int axis = 2; axis < shape.rank; ++axis) {
      if (!s.require(shape[axis].largest() <= INT32_MAX, "an axis must be shorter than 2^31")) {
        return {};
      }
      shape[axis] = sizes.empty() ? scaled(shape[axis], factor(s.attributes, shape.rank - axis))
                                  : sizes[sizes.size() == 1 ? 0 : axis - 2];
      s.require_nonnegative(shape[axis] - 1, "the result cannot have an empty spatial axis");
    }
    return {s[0].element, shape};
  }

  /// The last axis goes first, since it is the slowest to enlarge.
  static constexpr Symbol expand(const auto& call) {
    auto x = call[0];
    for (int axis = x.rank() - 1; axis >= 2; --axis) x = resized(call, x, axis);
    return x;
  }

 private:
  static constexpr std::string_view factor_keys[] = {"scale_w", "scale_h", "scale_d"};
  static constexpr double largest_factor = 1024;

  /// `to` samples of the result cover as much as `from` samples of the input.
  struct Ratio {
    Extent to;
    Extent from;
  };

  /// Sample i of the result lies at `(step * i + start) / divisor` among those of the input. The
  /// parts are whole numbers, so a sample that falls on one of the input's does so exactly.
  struct Coordinates {
    Symbol step;
    Symbol start;
    Symbol divisor;
  };

  static constexpr bool check_target(auto& s, int axes) {
    constexpr std::string_view rule = "it takes a size or a scale factor, for all axes or for each";
    const auto sizes = s.attributes.integers("size");
    const auto has_factor = [&](std::string_view key) {
      const double value = s.attributes.real(key, 1);
      s.require(value >= 1 / largest_factor && value <= largest_factor,
                "a scale factor must be from 1/1024 to 1024");
      return s.attributes.has(key);
    };
    const bool has_common = has_factor("scale_factor");
    for (int i = 0; i < 3; ++i) {
      s.require(has_factor(factor_keys[i]) == (i < axes && sizes.empty() && !has_common), rule);
    }
    s.require(sizes.empty() || (!has_common && (sizes.size() == 1 || std::ssize(sizes) == axes)),
              rule);
    return s.ok() && s.require(shape_fault(sizes).empty(), shape_fault(sizes));
  }

  /// That of the axis which is `from_end` from the end, where the last is 1.
  static constexpr double factor(auto& attributes, int from_end) {
    return attributes.real(factor_keys[from_end - 1], attributes.real("scale_factor", 1));
  }

  /// The last convergent of the continued fraction of `value` whose terms stay within 2^24.
  static constexpr Ratio as_ratio(std::floating_point auto value) {
    constexpr double largest = 1 << 24;
    Index to[] = {1, Index(value)};
    Index from[] = {0, 1};
    for (auto rest = value - double(to[1]); rest * largest > 1;) {
      const auto term = Index(1 / rest);
      rest = 1 / rest - double(term);
      if (double(term * (to[1] + from[1])) > largest) break;
      to[0] = std::exchange(to[1], term * to[1] + to[0]);
      from[0] = std::exchange(from[1], term * from[1] + from[0]);
    }
    return {to[1], from[1]};
  }

  static constexpr Extent scaled(const auto& length, auto by) {
    if (length.is_static()) return Index(double(length.fixed) * by);
    const auto ratio = as_ratio(by);
    return length * ratio.to.fixed / ratio.from.fixed;
  }

  static constexpr Symbol resized(const auto& call, auto x, int axis) {
    const auto interpolant = Interpolant::named(call.attributes().text("mode"));
    auto shape = x.shape();
    const auto length = shape[axis];
    shape[axis] = call.type().shape[axis];
    const bool by_factor = call.attributes().integers("size").empty();
    const auto ratio = by_factor ? as_ratio(factor(call.attributes(), shape.rank - axis))
                                 : Ratio{shape[axis], length};
    const Index times = shape[axis].largest() / length.largest();
    if (shape[axis] == length * times && ratio.to == ratio.from * times) {
      if (times == 1) return x;
      if (interpolant.count == 1) return interleaved(x, axis, times);
    }

    const auto [step, start, divisor] = coordinates(call, ratio, length, shape[axis]);
    const auto place = index_along(call.builder, Shape::of({shape[axis]}), 1);
    const auto wide = [](Symbol number) { return cast_to(number, ElementType::float64); };
    const auto single = [](Symbol number) { return cast_to(number, ElementType::float32); };
    // Between two nearest samples, PyTorch's choice comes from rounding in float.
    auto point =
        interpolant.count == 1 && x.element_type() != ElementType::float64
            ? single(wide(place) + wide(start) / wide(step)) * single(wide(step) / wide(divisor))
            : wide(place * step + start) / wide(divisor);
    if (interpolant.count == 2) point = maximum(point, 0);
    const auto before = floor(point);
    const auto sample = [&](int tap) {
      const auto position = cast_to(before, ElementType::int64) + interpolant.offset(tap);
      const auto in_range = clamped_position(position, length);
      return emit<Take>(x, slice_offsets(in_range, length_of(call.builder, length), axis, shape));
    };
    return interpolant.blend(sample, [&](int tap) {
      const auto weight = cast_to(interpolant.weight(tap, point - before), x.element_type());
      return reshaped(weight, shape.collapsed(~(1 << axis)));
    });
  }

  /// A nearest mode takes the sample at or before the coordinate, so a start that is half the
  /// divisor greater makes it round.
  static constexpr Coordinates coordinates(const auto& call, const Ratio& ratio,
                                           const Extent& length, const Extent& new_length) {
    const auto mode = call.attributes().text("mode");
    const bool is_aligned = call.attributes().integer("align_corners") != 0;
    const auto number = [&](const Extent& extent) { return length_of(call.builder, extent); };
    if (is_aligned) return {number(length - 1), number(0), maximum(number(new_length - 1), 1)};
    auto from = number(ratio.from);
    const auto to = number(ratio.to);
    if (mode.empty() || mode == "nearest") return {from, number(0), to};
    if (mode == "nearest-exact") return {from * 2, from, to * 2};
    // As in PyTorch, a factor too close to 1 to change the length leaves a linear axis as it is.
    if (mode.ends_with("linear")) {
      const auto old = number(length);
      from = where(old == number(new_length), to, from);
    }
    return {from * 2, from - to, to * 2};
  }
};

using InterpolateOps = OpList<Interpolate>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {
namespace detail {

/// The attributes that say how large the result of `interpolate` is.
template <class... Each>
struct Resizing {};

template <auto... Factors>
struct ScaleFactors;
template <auto All>
struct ScaleFactors<All> : Resizing<Setting<"scale_factor", double(All)>> {};
template <auto Height, auto Width>
struct ScaleFactors<Height, Width>
    : Resizing<Setting<"scale_h", double(Height)>, Setting<"scale_w", double(Width)>> {};
template <auto Depth, auto Height, auto Width>
struct ScaleFactors<Depth, Height, Width>
    : Resizing<Setting<"scale_d", double(Depth)>, Setting<"scale_h", double(Height)>,
               Setting<"scale_w", double(Width)>> {};

template <class... Options, class... Each>
With<ops::Interpolate, Each..., Options...> interpolating(Resizing<Each...> target);

}  // namespace detail

/// The lengths of the result of `interpolate`: one for all spatial axes, or one for each.
template <auto... Lengths>
inline constexpr detail::Resizing<detail::Settings<"size", detail::canonical_dim<Lengths>...>>
    with_size{};

/// Factors by which `interpolate` multiplies lengths, rounding down: one for all, or one for each.
template <auto... Factors>
inline constexpr detail::ScaleFactors<Factors...> with_scale_factor{};

/// Resizes the 1 to 3 axes after the batch and the channels:
/// `interpolate<with_scale_factor<2>>(x)`, `interpolate<with_size<32, 48>, "bilinear",
/// align_corners>(x)`. The modes are "nearest", "nearest-exact", "linear" and "cubic", and
/// PyTorch's "bilinear", "trilinear" and "bicubic".
template <auto Target, Name Mode = "nearest", detail::OptionFor<"align_corners"> auto... Options>
constexpr auto interpolate(const TensorExpression auto& x) {
  using namespace detail;
  return emit<decltype(interpolating<Setting<"mode", Mode>, decltype(setting_of(Options))...>(
      Target))>(x);
}

}  // namespace TENON_NAMESPACE
