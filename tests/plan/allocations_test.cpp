// Compiled alone, since it replaces the allocation functions.

#include <plan/allocations.hpp>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>

#ifdef __SANITIZE_ADDRESS__
#define COUNT_WITH_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define COUNT_WITH_SANITIZER
#endif
#endif

namespace {
std::atomic<std::size_t> count = 0;
}

// NOLINTBEGIN(*-reserved-identifier, readability-inconsistent-declaration-parameter-name)
#ifdef COUNT_WITH_SANITIZER
extern "C" void __sanitizer_malloc_hook(const volatile void* /*memory*/, std::size_t /*size*/) {
  ++count;
}
bool tenon::checks::can_count_allocations() { return true; }
#elif defined(__GLIBC__)
// The standard library's operator new calls these too.
extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t items, std::size_t size);
void* __libc_realloc(void* memory, std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);

void* malloc(std::size_t size) noexcept {
  ++count;
  return __libc_malloc(size);
}
void* calloc(std::size_t items, std::size_t size) noexcept {
  ++count;
  return __libc_calloc(items, size);
}
void* realloc(void* memory, std::size_t size) noexcept {
  ++count;
  return __libc_realloc(memory, size);
}
void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  ++count;
  return __libc_memalign(alignment, size);
}
int posix_memalign(void** memory, std::size_t alignment, std::size_t size) noexcept {
  *memory = aligned_alloc(alignment, size);
  return *memory == nullptr ? ENOMEM : 0;
}
}
bool tenon::checks::can_count_allocations() { return true; }
#else
bool tenon::checks::can_count_allocations() { return false; }
#endif
// NOLINTEND(*-reserved-identifier, readability-inconsistent-declaration-parameter-name)

std::size_t tenon::checks::allocation_count() { return count; }

TEST_CASE("the allocation counter sees malloc, new and aligned new") {
  CHECK(tenon::checks::allocations_in([] {
          void* volatile memory = std::malloc(8);
          std::free(memory);
          memory = operator new(8);
          operator delete(memory);
          memory = operator new(64, std::align_val_t{64});
          operator delete(memory, std::align_val_t{64});
        }) == 3);
}
