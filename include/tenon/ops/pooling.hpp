#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include <tenon/ops/taps.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// ReduceMax, except that the first of tied elements gets the whole gradient.
struct FirstMax : Reduction {
  static constexpr std::string_view name = "first_max";
  static constexpr OpKind kind = OpKind::composite;
  static constexpr Symbol expand(const auto& call) {
    return reduced<ReduceMax>(call[0], axes(call.attributes()));
  }
  static constexpr Symbol differentiate(const auto& call, Symbol g, int /*operand*/) {
    const AxisSet over = axes(call.attributes());
    const Symbol index = index_along(call.builder, call[0].shape(), over);
    const Symbol candidates =
        where(attains(call[0], call.result()), index, std::numeric_limits<std::int64_t>::max());
    return where(index == reduced<ReduceMin>(candidates, over), g, 0);
  }
};

/// Pools a batch of images by the op `Planar`.
template <class Planar>
constexpr Symbol pooled_images(auto x, const Slides& slides, bool ceil_mode = false,
                               bool count_include_pad = true) {
  const auto& [down, across] = slides;
  return add_op<Planar>({{"kernel", {down.kernel, across.kernel}},
                         {"stride", {down.stride, across.stride}},
                         {"padding", {down.before, down.after, across.before, across.after}},
                         {"ceil_mode", ceil_mode},
                         {"count_include_pad", count_include_pad}},
                        x);
}

/// Pools one axis of `x` by the op `Planar`, as the height of images whose width is all later axes.
template <class Planar>
constexpr Symbol pooled_along(auto x, int axis, const Slide& slide, bool ceil_mode = false,
                              bool count_include_pad = true) {
  auto shape = x.shape();
  const auto images = Shape::of({shape.without(~all_axes(axis)).volume(), 1, shape[axis],
                                 shape.without(all_axes(axis + 1)).volume()});
  x = pooled_images<Planar>(reshaped(x, images), {slide, {}}, ceil_mode, count_include_pad);
  shape[axis] = x.shape()[2];
  return reshaped(x, shape);
}

/// Takes "kernel", "stride" (by default the kernel), "padding" and "ceil_mode".
template <int Axes>
struct Pooling : Composite<1> {
  static constexpr TensorInfo infer(auto& s) {
    require_images(s, Axes);
    s.require(!s.attributes.integers("kernel").empty(), "it needs a 'kernel'");
    s.require(!s.attributes.has("dilation"), "it takes no 'dilation'");
    s.attributes.integer("ceil_mode");
    Slides::check(s, "kernel", Axes, 1);
    Slides::check(s, "stride", Axes, 1);
    if (!Slides::check(s, "padding", Axes, 0)) return {};
    TensorInfo type = s[0];
    for (int axis = 0; axis < Axes; ++axis) {
      Extent& length = type.shape[type.shape.rank - Axes + axis];
      const Slide slide = slide_over(length, s.attributes, axis);
      s.require(slide.before < slide.kernel && slide.after < slide.kernel,
                "the padding must be less than the kernel");
      s.require_nonnegative(length - 1, "a pooled axis cannot be empty");
      length = slide.checked_places(s, length);
    }
    return type;
  }

 protected:
  /// Along one of the spatial axes, of which the first is 0.
  static constexpr Slide given(const Attributes& attributes, int axis) {
    Slide slide = Slide::in(attributes, axis, Axes);
    if (attributes.integers("stride").empty()) slide.stride = slide.kernel;
    return slide;
  }

  /// Ceil mode pads for one more place, if that one would hold elements that no other reaches.
  static constexpr Slide slide_over(const Extent& length, const Attributes& attributes, int axis) {
    Slide slide = given(attributes, axis);
    if (attributes.integer("ceil_mode") == 0) return slide;
    if (length.scale % slide.stride != 0) {
      // How much is missing varies from call to call, and more padding than that adds no place.
      const Index most = (std::min)(slide.after + slide.stride, slide.kernel) - 1;
      slide.after = (std::max)(slide.after, most);
      return slide;
    }
    const Index slack = length.fixed + slide.before + slide.after - slide.kernel;
    const Index missing = -floor_divide(-slack, slide.stride) * slide.stride - slack;
    if (slide.after + missing < slide.kernel) slide.after += missing;
    return slide;
  }

  /// Over three axes. The planes go first, so that the winner of a tie is still the first in
  /// row-major order.
  template <class Planar>
  static constexpr Symbol pooled_by_planes(const auto& call) {
    const Slide depth = given(call.attributes(), 0);
    const Slides plane{given(call.attributes(), 1), given(call.attributes(), 2)};
    const bool ceil_mode = call.attributes().integer("ceil_mode") != 0;
    const bool with_padding = call.attributes().integer("count_include_pad", 1) != 0;
    auto stacks = call[0].shape();
    if (stacks.rank == 5) {
      stacks = Shape::of({stacks[0] * stacks[1], stacks[2], stacks[3], stacks[4]});
    }
    const auto x = pooled_images<Planar>(reshaped(call[0], stacks), plane, ceil_mode, with_padding);
    return reshaped(pooled_along<Planar>(x, 1, depth, ceil_mode, with_padding), call.type().shape);
  }

  /// A large window is done one axis at a time. The width goes first, so that the winner of a tie
  /// is still the first in row-major order.
  template <class OfTaps, class Reduce>
  static constexpr Symbol pooled(const Call& call) {
    constexpr Index most_taps = 9;
    Symbol x = as_images(call[0], Axes);
    const Shape shape = x.shape();
    const Slides slides{Axes == 2 ? slide_over(shape[2], call.attributes(), 0) : Slide{},
                        slide_over(shape[3], call.attributes(), Axes - 1)};
    if (slides.height.kernel * slides.width.kernel <= most_taps) {
      return pooled_images<OfTaps>(x, slides);
    }
    for (const int axis : {3, 2}) {
      const Slide& slide = slides[axis];
      Slides alone;
      alone[axis] = slide;
      const bool tiles = slide.stride == slide.kernel && slide.before + slide.after == 0;
      x = tiles ? tiled<Reduce>(x, axis, slide) : pooled_images<OfTaps>(x, alone);
    }
    return x;
  }

