#pragma once

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#ifndef CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#endif
#ifdef __APPLE__
#ifndef CL_SILENCE_DEPRECATION
#define CL_SILENCE_DEPRECATION  // Apple has deprecated all of OpenCL
#endif
#include <OpenCL/opencl.h>
#else
#include <CL/cl.h>
#endif

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include <tenon/core/error.hpp>
#include <tenon/core/text.hpp>

namespace TENON_NAMESPACE::detail::opencl {

inline std::string_view describe(cl_int status) {
  switch (status) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_INVALID_BUFFER_SIZE: return "out of device memory";
    case CL_OUT_OF_RESOURCES: return "out of device resources";
    case CL_OUT_OF_HOST_MEMORY: return "out of host memory";
    case CL_DEVICE_NOT_AVAILABLE: return "the device is not available";
    case CL_COMPILER_NOT_AVAILABLE: return "the device has no compiler";
    case CL_INVALID_BINARY: return "the compiled kernels are not valid";
    case CL_INVALID_WORK_GROUP_SIZE: return "the work-group is too large for the device";
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST: return "an earlier command failed";
    default: return "an error";
  }
}

inline void check(cl_int status, std::string_view function) {
  if (status == CL_SUCCESS) return;
  fail<DeviceError>(concatenate("OpenCL: ", function, ": ", describe(status), " (", status, ")"));
}

template <auto Release>
struct Releaser {
  void operator()(auto* handle) const { Release(handle); }
};

template <class Handle, auto Release>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<Release>>;

using OwnedContext = Owned<cl_context, clReleaseContext>;
using OwnedQueue = Owned<cl_command_queue, clReleaseCommandQueue>;
using OwnedProgram = Owned<cl_program, clReleaseProgram>;
using OwnedKernel = Owned<cl_kernel, clReleaseKernel>;
using OwnedBuffer = Owned<cl_mem, clReleaseMemObject>;
using OwnedEvent = Owned<cl_event, clReleaseEvent>;

/// Calls a function that returns a handle and takes the address of its status last.
template <class Function, class... Arguments>
auto create(Function function, std::string_view name, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  auto* const handle = function(arguments..., &status);
  check(status, name);
  return handle;
}

/// Calls one of the clGet...Info functions for a string.
std::string text_from(auto query, auto... subject) {
  std::size_t size = 0;
  check(query(subject..., 0, nullptr, &size), "a query");
  std::string text(size, '\0');
  check(query(subject..., size, text.data(), nullptr), "a query");
  return text.substr(0, text.find('\0'));
}

template <class T>
T property(cl_device_id device, cl_device_info which) {
  T value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression, bugprone-multi-level-implicit-pointer-conversion)
  check(clGetDeviceInfo(device, which, sizeof value, &value, nullptr), "clGetDeviceInfo");
  return value;
}

}  // namespace TENON_NAMESPACE::detail::opencl
