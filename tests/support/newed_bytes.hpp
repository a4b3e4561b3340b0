#pragma once

#include <cstddef>

namespace support {

/// What this thread has had from operator new, in a program that includes counting_new.hpp.
inline thread_local std::size_t newed_bytes = 0;

std::size_t bytes_allocated_by(const auto& call) {
  const std::size_t before = newed_bytes;
  call();
  return newed_bytes - before;
}

}  // namespace support
