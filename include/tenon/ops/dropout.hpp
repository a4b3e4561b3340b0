#pragma once

#include <tenon/ops/directives.hpp>
#include <tenon/ops/elementwise.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// Zeroes the first operand where the second, a uniform draw, is below "p", and scales the rest so
/// that the mean stays.
struct Dropout : Composite<2> {
  static constexpr std::string_view name = "dropout";
  static constexpr double default_probability = 0.5;

  static constexpr TensorInfo infer(auto& s) {
    const double p = s.attributes.real("p", default_probability);
    require_floating_pair(s);
    s.require(p >= 0 && p <= 1, "'p' must be from 0 to 1");
    s.require(s.broadcast() == s[0].shape, "the draw must broadcast to the operand");
    return s[0];
  }
  static constexpr Symbol expand(const auto& call) {
    const double p = call.attributes().real("p", default_probability);
    const Symbol scale = constant_of(call.builder, p < 1 ? 1 / (1 - p) : 0, call[0].element_type());
    return call[0] * where(call[1] < p, 0, scale);
  }
};

using DropoutOps = OpList<Dropout>;

}  // namespace TENON_NAMESPACE::detail::ops
