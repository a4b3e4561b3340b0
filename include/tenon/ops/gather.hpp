#pragma once

#include <tenon/ops/reduce.hpp>

// Ops that address a tensor by the values of another.
namespace tenon::detail::ops {

/// Its first operand as an int64, once a call has made sure that it lies in [0, second operand).
struct CheckIndex : Elementwise<2, Domain::int64> {
  static constexpr std::string_view name = "check_index";
};

constexpr Symbol checked_index(Symbol index, const Extent& length) {
  const Symbol wide = cast_to(index, ElementType::int64);
  return emit<CheckIndex>(wide, length_of(index.builder(), length));
}

/// The elements of the first operand at the flat int64 offsets in the second, which are in range.
struct Take {
  static constexpr std::string_view name = "take";
  static constexpr OpKind kind = OpKind::primitive;
  static constexpr int arity = 2;
  static constexpr TensorInfo infer(Signature& s) { return {s[0].element, s[1].shape}; }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int /*operand*/);
};

/// The first operand, with the third added at the flat offsets in the second, one by one in order.
struct AddAt {
  static constexpr std::string_view name = "add_at";
  static constexpr OpKind kind = OpKind::primitive;
  static constexpr int arity = 3;
  static constexpr TensorInfo infer(Signature& s) { return s[0]; }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int operand) {
    return operand == 0 ? g : emit<Take>(g, call[1]);
  }
};

constexpr Symbol Take::differentiate(const Call& call, Symbol g, int /*operand*/) {
  return emit<AddAt>(zeros_like(call[0]), call[1], g);
}

struct Gather {
  static constexpr std::string_view name = "gather";
  static constexpr OpKind kind = OpKind::composite;
  static constexpr int arity = 2;
  static constexpr TensorInfo infer(Signature& s) {
    const int axis = s.axis(0);
    s.require(is_integer(s[1].element), "the index must be of an integer type");
    if (!s.require(s[0].shape.rank == s[1].shape.rank, "the index must have the operand's rank")) {
      return {};
    }
    for (int other = 0; other < s[0].shape.rank; ++other) {
      if (other == axis) continue;
      s.require_nonnegative(s[0].shape[other] - s[1].shape[other],
                            "the index cannot be longer than the operand on another axis");
    }
    return {s[0].element, s[1].shape};
  }
  static constexpr Symbol expand(const Call& call) {
    const int axis = call.axis(0);
    const Shape from = call[0].shape();
    const Shape to = call[1].shape();
    Symbol offset = constant_of(call.builder, 0, ElementType::int64);
    for (int i = 0; i < from.rank; ++i) {
      const Symbol scaled = offset * length_of(call.builder, from[i]);
      offset = scaled + (i == axis ? checked_index(call[1], from[i])
                                   : broadcasted(index_along(call.builder, to, 1 << i), to));
    }
    return emit<Take>(call[0], offset);
  }
};

}  // namespace tenon::detail::ops

namespace tenon {

/// PyTorch's gather: with `Axis` 1, `result[i][j] = x[i][index[i][j]]`. A call throws DataError
/// if an index is negative or too large.
template <int Axis>
constexpr auto gather(const TensorExpression auto& x, const TensorExpression auto& index) {
  return detail::emit<detail::With<detail::ops::Gather, detail::Setting<"axis", Axis>>>(x, index);
}

}  // namespace tenon
