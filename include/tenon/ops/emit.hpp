#pragma once

#include <concepts>
#include <initializer_list>
#include <type_traits>

#include <tenon/core/name.hpp>
#include <tenon/ir/builder.hpp>
#include <tenon/ir/op_list.hpp>
#include <tenon/ops/leaves.hpp>

// How a call such as `exp(x)` becomes a node: of a graph if x is a Symbol, else of a type.
namespace TENON_NAMESPACE {

namespace detail {

/// Every operator in `tenon` asks this of every type that it meets, so it instantiates no class.
template <class T>
concept IsTensor = requires { typename T::is_tensor_expression; };

}  // namespace detail

/// A tensor-valued expression: an Operation or a Symbol.
template <class T>
concept TensorExpression = detail::IsTensor<std::remove_cvref_t<T>>;

namespace detail {

template <auto Value>
struct ScalarConstant {
  static constexpr auto value = Value;
};

template <class T>
inline constexpr bool is_scalar_constant = false;
template <auto Value>
inline constexpr bool is_scalar_constant<ScalarConstant<Value>> = true;

template <class T>
concept Operand = IsTensor<T> || std::is_arithmetic_v<T> || is_scalar_constant<T>;

/// Expressions and scalars, with at least one expression among them.
template <class... Ts>
concept Operands = (IsTensor<Ts> || ...) && (Operand<Ts> && ...);

template <class Scalar>
constexpr auto number_in(const Scalar& scalar) {
  if constexpr (is_scalar_constant<Scalar>) {
    return Scalar::value;
  } else {
    return scalar;
  }
}

/// An attribute with one value, kept in a type.
template <Name Key, auto Value>
struct Setting {
  static constexpr NodeAttribute attribute() { return {Key, Value}; }
};

/// An attribute with a list of integers or extents, kept in a type.
template <Name Key, auto... Values>
struct Settings {
  static constexpr NodeAttribute attribute() {
    return {Key, std::initializer_list<Extent>{Extent(Values)...}};
  }
};

/// An op together with its attributes.
template <class Op, class... Each>
struct With {};

template <class Extra, class Op>
With<Op, Extra> appended(Op op);
template <class Extra, class Op, class... Each>
With<Op, Each..., Extra> appended(With<Op, Each...> op);

/// `Op`, and if it is `Wanted` one more attribute.
template <bool Wanted, class Op, class Extra>
using WithIf = std::conditional_t<Wanted, decltype(appended<Extra>(Op{})), Op>;

template <class Op, Name Key, auto Value>
using WithUnlessZero = WithIf<Value != 0, Op, Setting<Key, Value>>;

template <class Op, int Axis>
using Along = With<Op, Setting<"axis", Axis>>;

template <class Op>
struct OpTraits {
  using Base = Op;
  static constexpr bool has_attributes = false;
  static constexpr Attributes attributes() { return {}; }
};

template <class Op, class... Each>
struct OpTraits<With<Op, Each...>> {
  using Base = Op;
  static constexpr bool has_attributes = true;
  static constexpr Attributes attributes() { return {Each::attribute()...}; }
};

/// The index of the first operand that a scalar may take its element type from.
template <class Op>
inline constexpr int first_peer = 0;

/// The element type that the scalars among `Args` take, given the types of the others: that of
/// their first peer or, with none, the widest of their own.
template <class Op, class... Args>
constexpr ElementType scalar_element(std::initializer_list<ElementType> elements) {
  constexpr bool is_tensor[] = {TensorExpression<Args>...};
  ElementType own = ElementType::boolean;
  for (int i = first_peer<Op>; i < int(sizeof...(Args)); ++i) {
    const ElementType element = elements.begin()[i];
    if (is_tensor[i]) return element;
    const bool wider = is_floating(element) != is_floating(own) ? is_floating(element)
                                                                : bytes_of(element) > bytes_of(own);
    if (wider) own = element;
  }
  return own;
}

template <class Scalar>
constexpr ElementType own_element() {
  using Number = std::remove_const_t<decltype(number_in(Scalar{}))>;
  if constexpr (TensorElement<Number>) {
    return element_type_of<Number>;
  } else {
    return std::floating_point<Number> ? ElementType::float64 : ElementType::int64;
  }
}

template <class Arg>
constexpr ElementType element_of(const Arg& arg) {
  if constexpr (TensorExpression<Arg>) {
    return arg.element_type();
  } else {
    return own_element<Arg>();
  }
}

template <class First, class... Rest>
constexpr Builder& builder_of(const First& first, const Rest&... rest) {
  if constexpr (std::same_as<First, Symbol>) {
    return first.builder();
  } else {
    return builder_of(rest...);
  }
}

template <class Arg>
constexpr int node_in(Builder& builder, const Arg& arg, ElementType element) {
  if constexpr (std::same_as<Arg, Symbol>) {
    if (!std::is_constant_evaluated() && &arg.builder() != &builder) {
      fail<GraphError>("operands belong to different graphs");
    }
    return arg.node();
  } else {
    static_assert(!TensorExpression<Arg>,
                  "tenon: use graph.add(expression) to mix it with Symbols");
    return constant_of(builder, number_in(arg), element).node();
  }
}

/// Adds `Op`, with attributes known only as values, to the graph of its operands.
template <class Op, class... Args>
constexpr Symbol add_op(int attributes, const Args&... args) {
  Builder& builder = builder_of(args...);
  ElementType element{};
  if constexpr (!(TensorExpression<Args> && ...)) {
    element = scalar_element<Op, Args...>({element_of(args)...});
  }
  const int inputs[] = {node_in(builder, args, element)...};
  return {builder, builder.apply(op_def<Op>, inputs, sizeof...(Args), attributes)};
}

template <class Op, class... Args>
constexpr Symbol add_op(const Attributes& attributes, const Args&... args) {
  return add_op<Op>(builder_of(args...).intern(attributes), args...);
}

/// The same over a list of Symbols of one graph, which is not empty.
template <class Op>
constexpr Symbol add_op_over(const Attributes& attributes, const auto& operands) {
  Builder& builder = operands.begin()->builder();
  Vector<int> inputs;
  for (const Symbol& operand : operands) inputs.push(node_in(builder, operand, {}));
  return {builder,
          builder.apply(op_def<Op>, inputs.begin(), inputs.size(), builder.intern(attributes))};
}

template <class Op>
struct OpTag {};

template <class Op, class... Args>
constexpr auto emit(const Args&... args) {
  using Traits = OpTraits<Op>;
  if constexpr (!(std::is_same_v<Args, Symbol> || ...)) {
    auto made = make_operation(OpTag<Op>{}, args...);
    using Made = decltype(made);
    if constexpr (IsTensor<Made>) {
      return made;
    } else {
      static_assert(sizeof(typename Made::Report) > 0);
      return typename Made::Result{};
    }
  } else if constexpr (Traits::has_attributes) {
    return add_op<typename Traits::Base>(Traits::attributes(), args...);
  } else {
    return add_op<Op>(no_attributes, args...);
  }
}

}  // namespace detail

/// A scalar whose value is kept in the expression's type. Like a plain scalar it takes the element
/// type of the tensor beside it; unlike one, any number of them costs the compiler nothing.
template <auto Value>
  requires std::is_arithmetic_v<decltype(Value)>
inline constexpr detail::ScalarConstant<Value> constant{};

}  // namespace TENON_NAMESPACE
