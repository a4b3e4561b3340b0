#pragma once

#include <cstddef>
#include <initializer_list>
#include <string_view>
#include <tuple>
#include <type_traits>

#include <tenon/ir/op_def.hpp>

namespace tenon::detail::ops {

template <class... Ops>
struct OpList {
  /// The op of this name, or null.
  static const OpDef* find(std::string_view name) {
    for (const OpDef* def : std::initializer_list<const OpDef*>{&op_def<Ops>...}) {
      if (def->name == name) return def;
    }
    return nullptr;
  }

  static constexpr int index_of(Hash id) {
    constexpr Hash ids[] = {op_id<Ops>..., 0};
    for (int i = 0; i < int(sizeof...(Ops)); ++i) {
      if (ids[i] == id) return i;
    }
    return none;
  }

  /// The name of the op with this id, which must be among them.
  static constexpr std::string_view name_of(Hash id) {
    constexpr std::string_view names[] = {Ops::name...};
    return names[index_of(id)];
  }

  /// Its cost, likewise.
  static constexpr Cost cost_of(Hash id) {
    constexpr Cost costs[] = {Ops::cost...};
    return costs[index_of(id)];
  }

  /// Calls `visitor` with the op that has this id. Returns whether there was one.
  template <class Visitor>
  static constexpr bool visit(Hash id, Visitor&& visitor) {
    return ((id == op_id<Ops> && (visitor(Ops{}), true)) || ...);
  }

  template <Hash Id>
  using Find = std::tuple_element_t<std::size_t(index_of(Id)), std::tuple<Ops...>>;

  /// Only for Joined, which asks for its type.
  template <class... Others>
  constexpr OpList<Ops..., Others...> operator+(OpList<Others...> /*others*/) const {
    return {};
  }

  /// Only for Selected, likewise.
  template <template <class> class Keeps>
  static constexpr auto select() {
    return (OpList<>{} + ... + std::conditional_t<Keeps<Ops>::value, OpList<Ops>, OpList<>>{});
  }
};

template <class... Lists>
using Joined = decltype((Lists{} + ...));

/// The ops of `List` for which `Keeps<Op>::value` holds.
template <class List, template <class> class Keeps>
using Selected = decltype(List::template select<Keeps>());

}  // namespace tenon::detail::ops
