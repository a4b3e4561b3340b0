#pragma once

#include <cstddef>
#include <type_traits>

#include <tenon/core/element.hpp>

namespace tenon {

/// Dense elements in the caller's CUDA memory. A Cuda plan takes one wherever it takes a std::span:
/// `plan(x = CudaSpan{in, count}, into(CudaSpan{out, count}))`.
template <class T>
  requires TensorElement<std::remove_const_t<T>>
class CudaSpan {
 public:
  using value_type = std::remove_const_t<T>;

  CudaSpan(T* data, std::size_t size) : data_(data), size_(size) {}

  T* device_data() const { return data_; }
  std::size_t size() const { return size_; }

 private:
  T* data_;
  std::size_t size_;
};

}  // namespace tenon