 private:
  /// Windows that tile an axis are an axis of their own.
  template <class Reduce>
  static constexpr Symbol tiled(Symbol x, int axis, const Slide& slide) {
    Shape result = x.shape();
    result[axis] = slide.places(result[axis]);
    const Shape split = with_axis(result, axis + 1, slide.kernel);
    x = reshaped(narrowed(x, axis, 0, result[axis] * slide.kernel), split);
    return reshaped(reduced<Reduce>(x, 2 << axis), result);
  }
};

template <int Axes>
struct MaxPool : Pooling<Axes> {
  static constexpr std::string_view name = Axes == 1   ? "max_pool1d"
                                           : Axes == 2 ? "max_pool2d"
                                                       : "max_pool3d";
  static constexpr Symbol expand(const auto& call) {
    if constexpr (Axes == 3) {
      return MaxPool::template pooled_by_planes<MaxPool<2>>(call);
    } else {
      return reshaped(MaxPool::template pooled<MaxOfTaps, FirstMax>(call), call.type().shape);
    }
  }
};

/// Padding counts in the mean unless "count_include_pad" is 0. What ceil mode adds never does.
template <int Axes>
struct AvgPool : Pooling<Axes> {
  static constexpr std::string_view name = Axes == 1   ? "avg_pool1d"
                                           : Axes == 2 ? "avg_pool2d"
                                                       : "avg_pool3d";
  static constexpr TensorInfo infer(auto& s) {
    s.attributes.integer("count_include_pad");
    return Pooling<Axes>::infer(s);
  }
  static constexpr Symbol expand(const auto& call) {
    if constexpr (Axes == 3) {
      return AvgPool::template pooled_by_planes<AvgPool<2>>(call);
    } else {
      const Symbol total = AvgPool::template pooled<SumOfTaps, ReduceSum>(call);
      const Symbol rows = counted(call, total.shape(), 2);
      const Symbol count = cast_to(rows * counted(call, total.shape(), 3), total.element_type());
      return reshaped(total / count, call.type().shape);
    }
  }

 private:
  /// How many elements of the window count along one axis, at each place.
  static constexpr Symbol counted(const Call& call, const Shape& places, int axis) {
    const Slide slide =
        axis < 4 - Axes ? Slide{} : AvgPool::given(call.attributes(), axis - (4 - Axes));
    const bool with_padding = call.attributes().integer("count_include_pad", 1) != 0;
    const Index low = with_padding ? 0 : slide.before;
    const Extent high =
        image_shape(call[0].shape(), Axes)[axis] + slide.before + (with_padding ? slide.after : 0);
    const Extent end = (places[axis] - 1) * slide.stride + slide.kernel;
    const bool is_whole = (high - end).is_static() ? (high - end).fixed >= 0
                                                   : call.attributes().integer("ceil_mode") == 0 &&
                                                         (with_padding || slide.after == 0);
    if (low == 0 && is_whole) return length_of(call.builder, slide.kernel);
    const Symbol start = index_along(call.builder, places, 1 << axis) * slide.stride;
    const Symbol stop = start + slide.kernel;
    const Symbol clipped = minimum(stop, length_of(call.builder, high));
    return clipped - maximum(start, low);
  }
};

/// Over every axis after the first two. They are kept, with length 1.
struct GlobalPooling : Composite<1> {
  static constexpr AxisSet spatial(int rank) { return all_axes(rank) & ~all_axes(2); }
  static constexpr TensorInfo infer(auto& s) {
    const Shape& shape = s[0].shape;
    s.require_floating();
    s.require(shape.rank > 2, "the input must be [batch, channels, spatial axes...]");
    for (int axis = 2; axis < shape.rank; ++axis) {
      s.require_nonnegative(shape[axis] - 1, "a pooled axis cannot be empty");
    }
    return {s[0].element, shape.collapsed(spatial(shape.rank))};
  }
};

struct GlobalMaxPool : GlobalPooling {
  static constexpr std::string_view name = "global_max_pool";
  static constexpr Symbol expand(const auto& call) {
    return reduced<FirstMax>(call[0], spatial(call[0].rank()));
  }
};

struct GlobalAvgPool : GlobalPooling {
  static constexpr std::string_view name = "global_avg_pool";
  static constexpr Symbol expand(const auto& call) {
    return averaged(call[0], spatial(call[0].rank()));
  }
};

/// Joins the axes from "axis" on into one.
struct Flatten : Composite<1> {
  static constexpr std::string_view name = "flatten";
  static constexpr TensorInfo infer(auto& s) {
    const Shape& from = s[0].shape;
    const int axis = s.axis(1);
    if (!s.ok()) return {};
    Shape shape = from.without(~all_axes(axis + 1));
    shape[axis] = from.without(all_axes(axis)).volume();
    return {s[0].element, shape};
  }
  static constexpr Symbol expand(const auto& call) { return reshaped(call[0], call.type().shape); }
};

using PoolingOps = OpList<MaxPool<1>, MaxPool<2>, MaxPool<3>, AvgPool<1>, AvgPool<2>, AvgPool<3>,
                          GlobalMaxPool, GlobalAvgPool, Flatten>;

}  // namespace TENON_NAMESPACE::detail::ops
