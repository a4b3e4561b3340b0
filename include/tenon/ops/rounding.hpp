#pragma once

#include <tenon/ops/reshape.hpp>

// Rounding to a whole number, which keeps the element type and the sign of a zero.
namespace TENON_NAMESPACE::detail::ops {

struct RoundDown : InternalArithmetic<1, Domain::floating> {
  static constexpr std::string_view name = "round_down";
  TENON_INLINE static constexpr auto compute(auto math, auto x) { return math.round_down(x); }
};

struct RoundToEven : InternalArithmetic<1, Domain::floating> {
  static constexpr std::string_view name = "round_to_even";
  TENON_INLINE static constexpr auto compute(auto math, auto x) { return math.round_to_even(x); }
};

/// An op whose value moves in steps, so that its gradient is zero.
template <int Arity>
struct Stepwise : PointwiseComposite<Arity, Domain::numeric> {
  static constexpr Symbol differentiate(const auto& call, Symbol /*g*/, int operand) {
    return zeros_like(call[operand]);
  }
};

/// `Op::of_floating(x)`. An integer is whole already.
template <class Op>
struct Rounding : Stepwise<1> {
  static constexpr Symbol expand(const auto& call) {
    return is_floating(call[0].element_type()) ? Op::of_floating(call[0]) : call[0];
  }
};

struct Floor : Rounding<Floor> {
  static constexpr std::string_view name = "floor";
  static constexpr Symbol of_floating(auto x) { return emit<RoundDown>(x); }
};

struct Ceil : Rounding<Ceil> {
  static constexpr std::string_view name = "ceil";
  static constexpr Symbol of_floating(auto x) { return -emit<RoundDown>(-x); }
};

struct Trunc : Rounding<Trunc> {
  static constexpr std::string_view name = "trunc";
  static constexpr Symbol of_floating(auto x) {
    const auto up = Ceil::of_floating(x);
    const auto down = Floor::of_floating(x);
    return where(x < 0, up, down);
  }
};

struct Round : Rounding<Round> {
  static constexpr std::string_view name = "round";
  static constexpr Symbol of_floating(auto x) { return emit<RoundToEven>(x); }
};

using RoundingOps = OpList<RoundDown, RoundToEven, Floor, Ceil, Trunc, Round>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// The largest whole number that is not above `x`.
constexpr auto floor(const TensorExpression auto& x) { return detail::emit<detail::ops::Floor>(x); }

/// The smallest whole number that is not below `x`.
constexpr auto ceil(const TensorExpression auto& x) { return detail::emit<detail::ops::Ceil>(x); }

/// `x` without its fraction.
constexpr auto trunc(const TensorExpression auto& x) { return detail::emit<detail::ops::Trunc>(x); }

/// The nearest whole number. Unlike std::round, it takes the even one of two.
constexpr auto round(const TensorExpression auto& x) { return detail::emit<detail::ops::Round>(x); }

}  // namespace TENON_NAMESPACE
