#pragma once

#include <tenon/expr/leaves.hpp>

namespace tenon::detail {

/// The length of the channel axis of the input to a layer, which sizes the layer's parameters.
template <Name Layer, class Type, int Axis>
struct Channels {
  static constexpr Shape shape = Type::info.shape;
  static constexpr bool ok = is_floating(Type::element_type()) && Axis >= 0 && Axis < shape.rank &&
                             shape[Axis].is_static();
  static constexpr int count = ok ? int(shape[Axis].fixed) : 0;
  static constexpr Verdict verdict{
      concatenate(Layer, ": the input must be floating, with a channel axis of static length; got ",
                  Type::info)};
};

/// Whether `Rule::ok`. If not, stops the build with `Rule::verdict`, unless X has done so already.
template <class Rule, class X>
consteval bool passes() {
  if constexpr (!Rule::ok && !any_rejected<X>) {
    // Not a static_assert, which would make clang reject the caller's condition too.
    static_cast<void>(requires { sizeof(CompileError<Rule::verdict>); });
  }
  return Rule::ok;
}

}  // namespace tenon::detail
