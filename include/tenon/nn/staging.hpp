#pragma once

#include <concepts>
#include <functional>
#include <tuple>

#include <tenon/expr/make.hpp>

// Lets one function use sizes and options that are known either to the compiler or only at run
// time. A static value is an empty type with a member `value`, and any other is an ordinary value.
// A tensor stands for its type, which is static for a typed expression and not for a Symbol.
namespace TENON_NAMESPACE::detail {

template <auto Value>
struct Static {
  static constexpr auto value = Value;
};

template <class Type>
struct StaticType {
  static constexpr const TensorInfo& value = Type::info;
};

template <class T>
concept StaticValue = requires { T::value; };

template <class Arg>
struct StageOf {
  using type = Arg;
};

template <TypedExpression E>
struct StageOf<E> {
  using type = StaticType<OutputTypeOf<E>>;
};

/// Replaces a typed expression by its tensor type, so that all those of one type share the work.
template <class Arg>
using Staged = typename StageOf<Arg>::type;

/// The ordinary value that an argument stands for.
template <class Arg>
constexpr auto unstaged([[maybe_unused]] const Arg& arg) {
  if constexpr (StaticValue<Staged<Arg>>) {
    return Staged<Arg>::value;
  } else if constexpr (std::same_as<Arg, Symbol>) {
    return TensorInfo{arg.element_type(), arg.shape()};
  } else {
    return arg;
  }
}

template <auto Function, class... Args>
struct StaticResult {
  static constexpr auto value = std::invoke(Function, Args::value...);
};

/// Applies a function or a member pointer. The result is static if all the arguments are.
template <auto Function, class... Args>
constexpr auto compute([[maybe_unused]] const Args&... args) {
  if constexpr ((StaticValue<Staged<Args>> && ...)) {
    return StaticResult<Function, Staged<Args>...>{};
  } else {
    return std::invoke(Function, unstaged(args)...);
  }
}

/// `then(operand)` if `flag` is nonzero, else `otherwise(operand)`. With a static flag only one of
/// the two is instantiated, and they may return different types.
template <class Flag>
constexpr auto cond([[maybe_unused]] Flag flag, [[maybe_unused]] const auto& then,
                    [[maybe_unused]] const auto& otherwise, const auto& operand) {
  if constexpr (!StaticValue<Flag>) {
    return bool(flag) ? then(operand) : otherwise(operand);
  } else if constexpr (bool(Flag::value)) {
    return then(operand);
  } else {
    return otherwise(operand);
  }
}

/// Passes `carry` through `step(carry, i)` for each i below `count`. If that is static, so is i.
template <int First = 0, class Count>
constexpr auto fold_over(Count count, auto carry, [[maybe_unused]] const auto& step) {
  if constexpr (!StaticValue<Count>) {
    for (int i = First; i < count; ++i) carry = step(carry, i);
    return carry;
  } else if constexpr (First < Count::value) {
    return fold_over<First + 1>(count, step(carry, Static<First>{}), step);
  } else {
    return carry;
  }
}

/// Applies `Op` with an attribute for each key. All must be static unless the operands are Symbols.
template <class Op, Name... Keys, class... Values>
constexpr auto emit_with_all([[maybe_unused]] const std::tuple<Values...>& values,
                             const auto&... operands) {
  if constexpr ((StaticValue<Values> && ...)) {
    return emit<With<Op, Setting<Keys, Values::value>...>>(operands...);
  } else {
    const auto attributes = [](const Values&... each) {
      return Attributes{NodeAttribute(Keys.view(), unstaged(each))...};
    };
    return add_op<Op>(std::apply(attributes, values), operands...);
  }
}

template <class Op, Name Key, class Value>
constexpr auto emit_with(Value value, const auto&... operands) {
  return emit_with_all<Op, Key>(std::tuple<Value>{value}, operands...);
}

/// A number as an operand.
template <class Value>
constexpr auto as_scalar([[maybe_unused]] Value value) {
  if constexpr (StaticValue<Value>) {
    return constant<Value::value>;
  } else {
    return value;
  }
}

}  // namespace TENON_NAMESPACE::detail
