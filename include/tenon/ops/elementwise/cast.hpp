#pragma once

#include <tenon/ops/elementwise/base.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// Real to integer truncates and saturates, with NaN as 0. Narrowing an integer wraps.
struct Cast : TakingHalves<Elementwise<1, Domain::any>> {
  static constexpr std::string_view name = "cast";
  static constexpr TensorInfo infer(Signature& s) {
    const auto to = element_named(s.attributes.text("to"));
    s.require(to.has_value(), "'to' must name an element type");
    return to ? TensorInfo{*to, s[0].shape} : TensorInfo{};
  }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int /*operand*/);
};

/// The same value as a node of its own. In a kernel it is a copy, and takes no instruction.
struct Identity : TakingHalves<Elementwise<1, Domain::any>> {
  static constexpr std::string_view name = "identity";
  static constexpr Symbol differentiate(const Call& /*call*/, Symbol g, int /*operand*/) {
    return g;
  }
};

constexpr Symbol cast_to(Symbol x, ElementType element) {
  return x.element_type() == element ? x : add_op<Cast>({{"to", element}}, x);
}

/// `x` in a type that arithmetic is done in.
constexpr Symbol computable(Symbol x) {
  return is_half(x.element_type()) ? cast_to(x, ElementType::float32) : x;
}

constexpr Symbol Cast::differentiate(const Call& call, Symbol g, int /*operand*/) {
  return cast_to(g, call[0].element_type());
}

using CastOps = OpList<Cast>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// `x` with elements of type `T`. Floating to integer truncates and saturates, and NaN gives 0.
template <TensorElement T>
constexpr auto cast(const TensorExpression auto& x) {
  using namespace detail;
  return emit<With<ops::Cast, Setting<"to", element_type_of<T>>>>(x);
}

}  // namespace TENON_NAMESPACE
