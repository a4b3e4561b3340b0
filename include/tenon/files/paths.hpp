#pragma once

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include <tenon/core/error.hpp>

#if defined(_WIN32) && defined(__GLIBCXX__)
// As <windows.h> declares them. Including that would hand its macros to the program.
extern "C" {
__declspec(dllimport) void* __stdcall CreateFileW(const wchar_t*, unsigned long, unsigned long,
                                                  struct _SECURITY_ATTRIBUTES*, unsigned long,
                                                  unsigned long, void*);
__declspec(dllimport) unsigned long __stdcall GetFinalPathNameByHandleW(void*, wchar_t*,
                                                                        unsigned long,
                                                                        unsigned long);
__declspec(dllimport) unsigned long __stdcall GetFileAttributesW(const wchar_t*);
__declspec(dllimport) int __stdcall CloseHandle(void*);
}
#endif

// Replacements for the parts of std::filesystem that go wrong on Windows.
//
// Tenon's messages and the names within files are UTF-8. On Windows, a path may take a std::string
// to be in the user's code page instead, and throws at text that it cannot convert.
namespace TENON_NAMESPACE::detail {

/// A name on Windows need not be valid UTF-16. In such a path, all that is not ASCII becomes '?'.
inline std::string utf8_of(const std::filesystem::path& path) {
  std::string text;
  try_catch<std::system_error>(
      [&] {
        for (const char8_t unit : path.u8string()) text += char(unit);
      },
      [&](const std::system_error& /*invalid*/) {
        for (const auto unit : path.native()) text += unsigned(unit) < 0x80 ? char(unit) : '?';
      });
  return text;
}

/// Nothing if no file can have this name, as on Windows when it is not valid UTF-8.
inline std::optional<std::filesystem::path> path_from_utf8(std::string_view text) {
  std::optional<std::filesystem::path> path;
  try_catch<std::system_error>([&] { path = std::u8string(text.begin(), text.end()); },
                               [](const std::system_error& /*invalid*/) {});
  return path;
}

/// Nothing if the environment variable is not set.
inline std::optional<std::filesystem::path> path_in_environment(const char* variable) {
#ifdef _WIN32
  const wchar_t* const value = ::_wgetenv(std::filesystem::path(variable).c_str());
#else
  const char* const value = std::getenv(variable);
#endif
  if (value == nullptr) return std::nullopt;
  return value;
}

#if defined(_WIN32) && defined(__GLIBCXX__)

/// libstdc++ would turn the network path \\server\share into C:\server\share.
inline std::filesystem::path absolute_path(const std::filesystem::path& path,
                                           std::error_code& error) {
  const std::unique_ptr<wchar_t, void (*)(void*)> full(::_wfullpath(nullptr, path.c_str(), 0),
                                                       std::free);
  error.assign(full ? 0 : EINVAL, std::generic_category());
  return full ? full.get() : L"";
}

/// libstdc++ knows of no links on Windows, so the system is asked where the open file really is.
inline std::filesystem::path canonical_path(const std::filesystem::path& path,
                                            std::error_code& error) {
  constexpr unsigned long share_all = 7;
  constexpr unsigned long open_existing = 3;
  constexpr unsigned long folders_too = 0x2000000;
  constexpr unsigned long longest = 1 << 15;
  void* const file =
      ::CreateFileW(path.c_str(), 0, share_all, nullptr, open_existing, folders_too, nullptr);
  std::wstring name(longest, L'\0');
  const bool is_open = reinterpret_cast<std::intptr_t>(file) != -1;
  name.resize(is_open ? ::GetFinalPathNameByHandleW(file, name.data(), longest, 0) : 0);
  if (is_open) ::CloseHandle(file);
  error.assign(name.empty() ? ENOENT : 0, std::generic_category());
  // It comes as \\?\C:\folder or \\?\UNC\server\share, neither of which libstdc++ can take apart.
  if (name.starts_with(LR"(\\?\UNC\)")) return name.erase(2, 6);
  return name.erase(0, 4);
}

/// It misses only a link to something else in the same folder.
inline bool is_link(const std::filesystem::path& path, std::error_code& error) {
  const std::filesystem::path real = canonical_path(path, error);
  return !error &&
         real.parent_path() != canonical_path(absolute_path(path, error).parent_path(), error);
}

/// The system follows a link only to a file that exists, so one that leads nowhere is an error.
inline std::filesystem::path path_behind_links(std::filesystem::path path, std::error_code& error) {
  constexpr unsigned long absent = ~0UL;
  constexpr unsigned long reparse_point = 0x400;
  const unsigned long attributes = ::GetFileAttributesW(path.c_str());
  error.clear();
  if (attributes == absent || (attributes & reparse_point) == 0) return path;
  return canonical_path(path, error);
}

#else

inline std::filesystem::path absolute_path(const std::filesystem::path& path,
                                           std::error_code& error) {
  return absolute(path, error);
}

inline std::filesystem::path canonical_path(const std::filesystem::path& path,
                                            std::error_code& error) {
  return canonical(path, error);
}

inline bool is_link(const std::filesystem::path& path, std::error_code& error) {
  return is_symlink(path, error);
}

/// Where a chain of links ends, even if nothing is there. Any other path stays as it is.
inline std::filesystem::path path_behind_links(std::filesystem::path path, std::error_code& error) {
  constexpr int most_links = 40;
  for (int links = 0; links < most_links; ++links) {
    if (!is_symlink(path, error)) {
      error.clear();
      return path;
    }
    path = path.parent_path() / read_symlink(path, error);
    if (error) return path;
  }
  error = std::make_error_code(std::errc::too_many_symbolic_link_levels);
  return path;
}

#endif

}  // namespace TENON_NAMESPACE::detail
