#pragma once

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <string_view>

#include <tenon/core/config.hpp>

namespace tenon {

/// The base of everything Tenon throws. A call that throws has changed nothing.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A graph breaks a rule: mismatched operands, an unknown op, a missing gradient.
class GraphError : public Error {
 public:
  using Error::Error;
};

/// Data does not fit where it was given: its size, shape, strides, element type or index values.
class DataError : public Error {
 public:
  using Error::Error;
};

/// A Workspace lacks a name, or holds it as something else.
class WorkspaceError : public Error {
 public:
  using Error::Error;
};

/// A file is missing, unreadable or malformed.
class FileError : public Error {
 public:
  using Error::Error;
};

/// The heap has no room for a tensor, or for a plan's arena.
class MemoryError : public Error {
 public:
  using Error::Error;
};

/// An accelerator is absent, is out of memory, cannot build a kernel, or has failed. After a
/// failure during a call, the variables whose latest values were there are lost until they are set
/// or loaded.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// Receives the error that would have been thrown, on the thread whose call failed. That call
/// cannot go on, so if the handler returns, Tenon prints the message and aborts.
using ErrorHandler = void (*)(const Error&);

namespace common_detail {
inline constinit std::atomic<ErrorHandler> error_handler = nullptr;
}  // namespace common_detail

}  // namespace tenon

namespace TENON_NAMESPACE {
namespace detail {

/// The one place that throws.
template <class Failure>
[[noreturn]] TENON_SETUP void fail(std::string_view message) {
#if TENON_EXCEPTIONS
  throw Failure(std::string(message));
#else
  const Failure error{std::string(message)};
  if (const ErrorHandler handler = common_detail::error_handler) handler(error);
  std::fprintf(stderr, "tenon: %s\n", error.what());
  std::abort();
#endif
}

/// A try block that also compiles without exceptions, where a failure never reaches `recover`.
template <class Failure>
TENON_INLINE void try_catch(const auto& action, [[maybe_unused]] const auto& recover) {
#if TENON_EXCEPTIONS
  try {
    action();
  } catch (const Failure& failure) {
    recover(failure);
  }
#else
  action();
#endif
}

}  // namespace detail

/// Sets the handler of all threads, and returns the one before. Null, as at the start, means none.
///
/// Only programs built without exceptions call the handler; with them, errors are thrown. The
/// linker keeps one copy of each inline function, so all units that include Tenon must be built
/// the same way.
inline ErrorHandler set_error_handler(ErrorHandler handler) noexcept {
  return common_detail::error_handler.exchange(handler);
}

}  // namespace TENON_NAMESPACE
