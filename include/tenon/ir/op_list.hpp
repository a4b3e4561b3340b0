#pragma once

#include <initializer_list>
#include <string_view>
#include <type_traits>

#include <tenon/ir/op_def.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// As one of many bases, lets a compiler find an op by its id in one step.
template <Hash Id, class Op>
struct OpWithId {};

template <Hash Id, class Op>
Op op_with_id(const OpWithId<Id, Op>*);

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

  struct ById : OpWithId<op_id<Ops>, Ops>... {};  // NOLINT(misc-multiple-inheritance)

  template <Hash Id>
  using Find = decltype(op_with_id<Id>(static_cast<ById*>(nullptr)));
};

/// A step on the way to an OpList. It has no members, and so is quicker to compile.
template <class... Ops>
struct PartialList {};

template <class... Ops, template <class...> class List, class... Others>
PartialList<Ops..., Others...> operator+(PartialList<Ops...> first, List<Others...>* second);

template <class... Ops>
OpList<Ops...> completed(PartialList<Ops...> ops);

/// The ops of all the `Lists`.
template <class... Lists>
using Joined = decltype(completed((PartialList<>{} + ... + static_cast<Lists*>(nullptr))));

template <template <class> class Keeps, class... Ops>
Joined<std::conditional_t<Keeps<Ops>::value, PartialList<Ops>, PartialList<>>...> selected(
    OpList<Ops...>* ops);

/// The ops of `List` for which `Keeps<Op>::value` holds.
template <class List, template <class> class Keeps>
using Selected = decltype(selected<Keeps>(static_cast<List*>(nullptr)));

}  // namespace TENON_NAMESPACE::detail::ops
