#pragma once

#include <tenon/ops/activation.hpp>
#include <tenon/ops/elementwise.hpp>
#include <tenon/ops/kinds.hpp>

// The arithmetic that an optimiser repeats for each parameter. As one op it is one type for the
// compiler to make, and not a dozen.
namespace TENON_NAMESPACE::detail::ops {

/// `(old, sample, beta)`: the next value of a moving average. `beta` is a floating scalar.
struct MovingAverage : Composite<3> {
  static constexpr std::string_view name = "moving_average";

  static constexpr TensorInfo infer(auto& s) {
    s.require_floating();
    s.agree(s[0], s[1], "the sample must have the average's type");
    s.require(is_floating(s[2].element) && s[2].shape.rank == 0, "beta must be a floating scalar");
    return s[0];
  }

  static constexpr Symbol expand(const auto& call) {
    const ElementType element = call[0].element_type();
    const auto kept = cast_to(call[2], element) * call[0];
    return kept + cast_to(1 - call[2], element) * call[1];
  }
};

/// `(m, v, steps, rate, log_beta1, log_beta2, eps)`: what Adam takes from a parameter that has had
/// so many steps, given its new moments. The last four are floating scalars of one type.
struct AdamDecrement : Composite<7> {
  static constexpr std::string_view name = "adam_decrement";

  static constexpr TensorInfo infer(auto& s) {
    s.require_floating();
    s.agree(s[0], s[1], "the moments must have one type");
    s.require(s[2] == TensorInfo{ElementType::int64, {}}, "the count must be an int64 scalar");
    s.require_same_element(3);
    for (int i = 3; i < arity; ++i) {
      s.require(is_floating(s[i].element) && s[i].shape.rank == 0,
                "the settings must be floating scalars");
    }
    return s[0];
  }

  static constexpr Symbol expand(const auto& call) {
    const ElementType element = call[0].element_type();
    const auto t = cast_to(call[2], call[3].element_type()) + 1;
    // 1 - beta^t, in a form that does not cancel when beta is close to 1.
    const auto step_size = call[3] / -expm1(t * call[4]);
    const auto step = cast_to(step_size, element) * call[0];
    const auto root = sqrt(call[1]);
    const auto corrected = root * cast_to(rsqrt(-expm1(t * call[5])), element);
    return step / (corrected + cast_to(call[6], element));
  }
};

using OptimizerOps = OpList<MovingAverage, AdamDecrement>;

}  // namespace TENON_NAMESPACE::detail::ops
