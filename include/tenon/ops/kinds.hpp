#pragma once

#include <tenon/ir/op_def.hpp>

// Bases that give an op its kind and its number of operands.
namespace tenon::detail::ops {

template <OpKind Kind, int Arity, int MaxArity = Arity>
struct OfKind {
  static constexpr OpKind kind = Kind;
  static constexpr int arity = Arity;
  static constexpr int max_arity = MaxArity;
};

template <int Arity, int MaxArity = Arity>
using Composite = OfKind<OpKind::composite, Arity, MaxArity>;

/// An op whose result has the type of its first operand.
template <OpKind Kind, int Arity, int MaxArity = Arity>
struct LikeFirst : OfKind<Kind, Arity, MaxArity> {
  static constexpr TensorInfo infer(Signature& s) { return s[0]; }
};

}  // namespace tenon::detail::ops
