#pragma once

// A linker keeps one copy of each inline function, and a copy from a unit with wide instructions
// would crash an older processor. So such a unit has Tenon in an inline namespace, whose names it
// shares only with units of its own instruction set.
//
// What passes between units stays in plain `tenon`: the errors, and Workspace, whose functions
// carry the namespace's name as a tag instead. Private things that units must agree on, such as
// locks, are in `tenon::common_detail`. Everything else opens TENON_NAMESPACE.

#if defined(TENON_SHARE_TYPES) || !defined(__GNUC__)
#elif defined(__AVX512BF16__)
#define TENON_SET for_bf16
#elif defined(__AVX512VNNI__)
#define TENON_SET for_vnni
#elif defined(__AVX512F__)
#define TENON_SET for_avx512
#elif defined(__AVX2__)
#define TENON_SET for_avx2
#elif defined(__AVX__)
#define TENON_SET for_avx
#elif defined(__SSE4_1__)
#define TENON_SET for_sse4
#elif defined(__ARM_FEATURE_SVE)
#define TENON_SET for_sve
#elif defined(__ARM_FEATURE_DOTPROD)
#define TENON_SET for_dotprod
#endif

#define TENON_QUOTED(word) #word

#ifdef TENON_SET
#define TENON_TAG(word) [[gnu::abi_tag(TENON_QUOTED(word))]]
#define TENON_NAMESPACE tenon::inline TENON_SET
#define TENON_PER_SET TENON_TAG(TENON_SET)
#else
#define TENON_NAMESPACE tenon
#define TENON_PER_SET
#endif
