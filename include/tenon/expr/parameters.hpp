#pragma once

#include <array>
#include <boost/hana/tuple.hpp>
#include <string_view>
#include <utility>

#include <tenon/expr/leaves.hpp>

namespace tenon {
namespace detail {

/// The hash of one mention of each parameter, in the order of first use.
constexpr Vector<Hash> find_parameters(const Blueprint& root, std::string_view scope) {
  Vector<Hash> found;
  HashMap names;
  Walker().walk(root, {0, nullptr, 0},
                [&](const Blueprint& node, Hash /*fingerprint*/, const int* /*deps*/) {
                  if (node.op->role == Role::parameter && is_within(node.op->name, scope)) {
                    const Hash name = hash_of(node.op->name);
                    if (names.find(name) == none) names.insert(name, found.push(node.hash));
                  }
                  return 0;
                });
  return found;
}

template <class E, Name Scope>
struct Parameters {
  static constexpr auto count = std::size_t(find_parameters(E::blueprint, Scope).size());
  static constexpr auto hashes = [] {
    std::array<Hash, count> list{};
    std::size_t at = 0;
    for (const Hash hash : find_parameters(E::blueprint, Scope)) list[at++] = hash;
    return list;
  }();
  static constexpr Verdict verdict{
      concatenate("parameters: the expression uses none within '", Scope, "'")};
  static_assert(sizeof(std::conditional_t<(count > 0 || Scope.view().empty() || any_rejected<E>),
                                          int, CompileError<verdict>>) > 0);

  template <std::size_t... I>
  static constexpr auto tuple(std::index_sequence<I...> /*each*/) {
    return boost::hana::tuple<Resolved<Handle<hashes[I]>>...>{};
  }
};

}  // namespace detail

/// A Hana tuple of the parameters that an expression uses. With a scope such as "actor", only
/// those named "actor" or "actor.something".
template <Name Scope = "", detail::TypedExpression E>
constexpr auto parameters(const E& /*expression*/) {
  using Found = detail::Parameters<E, Scope>;
  return Found::tuple(std::make_index_sequence<Found::count>{});
}

}  // namespace tenon
