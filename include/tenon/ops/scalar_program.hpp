#pragma once

#include <tenon/ops/elementwise.hpp>
#include <tenon/ops/kinds.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// Straight-line code on single elements of its floating operands, which fills a vector of this
/// "shape". Its "settings" are the first and the count of its lines in Tables::instructions. A load
/// or a store has the element's offset as its `bits`, and a bool is a 0 or a 1.
struct ScalarProgram : Routine<1> {
  static constexpr std::string_view name = "scalars";
  static constexpr int max_arity = most_host_operands - 1;
  static constexpr TensorInfo infer(auto& s) { return {s[0].element, s.shape()}; }

  /// The ops that it runs one by one.
  using Plain = OpList<Add, Sub, Mul, Div, Neg, Abs, Maximum, Minimum, Less, LessEqual, Greater,
                       GreaterEqual, Equal, NotEqual, Attains, And, Or, Not, Where>;

  /// The functions. Neighbouring lines of one of these and of one section do not depend on each
  /// other, and share the lanes of a vector.
  using Functions = Joined<ExponentialOps, TrigonometricOps>;
};

}  // namespace TENON_NAMESPACE::detail::ops
