#pragma once

#include <concepts>
#include <string_view>
#include <utility>

#include <tenon/expr/leaves.hpp>
#include <tenon/nn/staging.hpp>

// How a layer is written once for typed expressions and Symbols. It is a class of static functions:
//
//   fault(types...)          the rule that the operands' types break, or an empty text
//   weight(types...), ...    a VariableSpec for each of its variables
//   forward(scope, args...)  its result, which gets each variable by `declare_in<weight>(scope, x)`
//
// The first two are functions of values, which run in the compiler for typed operands and at run
// time for Symbols. `apply_layer` checks the rule, and chooses the scope.
namespace TENON_NAMESPACE::detail {

/// A variable of a layer, named within the layer's scope.
struct VariableSpec {
  Role role;
  Name<32> name;  // of at most 31 characters, padded with NULs
  TensorInfo type;
  Initializer start;

  constexpr VariableSpec(Role kind, std::string_view inner, const TensorInfo& tensor,
                         const Initializer& initializer = {})
      : role(kind), name(inner), type(tensor), start(initializer) {}

  constexpr std::string_view inner_name() const { return name.chars; }
};

/// The scope of a layer over typed expressions, whose variables are typed leaves.
template <Name N>
struct StaticScope {};

/// The scope of a layer over Symbols, whose variables are leaves of their graph.
struct GraphScope {
  Text name;
  Builder* builder;
};

/// The scope `inner`, a Name or a number, within another.
template <Name N, class Inner>
constexpr auto within(StaticScope<N> /*scope*/, Inner /*inner*/) {
  if constexpr (std::integral<decltype(Inner::value)>) {
    return StaticScope<N / to_name<Inner::value>>{};
  } else {
    return StaticScope<N / Inner::value>{};
  }
}

GraphScope within(const GraphScope& scope, const auto& inner) {
  return {concatenate(scope.name, scope.name.empty() ? "" : ".", unstaged(inner)), scope.builder};
}

template <Name Inner>
constexpr auto within(const auto& scope) {
  return within(scope, Static<Inner>{});
}

/// The scope `N` for a layer over `x`.
template <Name N, class X>
constexpr auto scope_for([[maybe_unused]] const X& x) {
  if constexpr (std::same_as<X, Symbol>) {
    return GraphScope{Text(N.view()), &x.builder()};
  } else {
    return StaticScope<N>{};
  }
}

template <class Spec, class Axes = std::make_integer_sequence<int, Spec::value.type.shape.rank>>
struct StaticVariable;

template <class Spec, int... Axis>
struct StaticVariable<Spec, std::integer_sequence<int, Axis...>> {
  static constexpr Name<Spec::value.inner_name().size() + 1> name{Spec::value.inner_name()};
  static constexpr Initializer start = Spec::value.start;

