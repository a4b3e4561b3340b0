#pragma once

#include <tenon/ir/op_def.hpp>

// Bases that give an op its kind and its number of operands.
namespace TENON_NAMESPACE::detail::ops {

template <OpKind Kind, int Arity, int MaxArity = Arity>
struct OfKind {
  static constexpr OpKind kind = Kind;
  static constexpr int arity = Arity;
  static constexpr int max_arity = MaxArity;
};

template <int Arity, int MaxArity = Arity>
using Composite = OfKind<OpKind::composite, Arity, MaxArity>;

/// An op of the kind `Base` whose operands may be bfloat16 or float16.
template <class Base>
struct TakingHalves : Base {
  static constexpr bool takes_halves = true;
};

/// A composite that only moves elements.
template <int Arity, int MaxArity = Arity>
using Moving = TakingHalves<Composite<Arity, MaxArity>>;

/// An op that is an algorithm of its own, which cpu/routines/ has. Its operands are whole and
/// dense, and several results share one tensor. The attribute "settings" may list up to
/// `most_routine_settings` integers for it. One that may throw counts as a check.
template <int Arity, bool MayThrow = false>
struct Routine : OfKind<OpKind::host, Arity> {
  static constexpr bool is_routine = true;
  static constexpr bool is_internal = true;
  static constexpr bool may_throw = MayThrow;
};

/// An op whose result has the type of its first operand.
template <OpKind Kind, int Arity, int MaxArity = Arity>
struct LikeFirst : OfKind<Kind, Arity, MaxArity> {
  static constexpr TensorInfo infer(Signature& s) { return s[0]; }
};

}  // namespace TENON_NAMESPACE::detail::ops
