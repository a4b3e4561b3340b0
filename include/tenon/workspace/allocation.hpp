#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>
#include <string_view>
#include <utility>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include <tenon/core/config.hpp>
#include <tenon/core/error.hpp>
#include <tenon/core/pmr.hpp>
#include <tenon/core/text.hpp>

namespace TENON_NAMESPACE::detail {

/// `no` is for memory that is about to be written whole.
enum class Zeroed : bool { no, yes };

inline bool is_heap(const pmr::memory_resource& resource) {
  return &resource == pmr::get_default_resource() || &resource == pmr::new_delete_resource();
}

/// Kernels walk large tensors with long strides, which small pages would turn into misses of the
/// TLB. The system may decline.
inline void prefer_huge_pages([[maybe_unused]] std::byte* data, [[maybe_unused]] Index bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t page = 2 << 20;
  void* first = data;
  auto room = std::size_t(bytes);
  if (std::align(page, page, first, room)) madvise(first, room / page * page, MADV_HUGEPAGE);
#endif
}

/// Aligned memory from a resource. Zeroing it maps its pages before any call.
class Allocation {
 public:
  Allocation() = default;
  TENON_SETUP Allocation(Index bytes, pmr::memory_resource& resource, Zeroed zeroed = Zeroed::yes)
      : resource_(&resource) {
    const bool is_staggered = bytes >= least_staggered && &resource == pmr::new_delete_resource();
    size_ = nonzero(is_staggered ? bytes + Index{page} : bytes);
    data_ = start_ = static_cast<std::byte*>(resource.allocate(size_, memory_alignment));
    if (is_staggered) data_ += (next_colour() - reinterpret_cast<std::uintptr_t>(start_)) % page;
    if (is_heap(resource)) prefer_huge_pages(data(), bytes);
    if (zeroed == Zeroed::yes) std::memset(data(), 0, nonzero(bytes));
  }
  Allocation(Allocation&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)),
        start_(other.start_),
        size_(other.size_),
        resource_(other.resource_) {}
  Allocation& operator=(Allocation other) noexcept {
    std::swap(data_, other.data_);
    std::swap(start_, other.start_);
    std::swap(size_, other.size_);
    std::swap(resource_, other.resource_);
    return *this;
  }
  TENON_SETUP ~Allocation() {
    if (data_ != nullptr) resource_->deallocate(start_, size_, memory_alignment);
  }

  std::byte* data() const { return data_; }
  pmr::memory_resource& resource() const { return *resource_; }

 private:
  static constexpr std::size_t page = 4096;
  static constexpr Index least_staggered = 64 * page;  // beside which a spare page is little

  /// Where in a page the next large block starts. The heap would start blocks of one size a line
  /// or less apart, where they compete for sets of L1 and a kernel over several is slower.
  static std::size_t next_colour() {
    constexpr std::size_t lines_apart = 13;  // odd, so that every line of a page gets its turn
    static std::atomic<std::size_t> count = 0;
    return count.fetch_add(1, std::memory_order_relaxed) * lines_apart * memory_alignment;
  }

  /// More than 32-bit addresses reach becomes a request that must fail, not a small one.
  static std::size_t nonzero(Index bytes) {
    constexpr std::uint64_t too_many = SIZE_MAX - memory_alignment;
    return bytes > 0 ? std::size_t(std::min(std::uint64_t(bytes), too_many)) : 1;
  }

  std::byte* data_ = nullptr;
  std::byte* start_ = nullptr;  // of what the resource gave
  std::size_t size_ = 0;
  pmr::memory_resource* resource_ = nullptr;
};

[[noreturn]] TENON_SETUP inline void reject_bytes(std::string_view subject, Index bytes) {
  const Index megabytes = (bytes + 500'000) / 1'000'000;
  const bool is_huge = megabytes >= 10'000;
  fail<MemoryError>(concatenate("out of memory for ", subject, ": it needs ", bytes, " bytes (",
                                is_huge ? (megabytes + 500) / 1000 : megabytes,
                                is_huge ? " GB)" : " MB)"));
}

/// Allocates memory whose size the user has chosen. If the heap has too little, a MemoryError names
/// `subject()`. What a resource of the user's own throws is theirs to catch.
TENON_SETUP Allocation allocate_for(const auto& subject, Index bytes,
                                    pmr::memory_resource& resource, Zeroed zeroed = Zeroed::yes) {
  if (!is_heap(resource)) return {bytes, resource, zeroed};
  Allocation memory;
  try_catch<std::bad_alloc>(
      [&] { memory = {bytes, resource, zeroed}; },
      [&](const std::bad_alloc& /*no_room*/) { reject_bytes(subject(), bytes); });
  return memory;
}

/// A range of bytes, for finding aliases.
struct Region {
  const void* data;
  Index bytes;

  bool overlaps(const Region& other) const {
    // One comparison, since the distance wraps around if this region ends before the other starts.
    const auto last = reinterpret_cast<std::uintptr_t>(data) + std::uintptr_t(bytes - 1);
    const auto distance = last - reinterpret_cast<std::uintptr_t>(other.data);
    const auto reach = std::uintptr_t(bytes + other.bytes - 1);
    return bytes > 0 && other.bytes > 0 && distance < reach;
  }

  void copy_to(void* target) const {
    if (bytes > 0) std::memmove(target, data, std::size_t(bytes));
  }
};

}  // namespace TENON_NAMESPACE::detail
