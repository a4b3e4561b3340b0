#pragma once

#include <initializer_list>

#include <tenon/core/error.hpp>
#include <tenon/core/hash.hpp>

// `x * 2.f` and `x * 3.f` have one type, so an expression object carries its plain scalars. Listed
// in tree order they would double at each reuse of a subexpression. Instead a fingerprint stands
// for all the scalars below a node: a scalar's is its own bits, and a node whose deps agree shares
// theirs. Only a node whose deps differ needs Forks to lead back to them, once however it is
// reused.
namespace TENON_NAMESPACE::detail {

struct Fork {
  Hash key;          // fork_key of a node and one of its deps
  Hash fingerprint;  // of that dep
};

inline constexpr int most_forks = 2048;

constexpr Hash fork_key(Hash node, Hash fingerprint, int dep) {
  return mix(node, fingerprint, dep);
}

/// A view of any Scalars.
struct ScalarsRef {
  Hash fingerprint;
  const Fork* forks;  // sorted by key
  int count;

  /// The position of the first fork whose key is not below `key`.
  constexpr int lower_bound(Hash key) const {
    int low = 0;
    for (int high = count; low < high;) {
      const int middle = (low + high) / 2;
      if (forks[middle].key < key) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  /// The fork with this key, or `none`.
  constexpr int find(Hash key) const {
    const int at = lower_bound(key);
    return at < count && forks[at].key == key ? at : none;
  }
};

/// Not constexpr, so that calling it stops the build with its name in the error.
[[noreturn]] inline void too_many_plain_scalars_write_them_as_tenon_constant() {
  fail<GraphError>("an expression has too many plain scalars; write them as constant<value>");
}

/// As a room: the expression has no plain scalars at all.
inline constexpr int no_scalars = -1;

template <int Room>
struct Scalars {
  Hash fingerprint = 0;
  int count = 0;
  Fork forks[Room + 1]{};

  constexpr ScalarsRef ref() const { return {fingerprint, forks, count}; }

  /// Adds those of the sorted `others` that are not here yet.
  constexpr void merge(const Fork* others, int other_count) {
    if (Room == 0 || other_count == 0) return;
    int total = count + other_count;
    for (int i = 0, j = 0; i < count && j < other_count;) {
      const Hash mine = forks[i].key;
      const Hash theirs = others[j].key;
      if (mine == theirs) --total;
      if (mine <= theirs) ++i;
      if (theirs <= mine) ++j;
    }
    if (total > Room) too_many_plain_scalars_write_them_as_tenon_constant();
    for (int at = count; at < total; ++at) forks[at] = {};  // compilers extend arrays best in order
    for (int i = count - 1, j = other_count - 1, at = total - 1; at > i; --at) {
      const bool mine = i >= 0 && forks[i].key >= others[j].key;
      if (mine && forks[i].key == others[j].key) --j;
      forks[at] = mine ? forks[i--] : others[j--];
    }
    count = total;
  }
};

template <>
struct Scalars<no_scalars> {
  static constexpr ScalarsRef ref() { return {0, nullptr, none}; }
};

/// The forks that a node may need, given its deps' rooms.
constexpr int room_for(std::initializer_list<int> deps) {
  int bearers = 0;
  int room = 0;
  for (const int dep : deps) {
    if (dep == no_scalars) continue;
    ++bearers;
    room += dep;
  }
  if (bearers > 1) room += bearers;
  return bearers == 0 ? no_scalars : room < most_forks ? room : most_forks;
}

/// Fills in the scalars of the node with this hash from those of its deps.
template <int Room>
constexpr void gather_scalars(Scalars<Room>& own, Hash node,
                              std::initializer_list<ScalarsRef> deps) {
  bool first = true;
  bool differ = false;
  Hash combined = node;
  for (const ScalarsRef& dep : deps) {
    if (dep.count == none) continue;
    // Equal fingerprints come with equal forks.
    if (first || dep.fingerprint != own.fingerprint) own.merge(dep.forks, dep.count);
    differ = differ || (!first && dep.fingerprint != own.fingerprint);
    own.fingerprint = dep.fingerprint;
    combined = mix(combined, dep.fingerprint);
    first = false;
  }
  if (!differ) return;
  own.fingerprint = combined;
  int index = 0;
  for (const ScalarsRef& dep : deps) {
    const Fork fork{fork_key(node, combined, index++), dep.fingerprint};
    if (dep.count != none) own.merge(&fork, 1);
  }
}

}  // namespace TENON_NAMESPACE::detail
