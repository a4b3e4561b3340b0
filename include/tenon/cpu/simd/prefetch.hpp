#pragma once

#include <cstdint>
#include <xsimd/xsimd.hpp>

#include <tenon/core/config.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The cache that a prefetch fills, numbered as __builtin_prefetch does.
enum class Cache : std::uint8_t { l2 = 2, l1 = 3 };

/// That of `base[offset]`, which may lie outside the tensor.
template <class T>
TENON_INLINE std::uintptr_t address_of(const T* base, Index offset) {
  return reinterpret_cast<std::uintptr_t>(base) + std::uintptr_t(offset) * sizeof(T);
}

template <Cache Level = Cache::l2>
TENON_INLINE void prefetch_address([[maybe_unused]] std::uintptr_t address) {
#if defined(__GNUC__) || defined(__clang__)
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, int(Level));
#elif defined(_M_X64)
  _mm_prefetch(reinterpret_cast<const char*>(address),
               Level == Cache::l1 ? _MM_HINT_T0 : _MM_HINT_T1);
#endif
}

/// Asks for the cache line of `base[offset]`, which may lie outside the tensor.
template <Cache Level = Cache::l2, class T>
TENON_INLINE void prefetch(const T* base, Index offset = 0) {
  prefetch_address<Level>(address_of(base, offset));
}

}  // namespace TENON_NAMESPACE::detail::cpu
