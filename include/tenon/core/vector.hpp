#pragma once

#include <initializer_list>
#include <type_traits>

#include <tenon/core/config.hpp>
#include <tenon/core/list_view.hpp>

namespace TENON_NAMESPACE::detail {

/// Like std::equal, in the form of loop that costs least in constant evaluation.
template <class T>
constexpr bool are_equal(const T* a, const T* b, int count) {
  for (int i = 0; i < count; ++i) {
    if (!(a[i] == b[i])) return false;
  }
  return true;
}

/// The growable array of everything that runs both in the compiler and at run time. Constant
/// evaluation pays for each call made, and std::vector makes a dozen where this makes one. It also
/// pays for each use of a member and each step of a pointer, so the loops index local pointers.
template <class T>
class Vector {
 public:
  constexpr Vector() = default;
  TENON_SETUP constexpr Vector(int count, const T& value)
      : data_(new T[unsigned(count)]), size_(count), capacity_(count) {
    T* const to = data_;
    for (int i = 0; i < count; ++i) to[i] = value;
  }
  constexpr Vector(std::initializer_list<T> values) { append(values); }
  constexpr explicit Vector(ListView<T> values) { append(values); }
  constexpr Vector(const Vector& other) {
    if (other.size_ > 0) append(other.data_, other.size_);
  }
  constexpr Vector(Vector&& other) noexcept
      : data_(other.data_), size_(other.size_), capacity_(other.capacity_) {
    other.data_ = nullptr;
    other.size_ = other.capacity_ = 0;
  }
  constexpr Vector& operator=(const Vector& other) {
    if (capacity_ == 0) {
      if (other.size_ > 0) append(other.data_, other.size_);
    } else if (this != &other) {
      *this = Vector(other);
    }
    return *this;
  }
  constexpr Vector& operator=(Vector&& other) noexcept {
    T* const old = data_;
    data_ = other.data_;
    size_ = other.size_;
    capacity_ = other.capacity_;
    other.data_ = nullptr;
    other.size_ = other.capacity_ = 0;
    delete[] old;
    return *this;
  }
  constexpr ~Vector() { delete[] data_; }

  constexpr int size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr T& operator[](int i) { return data_[i]; }
  constexpr const T& operator[](int i) const { return data_[i]; }
  constexpr const T* data() const { return data_; }
  constexpr T* begin() { return data_; }
  constexpr T* end() { return data_ + size_; }
  constexpr const T* begin() const { return data_; }
  constexpr const T* end() const { return data_ + size_; }

  /// Appends `value` and returns its index.
  constexpr int push(T value) {
    const int at = size_;
    if (at == capacity_) reserve(growth() * (at > 0 ? at : 1));
    data_[at] = static_cast<T&&>(value);
    size_ = at + 1;
    return at;
  }
  constexpr void insert(int at, T value) {
    for (int i = push({}); i > at; --i) data_[i] = static_cast<T&&>(data_[i - 1]);
    data_[at] = static_cast<T&&>(value);
  }

  constexpr void erase(int at) {
    for (--size_; at < size_; ++at) data_[at] = static_cast<T&&>(data_[at + 1]);
  }

  constexpr T pop() { return static_cast<T&&>(data_[--size_]); }
  constexpr void drop(int count) { size_ -= count; }
  constexpr void clear() { size_ = 0; }

  TENON_SETUP constexpr void append(const T* values, int count) {
    const int needed = size_ + count;
    if (needed > capacity_) reserve(needed > 2 * capacity_ ? needed : 2 * capacity_);
    T* const to = data_ + size_;
    for (int i = 0; i < count; ++i) to[i] = values[i];
    size_ = needed;
  }

  constexpr void append(const auto& values) { append(std::data(values), int(values.size())); }

  TENON_SETUP constexpr void reserve(int capacity) {
    if (capacity <= capacity_) return;
    T* const grown = new T[unsigned(capacity)];
    T* const old = data_;
    for (int i = 0, count = size_; i < count; ++i) grown[i] = static_cast<T&&>(old[i]);
    delete[] old;
    data_ = grown;
    capacity_ = capacity;
  }

  constexpr bool operator==(const Vector& other) const {
    return size_ == other.size_ && are_equal(data_, other.data_, size_);
  }

 private:
  /// Items that are never initialised cost a compiler next to nothing, whereas moving them does.
  static constexpr int growth() {
    return __is_trivially_constructible(T) && std::is_constant_evaluated() ? 20 : 2;
  }

  T* data_ = nullptr;
  int size_ = 0;
  int capacity_ = 0;
};

}  // namespace TENON_NAMESPACE::detail
