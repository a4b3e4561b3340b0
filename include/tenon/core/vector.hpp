#pragma once

#include <initializer_list>
#include <type_traits>

#include <tenon/core/config.hpp>
#include <tenon/core/list_view.hpp>

namespace tenon::detail {

/// The growable array of everything that runs both in the compiler and at run time. Constant
/// evaluation pays for each call made, and std::vector makes a dozen where this makes one.
template <class T>
class Vector {
 public:
  constexpr Vector() = default;
  TENON_SETUP constexpr Vector(int count, const T& value)
      : data_(new T[unsigned(count)]), size_(count), capacity_(count) {
    for (int i = 0; i < count; ++i) data_[i] = value;
  }
  constexpr Vector(std::initializer_list<T> values) { append(values); }
  constexpr explicit Vector(ListView<T> values) { append(values); }
  constexpr Vector(const Vector& other) { append(other); }
  constexpr Vector(Vector&& other) noexcept
      : data_(other.data_), size_(other.size_), capacity_(other.capacity_) {
    other.data_ = nullptr;
    other.size_ = other.capacity_ = 0;
  }
  constexpr Vector& operator=(const Vector& other) {
    if (this != &other) *this = Vector(other);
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
    if (size_ == capacity_) reserve(capacity_ == 0 ? first_capacity() : 2 * capacity_);
    data_[size_] = static_cast<T&&>(value);
    return size_++;
  }
  constexpr void insert(int at, T value) {
    for (int i = push({}); i > at; --i) data_[i] = static_cast<T&&>(data_[i - 1]);
    data_[at] = static_cast<T&&>(value);
  }

  constexpr void erase(int at) {
    for (--size_; at < size_; ++at) data_[at] = static_cast<T&&>(data_[at + 1]);
  }

  constexpr T pop() { return static_cast<T&&>(data_[--size_]); }
  constexpr void clear() { size_ = 0; }

  template <class Range>
  TENON_NOINLINE constexpr void append(const Range& values) {
    const int needed = size_ + int(values.size());
    if (needed > capacity_) reserve(needed > 2 * capacity_ ? needed : 2 * capacity_);
    for (const T& value : values) data_[size_++] = value;
  }

  TENON_SETUP constexpr void reserve(int capacity) {
    if (capacity <= capacity_) return;
    T* const grown = new T[unsigned(capacity)];
    for (int i = 0; i < size_; ++i) grown[i] = static_cast<T&&>(data_[i]);
    delete[] data_;
    data_ = grown;
    capacity_ = capacity;
  }

  constexpr bool operator==(const Vector& other) const {
    if (size_ != other.size_) return false;
    for (int i = 0; i < size_; ++i) {
      if (!(data_[i] == other.data_[i])) return false;
    }
    return true;
  }

 private:
  /// Items that are never initialised cost a compiler nothing, whereas moving them does.
  static constexpr int first_capacity() {
    return std::is_trivially_default_constructible_v<T> && std::is_constant_evaluated() ? 256 : 2;
  }

  T* data_ = nullptr;
  int size_ = 0;
  int capacity_ = 0;
};

}  // namespace tenon::detail
