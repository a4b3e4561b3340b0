#pragma once

#ifdef _WIN32
#include <io.h>
#else
#include <fcntl.h>
#include <unistd.h>
#endif

#include <bit>
#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <random>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <tenon/core/file_error.hpp>

namespace tenon::detail {

static_assert(std::endian::native == std::endian::little,
              "tenon: files are written straight from memory, which must be little-endian");

/// New content for a path. The path keeps its old content until commit(), which replaces it whole.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
    std::error_code error;
    target_ = weakly_canonical(path_, error);  // so that a link stays, and its target is replaced
    check(error);
    const auto old = status(target_, error);
    if (!target_.has_filename() || (exists(old) && !is_regular_file(old))) {
      fail_file(path_, "cannot write: not a regular file");
    }
    // In the same folder, because only a rename within one file system is atomic.
    temporary_ =
        target_.parent_path() / ("tenon-" + std::to_string(std::random_device{}()) + ".tmp");
    file_ = create(temporary_);
    check_errno(file_ != nullptr);
    // Some file systems have no permissions, so a failure here is no reason to lose the content.
    if (exists(old)) permissions(temporary_, old.permissions(), error);
  }

  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  ~AtomicFile() {
    if (file_ != nullptr) std::fclose(file_);
    std::error_code ignored;
    if (!is_committed_) std::filesystem::remove(temporary_, ignored);
  }

  void write(const void* data, std::size_t bytes) {
    check_errno(bytes == 0 || std::fwrite(data, 1, bytes, file_) == bytes);
  }

  void write(std::string_view text) { write(text.data(), text.size()); }

  void commit() {
    check_errno(std::fflush(file_) == 0 && flush_to_disk(file_));
    check_errno(std::fclose(std::exchange(file_, nullptr)) == 0);
    std::error_code error;
    std::filesystem::rename(temporary_, target_, error);
    check(error);
    is_committed_ = true;
    flush_folder(target_.parent_path() / ".");
  }

 private:
#ifdef _WIN32
  static std::FILE* create(const std::filesystem::path& path) {
    return ::_wfopen(path.c_str(), L"wbx");
  }
  static bool flush_to_disk(std::FILE* file) { return ::_commit(::_fileno(file)) == 0; }
  static void flush_folder(const std::filesystem::path& /*folder*/) {}
#else
  static std::FILE* create(const std::filesystem::path& path) {
    return std::fopen(path.c_str(), "wbx");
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
    if (error) fail_file(path_, "cannot write: " + error.message());
  }

  void check_errno(bool succeeded) const {
    if (!succeeded) check({errno != 0 ? errno : EIO, std::generic_category()});
  }

  std::filesystem::path path_;  // as the caller spelt it
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  std::FILE* file_ = nullptr;
  bool is_committed_ = false;
};

}  // namespace tenon::detail
