#pragma once

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include <tenon/cpu/routines/call.hpp>
#include <tenon/ops/order.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// Finds the first positions of a row in sorted order. Candidates gather in a buffer, which is
/// sorted and cut back whenever it fills, so most of a long row meets only one comparison.
template <class Arch, class T>
class RowSorter {
 public:
  static constexpr Index scratch_bytes(Index length, Index count) {
    return 2 * capacity(length, count) * Index{sizeof(Entry)};
  }

  RowSorter(Index length, Index count, bool descending, void* scratch)
      : length_(length),
        count_(count),
        flip_(descending ? ~Key{0} : 0),
        entries_(static_cast<Entry*>(scratch)),
        spare_(entries_ + capacity(length, count)) {}

  TENON_NOINLINE void run(const T* row, std::int64_t* positions) {
    const Index most = capacity(length_, count_);
    Index size = 0;
    for (; size < most; ++size) entries_[size] = {key_of(row[size]), size};
    Key limit = 0;  // only a key below it can still be among the first
    for (Index at = most; at < length_; at += block) {
      if (size + block > most) {
        sort(std::exchange(size, count_));
        limit = entries_[count_ - 1].key;
      }
      if (at + block <= length_ && !has_key_below(row + at, limit)) continue;
      for (Index i = at; i < std::min(at + block, length_); ++i) {
        entries_[size] = {key_of(row[i]), i};
        size += entries_[size].key < limit ? 1 : 0;
      }
    }
    sort(size);
    for (Index i = 0; i < count_; ++i) positions[i] = entries_[i].position;
  }

 private:
  using Key = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

  struct Entry {
    Key key;
    Index position;
  };

  static constexpr Index block = 16;
  static constexpr Index most_inserted = 48;

  static constexpr Index capacity(Index length, Index count) {
    return std::min(length, 2 * count + block);
  }

  /// Keys ascend in the order that is wanted. Both zeros have one key, and so have all NaNs.
  TENON_INLINE Key key_of(T value) const {
    constexpr Key sign = Key{1} << (8 * sizeof(Key) - 1);
    if constexpr (std::floating_point<T>) {
      const Key bits = std::bit_cast<Key>(value);
      const Key size = bits & ~sign;
      const Key key = bits >= sign ? sign - size : sign + size;
      constexpr auto infinity = std::bit_cast<Key>(T(infinite));
      return (size > infinity ? ~Key{0} : key) ^ flip_;
    } else {
      return Key(value) ^ sign ^ flip_;
    }
  }

  TENON_INLINE bool has_key_below(const T* values, Key limit) const {
    Key found = 0;
    TENON_UNROLL(1)
    for (Index i = 0; i < block; ++i) found |= key_of(values[i]) < limit ? 1 : 0;
    return found != 0;
  }

  /// Stable: by insertion if there are few, and else by one byte of the keys at a time.
  TENON_NOINLINE void sort(Index size) {
    if (size <= most_inserted) return sort_by_insertion(size);
    for (unsigned shift = 0; shift < 8 * sizeof(Key); shift += 8) {
      const auto digit = [shift](const Entry& entry) { return entry.key >> shift & 255U; };
      Index starts[256]{};
      for (Index i = 0; i < size; ++i) ++starts[digit(entries_[i])];
      if (starts[digit(entries_[0])] == size) continue;
      Index total = 0;
      for (Index& start : starts) total += std::exchange(start, total);
      for (Index i = 0; i < size; ++i) spare_[starts[digit(entries_[i])]++] = entries_[i];
      std::swap(entries_, spare_);
    }
  }

  void sort_by_insertion(Index size) const {
    for (Index next = 1; next < size; ++next) {
      const Entry entry = entries_[next];
      Index at = next;
      for (; at > 0 && entry.key < entries_[at - 1].key; --at) entries_[at] = entries_[at - 1];
      entries_[at] = entry;
    }
  }

  Index length_;
  Index count_;
  Key flip_;
  Entry* entries_;
  Entry* spare_;
};

template <class Arch>
struct RoutineCode<ops::Order, Arch> {
  static Index scratch_bytes(const auto& call) {
    const int last = call.type(0).shape.rank - 1;
    return RowSorter<Arch, double>::scratch_bytes(call.type(0).shape[last].largest(),
                                                  call.type(1).shape[last].largest());
  }

  static void run(const auto& call) {
    const Index rows = call.template batch<0, 1>();
    const Index length = call.template length<0, -1>();
    const Index count = call.template length<1, -1>();
    call.template visit_element<0>([&]<class Given>(Given /*zero*/) {
      // No half gets here, so those share the code of another type.
      using T =
          std::conditional_t<std::same_as<Given, bool> || HalfFloat<Given>, std::uint8_t, Given>;
      RowSorter<Arch, T> sorter(length, count, call.template setting<0>() != 0, call.scratch());
      for (Index row = 0; count > 0 && row < rows; ++row) {
        sorter.run(call.template data<T>(0) + row * length,
                   call.template data<std::int64_t>(1) + row * count);
      }
    });
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
