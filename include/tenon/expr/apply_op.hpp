#pragma once

#include <string_view>
#include <type_traits>

#include <tenon/expr/leaves.hpp>
#include <tenon/ops/registry.hpp>

// Typed ops under the names and with the attributes that they have in a Graph.
namespace TENON_NAMESPACE {
namespace detail {

template <Name Key, auto... Values>
consteval auto make_attribute() {
  if constexpr ((Dimension<decltype(Values)> && ...)) {
    return Settings<Key, canonical_dim<Values>...>{};
  } else {
    static_assert(sizeof...(Values) == 1, "tenon: op_attr: only integers and extents make a list");
    return Setting<Key, Values...>{};
  }
}

/// Whether `Op` has every attribute that it is given. A broken type rule is for `emit` to report.
template <class Op, class... Types>
consteval bool has_given_attributes() {
  const TensorInfo inputs[] = {Types::info...};
  const Attributes given = OpTraits<Op>::attributes();
  Keys own;
  Signature signature{inputs, {given, &own}};
  op_def<typename OpTraits<Op>::Base>.check(signature);
  for (int i = 0; signature.ok() && i < given.size(); ++i) {
    bool is_own = false;
    for (const std::string_view key : own) is_own = is_own || key == given.key(i);
    if (!is_own) return false;
  }
  return true;
}

}  // namespace detail

/// An attribute for apply_op: integers or extents, one real number, or one Name.
template <Name Key, auto... Values>
inline constexpr auto op_attr = detail::make_attribute<Key, Values...>();

/// The typed form of Graph::apply: `apply_op<"sum", op_attr<"axes", 0, 2>>(x)`.
template <Name OpName, auto... Attributes, detail::TypedExpression First,
          detail::TypedExpression... Rest>
constexpr auto apply_op(const First& first, const Rest&... rest) {
  using namespace detail;
  using All = ops::Registry<std::conditional_t<sizeof(First) != 0, ops::KernelOps, void>>;
  static_assert(All::index_of(hash_of(OpName)) != none, "tenon: apply_op: no op has this name");
  using Base = typename All::template Find<hash_of(OpName)>;
  static_assert(!op_def<Base>.is_internal, "tenon: apply_op: no op has this name");
  using Op = std::conditional_t<sizeof...(Attributes) == 0, Base,
                                With<Base, std::remove_const_t<decltype(Attributes)>...>>;
  static_assert(has_given_attributes<Op, OutputTypeOf<First>, OutputTypeOf<Rest>...>(),
                "tenon: apply_op: the op has no such attribute");
  return emit<Op>(first, rest...);
}

}  // namespace TENON_NAMESPACE
