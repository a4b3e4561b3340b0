#pragma once

// The timed loops, which are the same for Tenon and for the peers.

#include <span>

namespace benchmarks {

/// The compiler must assume that all memory changes between calls, so it can hoist nothing.
void repeat(long calls, auto&& call) {
  for (long i = 0; i < calls; ++i) {
    call();
    asm volatile("" ::: "memory");
  }
}

/// Makes the next input wait for this result without changing it, so that calls cannot overlap.
inline void feed_back(float result, std::span<float, 16> input) {
  for (float& x : input) x += result * 0.0F;
}

}  // namespace benchmarks
