#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include <tenon/device/cuda/blas.hpp>

#if __has_include(<cudnn.h>)
#define TENON_HAS_CUDNN 1
#include <tenon/device/cuda/dnn.hpp>
#else
#define TENON_HAS_CUDNN 0
#endif

namespace TENON_NAMESPACE::detail::cuda {

/// A library that is started when a product first wants it. Being installed does not mean that it
/// can start: it may not know the card, or lack the memory.
template <class T>
class OnDemand {
 public:
  /// Whether it has started. That is tried only once.
  bool start(bool allow_tf32) {
    try {
      if (!std::exchange(is_tried_, true)) library_.emplace(allow_tf32);
    } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): its products will be generated
    }
    return library_.has_value();
  }

  T* operator->() { return &*library_; }

 private:
  bool is_tried_ = false;
  std::optional<T> library_;
};

/// One plan's use of cuBLASLt and cuDNN, which share a workspace. The context must be current.
class Libraries {
 public:
  Libraries(bool allow_tf32, double threshold) : allow_tf32_(allow_tf32), threshold_(threshold) {}

  device::LibraryProduct delegate(const device::Unit& unit) {
    if (2 * double(multiply_adds(unit.schedule, unit.kernel, unit.bounds)) < threshold_) return {};
    device::LibraryProduct product;
    if (unit.kernel.is_matmul()) {
      product = Blas::offer(unit);
      if (product.library.empty() || !blas_.start(allow_tf32_)) return {};
    } else {
#if TENON_HAS_CUDNN
      product = Dnn::offer(unit);
      if (product.library.empty() || !dnn_.start(allow_tf32_)) return {};
      const auto wanted = dnn_->workspace_wanted(unit.schedule, unit.kernel, unit.bounds);
      if (!wanted) return {};
      workspace_bytes_ = std::max(workspace_bytes_, *wanted);
#endif
    }
    if (!product.library.empty())
      workspace_bytes_ = std::max(workspace_bytes_, Blas::workspace_bytes);
    return product;
  }

  /// Once all products have been offered.
  void allocate(Context& context) {
    if (workspace_bytes_ > 0) workspace_ = context.allocate(workspace_bytes_);
  }

  void multiply(const Schedule& schedule, int kernel_id, const device::LibraryProduct& product,
                const device::Arguments& arguments, CUstream stream) {
    const Kernel& kernel = schedule.kernels[kernel_id];
    const Sizes n = arguments.n;
    const bool reads_nothing =
        !kernel.is_matmul() &&
        std::ranges::any_of(schedule.convolutions[kernel.convolution].shapes,
                            [n](const SizedShape& shape) { return shape.volume_at(n) == 0; });
    if (reads_nothing || multiply_adds(schedule, kernel, n) == 0) {
      const auto bytes = std::size_t(result_volume(kernel, n) * bytes_of(kernel.element));
      if (bytes > 0)
        TENON_NVIDIA(cuMemsetD8Async)(pointer_to(arguments.operands[2]), 0, bytes, stream);
    } else if (kernel.is_matmul()) {
      blas_->multiply(schedule, kernel_id, product, arguments, workspace_.get(), stream);
    } else {
#if TENON_HAS_CUDNN
      dnn_->convolve(schedule, kernel_id, arguments, workspace_.get(), workspace_bytes_, stream);
#endif
    }
  }

 private:
  static Index result_volume(const Kernel& kernel, Sizes n) {
    Index volume = 1;
    for (int axis = 0; axis < kernel.rank; ++axis) volume *= kernel.extents[axis].at(n);
    return volume;
  }

  static Index multiply_adds(const Schedule& schedule, const Kernel& kernel, Sizes n) {
    return kernel.is_matmul() ? result_volume(kernel, n) * kernel.depth.at(n)
                              : schedule.convolutions[kernel.convolution].multiply_adds(n);
  }

  bool allow_tf32_;
  double threshold_;
  OnDemand<Blas> blas_;
#if TENON_HAS_CUDNN
  OnDemand<Dnn> dnn_;
#endif
  Index workspace_bytes_ = 0;
  device::Memory workspace_;
};

}  // namespace TENON_NAMESPACE::detail::cuda
