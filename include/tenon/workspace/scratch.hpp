#pragma once

#include <cstddef>
#include <limits>
#include <memory>

#include <tenon/core/pmr.hpp>
#include <tenon/ir/device.hpp>
#include <tenon/workspace/allocation.hpp>
#include <tenon/workspace/attachment.hpp>

namespace TENON_NAMESPACE::detail {

/// A block of memory on one device that only grows, and loses its contents when it does.
class Scratch : public Attachment {
 public:
  template <Device D>
  void* reserve(std::size_t count, std::size_t width, pmr::memory_resource& resource) {
    if (count > std::size_t(std::numeric_limits<Index>::max() / 2) / width) {
      fail<DataError>(concatenate("scratch cannot hold ", count, " elements"));
    }
    const auto bytes = Index(count * width);
    if (memory_ == nullptr || bytes > bytes_) {
      memory_ = allocate(D{}, bytes, resource);
      bytes_ = bytes;
    }
    return memory_.get();
  }

 private:
  template <class D>
  static std::shared_ptr<void> allocate([[maybe_unused]] const D& device, Index bytes,
                                        [[maybe_unused]] pmr::memory_resource& resource) {
    if constexpr (requires { open_queue(device); }) {
      return open_queue(device)->accelerator().allocate(bytes);
    } else {
      const auto block =
          std::make_shared<Allocation>(allocate_for([] { return "scratch"; }, bytes, resource));
      return {block, block->data()};
    }
  }

  std::shared_ptr<void> memory_;
  Index bytes_ = 0;
};

}  // namespace TENON_NAMESPACE::detail
