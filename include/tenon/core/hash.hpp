#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <tenon/core/vector.hpp>

namespace TENON_NAMESPACE::detail {

using Hash = std::uint64_t;

/// Folds `values` into `hash`, in order. Random draws are keyed on these bits: they never change.
template <class... Values>
constexpr Hash mix(Hash hash, Values... values) {
  ((hash = (hash * 0xff51afd7ed558ccdULL + Hash(values) + 1) * 0x9e3779b97f4a7c15ULL,
    hash ^= hash >> 32),
   ...);
  return hash;
}

/// Two ints as one value to mix, since the compiler pays for each.
constexpr Hash both(int first, int second) { return Hash(first) << 32 | std::uint32_t(second); }

constexpr Hash hash_of(std::string_view text) {
  Hash hash = 0xcbf29ce484222325ULL;
  const char* const chars = text.data();
  for (std::size_t i = 0, size = text.size(); i < size; ++i) {
    hash = (hash ^ static_cast<unsigned char>(chars[i])) * 0x100000001b3ULL;
  }
  return mix(hash, text.size());
}

/// Stands for an index where there is none.
inline constexpr int none = -1;

/// A map from 64-bit hashes to indices.
class HashMap {
 public:
  /// The index stored for `key`, or `none`.
  constexpr int find(Hash key) const {
    if (entries_.empty()) return none;
    for (int at = heads_[int(key % buckets_)]; at != none;) {
      const Entry& entry = entries_[at];
      if (entry.key == key) return entry.value;
      at = entry.next;
    }
    return none;
  }

  /// Stores `value` for a key that is absent, and returns it.
  constexpr int insert(Hash key, int value) {
    const auto size = unsigned(entries_.size());
    if (size == 0 || size == 2 * buckets_) rehash(size == 0 ? 16 : 4 * buckets_);
    int& head = heads_[int(key % buckets_)];
    head = entries_.push({key, value, head});
    return value;
  }

 private:
  struct Entry {
    Hash key;
    int value;
    int next;
  };

  constexpr void rehash(unsigned buckets) {
    buckets_ = buckets;
    heads_ = Vector<int>(int(buckets), none);
    int at = 0;
    for (Entry& entry : entries_) {
      int& head = heads_[int(entry.key % buckets)];
      entry.next = head;
      head = at++;
    }
  }

  unsigned buckets_ = 0;
  Vector<int> heads_;
  Vector<Entry> entries_;
};

/// Numbers distinct values, so that comparing two of them is comparing two ints.
template <class T>
class Pool {
 public:
  template <class Value = T>
  constexpr int intern(Value&& value) {
    Hash key = value.hash();
    for (int id = ids_.find(key); id != none; id = ids_.find(++key)) {
      if (values_[id] == value) return id;
    }
    return ids_.insert(key, values_.push(static_cast<Value&&>(value)));
  }

  constexpr const T& operator[](int id) const { return values_[id]; }
  constexpr int size() const { return values_.size(); }

 private:
  Vector<T> values_;
  HashMap ids_;
};

}  // namespace TENON_NAMESPACE::detail
