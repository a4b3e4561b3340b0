#pragma once

#include <concepts>
#include <string_view>

#include <tenon/nn/layer.hpp>
#include <tenon/ops/sequence.hpp>

namespace TENON_NAMESPACE {
namespace detail {

struct CacheLayer {
  static constexpr Text fault(const Extent& past, const TensorInfo& x) {
    if (past.is_static())
      return Text("cached: the past must be a run-time size, whose bound is the capacity");
    if (x.shape.rank >= 2 && x.shape.without(1 << (x.shape.rank - 2)).is_static()) return {};
    return input_fault(
        "cached", "the input must be [..., fresh, features], with only fresh of run-time length",
        x);
  }

  static constexpr VariableSpec cache(const Extent& past, TensorInfo x) {
    x.shape[x.shape.rank - 2] = past.largest();
    return {Role::state, "cache", x};
  }

  static constexpr auto forward(const auto& scope, auto past, const auto& x) {
    return emit_with<ops::AppendToCache, "past">(past, declare_in<cache>(scope, past, x), x);
  }
};

}  // namespace detail

namespace nn {

/// The `Past` rows that earlier calls gave it, followed by `x` [..., fresh, features]: the keys or
/// the values of a decoder. They are kept in the state `N.cache`, whose capacity is the bound of
/// `Past`. Each call is given that size, and costs only the rows in use.
template <Name N, Extent Past>
constexpr auto cached(const TensorExpression auto& x) {
  return detail::apply_layer<N, detail::CacheLayer>(detail::Static<Past>{}, x);
}

/// The `past` rows that earlier calls gave it, followed by `x`, with a name chosen at run time.
Symbol cached(std::string_view name, const Extent& past, std::same_as<Symbol> auto x) {
  return detail::add_layer<detail::CacheLayer>(name, past, x);
}

}  // namespace nn
}  // namespace TENON_NAMESPACE
