#pragma once

#include <tenon/core/namespace.hpp>

// A child of fork() has only the thread that forked. If that thread had led a parallel region, be
// it Tenon's or the host's, libgomp still counts on the workers, and waits for them for ever.
// LLVM's runtime starts new ones.

#if defined(_OPENMP) && !defined(__clang__) && (defined(__unix__) || defined(__APPLE__))
#define TENON_WATCHES_FORKS
#include <pthread.h>
#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif
#endif

namespace TENON_NAMESPACE::detail::cpu {

#ifdef TENON_WATCHES_FORKS

class ForkWatch {
 public:
  /// Whether this thread must stay out of OpenMP. Threads that the child starts need not.
  static bool has_lost_workers() { return is_watching_ && has_lost_workers_; }

 private:
  static void before_fork() {
#if __has_include(<sys/single_threaded.h>)
    may_have_workers_ = __libc_single_threaded == 0;
#endif
  }

  static void in_child() { has_lost_workers_ = has_lost_workers_ || may_have_workers_; }

  static inline thread_local bool may_have_workers_ = true;
  static inline thread_local bool has_lost_workers_ = false;

  // From the start of the program, since the first plan may be made after the fork.
  static inline const bool is_watching_ = pthread_atfork(before_fork, nullptr, in_child) == 0;
};

#else

struct ForkWatch {
  static constexpr bool has_lost_workers() { return false; }
};

#endif

}  // namespace TENON_NAMESPACE::detail::cpu

#undef TENON_WATCHES_FORKS
