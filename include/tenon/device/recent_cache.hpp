#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>

#include <tenon/ir/schedule.hpp>

namespace TENON_NAMESPACE::detail::device {

/// Keeps what is costly to make for each set of sizes, of which there may be any number. When it is
/// full, the entry that has gone unused for longest makes room.
template <class Key, class Value, class Order = std::less<>>
class RecentCache {
 public:
  explicit RecentCache(std::size_t capacity) : capacity_(capacity) {}

  /// The value for `key`, from `make()` if there is none. It is good until the next call. A range
  /// may stand for a Key of the same elements.
  template <class Like>
  Value& get(const Like& key, const auto& make) {
    auto found = entries_.find(key);
    if (found == entries_.end()) {
      if (entries_.size() == capacity_) {
        entries_.erase(std::ranges::min_element(
            entries_, {}, [](const auto& entry) { return entry.second.last_use; }));
      }
      if constexpr (std::same_as<Like, Key>) {
        found = entries_.emplace(key, Entry{make(), 0}).first;
      } else {
        found = entries_.emplace(Key(key.begin(), key.end()), Entry{make(), 0}).first;
      }
    }
    found->second.last_use = ++uses_;
    return found->second.value;
  }

 private:
  struct Entry {
    Value value;
    std::uint64_t last_use;
  };

  std::size_t capacity_;
  std::uint64_t uses_ = 0;
  std::map<Key, Entry, Order> entries_;
};

/// The sizes that a call chose, from which all its lengths follow.
using ChosenSizes = std::array<Index, most_sizes>;

inline ChosenSizes chosen_sizes(const Schedule& schedule, Sizes n) {
  ChosenSizes chosen{};
  std::size_t count = 0;
  for (int slot = 0; slot < schedule.size_rules.size(); ++slot) {
    if (schedule.size_rules[slot].kind == SizeRule::chosen) chosen[count++] = n[slot];
  }
  return chosen;
}

}  // namespace TENON_NAMESPACE::detail::device
