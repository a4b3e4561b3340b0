#pragma once

#ifndef _WIN32
#include <dlfcn.h>
#endif

#include <filesystem>
#include <sstream>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include <tenon/core/error.hpp>
#include <tenon/core/text.hpp>
#include <tenon/device/source/writer.hpp>
#include <tenon/files/paths.hpp>

// Finds and opens NVIDIA's libraries, on Linux and on Windows.

#ifdef _WIN32
// As <windows.h> declares them. Including that would hand its macros to the program.
#ifdef NO_STRICT
#define TENON_HMODULE void*
#else
#define TENON_HMODULE struct HINSTANCE__*
#endif
extern "C" {
__declspec(dllimport) TENON_HMODULE LoadLibraryExW(const wchar_t*, void*, unsigned long);
__declspec(dllimport) long long (*GetProcAddress(TENON_HMODULE, const char*))();
__declspec(dllimport) unsigned long GetLastError();
}
#endif

namespace TENON_NAMESPACE::detail::cuda {

using Folders = std::vector<std::filesystem::path>;

#ifdef _WIN32

struct Loader {
  using Handle = TENON_HMODULE;

  static constexpr std::string_view driver = "nvcuda.dll";

  static std::string file(std::string_view library, int major) {
    return device::fill("$64_$$.dll", {library, major, library == "nvrtc" ? "0_0" : ""});
  }

  static std::string nvrtc_builtins(int major, int minor) {
    return device::fill("nvrtc-builtins64_$$.dll", {major, minor});
  }

  /// Those to try after the system's own. CUDA 13 has moved its DLLs from bin to bin\x64.
  static Folders folders() {
    Folders all;
    if (const auto paths = path_in_environment("PATH")) {
      std::wistringstream list(paths->native());
      for (std::wstring folder; std::getline(list, folder, L';');) all.emplace_back(folder);
    }
    const auto add_toolkit = [&](const std::filesystem::path& bin) {
      all.insert(all.end(), {bin / "x64", bin});
    };
    if (const auto root = path_in_environment("CUDA_PATH")) add_toolkit(*root / "bin");
#ifdef TENON_CUDA_LIBRARY_DIR
    add_toolkit(TENON_CUDA_LIBRARY_DIR);
#endif
    std::erase_if(all, [](const auto& folder) { return !folder.is_absolute(); });
    return all;
  }

  /// Never looks in the working directory, where anyone may have left a DLL.
  static Handle open(std::filesystem::path path) {
    constexpr unsigned long search_default_dirs = 0x1000;
    constexpr unsigned long search_dll_load_dir = 0x100;
    return ::LoadLibraryExW(path.make_preferred().c_str(), nullptr,
                            search_default_dirs | (path.is_absolute() ? search_dll_load_dir : 0));
  }

  static std::string last_error(const std::string& file) {
    const auto code = int(::GetLastError());
    return file + ": " + std::system_category().message(code);
  }

  static void* find(Handle library, const char* symbol) {
    return reinterpret_cast<void*>(::GetProcAddress(library, symbol));
  }
};

#undef TENON_HMODULE

#else

struct Loader {
  using Handle = void*;

  static constexpr std::string_view driver = "libcuda.so.1";

  static std::string file(std::string_view library, int major) {
    return device::fill("lib$.so.$", {library, major});
  }

  static std::string nvrtc_builtins(int major, int minor) {
    return device::fill("libnvrtc-builtins.so.$.$", {major, minor});
  }

  /// Those to try after the system's own.
  static Folders folders() {
    Folders all;
    if (const auto root = path_in_environment("CUDA_PATH"))
      all.emplace_back(root->native() + "/lib64");
#ifdef TENON_CUDA_LIBRARY_DIR
    all.emplace_back(TENON_CUDA_LIBRARY_DIR);
#endif
    all.emplace_back("/usr/local/cuda/lib64");
    return all;
  }

  static Handle open(const std::filesystem::path& path) {
    return ::dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  }

  static std::string last_error(const std::string& /*file*/) { return ::dlerror(); }

  static void* find(Handle library, const char* symbol) { return ::dlsym(library, symbol); }
};

#endif

/// It stays loaded until the process ends.
class SharedLibrary {
 public:
  /// Looks where the system does, and then in the toolkit.
  explicit SharedLibrary(std::string file) : file_(std::move(file)), handle_(Loader::open(file_)) {
    if (is_open()) return;
    complaint_ = Loader::last_error(file_);
    for (const std::filesystem::path& folder : Loader::folders()) {
      handle_ = Loader::open(folder / file_);
      if (!is_open()) continue;
      folder_ = folder;
      return;
    }
  }

  bool is_open() const { return handle_ != nullptr; }

  /// Loads a file that this library will itself ask for by name alone, from the folder that it is
  /// in.
  void load_companion(const std::string& file) const { Loader::open(folder_ / file); }

  void* find(const char* symbol) const {
    if (!is_open()) fail<DeviceError>(concatenate("CUDA: cannot load ", complaint_));
    void* const address = Loader::find(handle_, symbol);
    if (address == nullptr)
      fail<DeviceError>(concatenate("CUDA: ", file_, " is too old: it lacks ", symbol));
    return address;
  }

 private:
  std::string file_;
  Loader::Handle handle_;
  std::filesystem::path folder_;
  std::string complaint_;
};

}  // namespace TENON_NAMESPACE::detail::cuda
