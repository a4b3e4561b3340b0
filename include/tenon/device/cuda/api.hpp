#pragma once

#include <cuda.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include <tenon/core/error.hpp>
#include <tenon/core/name.hpp>
#include <tenon/core/text.hpp>
#include <tenon/device/cuda/shared_library.hpp>

// NVIDIA's libraries are opened at first use and never linked, so a program starts without them.

/// The function of that name, as an Entry. NVIDIA's headers rename many by macro, and so does this.
#define TENON_NVIDIA(function) \
  ::tenon::detail::cuda::entry<decltype(function), TENON_QUOTED(function)>

namespace TENON_NAMESPACE::detail::cuda {

/// The library whose functions return this status type: its `file()`, and `describe(status)`.
template <class Status>
struct Library;

template <class Status>
const SharedLibrary& library() {
  static const SharedLibrary& opened =
      *new SharedLibrary(Library<Status>::file());  // outlives statics
  return opened;
}

template <class Function, Name Symbol>
struct Entry;

template <class Result, class... Parameters, Name Symbol>
struct Entry<Result(Parameters...), Symbol> {
  /// For a function that returns something other than its library's status.
  template <class Status>
  static Result from(Parameters... arguments) {
    static const auto function =
        reinterpret_cast<Result (*)(Parameters...)>(library<Status>().find(Symbol.chars));
    return function(arguments...);
  }

  /// Returns the status. Success is zero in every library.
  static Result attempt(Parameters... arguments) { return from<Result>(arguments...); }

  void operator()(Parameters... arguments) const {
    const Result status = attempt(arguments...);
    if (status != Result{})
      fail<DeviceError>(concatenate("CUDA: ", Symbol, ": ", Library<Result>::describe(status)));
  }
};

template <class Function, Name Symbol>
inline constexpr Entry<Function, Symbol> entry{};

template <>
struct Library<CUresult> {
  static std::string file() { return std::string(Loader::driver); }
  static std::string_view describe(CUresult status) {
    const char* text = nullptr;
    return TENON_NVIDIA(cuGetErrorString).attempt(status, &text) == CUDA_SUCCESS ? text
                                                                                 : "unknown error";
  }
};

template <auto Destroy>
struct Destroyer {
  void operator()(auto* handle) const { Destroy.attempt(handle); }
};

/// A handle, with the Entry that destroys it.
template <class Handle, auto Destroy>
class Owned {
 public:
  Owned() = default;

  /// Calls `create` with the address for the handle, and then the arguments.
  template <class Create, class... Arguments>
    requires std::invocable<Create, Handle*, Arguments...>
  explicit Owned(Create create, Arguments... arguments) {
    Handle handle = nullptr;
    create(&handle, arguments...);
    handle_.reset(handle);
  }

  Handle get() const { return handle_.get(); }
  operator Handle() const { return get(); }

 private:
  std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>> handle_;
};

using Stream = Owned<CUstream, TENON_NVIDIA(cuStreamDestroy)>;
using Event = Owned<CUevent, TENON_NVIDIA(cuEventDestroy)>;

}  // namespace TENON_NAMESPACE::detail::cuda
