#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include <tenon/expr/make.hpp>
#include <tenon/ops/generate.hpp>
#include <tenon/ops/random.hpp>
#include <tenon/ops/stft.hpp>

// The expressions that start a program: inputs, variables, constant tensors and random draws.
namespace TENON_NAMESPACE {
namespace detail {

template <class T>
concept Dimension = std::convertible_to<T, Extent>;

template <class T>
concept DimensionOrInitializer = Dimension<T> || std::convertible_to<T, Initializer>;

struct Declaration {
  TensorInfo type;
  Initializer initializer;
  std::string_view fault;
};

template <class T, auto... Arguments>
struct Declared {
  static constexpr Declaration value = [] {
    Initializer start{};
    Extent extents[sizeof...(Arguments) + 1]{};
    std::size_t rank = 0;
    [[maybe_unused]] const auto take = [&](const auto& argument) {
      if constexpr (Dimension<decltype(argument)>) {
        extents[rank++] = argument;
      } else {
        start = argument;
      }
    };
    (take(Arguments), ...);
    const std::string_view fault = shape_fault({extents, int(rank)});
    return Declaration{
        {element_type_of<T>, Shape::of({extents, fault.empty() ? int(rank) : 0})}, start, fault};
  }();
  static constexpr Verdict verdict{value.fault};
  static_assert(sizeof(std::conditional_t<value.fault.empty(), int, CompileError<verdict>>) > 0);

  static constexpr TensorInfo info = value.type;
  using type = TensorTypeOf<info>;
};

template <class T, auto... Dims>
using TypeFor = typename Declared<T, Dims...>::type;

/// Every leaf has a handle, which is how parameters() gets from a blueprint back to a type.
template <class E>
using Registered = Resolved<HandleOf<E::blueprint.hash, E>>;

template <Role R, Name Identity, class Given>
inline constexpr Verdict leaf_verdict{
    leaf_fault(R, Identity, Given::info, Given::value.initializer)};

template <Role R, Name Identity, class T, auto... Arguments>
consteval auto make_leaf() {
  using Given = Declared<T, Arguments...>;
  if constexpr (!leaf_verdict<R, Identity, Given>.ok()) {
    static_assert(sizeof(CompileError<leaf_verdict<R, Identity, Given>>) > 0);
  }
  return Registered<Operation<Named<ops::Leaf<R>, Identity, R, Given::value.initializer>,
                              typename Given::type>>{};
}

template <auto Values, class Type, std::size_t... I>
consteval auto make_literal(std::index_sequence<I...> /*elements*/) {
  static_assert(Type::info.shape.is_static() && Type::volume() == sizeof...(I),
                "tenon: a literal's shape must have as many elements as it has values");
  constexpr ElementType element = Type::element_type();
  return Operation<Holding<ops::Literal, element, to_bits(Values[I], element)...>, Type>{};
}

template <auto Length>
using SizeOf = Operation<With<ops::Length, Setting<"extent", Length>>, TensorType<std::int64_t>>;

template <class T, auto Value, auto... Dims>
consteval auto make_full() {
  constexpr ElementType element = element_type_of<T>;
  return broadcast_to<Dims...>(
      Operation<Holding<ops::Constant, element, to_bits(Value, element)>, TensorType<T>>{});
}

}  // namespace detail

/// A tensor that is bound at each call.
template <Name N, TensorElement T, detail::Dimension auto... Dims>
inline constexpr auto input = detail::make_leaf<detail::Role::input, N, T, Dims...>();

/// A variable that is trained, saved and shared. Like the other variables, it starts at zero
/// unless an Initializer follows its extents: `parameter<"w", float, 3, 4, init::normal(0, 1)>`.
template <Name N, TensorElement T, detail::DimensionOrInitializer auto... Dims>
inline constexpr auto parameter = detail::make_leaf<detail::Role::parameter, N, T, Dims...>();

/// A variable that is saved and shared but not trained, such as a running mean.
template <Name N, TensorElement T, detail::DimensionOrInitializer auto... Dims>
inline constexpr auto buffer = detail::make_leaf<detail::Role::buffer, N, T, Dims...>();

/// A variable that is private to its Workspace, and that Plan::reset restores.
template <Name N, TensorElement T, detail::DimensionOrInitializer auto... Dims>
inline constexpr auto state = detail::make_leaf<detail::Role::state, N, T, Dims...>();

template <TensorElement T, detail::Dimension auto... Dims>
inline constexpr auto zeros = detail::make_full<T, 0, Dims...>();

template <TensorElement T, detail::Dimension auto... Dims>
inline constexpr auto ones = detail::make_full<T, 1, Dims...>();

/// Every element is `Value`, and has its type.
template <TensorElement auto Value, detail::Dimension auto... Dims>
inline constexpr auto full = detail::make_full<decltype(Value), Value, Dims...>();

/// The value of a size, or of a formula of sizes, as an int64 of rank 0. A call is given a size as
/// a number by `size_of<seq> = 7`.
template <Extent Length>
inline constexpr detail::SizeOf<detail::canonical_dim<Length>> size_of{};

/// 0, 1, ..., Count - 1.
template <TensorElement T, detail::Dimension auto Count>
inline constexpr Operation<detail::ops::Arange, detail::TypeFor<T, Count>> arange{};

template <TensorElement T, detail::Dimension auto Rows, detail::Dimension auto Columns = Rows>
inline constexpr Operation<detail::ops::Eye, detail::TypeFor<T, Rows, Columns>> eye{};

/// A raised cosine for stft, as PyTorch's. One that is not `Periodic` is symmetric.
template <std::floating_point T, detail::Dimension auto Count, bool Periodic = true>
inline constexpr auto hann_window =
    detail::emit<detail::With<detail::ops::HannWindow, detail::Setting<"periodic", Periodic>>>(
        arange<T, Count>);

/// The elements of a std::array, as a vector or in the given shape:
/// `literal<std::array{1.f, 2.f, 3.f, 4.f}, 2, 2>`.
template <auto Values, detail::Dimension auto... Dims>
inline constexpr auto literal = detail::make_literal<
    Values, std::conditional_t<sizeof...(Dims) == 0,
                               detail::TypeFor<detail::ElementIn<decltype(Values)>, Values.size()>,
                               detail::TypeFor<detail::ElementIn<decltype(Values)>, Dims...>>>(
    std::make_index_sequence<Values.size()>{});

/// Uniform on [0, 1), drawn anew at each call. Like a leaf, it is one tensor for all uses of its
/// name and all steps of a scan; randu_like is not.
template <Name N, std::floating_point T, detail::Dimension auto... Dims>
inline constexpr Operation<detail::Named<detail::ops::RandomUniform, N>,
                           detail::TypeFor<T, Dims...>>
    randu{};

/// Standard normal, drawn anew at each call.
template <Name N, std::floating_point T, detail::Dimension auto... Dims>
inline constexpr Operation<detail::Named<detail::ops::RandomNormal, N>, detail::TypeFor<T, Dims...>>
    randn{};

}  // namespace TENON_NAMESPACE