  template <Name N>
  using Leaf = decltype(make_leaf<Spec::value.role, N / name, ElementOf<Spec::value.type.element>,
                                  Spec::value.type.shape[Axis].fixed..., start>());
};

/// Declares the variable that `Describe(args...)` specifies, and returns its leaf.
template <auto Describe, Name N, class... Args>
constexpr auto declare_in(StaticScope<N> /*scope*/, const Args&... /*args*/) {
  return typename StaticVariable<StaticResult<Describe, Staged<Args>...>>::template Leaf<N>{};
}

template <auto Describe>
Symbol declare_in(const GraphScope& scope, const auto&... args) {
  const VariableSpec spec = std::invoke(Describe, unstaged(args)...);
  const Text name = within(scope, spec.inner_name()).name;
  if (const std::string_view fault = shape_fault(spec.type.shape); !fault.empty()) {
    fail<GraphError>(concatenate(name_of(spec.role), " '", name, "': ", fault));
  }
  return leaf(*scope.builder, spec.role, name, spec.type, spec.start);
}

/// `Op(x, weight)`, or `Op(x, weight, bias)` if `has_bias`, with variables specified by `args`.
template <class Op, auto Weight, auto Bias, class HasBias>
constexpr auto emit_affine(auto scope, [[maybe_unused]] HasBias has_bias, const auto& x,
                           const auto&... args) {
  const auto weight = declare_in<Weight>(scope, args...);
  if constexpr (!StaticValue<HasBias>) {
    return has_bias ? emit<Op>(x, weight, declare_in<Bias>(scope, args...)) : emit<Op>(x, weight);
  } else if constexpr (HasBias::value) {
    return emit<Op>(x, weight, declare_in<Bias>(scope, args...));
  } else {
    return emit<Op>(x, weight);
  }
}

/// A tensor of this type whose elements are all `Value`.
template <int Value, Name N, class Type>
constexpr auto full_of(StaticScope<N> /*scope*/, Type /*type*/) {
  return []<class T, auto... Dims>(TensorType<T, Dims...>) {
    return make_full<T, Value, Dims...>();
  }(TensorTypeOf<Type::value>{});
}

template <int Value>
Symbol full_of(const GraphScope& scope, const auto& type) {
  const TensorInfo info = unstaged(type);
  return ops::broadcasted(constant_of(*scope.builder, Value, info.element), info.shape);
}

/// The message for an input `x` that breaks a rule of a layer.
constexpr Text input_fault(std::string_view layer, std::string_view rule, const TensorInfo& x) {
  return concatenate(layer, ": ", rule, "; got ", x);
}

/// Whether `x` is floating, and has this axis with a static length, by which to size variables.
constexpr bool can_size_by(const TensorInfo& x, int axis) {
  return is_floating(x.element) && axis >= 0 && axis < x.shape.rank && x.shape[axis].is_static();
}

constexpr Text channels_fault(std::string_view layer, const TensorInfo& x, int axis) {
  if (can_size_by(x, axis)) return {};
  return input_fault(layer, "the input must be floating, with a channel axis of static length", x);
}

/// Adds a layer to the graph of its Symbols, or throws GraphError. It is first built in a scratch
/// graph, so that an op that rejects its operands leaves no variable behind in the real one.
template <class Layer, class... Args>
auto add_layer(std::string_view name, const Args&... args) {
  static_assert(!(TypedExpression<Args> || ...),
                "tenon: use graph.add(expression) to mix it with Symbols");
  const Text fault = Layer::fault(unstaged(args)...);
  if (!fault.empty()) fail<GraphError>(fault);
  Builder& builder = builder_of(args...);
  PlainBuilder scratch;
  const auto stand_in = [&]<class Arg>(const Arg& arg) {
    if constexpr (std::same_as<Arg, Symbol>) {
      if (&arg.builder() != &builder) fail<GraphError>("operands belong to different graphs");
      return source<ops::Uninitialized>(scratch, unstaged(arg));
    } else {
      return arg;
    }
  };
  Layer::forward(GraphScope{Text(name), &scratch}, stand_in(args)...);
  return Layer::forward(GraphScope{Text(name), &builder}, args...);
}

template <class Layer, class... Args>
struct LayerRule {
  static constexpr bool ok = Layer::fault(Args::value...).empty();
  static constexpr Verdict verdict{Layer::fault(Args::value...)};
};

/// Applies `Layer` in the scope `N`. If typed operands break its rule, stops the build and returns
/// a `Failure`, on which later ops report nothing more.
template <Name N, class Layer, class Failure = Rejected, class... Args>
constexpr auto apply_layer([[maybe_unused]] const Args&... args) {
  if constexpr ((std::same_as<Args, Symbol> || ...)) {
    return add_layer<Layer>(N, args...);
  } else if constexpr (any_rejected<Args...>) {
    return Failure{};
  } else if constexpr (!LayerRule<Layer, Staged<Args>...>::ok) {
    static_assert(sizeof(CompileError<LayerRule<Layer, Staged<Args>...>::verdict>) > 0);
    return Failure{};
  } else {
    return Layer::forward(StaticScope<N>{}, args...);
  }
}

}  // namespace TENON_NAMESPACE::detail
