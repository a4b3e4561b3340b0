#pragma once

#include <tenon/files/busy_files.hpp>
#include <tenon/files/failed_download.hpp>
#include <tenon/files/file_error.hpp>

#ifdef TENON_WITH_ZLIB
#include <zlib.h>
#endif

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace TENON_NAMESPACE::detail {

inline void require_folder(const std::filesystem::path& path) {
  if (std::error_code error; !is_directory(path, error)) {
    fail_file(path, error ? "cannot open: " + error.message() : "not a folder");
  }
}

/// failed_download of a file, which is left at its start.
std::string failed_download_in(auto& file) {
  std::array<unsigned char, failed_download_bytes> start{};
  file.rewind();
  const std::size_t count = file.read(start);
  file.rewind();
  return failed_download({reinterpret_cast<const char*>(start.data()), count});
}

/// The bytes of a file as they lie on disk.
class RawFile {
 public:
  explicit RawFile(std::filesystem::path path) : path_(std::move(path)) {
    std::error_code error;
    const auto status = std::filesystem::status(path_, error);
    if (error) reject("cannot open: " + error.message());
    if (!std::filesystem::is_regular_file(status)) reject("cannot open: not a regular file");
    const bool is_open = retry_while_busy([this] {
      stream_.open(path_, std::ios::binary | std::ios::ate);
      return stream_.is_open();
    });
    if (!is_open) reject("cannot open for reading");
    // The size is the open file's, since a save may give the path to another file at any time.
    size_ = std::uint64_t(std::streamoff(stream_.tellg()));
    rewind();
  }

  const std::filesystem::path& path() const { return path_; }

  std::uint64_t size() const { return size_; }

  /// Returns the number of bytes read, which is short only at the end of the file.
  std::size_t read(std::span<unsigned char> into) {
    stream_.read(reinterpret_cast<char*>(into.data()), static_cast<std::streamsize>(into.size()));
    if (stream_.bad()) reject("reading failed");
    return static_cast<std::size_t>(stream_.gcount());
  }

  void read_exactly(std::span<unsigned char> into) {
    if (read(into) < into.size()) reject("truncated while it was being read");
  }

  void seek(std::uint64_t offset) {
    stream_.clear();
    stream_.seekg(static_cast<std::streamoff>(offset));
  }

  void rewind() { seek(0); }

  [[noreturn]] void reject(const std::string& cause) const { fail_file(path_, cause); }

 private:
  std::filesystem::path path_;
  std::ifstream stream_;
  std::uint64_t size_ = 0;
};

inline constexpr std::array<unsigned char, 2> gzip_magic{0x1f, 0x8b};
inline constexpr std::size_t file_chunk_bytes = std::size_t{1} << 16;

#ifdef TENON_WITH_ZLIB

/// Decompresses gzip members laid end to end. zlib's own gzread would ignore trailing garbage.
class Inflater {
 public:
  Inflater() {
    constexpr int gzip_wrapper = 16;
    if (inflateInit2(&stream_, MAX_WBITS + gzip_wrapper) != Z_OK) {
      fail<Error>("zlib failed to start");
    }
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  std::size_t read(RawFile& file, std::span<unsigned char> into) {
    stream_.next_out = into.data();
    stream_.avail_out = static_cast<uInt>(into.size());
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0 && !refill(file)) {
        if (inside_member_) file.reject("truncated: the gzip stream ends early");
        break;
      }
      if (!inside_member_) begin_member(file);
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status != Z_OK && status != Z_STREAM_END) {
        file.reject(std::string("corrupt gzip data: ") +
                    (stream_.msg != nullptr ? stream_.msg : zError(status)));
      }
      inside_member_ = status != Z_STREAM_END;
    }
    return into.size() - stream_.avail_out;
  }

  void reset() {
    stream_.avail_in = 0;
    inside_member_ = false;
  }

 private:
  bool refill(RawFile& file) {
    stream_.next_in = compressed_.data();
    stream_.avail_in = static_cast<uInt>(file.read(compressed_));
    return stream_.avail_in > 0;
  }

  void begin_member(const RawFile& file) {
    if (*stream_.next_in != gzip_magic[0]) file.reject("trailing bytes after the gzip stream");
    inflateReset(&stream_);
  }

  std::vector<unsigned char> compressed_ = std::vector<unsigned char>(file_chunk_bytes);
  z_stream stream_{};
  bool inside_member_ = false;
};

#else

class Inflater {
 public:
  [[noreturn]] static std::size_t read(RawFile& file, std::span<unsigned char> /*into*/) {
    file.reject(
        "gzip files need zlib: unpack this one, or define TENON_WITH_ZLIB and link with zlib");
  }
  static void reset() {}
};

#endif

/// The content of a file, decompressed if it begins as gzip does, whatever its name.
class ByteReader {
 public:
  explicit ByteReader(const std::filesystem::path& path) : file_(path) {
    std::array<unsigned char, 2> magic{};
    file_.read(magic);
    file_.rewind();
    compressed_ = magic == gzip_magic;
  }

  /// Whether the content could be this long, judging by the size of the file alone.
  bool could_hold(std::uint64_t bytes) const {
    constexpr std::uint64_t best_deflate_ratio = 1032;
    return (compressed_ ? bytes / best_deflate_ratio : bytes) <= file_.size();
  }

  /// Reads at most file_chunk_bytes. The count returned is short only at the end of the content.
  std::size_t read(std::span<unsigned char> into) {
    return compressed_ ? inflater_.read(file_, into) : file_.read(into);
  }

  void rewind() {
    file_.rewind();
    inflater_.reset();
  }

  [[noreturn]] void reject(const std::string& cause) const { file_.reject(cause); }

 private:
  RawFile file_;
  Inflater inflater_;
  bool compressed_ = false;
};

}  // namespace TENON_NAMESPACE::detail
