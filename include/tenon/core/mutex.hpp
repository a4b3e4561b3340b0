#pragma once

#include <mutex>

#include <tenon/core/namespace.hpp>

namespace TENON_NAMESPACE::detail {

#if defined(__GLIBCXX__) && !defined(_GLIBCXX_HAS_GTHREADS)
/// A standard library for bare metal has none. This one is never defined, so headers compile, and a
/// program that would need a lock does not link.
struct Mutex {
  void lock();
  void unlock();
};
#else
using Mutex = std::mutex;
#endif

}  // namespace TENON_NAMESPACE::detail
