#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

#include <tenon/core/element.hpp>

namespace TENON_NAMESPACE::detail {

/// Finds the scale and the codes of ops::Dequantize for one group of finite weights.
class GroupRounding {
 public:
  GroupRounding(std::span<const float> weights, int bits)
      : weights_(weights), zero_(1 << (bits - 1)) {
    float extreme = 0;
    for (const float weight : weights)
      extreme = std::abs(weight) > std::abs(extreme) ? weight : extreme;
    // The lowest code is the farthest from zero, so the extreme gets that, whatever its sign. With
    // few codes it often pays to round the extreme worse, and the others better.
    const int reach = bits == 4 ? 2 : 0;
    for (int shift = -reach; shift <= reach; ++shift) {
      const bfloat16 tried = extreme / (float(shift) * 0.4F - float(zero_));
      const float own =
          error_of(tried, extreme == 0 ? 1 : 1 / std::max(std::abs(extreme), 0x1p-120F));
      if (shift > -reach && own >= relative_error_) continue;
      relative_error_ = own;
      scale = tried;
    }
    squared_error = double(relative_error_) * extreme * extreme;
  }

  bfloat16 scale{};
  double squared_error = 0;

  /// Of a row that starts as zeros, from the group's first byte on.
  void write_codes(std::uint8_t* to) const {
    const float inverse = inverse_of(scale);
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      const int code = code_of(weights_[i], inverse);
      if (zero_ == 128) to[i] = std::uint8_t(code);
      if (zero_ == 8) to[i / 2] |= std::uint8_t(code << i % 2 * 4);
    }
  }

 private:
  static float inverse_of(float step) { return std::abs(step) < 0x1p-126F ? 0 : 1 / step; }

  int code_of(float weight, float inverse) const {
    return std::clamp(int(weight * inverse + (float(zero_) + 0.5F)), 0, 2 * zero_ - 1);
  }

  /// The sum of the squares of the errors, each of which is first multiplied by `unit`.
  float error_of(float step, float unit) const {
    const float inverse = inverse_of(step);
    float total = 0;
    for (const float weight : weights_) {
      const float error = (float(code_of(weight, inverse) - zero_) * step - weight) * unit;
      total += error * error;
    }
    return total;
  }

  std::span<const float> weights_;
  int zero_;
  float relative_error_ = 0;
};

}  // namespace TENON_NAMESPACE::detail
