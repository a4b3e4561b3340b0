#pragma once

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <new>

namespace support {

/// Counts the bytes that it has handed out and not had back, and refuses to go past a limit.
class CountingResource final : public std::pmr::memory_resource {
 public:
  std::size_t used = 0;
  std::size_t limit = SIZE_MAX;

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    if (used + bytes > limit) throw std::bad_alloc();
    used += bytes;
    return std::pmr::new_delete_resource()->allocate(bytes, alignment);
  }
  void do_deallocate(void* memory, std::size_t bytes, std::size_t alignment) override {
    used -= bytes;
    std::pmr::new_delete_resource()->deallocate(memory, bytes, alignment);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

}  // namespace support
