#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <tenon/core/error.hpp>
#include <tenon/core/name.hpp>
#include <tenon/core/text.hpp>

// NVIDIA's libraries are opened at first use and never linked, so a program starts without them.

/// The function of that name, as an Entry. NVIDIA's headers rename many by macro, and so does this.
#define TENON_NVIDIA(function) \
  ::tenon::detail::cuda::entry<decltype(function), TENON_QUOTED(function)>
#define TENON_QUOTED(word) #word

namespace tenon::detail::cuda {

class SharedLibrary {
 public:
  /// Looks where the system does, and then in the toolkit.
  explicit SharedLibrary(std::string file) : file_(std::move(file)) {
    std::vector<std::string> folders{""};
    if (const char* toolkit = std::getenv("CUDA_PATH"))
      folders.push_back(std::string(toolkit) + "/lib64/");
#ifdef TENON_CUDA_LIBRARY_DIR
    folders.emplace_back(TENON_CUDA_LIBRARY_DIR "/");
#endif
    folders.emplace_back("/usr/local/cuda/lib64/");
    for (const std::string& folder : folders) {
      handle_ = ::dlopen((folder + file_).c_str(), RTLD_LAZY | RTLD_LOCAL);
      folder_ = folder;
      if (handle_ != nullptr) return;
      if (folder.empty()) complaint_ = ::dlerror();
    }
  }

  bool is_open() const { return handle_ != nullptr; }

  /// Loads a file that this library will itself ask for by name alone, from the folder that it is
  /// in.
  void load_companion(const std::string& file) const {
    ::dlopen((folder_ + file).c_str(), RTLD_LAZY | RTLD_LOCAL);
  }

  void* find(const char* symbol) const {
    if (!is_open()) fail<DeviceError>(concatenate("CUDA: cannot load ", complaint_));
    void* const address = ::dlsym(handle_, symbol);
    if (address == nullptr)
      fail<DeviceError>(concatenate("CUDA: ", file_, " is too old: it lacks ", symbol));
    return address;
  }

 private:
  std::string file_;
  std::string folder_;
  std::string complaint_;
  void* handle_ = nullptr;
};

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
  static std::string file() { return "libcuda.so.1"; }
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

}  // namespace tenon::detail::cuda
