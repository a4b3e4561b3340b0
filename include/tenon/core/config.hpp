#pragma once

#include <tenon/core/version.hpp>

#include <cstdint>

#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#define TENON_EXCEPTIONS 1
#else
#define TENON_EXCEPTIONS 0
#endif

// Kernels are assembled from many small functions whose values must stay in registers. Forcing
// them inline in an unoptimised build would only pile all their locals into one stack frame.
#if defined(__GNUC__) && defined(__OPTIMIZE__)
#define TENON_INLINE [[gnu::always_inline]] inline
#define TENON_INLINE_LAMBDA __attribute__((always_inline))
#else
#define TENON_INLINE inline
#define TENON_INLINE_LAMBDA
#endif

// TENON_UNROLL(n) stands before a loop, which is to be unrolled n times; 1 forbids unrolling.
// TENON_IS_CONSTANT(x) tells whether the optimiser knows x. TENON_EXPECTED(x) is the
// condition x, which all but always holds. They affect only speed.
#ifdef __GNUC__
#define TENON_NOINLINE [[gnu::noinline]]
#define TENON_PRAGMA(text) _Pragma(#text)
#define TENON_UNROLL(times) TENON_PRAGMA(GCC unroll times)
#define TENON_IS_CONSTANT(value) __builtin_constant_p(value)
#define TENON_EXPECTED(condition) (__builtin_expect_with_probability(condition, 1, 1.0) != 0)
#else
#define TENON_NOINLINE
#define TENON_UNROLL(times)
#define TENON_IS_CONSTANT(value) false
#define TENON_EXPECTED(condition) (condition)
#endif

namespace tenon::detail {

/// Every size, stride and element index.
using Index = std::int64_t;

inline constexpr int max_rank = 6;

/// The alignment of the memory that Tenon allocates: a cache line, and the widest vector.
inline constexpr Index memory_alignment = 64;

constexpr Index round_up(Index value, Index multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace tenon::detail
