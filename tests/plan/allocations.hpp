#pragma once

#include <catch2/catch_test_macros.hpp>

#include <cstddef>

namespace tenon::checks {

/// Whether this platform lets the program see each malloc and new.
bool can_count_allocations();

/// The number of heap allocations so far, of every kind.
std::size_t allocation_count();

/// Skips the test where allocations cannot be counted.
std::size_t allocations_in(auto call) {
  if (!can_count_allocations()) SKIP("counting malloc needs glibc or a sanitizer");
  const std::size_t before = allocation_count();
  call();
  return allocation_count() - before;
}

}  // namespace tenon::checks
