#pragma once

#include <tenon/ops/emit.hpp>

// An elementwise primitive gives its arithmetic as `compute(math, operands...)`, generic over the
// value type: `math` supplies the functions for that type. By default that is the
// function of the op's name: in cpu/math.hpp on the CPU, and C's on an accelerator. Its gradient is
// written in ordinary ops, from g (the gradient of the result), the operands, and y (the result).
// Those ops have gradients that use this one, so the differentiator finds `chain` through the list
// of arithmetic ops: through the OpDef, each op's definition would need itself.
namespace TENON_NAMESPACE::detail::ops {

/// The element types that an op accepts.
enum class Domain : std::uint8_t {
  floating,
  numeric,
  boolean,
  any,
  int64,
  integer,
  integer_or_bool
};

constexpr bool accepts(Domain domain, ElementType element) {
  switch (domain) {
    case Domain::floating: return is_floating(element);
    case Domain::numeric: return is_floating(element) || is_integer(element);
    case Domain::boolean: return element == ElementType::boolean;
    case Domain::int64: return element == ElementType::int64;
    case Domain::integer: return is_integer(element);
    case Domain::integer_or_bool: return !is_real(element);
    default: return true;
  }
}

/// Operands of one element type, broadcast together, and a result of that type.
template <OpKind Kind, int Arity, Domain Accepted>
struct Pointwise : OfKind<Kind, Arity> {
  static constexpr Domain domain = Accepted;

  static constexpr TensorInfo infer(Signature& s) {
    constexpr std::string_view rules[] = {"operands must be float or double",
                                          "operands must be numbers, not bool",
                                          "operands must be bool",
                                          "",
                                          "operands must be int64",
                                          "operands must be integers",
                                          "operands must be integers or bool"};
    s.require_same_element();
    s.require(accepts(domain, s[0].element), rules[int(domain)]);
    return {s[0].element, s.broadcast()};
  }
};

template <int Arity, Domain Accepted>
struct Elementwise : Pointwise<OpKind::elementwise, Arity, Accepted> {
  static constexpr bool is_exact = false;
};

template <int Arity, Domain Accepted = Domain::floating>
using PointwiseComposite = Pointwise<OpKind::composite, Arity, Accepted>;

/// An elementwise op that is one quick instruction, and exactly rounded.
template <class Base>
struct QuickAndExact : Base {
  static constexpr Cost cost = Cost::quick;
  static constexpr bool is_exact = true;
};

/// Exact arithmetic that only expansions use. Their composites give the gradients.
template <int Arity, Domain Accepted>
struct InternalArithmetic : QuickAndExact<Elementwise<Arity, Accepted>> {
  static constexpr bool is_internal = true;
};

template <class Op, Domain Accepted = Domain::floating>
struct Unary : Elementwise<1, Accepted> {
  static constexpr Cost cost = Cost::slow;
  TENON_INLINE static constexpr auto compute(auto math, auto x) { return math.call(Op{}, x); }
  static constexpr Symbol chain(const Call& call, Symbol g, int /*operand*/) {
    return Op::gradient(g, call[0], call.result());
  }
};

template <class Op, Domain Accepted = Domain::floating>
struct Binary : Elementwise<2, Accepted> {
  static constexpr Cost cost = Cost::slow;
  TENON_INLINE static constexpr auto compute(auto math, auto a, auto b) {
    return math.call(Op{}, a, b);
  }
  static constexpr Symbol chain(const Call& call, Symbol g, int operand) {
    return operand == 0 ? Op::left(g, call[0], call[1], call.result())
                        : Op::right(g, call[0], call[1], call.result());
  }
};

}  // namespace TENON_NAMESPACE::detail::ops
