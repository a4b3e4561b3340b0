#pragma once

#include <memory>

#include <tenon/core/namespace.hpp>

#if __has_include(<unistd.h>)
#include <unistd.h>
#endif

namespace TENON_NAMESPACE::detail::bulk {

/// Holds an object that owns threads. A child of fork() has none of them, so it can neither use nor
/// destroy its parent's object: it abandons that, and makes its own.
template <class T>
class PerProcess {
 public:
  PerProcess() = default;
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() { abandon_if_inherited(); }

  /// This process's object, made from `arguments` if need be. It serves one thread at a time.
  T& get(const auto&... arguments) {
    abandon_if_inherited();
    if (object_ == nullptr) object_ = std::make_unique<T>(arguments...);
    return *object_;
  }

 private:
  static long this_process() {
#if __has_include(<unistd.h>)
    return getpid();
#else
    return 0;
#endif
  }

  void abandon_if_inherited() {
    if (process_ == this_process()) return;
    [[maybe_unused]] const T* const abandoned = object_.release();
    process_ = this_process();
  }

  std::unique_ptr<T> object_;
  long process_ = this_process();
};

}  // namespace TENON_NAMESPACE::detail::bulk
