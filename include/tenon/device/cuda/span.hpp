#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <type_traits>

#include <tenon/core/element.hpp>
#include <tenon/core/view.hpp>

namespace TENON_NAMESPACE {

/// Dense elements in the caller's CUDA memory. A Cuda plan takes one wherever it takes a std::span:
/// `plan(x = CudaSpan{in, count}, into(CudaSpan{out, count}))`.
template <class T>
  requires TensorElement<std::remove_const_t<T>>
class CudaSpan {
 public:
  using value_type = std::remove_const_t<T>;

  /// Refers to `size` elements in the device's memory.
  CudaSpan(T* data, std::size_t size) : data_(data), size_(size) {}

  /// With a shape, which must have `size` elements: `CudaSpan{in, count, {rows, columns}}`.
  CudaSpan(T* data, std::size_t size, std::initializer_list<std::size_t> shape)
      : data_(data), size_(size), rank_(TensorView<value_type>({data, size}, shape).rank()) {
    std::ranges::copy(shape, shape_.begin());
  }

  /// The address on the device.
  T* device_data() const { return data_; }

  /// The number of elements.
  std::size_t size() const { return size_; }

  /// Empty unless one was given.
  std::span<const std::size_t> shape() const { return {shape_.data(), rank_}; }

 private:
  T* data_;
  std::size_t size_;
  std::size_t rank_ = 0;
  std::array<std::size_t, detail::max_rank> shape_{};
};

}  // namespace TENON_NAMESPACE
