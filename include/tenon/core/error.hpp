#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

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

/// An accelerator is absent, is out of memory, cannot build a kernel, or has failed. After a
/// failure during a call, the variables whose latest values were there are lost until they are set
/// or loaded.
class DeviceError : public Error {
 public:
  using Error::Error;
};

namespace detail {

/// The one place that throws.
template <class Failure>
[[noreturn]] void fail(std::string_view message) {
  throw Failure(std::string(message));
}

}  // namespace detail
}  // namespace tenon
