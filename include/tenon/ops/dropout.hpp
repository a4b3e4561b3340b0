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
    require_floating_pair(s);
    require_probability(s);
    s.require(s.broadcast() == s[0].shape, "the draw must broadcast to the operand");
    return s[0];
  }
  static constexpr Symbol expand(const auto& call) {
    return applied(call[0], call[1], call.attributes());
  }

  static constexpr void require_probability(Signature& s) {
    const double p = s.attributes.real("p", default_probability);
    s.require(p >= 0 && p <= 1, "'p' must be from 0 to 1");
  }

  static constexpr Symbol applied(auto x, auto draw, const Attributes& attributes) {
    const double p = attributes.real("p", default_probability);
    const Symbol scale = constant_of(x.builder(), p < 1 ? 1 / (1 - p) : 0, x.element_type());
    return x * where(draw < p, 0, scale);
  }
};

using DropoutOps = OpList<Dropout>;

}  // namespace TENON_NAMESPACE::detail::ops
