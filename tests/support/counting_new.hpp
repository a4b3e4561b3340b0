#pragma once

// Replaces operator new, so only one unit of a program may include this.

#include <cstddef>
#include <cstdlib>
#include <new>

#include <tenon/core/config.hpp>

#include "support/newed_bytes.hpp"

// NOLINTBEGIN(misc-definitions-in-headers): a replacement cannot be inline
TENON_NOINLINE void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  size = size == 0 ? 1 : size;
  support::newed_bytes += size;
  return std::malloc(size);
}
TENON_NOINLINE void* operator new(std::size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc();
}
TENON_NOINLINE void operator delete(void* memory) noexcept { std::free(memory); }
TENON_NOINLINE void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}
// NOLINTEND(misc-definitions-in-headers)
