#pragma once

#ifdef _WIN32
#include <io.h>
#else
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <tenon/files/busy_files.hpp>
#include <tenon/files/file_error.hpp>
#include <tenon/files/paths.hpp>
#include <tenon/files/temporary_file.hpp>

namespace TENON_NAMESPACE::detail {

static_assert(std::endian::native == std::endian::little,
              "tenon: files are written straight from memory, which must be little-endian");

/// New content for a path. The path keeps its old content until commit(), which replaces it whole.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path)
      : path_(std::move(path)), target_(without_links(path_)) {
    std::error_code error;
    const auto old = status(target_, error);
    if (!target_.has_filename() || (exists(old) && !is_regular_file(old))) {
      reject("not a regular file");
    }
    // A rename asks only the folder's permission, so it would replace a write-protected file.
    if (exists(old) && !is_writable(old.permissions())) reject("the file is read-only");
    // In the same folder, because only a rename within one file system is atomic.
    file_ = temporary_.create_in(target_.parent_path());
    check_errno(file_ != nullptr);
    if (!exists(old)) return;
    // Some file systems have no permissions, so a failure here is no reason to lose the content.
    copy_owner();
    permissions(temporary_.path(), old.permissions(), error);
  }

  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  ~AtomicFile() {
    if (file_ != nullptr) std::fclose(file_);
  }

  void write(const void* data, std::size_t bytes) {
    constexpr std::size_t most_at_once = std::size_t{1} << 30;  // msvcrt.dll hangs at 4 GiB
    for (std::size_t done = 0; done < bytes;) {
      const std::size_t count = std::min(bytes - done, most_at_once);
      check_errno(std::fwrite(static_cast<const char*>(data) + done, 1, count, file_) == count);
      done += count;
    }
  }

  void write(std::string_view text) { write(text.data(), text.size()); }

  void commit() {
    check_errno(std::fflush(file_) == 0 && flush_to_disk(file_));
    check_errno(std::fclose(std::exchange(file_, nullptr)) == 0);
    std::error_code error;
    temporary_.rename(target_, error);
    if (std::error_code ignored; error) {
      reject(error.message() + (exists(target_, ignored) ? busy_file_hint : ""));
    }
    flush_folder(target_.parent_path());
  }

  [[noreturn]] void reject(const std::string& cause) const {
    fail_file(path_, "cannot write: " + cause);
  }

 private:
  /// So that a link stays, and the file that it points to is replaced or, if absent, created.
  std::filesystem::path without_links(const std::filesystem::path& path) const {
    std::error_code error;
    std::filesystem::path target = absolute_path(path, error);
    if (!error) target = path_behind_links(std::move(target), error);
    check(error);
    return target;
  }

  /// A file that nobody may write is protected from the superuser too.
  bool is_writable(std::filesystem::perms mode) const {
    using std::filesystem::perms;
    const perms write = perms::owner_write | perms::group_write | perms::others_write;
    return (mode & write) != perms::none && has_write_access();
  }

#ifdef _WIN32
  static bool has_write_access() { return true; }
  static void copy_owner() {}
  static bool flush_to_disk(std::FILE* file) { return ::_commit(::_fileno(file)) == 0; }
  static void flush_folder(const std::filesystem::path& /*folder*/) {}
#else
  bool has_write_access() const {
    return ::faccessat(AT_FDCWD, target_.c_str(), W_OK, AT_EACCESS) == 0 || errno != EACCES;
  }

  /// Only the superuser can give a file away, but others may still be able to keep its group.
  void copy_owner() const {
    struct stat old{};
    if (::stat(target_.c_str(), &old) != 0) return;
    for (const uid_t owner : {old.st_uid, uid_t(-1)}) {
      if (::fchown(::fileno(file_), owner, old.st_gid) == 0) return;
    }
  }

  static bool flush_to_disk(std::FILE* file) { return ::fsync(::fileno(file)) == 0; }

  /// Makes the rename survive a power cut. It has happened by now, so a failure is not reported.
  static void flush_folder(const std::filesystem::path& folder) {
    const int descriptor = ::open(folder.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return;
    ::fsync(descriptor);
    ::close(descriptor);
  }
#endif

  void check(const std::error_code& error) const {
    if (error) reject(error.message());
  }

  void check_errno(bool succeeded) const {
    if (!succeeded) check({errno != 0 ? errno : EIO, std::generic_category()});
  }

  std::filesystem::path path_;  // as the caller spelt it
  std::filesystem::path target_;
  TemporaryFile temporary_;
  std::FILE* file_ = nullptr;
};

}  // namespace TENON_NAMESPACE::detail
