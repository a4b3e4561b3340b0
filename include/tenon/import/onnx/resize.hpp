#pragma once
// Ops that sample a tensor between its elements.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <ranges>
#include <string_view>
#include <tenon/import/onnx/node.hpp>
#include <tenon/import/onnx/shapes.hpp>
#include <vector>

namespace TENON_NAMESPACE::detail::importing::onnx {

/// Resize and Upsample, one axis at a time. Weights are worked out in double. The nearest sample is
/// found in float, as ONNX Runtime and PyTorch do, since a rounding there picks another pixel.
class Resize {
 public:
  static Symbol translate(Node& node) {
    const Resize resize(node);
    Symbol y = node[0];
    std::optional<Symbol> is_outside;
    for (const Axis& axis : std::views::reverse(resize.axes_))
      y = resize.resized(y, axis, is_outside);
    return is_outside ? where(*is_outside, resize.extrapolation_, y) : y;
  }

 private:
  struct Axis {
    int index;
    Extent from;
    Extent to;
    std::optional<double> scale{};  // or else it is to / from
    double start = 0;               // of the region of interest
    double end = 1;
  };

  explicit Resize(Node& node)
      : is_old_(node.opset() < 11), mode_(node.choice("mode", {"nearest", "linear", "cubic"})) {
    if (is_old_) {
      add_scaled(node, node.opset() < 9 ? node.reals("scales") : node.fixed_reals(1));
      return;
    }
    mapping_ =
        node.choice("coordinate_transformation_mode",
                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
    rounding_ =
        node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    cubic_coefficient_ = node.real("cubic_coeff_a", -0.75);
    extrapolation_ = node.real("extrapolation_value", 0);
    excludes_outside_ = node.flag("exclude_outside");
    antialiases_ = node.flag("antialias");
    const std::string_view policy =
        node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    const auto is_given = [&](std::size_t i) {
      return node.has_input(i) && node[i].shape().volume() != 0;
    };
    require(is_given(2) != is_given(3), "it takes scales or sizes");
    if (is_given(2)) add_scaled(node, node.fixed_reals(2));
    if (is_given(3)) add_sized(node, node.lengths(3));
    if (is_given(3) && policy != "stretch") keep_aspect_ratio(policy == "not_larger");
    node.ignore_input(1);
    if (mapping_ == "tf_crop_and_resize") crop(node.fixed_reals(1));
  }

  void add_sized(Node& node, const Extents& sizes) {
    const Symbol x = node[0];
    require(node.has("axes") || sizes.size() == x.shape().size(),
            "it needs a scale or a size for each axis");
    for (const int axis : listed_axes(node.integers("axes"), sizes.size(), x.rank())) {
      axes_.push_back({axis, x.shape()[axis], shape_of({sizes[axes_.size()]})[0]});
    }
  }

  /// By the simplest fraction that rounds to `scale`, if float arithmetic gives every length that.
  /// Lengths past the bound count too, since `with_bound` may raise it.
  static std::optional<Extent> scaled_as_float(const Extent& length, double scale) {
    constexpr Index largest_divisor = 100;
    constexpr Index longest_checked = 1 << 16;
    if (const auto exact = scaled_length(length, scale)) return exact;
    for (Index divisor = 1; divisor <= largest_divisor; ++divisor) {
      const Index times = std::llround(scale * double(divisor));
      if (float(times) / float(divisor) != float(scale) || length.largest() > longest_checked)
        continue;
      for (Index n = 1; n <= longest_checked; ++n) {
        if (Index(float(n) * float(scale)) != n * times / divisor) return {};
      }
      return length * times / divisor;
    }
    return {};
  }

  void add_scaled(Node& node, const std::vector<double>& scales) {
    add_sized(node, Extents(std::min<std::size_t>(scales.size(), max_rank + 1), 0));
    for (std::size_t i = 0; i < axes_.size(); ++i) {
      Axis& axis = axes_[i];
      axis.scale = scales[i];
      require(scales[i] > 0 && scales[i] <= 4096, "a scale must be above 0, and at most 4096");
      // A fixed length is scaled in float, as ONNX Runtime does it.
      const auto length = axis.from.is_static() && scales[i] != 1
                              ? Extent(Index(float(axis.from.fixed) * float(scales[i])))
                              : scaled_as_float(axis.from, scales[i]);
      require(length.has_value(),
              "a run-time length times this scale is no simple fraction of it, so fix that length");
      axis.to = *length;
    }
  }

  void keep_aspect_ratio(bool is_inside) {
    std::vector<double> scales;
    scales.reserve(axes_.size());
    for (const Axis& axis : axes_) scales.push_back(scale_of(axis));
    const double scale = is_inside ? std::ranges::min(scales) : std::ranges::max(scales);
    require(scale <= 4096, "a scale must be at most 4096");
    for (Axis& axis : axes_) {
      axis.scale = scale;
      axis.to = std::llround(scale * double(axis.from.fixed));
    }
  }

  void crop(const std::vector<double>& region) {
    require(region.size() == 2 * axes_.size(), "the region needs a start and an end for each axis");
    for (std::size_t i = 0; i < axes_.size(); ++i) {
      axes_[i].start = region[i];
      axes_[i].end = region[axes_.size() + i];
    }
  }

  static double scale_of(const Axis& axis) {
    return axis.scale ? *axis.scale
                      : double(fixed_length(axis.to)) /
                            double(std::max<Index>(fixed_length(axis.from), 1));
  }

  /// Where each sample of the result lies among those of the input.
  Symbol coordinates(Builder& builder, const Axis& axis) const {
    const bool is_nearest = mode_ == "nearest";
    const ElementType real = is_nearest ? ElementType::float32 : ElementType::float64;
    const Symbol i = cast_to(counting(builder, axis.to), real);
    const Symbol from = cast_to(length_of(builder, axis.from), real);
    const Symbol to = cast_to(length_of(builder, axis.to), real);
    const auto unscaled = [&](Symbol x) {
      return axis.scale ? x / *axis.scale : is_nearest ? x / (to / from) : x * from / to;
    };
    if (mapping_ == "asymmetric") return unscaled(i);
    if (mapping_ == "tf_half_pixel_for_nn") return unscaled(i + 0.5);
    const Symbol aligned = i * (from - 1) / maximum(to - 1, 1);
    if (mapping_ == "align_corners") return aligned;
    if (mapping_ == "tf_crop_and_resize") {
      return where(to > 1, aligned, (from - 1) / 2) * (axis.end - axis.start) +
             (from - 1) * axis.start;
    }
    const Symbol centred = unscaled(i + 0.5) - 0.5;
    if (mapping_ == "pytorch_half_pixel") return where(to > 1, centred, 0);
    return mapping_ == "half_pixel" ? centred : centred + (from - unscaled(to)) / 2;
  }

  Symbol nearest(Symbol point, const Axis& axis) const {
    if (rounding_ == "ceil" || (is_old_ && axis.scale < 1)) return ceil(point);
    if (rounding_ == "floor") return floor(point);
    return rounding_ == "round_prefer_ceil" ? floor(point + 0.5) : ceil(point - 0.5);
  }

  /// The weight of a sample at this distance from the point.
  Symbol weight(Symbol distance) const {
    if (mode_ == "linear") return maximum(1 - distance, 0);
    const double a = cubic_coefficient_;
    const Symbol inner = (distance * (a + 2) - (a + 3)) * distance * distance + 1;
    const Symbol outer = (((distance - 5) * distance + 8) * distance - 4) * a;
    return where(distance <= 1, inner, where(distance < 2, outer, 0));
  }

  /// How many times each element is repeated, if that is all that happens, or else 0.
  Index repeats(const Axis& axis) const {
    const Index times = axis.to.largest() / std::max<Index>(axis.from.largest(), 1);
    if (axis.to != axis.from * times || axis.scale.value_or(double(times)) != double(times))
      return 0;
    if (times == 1) return axis.start == 0 && axis.end == 1 ? 1 : 0;
    const bool is_exact = mapping_ == "asymmetric"
                              ? rounding_ == "floor"
                              : mapping_.ends_with("half_pixel") && rounding_.starts_with("round");
    return mode_ == "nearest" && is_exact ? times : 0;
  }

  Symbol resized(Symbol x, const Axis& axis, std::optional<Symbol>& is_outside) const {
    const Index times = repeats(axis);
    if (times > 0) return times == 1 ? x : repeated(x, axis.index, times);
    const Symbol point = coordinates(x.builder(), axis);
    const Symbol last = cast_like(length_of(x.builder(), axis.from), point) - 1;
    if (mapping_ == "tf_crop_and_resize") {
      const Symbol here = along(point < 0 || point > last, axis.index, x.rank());
      is_outside = is_outside ? *is_outside || here : here;
    }
    const auto sample = [&](Symbol place) {
      return apply("index_select", {x, as_int64(clamp(place, 0, last))}, {{"axis", axis.index}});
    };
    if (mode_ == "nearest") return sample(nearest(point, axis));

    require(is_floating(x.element_type()), "the mode ", mode_, " needs a floating type");
    const double shrink = antialiases_ ? std::min(scale_of(axis), 1.0) : 1;
    const double radius = std::ceil((mode_ == "linear" ? 1 : 2) / std::max(shrink, 0x1p-20));
    require(2 * radius <= limits::taps, "it would blend over ", limits::taps,
            " samples along an axis");
    Symbols places;
    Symbols weights;
    Symbol total = scalar_like(point, 0);
    for (int tap = 1 - int(radius); tap <= int(radius); ++tap) {
      const Symbol place = places.emplace_back(floor(point) + tap);
      const Symbol own = weight(abs(place - point) * shrink);
      total = total + weights.emplace_back(
                          excludes_outside_ ? where(place < 0 || place > last, 0, own) : own);
    }
    const auto term = [&](std::size_t i) {
      const Symbol share =
          excludes_outside_ || antialiases_ ? weights[i] / where(total == 0, 1, total) : weights[i];
      return sample(places[i]) * along(cast_like(share, x), axis.index, x.rank());
    };
    Symbol y = term(0);
    for (std::size_t i = 1; i < places.size(); ++i) y = y + term(i);
    return y;
  }

  bool is_old_;
  std::string_view mode_;
  std::string_view mapping_ = "asymmetric";
  std::string_view rounding_ = "floor";
  double cubic_coefficient_ = -0.75;
  double extrapolation_ = 0;
  bool excludes_outside_ = false;
  bool antialiases_ = false;
  std::vector<Axis> axes_;
};

inline Symbol grid_sample_op(Node& node) {
  const std::string_view mode = node.opset() < 20
                                    ? node.choice("mode", {"bilinear", "nearest", "bicubic"})
                                    : node.choice("mode", {"linear", "nearest", "cubic"});
  return apply("grid_sample", {node[0], cast_like(node[1], node[0])},
               {{"mode", mode},
                {"padding_mode", node.choice("padding_mode", {"zeros", "border", "reflection"})},
                {"align_corners", node.flag("align_corners")}});
}

inline Symbol affine_grid(Node& node) {
  const Symbol theta = node[0];
  const Shape image = shape_of(node.lengths(1));
  const int axes = image.rank - 2;
  require((axes == 2 || axes == 3) && theta.rank() == 3 && theta.shape()[1] == axes &&
              theta.shape()[2] == axes + 1,
          "theta must be [batch, 2, 3] for images, or [batch, 3, 4] for volumes");
  const bool is_aligned = node.flag("align_corners");
  Extents each(std::size_t(axes) + 2, 1);
  each.front() = theta.shape()[0];
  each.back() = axes;
  Symbol grid = reshape_to(part_at(theta, 2, axes), each);
  for (int column = 0; column < axes; ++column) {
    const Extent length = image[image.rank - 1 - column];
    const Symbol i = cast_like(counting(node.builder(), length, column + 1), theta);
    const Symbol count = cast_like(length_of(node.builder(), length), theta);
    const Symbol point = is_aligned ? i * 2 / maximum(count - 1, 1) - 1 : (i * 2 + 1) / count - 1;
    grid = grid + point * reshape_to(part_at(theta, 2, column), each);
  }
  return grid;
}

inline constexpr Rule resize_rules[] = {
    {"Resize", Resize::translate,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
    {"Upsample", Resize::translate, "mode scales"},
    {"GridSample", grid_sample_op, "align_corners mode padding_mode"},
    {"AffineGrid", affine_grid, "align_corners"},
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
