#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

#include <tenon/ops/gather.hpp>
#include <tenon/ops/pooling.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// Pools the last `Axes` axes down to "size". Of m windows on an axis of length n, window i runs
/// from floor(i * n / m) up to ceil((i + 1) * n / m).
template <int Axes, bool Max>
struct AdaptivePool : Composite<1> {
  static constexpr std::string_view names[2][3] = {
      {"adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d"},
      {"adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d"}};
  static constexpr std::string_view name = names[Max ? 1 : 0][Axes - 1];

  static constexpr TensorInfo infer(auto& s) {
    const auto sizes = s.attributes.integers("size");
    require_images(s, Axes);
    s.require(sizes.size() == 1 || sizes.size() == Axes, "it takes one 'size', or one per axis");
    auto type = s[0];
    for (int i = 0; s.ok() && i < Axes; ++i) {
      const auto size = sizes[sizes.size() == 1 ? 0 : i];
      auto& length = type.shape[type.shape.rank - Axes + i];
      s.require(size.is_static() && size.fixed > 0 && size.fixed <= Slides::largest,
                "a size must be a constant from 1 to 2^20");
      s.require_nonnegative(length - 1, "a pooled axis cannot be empty");
      s.require(length.largest() <= INT32_MAX, "an axis must be shorter than 2^31");
      length = size;
    }
    return type;
  }

  /// The last axis goes first, so that the winner of a tie is the first in row-major order.
  static constexpr Symbol expand(const auto& call) {
    const auto shape = call.type().shape;
    auto x = call[0];
    for (int axis = shape.rank - 1; axis >= shape.rank - Axes; --axis) {
      const auto length = x.shape()[axis];
      const Index count = shape[axis].fixed;
      const Index kernel = length.largest() / count;
      if (count == 1) {
        x = Max ? reduced<FirstMax>(x, 1 << axis) : averaged(x, 1 << axis);
      } else if (length != kernel * count || kernel > Slides::largest) {
        x = unevenly_pooled(x, axis, count);
      } else if (kernel > 1) {
        using Planar = std::conditional_t<Max, MaxPool<2>, AvgPool<2>>;
        x = pooled_along<Planar>(x, axis, {kernel, kernel});
      }
    }
    return x;
  }

 private:
  /// Gathers the windows side by side, each filled up with its last element, and reduces them.
  static constexpr Symbol unevenly_pooled(auto x, int axis, Index count) {
    auto& builder = x.builder();
    auto result = x.shape();
    const auto length = length_of(builder, result[axis]);
    const auto longest = (result[axis] + (2 * count - 2)) / count;
    result[axis] = count;
    const auto windows = with_axis(result, axis, longest);
    const auto share = [&](auto of_length) {
      const auto exact = cast_to(of_length, ElementType::float64) / count;
      return cast_to(exact, ElementType::int64);
    };
    const auto before = index_along(builder, Shape::of({count}), 1) * length;
    const auto start = share(before);
    const auto last = share(before + length - 1);
    const auto position = start + index_along(builder, Shape::of({longest, 1}), 1);
    const auto values =
        emit<Take>(x, slice_offsets(minimum(position, last), length, axis, windows));
    if (Max) return reshaped(reduced<FirstMax>(values, 1 << axis), result);
    const auto is_inside = reshaped(position <= last, windows.collapsed(~(3 << axis)));
    const auto total = reshaped(reduced<ReduceSum>(where(is_inside, values, 0), 1 << axis), result);
    return total /
           reshaped(cast_to(last - start + 1, x.element_type()), result.collapsed(~(1 << axis)));
  }
};

using AdaptivePoolingOps =
    OpList<AdaptivePool<1, false>, AdaptivePool<2, false>, AdaptivePool<3, false>,
           AdaptivePool<1, true>, AdaptivePool<2, true>, AdaptivePool<3, true>>;

}  // namespace TENON_NAMESPACE::detail::ops
