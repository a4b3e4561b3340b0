#pragma once

#include <tenon/core/hash.hpp>

// A type that spells out its deps doubles in length each time one is reused, and compilers pay for
// that length in every symbol, diagnostic and debug record. A Handle is a short type that stands
// for a long one. The way back is a friend function, declared by the handle and defined when the
// long type is interned. Two types with one hash redefine it, so a collision cannot go unseen.

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wnon-template-friend"
#endif

namespace TENON_NAMESPACE::detail {

template <Hash Key>
struct Handle {
  friend constexpr auto definition_of(Handle);
};

template <Hash Key, class Long>
struct Interned {
  using type = Handle<Key>;
  using original = Long;
  friend constexpr auto definition_of(Handle<Key>) { return Interned{}; }
};

template <Hash Key, class Long>
using HandleOf = typename Interned<Key, Long>::type;

template <class T>
struct Resolution {
  using type = T;
};

template <Hash Key>
struct Resolution<Handle<Key>> {
  using type = typename decltype(definition_of(Handle<Key>{}))::original;
};

/// The type that a Handle stands for. Any other type stands for itself.
template <class T>
using Resolved = typename Resolution<T>::type;

}  // namespace TENON_NAMESPACE::detail

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif
