#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <mutex>
#include <utility>

#include <tenon/core/hash.hpp>
#include <tenon/core/mutex.hpp>
#include <tenon/core/pmr.hpp>
#include <tenon/workspace/allocation.hpp>

namespace tenon::common_detail {
inline detail::Mutex derived_copies_mutex;
}  // namespace tenon::common_detail

namespace TENON_NAMESPACE::detail {

/// Hands out the memory for the copies that one plan makes. Those of a large model share blocks of
/// the heap, so that even small ones lie in huge pages. What is not handed out is never touched.
class DerivedRoom {
 public:
  explicit DerivedRoom(Index weight_bytes)
      : block_bytes_(weight_bytes < 4 << 20 ? 0 : std::min(weight_bytes, Index{16} << 20)) {}

  struct Part {
    std::shared_ptr<const Allocation> block;
    std::byte* data;
  };

  TENON_SETUP Part take(Index bytes, pmr::memory_resource& resource) {
    bytes = round_up(bytes, memory_alignment);
    if (bytes >= left_ || &resource != &block_->resource()) {
      const Index size =
          &resource == pmr::new_delete_resource() ? std::max(bytes, block_bytes_) : bytes;
      block_.reset(new Allocation(size, resource, Zeroed::no));  // NOLINT(modernize-make-shared)
      left_ = size;
      next_ = block_->data();
    }
    left_ -= bytes;
    std::memset(next_, 0, std::size_t(bytes));  // which maps its pages before any call
    return {block_, std::exchange(next_, next_ + bytes)};
  }

 private:
  Index block_bytes_;
  std::shared_ptr<const Allocation> block_;
  std::byte* next_ = nullptr;
  Index left_ = 0;
};

/// A variable's value in the forms that kernels like, such as packed panels. Each is kept once for
/// all plans, and made again by the first call after a write. A call never waits or takes a lock.
class DerivedCopies {
 public:
  DerivedCopies() = default;
  DerivedCopies(const DerivedCopies&) = delete;
  DerivedCopies& operator=(const DerivedCopies&) = delete;
  ~DerivedCopies() {
    for (Copy* copy = first_; copy != nullptr;) delete std::exchange(copy, copy->next);
  }

  /// Makes room for a form, unless there is some already.
  TENON_SETUP void reserve(Hash form, Index bytes, DerivedRoom& room,
                           pmr::memory_resource& resource) {
    // Threads that share weights compile at once, and the owner's resource need not allow for that.
    const std::scoped_lock lock(common_detail::derived_copies_mutex);
    if (find(form) == nullptr) first_ = new Copy{form, room.take(bytes, resource), first_};
  }

  /// The form of this version of the value, which `fill(void*)` writes if it has to. Null if there
  /// is no room for it, or if another thread is filling it just now.
  TENON_INLINE const void* get(Hash form, std::uint64_t version, const auto& fill) const {
    Copy* const copy = find(form);
    if (copy == nullptr) return nullptr;
    std::uint64_t held = copy->version.load(std::memory_order_acquire);
    if (held != version) [[unlikely]] {
      if (held == filling || !copy->version.compare_exchange_strong(held, filling)) return nullptr;
      fill(static_cast<void*>(copy->memory.data));
      copy->version.store(version, std::memory_order_release);
    }
    return copy->memory.data;
  }

 private:
  static constexpr std::uint64_t filling = ~std::uint64_t{};

  struct Copy {
    Hash form;
    DerivedRoom::Part memory;
    Copy* next;
    std::atomic<std::uint64_t> version = 0;
  };

  TENON_INLINE Copy* find(Hash form) const {
    Copy* copy = first_.load(std::memory_order_acquire);
    while (copy != nullptr && copy->form != form) copy = copy->next;
    return copy;
  }

  std::atomic<Copy*> first_ = nullptr;
};

}  // namespace TENON_NAMESPACE::detail
