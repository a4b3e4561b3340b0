#pragma once

#include <type_traits>

#include <tenon/core/compile_error.hpp>
#include <tenon/expr/operation.hpp>
#include <tenon/ops/structure.hpp>

// Applies an op to typed operands: runs its type rule in the compiler and forms the Operation.
namespace TENON_NAMESPACE::detail {

/// The result of an op whose error has been reported. Ops on it give it back and say nothing more.
using Rejected = Operation<ops::Unknown, TensorType<float>>;

template <class... Es>
inline constexpr bool any_rejected = (std::same_as<std::remove_cvref_t<Es>, Rejected> || ...);

/// Stands for the result of an op that breaks a rule, until `emit` reports it. Each function that
/// an error passes through prints the operands' types once more.
template <const Verdict& Message>
struct Broken {
  using Report = CompileError<Message>;
  using Result = Rejected;
};

/// An operation whose type would be longer than this, in about the length of one op's name and
/// output type, has handles for its deps. That bounds the length of symbols and of diagnostics.
inline constexpr int longest_spelling = 8;

template <class E, bool IsLong>
struct DepFor {
  using type = E;
};

template <class E>
struct DepFor<E, true> {
  using type = HandleOf<E::blueprint.hash, E>;
};

/// One use of a type rule. It depends on types alone, so equal layers share it.
template <class Op, class... Types>
struct Rule {
  static constexpr auto apply(auto read) {
    const TensorInfo inputs[] = {Types::info...};
    const Attributes attributes = OpTraits<Op>::attributes();
    Signature signature{inputs, attributes};
    const OpDef& def = op_def<typename OpTraits<Op>::Base>;
    const TensorInfo result = def.check(signature);
    return read(signature, result, def.name);
  }

  struct Outcome {
    bool ok;
    TensorInfo type;
  };

  static constexpr Outcome outcome =
      apply([](const Signature& signature, const TensorInfo& result, auto /*op*/) {
        return Outcome{signature.ok(), result};
      });

  static constexpr TensorInfo type = outcome.type;

  static constexpr Verdict verdict =
      outcome.ok ? Verdict() : apply([](const Signature& signature, auto /*type*/, auto op) {
        return Verdict(signature.complaint(op));
      });
};

template <class Op, ElementType Type, class Scalar>
struct ScalarRule {
  static constexpr bool is_real = std::floating_point<decltype(number_in(Scalar{}))>;
  static constexpr bool ok = fits(number_in(Scalar{}), Type);
  static constexpr Verdict verdict{
      concatenate(OpTraits<Op>::Base::name,
                  is_real ? ": a floating scalar needs a floating tensor; got "
                          : ": the scalar must fit the tensor's element type; got ",
                  name_of(Type))};
};

/// An operand as an Operation. A scalar takes the element type `Type`.
template <class Op, ElementType Type, class Arg>
constexpr decltype(auto) as_operation([[maybe_unused]] const Arg& arg) {
  using ScalarType = TensorType<ElementOf<Type>>;
  if constexpr (TensorExpression<Arg>) {
    return arg;
  } else if constexpr (!ScalarRule<Op, Type, Arg>::ok) {
    static_assert(sizeof(CompileError<ScalarRule<Op, Type, Arg>::verdict>) > 0);
    return Rejected{};
  } else if constexpr (is_scalar_constant<Arg>) {
    return Operation<Holding<ops::Constant, Type, to_bits(Arg::value, Type)>, ScalarType>{};
  } else {
    if (!fits(arg, Type)) fail<GraphError>("a scalar must fit the tensor's element type");
    return Operation<PlainScalar, ScalarType>{{to_bits(arg, Type)}};
  }
}

template <class Arg>
consteval ElementType static_element() {
  if constexpr (TensorExpression<Arg>) {
    return Arg::element_type();
  } else {
    return own_element<Arg>();
  }
}

template <class Op, class... Args>
constexpr auto make_operation(OpTag<Op> tag, [[maybe_unused]] const Args&... args) {
  if constexpr ((std::is_same_v<Args, Rejected> || ...)) {
    return Rejected{};
  } else if constexpr (!(IsTensor<Args> && ...)) {
    constexpr ElementType element = scalar_element<Op, Args...>({static_element<Args>()...});
    return make_operation(tag, as_operation<Op, element>(args)...);
  } else if constexpr (!Rule<Op, OutputTypeOf<Args>...>::outcome.ok) {
    return Broken<Rule<Op, OutputTypeOf<Args>...>::verdict>{};
  } else {
    using Type = TensorTypeOf<Rule<Op, OutputTypeOf<Args>...>::type>;
    constexpr bool is_long = (1 + ... + Args::spelled) > longest_spelling;
    using Result = Operation<Op, Type, typename DepFor<Args, is_long>::type...>;
    // Naming it here instantiates it now, one level deep, and not later from the top of the model.
    [[maybe_unused]] constexpr Hash hash = Result::blueprint.hash;
    Result result{};
    if constexpr (Result::room != no_scalars) {
      gather_scalars(result.scalars, hash, {args.scalars.ref()...});
    }
    return result;
  }
}

}  // namespace TENON_NAMESPACE::detail
