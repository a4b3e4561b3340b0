#pragma once

#include <tenon/core/namespace.hpp>
#include <tenon/core/version.hpp>

#include <cstdint>

#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#define TENON_EXCEPTIONS 1
#else
#define TENON_EXCEPTIONS 0
#endif

// Kernels are assembled from many small functions whose values must stay in registers. Forcing
// them inline in an unoptimised build would only pile all their locals into one stack frame.
#if (defined(__GNUC__) || defined(__clang__)) && defined(__OPTIMIZE__)
#define TENON_INLINE [[gnu::always_inline]] inline
#define TENON_INLINE_LAMBDA __attribute__((always_inline))
#elif defined(_MSC_VER) && !defined(__clang__)
#define TENON_INLINE __forceinline
#define TENON_INLINE_LAMBDA
#else
#define TENON_INLINE inline
#define TENON_INLINE_LAMBDA
#endif

// TENON_UNROLL(n) stands before a loop, which is to be unrolled n times; 1 forbids unrolling.
// TENON_IS_CONSTANT(x) tells whether the optimiser knows x. TENON_EXPECTED(x) is the
// condition x, which all but always holds. They affect only speed.
#if defined(__GNUC__) || defined(__clang__)
#define TENON_PRAGMA(text) _Pragma(#text)
#define TENON_UNROLL(times) TENON_PRAGMA(GCC unroll times)
#define TENON_IS_CONSTANT(value) __builtin_constant_p(value)
#define TENON_EXPECTED(condition) (__builtin_expect_with_probability(condition, 1, 1.0) != 0)
#else
#define TENON_UNROLL(times)
#define TENON_IS_CONSTANT(value) false
#define TENON_EXPECTED(condition) (condition)
#endif

// g++ optimises an always_inline body again in each function that it passes through. One that is
// TENON_INLINE_LATE stays a call until it reaches a TENON_FLATTEN caller. clang's flatten goes only
// one level deep, and its always_inline costs no such time.
#if defined(__GNUC__) && !defined(__clang__)
#define TENON_INLINE_LATE inline
#define TENON_FLATTEN [[gnu::flatten]]
#else
#define TENON_INLINE_LATE TENON_INLINE
#define TENON_FLATTEN
#endif

// noclone keeps g++ from compiling a specialised copy of the function for each caller.
#ifdef __clang__
#define TENON_NOINLINE [[gnu::noinline]]
#elif defined(__GNUC__)
#define TENON_NOINLINE [[gnu::noinline, gnu::noclone]]
#else
#define TENON_NOINLINE
#endif

// TENON_SETUP marks code that makes a plan or words an error, and that is quicker to compile when
// optimised lightly. `cold` would not do, since g++ spreads it to the user's calling function. A
// constructor or destructor that is defined apart must also be declared TENON_LIGHT.
#if defined(__clang__) && defined(__OPTIMIZE__)
#define TENON_LIGHT
#define TENON_SETUP [[gnu::noinline, clang::minsize]]
#elif defined(__GNUC__) && defined(__OPTIMIZE_SIZE__)
#define TENON_LIGHT
#define TENON_SETUP [[gnu::noipa]]
#elif defined(__GNUC__) && defined(__OPTIMIZE__)
#define TENON_LIGHT [[gnu::optimize("O1")]]
#define TENON_SETUP [[gnu::noipa]] TENON_LIGHT
#else
#define TENON_LIGHT
#define TENON_SETUP
#endif

// Code that is the same for every model is defined in the *_impl.hpp files, and marked TENON_IMPL.
// The top-level headers include those, unless TENON_COMPILED says that a library has their code.
#ifdef TENON_COMPILED
#define TENON_IMPL
#else
#define TENON_IMPL inline
#endif

// A program must be all of one form, or it would have two definitions of that code. Each unit
// defines a symbol that the linker cannot merge with the other form's: an ELF linker refuses one
// that is thread-local in some units alone.
#if defined(__ELF__) && defined(TENON_COMPILED)
[[gnu::weak, gnu::visibility("hidden")]] thread_local char tenon_compiled_mixed_with_header_only;
#elif defined(__ELF__)
[[gnu::weak, gnu::visibility("hidden")]] char tenon_compiled_mixed_with_header_only;
#elif defined(_MSC_VER) && defined(TENON_COMPILED)
#pragma detect_mismatch("tenon_form", "compiled")
#elif defined(_MSC_VER)
#pragma detect_mismatch("tenon_form", "header-only")
#endif

namespace TENON_NAMESPACE::detail {

/// Every size, stride and element index.
using Index = std::int64_t;

inline constexpr int max_rank = 6;

/// The alignment of the memory that Tenon allocates: a cache line, and the widest vector.
inline constexpr Index memory_alignment = 64;

constexpr Index round_up(Index value, Index multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace TENON_NAMESPACE::detail
