#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <memory_resource>

#include <tenon/core/config.hpp>

namespace tenon::detail {

/// Aligned memory from a resource. It starts zeroed, so its pages are mapped before any call.
class Allocation {
 public:
  Allocation() = default;
  Allocation(Index bytes, std::pmr::memory_resource& resource)
      : bytes_(static_cast<std::byte*>(resource.allocate(nonzero(bytes), memory_alignment)),
               {&resource, nonzero(bytes)}) {
    std::memset(data(), 0, nonzero(bytes));
  }

  std::byte* data() const { return bytes_.get(); }
  std::pmr::memory_resource& resource() const { return *bytes_.get_deleter().resource; }

 private:
  struct Release {
    std::pmr::memory_resource* resource;
    std::size_t size;
    void operator()(std::byte* bytes) const { resource->deallocate(bytes, size, memory_alignment); }
  };

  static std::size_t nonzero(Index bytes) { return std::size_t(bytes > 0 ? bytes : 1); }

  std::unique_ptr<std::byte, Release> bytes_;
};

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

}  // namespace tenon::detail
