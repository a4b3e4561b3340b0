#pragma once

#include <cstdint>

#include <tenon/core/hash.hpp>
#include <tenon/core/size.hpp>

namespace TENON_NAMESPACE::detail {

/// How a filter moves over an image, along the height and then the width.
struct Sliding {
  Index stride[2];
  Index padding[2];  // before the image; the response's shape says how much comes after
  Index dilation[2];
  Index groups;

  friend constexpr bool operator==(const Sliding&, const Sliding&) = default;
};

/// A convolution ties three dense tensors together, by the sum over all indices of
///
///   image[n, g * C + c, y * stride + i * dilation - padding, x * stride + j * dilation - padding]
///     * filter[g * K + k, c, i, j] * response[n, g * K + k, y, x]
///
/// with zeros outside the image. Each tensor can be computed from the other two, as the derivative
/// of that sum: the response is the forward pass, and the other two are its gradients.
struct Convolution {
  enum Part : std::uint8_t { image, filter, response };

  Part result;
  Sliding sliding;
  SizedShape shapes[3];  // by Part
  bool is_direct;        // as ops::ConvolveDirectly, whose history takes the place of padding

  /// The part that is operand 0 or 1: the two that are not the result, in order.
  static constexpr Part operand_of(Part result, int operand) {
    return Part(operand < result ? operand : operand + 1);
  }

  /// Where a part is among a kernel's operands, of which the result is the third.
  constexpr int position_of(Part part) const {
    return part == result ? 2 : part < result ? part : part - 1;
  }

  constexpr Index multiply_adds(Sizes n) const {
    const SizedShape& taps = shapes[filter];
    return shapes[response].volume_at(n) * taps[1].at(n) * taps[2].at(n) * taps[3].at(n);
  }

  constexpr Hash hash() const {
    const auto& [stride, padding, dilation, groups] = sliding;
    return mix(shapes[image].hash(), shapes[filter].hash(), shapes[response].hash(), result, groups,
               stride[0], stride[1], padding[0], padding[1], dilation[0], dilation[1], is_direct);
  }

  friend constexpr bool operator==(const Convolution&, const Convolution&) = default;
};

}  // namespace TENON_NAMESPACE::detail
