#pragma once

#include <algorithm>
#include <cstdint>

#include <tenon/core/config.hpp>
#include <tenon/cpu/simd/prefetch.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// Memory that will soon be needed, asked for a cache line at a time in the midst of arithmetic.
/// Asking for all of it at once would stall the processor, with nothing left to do meanwhile.
class Lookahead {
 public:
  bool is_done() const { return current_ == count_; }
  void clear() { current_ = count_ = 0; }

  /// Adds `rows` runs of `length` elements, the first at `base[offset]`, if there is room. They may
  /// lie outside the tensor.
  template <class T>
  TENON_INLINE void add(const T* base, Index offset, Index length, Index rows = 1,
                        Index row_stride = 0) {
    constexpr std::uintptr_t size = sizeof(T);
    if (count_ == capacity || rows <= 0) return;
    const std::uintptr_t row = address_of(base, offset);
    regions_[count_++] = {row / line * line, row, std::uintptr_t(length) * size,
                          std::uintptr_t(row_stride) * size, rows};
  }

  /// Asks for at least one line and at most `most`, and calls `work()` after each. Requires that it
  /// is not done.
  TENON_INLINE void advance(Index most, const auto& work) {
    Region& region = regions_[current_];
    std::uintptr_t next = region.next;
    const std::uintptr_t row_end = region.row + region.length;
    const std::uintptr_t end = (std::min)(row_end, next + std::uintptr_t(most) * line);
    region.next = end;
    if (end == row_end) {
      region.row += region.row_stride;
      region.next = region.row / line * line;
      if (--region.rows == 0) ++current_;
    }
    do {
      prefetch_address(next);
      work();
    } while ((next += line) < end);
  }

 private:
  /// In bytes.
  struct Region {
    std::uintptr_t next;  // the first line of `row` that has not been asked for
    std::uintptr_t row;
    std::uintptr_t length;
    std::uintptr_t row_stride;
    Index rows;  // that are left
  };

  static constexpr std::uintptr_t line = memory_alignment;
  static constexpr int capacity = 8;

  Region regions_[capacity];
  int count_ = 0;
  int current_ = 0;
};

}  // namespace TENON_NAMESPACE::detail::cpu
