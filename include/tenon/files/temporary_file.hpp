#pragma once

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#include <share.h>
#include <sys/stat.h>
#else
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <random>
#include <string>
#include <string_view>
#include <system_error>

#include <tenon/core/hash.hpp>
#include <tenon/files/busy_files.hpp>
#include <tenon/files/paths.hpp>

// A process that is killed cannot remove its temporary file, so a later one must, and must tell it
// from a file that is still being written. Each writer therefore holds a lock on its file, which
// the system drops when the process dies. A network file system may not show one host the locks of
// another, so the name `tenon-<host>-<random>.tmp` tells whose locks can be trusted.
namespace TENON_NAMESPACE::detail {

/// A new file with a name of its own. It is removed with this object, unless it has been renamed.
class TemporaryFile {
 public:
  TemporaryFile() = default;
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;

  ~TemporaryFile() {
    std::error_code ignored;
    if (!path_.empty()) std::filesystem::remove(path_, ignored);
    unlock();
  }

  /// Removes the abandoned files in `folder`, and opens a new one for the caller to write and
  /// close. Returns null, with errno set, if it cannot.
  std::FILE* create_in(const std::filesystem::path& folder) {
    remove_abandoned(folder);
    std::random_device random;
    while (true) {
      const auto path = folder / (own_prefix() + std::to_string(random()) + std::string(suffix));
      std::FILE* const file = create_locked(path);
      if (file == nullptr) return nullptr;
      if (!was_removed(path)) {
        path_ = path;
        return file;
      }
      std::fclose(file);
      unlock();
    }
  }

  const std::filesystem::path& path() const { return path_; }

  void rename(const std::filesystem::path& target, std::error_code& error) {
    retry_while_busy([&] {
      std::filesystem::rename(path_, target, error);
      return !error;
    });
    if (!error) path_.clear();
  }

 private:
  static constexpr std::string_view prefix = "tenon-";
  static constexpr std::string_view suffix = ".tmp";

  static std::string own_prefix() {
    return std::string(prefix) + std::to_string(hash_of(host_name()) >> 32) + '-';
  }

  static bool is_temporary(std::string_view name) {
    if (!name.starts_with(prefix) || !name.ends_with(suffix)) return false;
    name = name.substr(prefix.size(), name.size() - prefix.size() - suffix.size());
    return std::ranges::count(name, '-') == 1 &&
           name.find_first_not_of("0123456789-") == std::string_view::npos;
  }

  /// A large folder is listed only now and then, or filling it would take quadratic time.
  static void remove_abandoned(const std::filesystem::path& folder) {
    constexpr std::size_t entries_per_save = 256;
    thread_local std::size_t last_folder = 0;
    thread_local std::size_t saves_to_skip = 0;
    if (last_folder == hash_value(folder) && saves_to_skip > 0) {
      --saves_to_skip;
      return;
    }
    std::size_t entries = 0;
    std::error_code error;
    for (std::filesystem::directory_iterator at(folder, error), end; !error && at != end;
         at.increment(error), ++entries) {
      const std::string name = utf8_of(at->path().filename());
      if (is_temporary(name)) remove_if_abandoned(at->path(), name.starts_with(own_prefix()));
    }
    last_folder = hash_value(folder);
    saves_to_skip = entries / entries_per_save;
  }

  /// The test for a file whose lock cannot be seen.
  static bool is_idle(const std::filesystem::path& path) {
    std::error_code error;
    const auto written = last_write_time(path, error);
    return !error &&
           std::filesystem::file_time_type::clock::now() - written > std::chrono::minutes(10);
  }

#ifdef _WIN32
  static std::string host_name() { return ""; }

  /// Windows removes no file that is open, which serves as the lock. msvcrt.dll lacks fopen's "x".
  std::FILE* create_locked(const std::filesystem::path& path) {
    constexpr int flags = _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY | _O_NOINHERIT;
    int descriptor = -1;
    if (::_wsopen_s(&descriptor, path.c_str(), flags, _SH_DENYWR, _S_IREAD | _S_IWRITE) != 0) {
      return nullptr;
    }
    std::FILE* const file = ::_fdopen(descriptor, "wb");
    if (file == nullptr) {
      path_ = path;
      ::_close(descriptor);
    }
    return file;
  }

  static bool was_removed(const std::filesystem::path& /*path*/) { return false; }
  static void unlock() {}

  static void remove_if_abandoned(const std::filesystem::path& path, bool /*is_local*/) {
    if (std::error_code ignored; is_idle(path)) std::filesystem::remove(path, ignored);
  }
#else
  static std::string host_name() {
    std::array<char, 256> name{};
    ::gethostname(name.data(), name.size() - 1);
    return name.data();
  }

  /// The lock is on a descriptor of its own, so that it lasts from the close to the rename.
  std::FILE* create_locked(const std::filesystem::path& path) {
    lock_ = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (lock_ < 0) return nullptr;
    // Any other failure means a file system without locks.
    while (::flock(lock_, LOCK_EX) != 0 && errno == EINTR) {
    }
    const int descriptor = ::fcntl(lock_, F_DUPFD_CLOEXEC, 0);
    std::FILE* const file = descriptor < 0 ? nullptr : ::fdopen(descriptor, "wb");
    if (file == nullptr) {
      path_ = path;
      if (descriptor >= 0) ::close(descriptor);
    }
    return file;
  }

  /// Another save may take a new file for abandoned, in the moment before it is locked.
  static bool was_removed(const std::filesystem::path& path) {
    std::error_code error;
    return !exists(path, error) && !error;
  }

  void unlock() {
    if (lock_ >= 0) ::close(lock_);
    lock_ = -1;
  }

  static void remove_if_abandoned(const std::filesystem::path& path, bool is_local) {
    const int descriptor = ::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0) return;
    const bool is_free = ::flock(descriptor, LOCK_SH | LOCK_NB) == 0;
    const bool is_held = !is_free && errno == EWOULDBLOCK;
    if ((is_free && is_local) || (!is_held && is_idle(path))) ::unlink(path.c_str());
    ::close(descriptor);
  }

  int lock_ = -1;
#endif

  std::filesystem::path path_;
};

}  // namespace TENON_NAMESPACE::detail
