#pragma once

#include <cstdint>

#include <tenon/core/config.hpp>

namespace tenon::detail::cpu {

/// The cache that a prefetch fills, numbered as __builtin_prefetch does.
enum class Cache : std::uint8_t { l2 = 2, l1 = 3 };

/// Asks for the cache line of `base[offset]`, which may lie outside the tensor.
template <Cache Level = Cache::l2, class T>
TENON_INLINE void prefetch([[maybe_unused]] const T* base, [[maybe_unused]] Index offset = 0) {
#ifdef __GNUC__
  const auto place = reinterpret_cast<std::uintptr_t>(base) + std::uintptr_t(offset) * sizeof(T);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(place), 0, int(Level));
#endif
}

}  // namespace tenon::detail::cpu
