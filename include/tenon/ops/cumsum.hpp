#pragma once

#include <tenon/ops/loop.hpp>

namespace tenon::detail::ops {

/// Running sums along "axis", from its end if "reversed" is set. The sums are kept in double or
/// int64, so the error of a float does not grow with the length.
struct Cumsum : OfOneTensor<OpKind::composite> {
  static constexpr std::string_view name = "cumsum";

  static constexpr TensorInfo infer(Signature& s) {
    s.axis(0);
    s.attributes.integer("reversed");
    return {is_floating(s[0].element) ? s[0].element : ElementType::int64, s[0].shape};
  }

  static constexpr Symbol expand(const Call& call) {
    const int axis = call.axis(0);
    const TensorInfo type = call.type();
    const ElementType wide = is_floating(type.element) ? ElementType::float64 : type.element;
    LoopWriter loop(call.builder, type.shape[axis], is_reversed(call));
    const Symbol term = cast_to(loop.row(call[0], axis), wide);
    const Symbol total = loop.carry(zeros_like(term)) + term;
    const Symbol rounded = cast_to(total, type.element);
    loop.pass_on(total);
    loop.keep(rounded);
    return stacked(rounded, loop.close(), axis);
  }

  static constexpr Symbol differentiate(const Call& call, Symbol g, int /*operand*/) {
    return add_op<Cumsum>({{"axis", call.axis(0)}, {"reversed", !is_reversed(call)}}, g);
  }

 private:
  static constexpr bool is_reversed(const Call& call) {
    return call.attributes().integer("reversed") != 0;
  }
};

}  // namespace tenon::detail::ops

namespace tenon {

/// Each element is the sum of those up to it along `Axis`. Integers and bools sum to int64.
template <int Axis>
constexpr auto cumsum(const TensorExpression auto& x) {
  return detail::emit<detail::With<detail::ops::Cumsum, detail::Setting<"axis", Axis>>>(x);
}

}  // namespace tenon
