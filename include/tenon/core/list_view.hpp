#pragma once

#include <iterator>
#include <type_traits>

#include <tenon/core/namespace.hpp>

namespace TENON_NAMESPACE::detail {

/// A read-only list that is stored elsewhere. It stands in for std::span, whose constructors check
/// the iterator concepts anew for each element type, at a cost to every program that includes them.
template <class T>
class ListView {
 public:
  constexpr ListView() = default;
  constexpr ListView(const T* items, int count) : items_(items), count_(count) {}

  template <class Range>
    requires std::is_same_v<decltype(std::data(std::declval<const Range&>())), const T*> ||
                 std::is_same_v<decltype(std::data(std::declval<const Range&>())), T*>
  constexpr ListView(const Range& range)
      : items_(std::data(range)), count_(int(std::size(range))) {}

  constexpr int size() const { return count_; }
  constexpr bool empty() const { return count_ == 0; }
  constexpr const T* data() const { return items_; }
  constexpr const T* begin() const { return items_; }
  constexpr const T* end() const { return items_ + count_; }
  constexpr const T& operator[](int i) const { return items_[i]; }
  constexpr const T& back() const { return items_[count_ - 1]; }

  /// All but the first `count`.
  constexpr ListView after(int count) const { return {items_ + count, count_ - count}; }

 private:
  const T* items_ = nullptr;
  int count_ = 0;
};

}  // namespace TENON_NAMESPACE::detail
