#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <tenon/core/quoting.hpp>
#include <tenon/files/byte_reader.hpp>
#include <tenon/files/dtype.hpp>
#include <tenon/files/failed_download.hpp>
#include <tenon/files/paths.hpp>
#include <tenon/files/stored.hpp>
#include <tenon/files/xxh64.hpp>

namespace TENON_NAMESPACE::detail {

/// NumPy's own limit.
inline constexpr std::size_t max_stored_rank = 64;

/// A file, or its content in the caller's memory, to be read at any offset.
class ByteSource {
 public:
  explicit ByteSource(const std::filesystem::path& path) : file_(std::make_unique<RawFile>(path)) {
    if (const std::string fault = failed_download_in(*file_); !fault.empty()) reject(fault);
  }

  explicit ByteSource(std::span<const unsigned char> memory) : memory_(memory) {
    const std::string fault =
        failed_download({reinterpret_cast<const char*>(memory.data()), memory.size()});
    if (!fault.empty()) reject(fault);
  }

  /// Content that has been unpacked or worked out, with a name for errors.
  ByteSource(std::vector<unsigned char> content, std::string name)
      : buffer_(std::move(content)), memory_(buffer_), name_(std::move(name)) {}

  /// One of these two is empty.
  std::filesystem::path path() const { return file_ ? file_->path() : std::filesystem::path(); }
  std::span<const unsigned char> memory() const { return memory_; }

  std::string name() const { return file_ ? utf8_of(file_->path()) : name_; }

  std::uint64_t size() const { return file_ ? file_->size() : memory_.size(); }

  /// Rejects the file, before allocating, if it ends within these bytes. `what` names them.
  std::string text(std::uint64_t offset, std::size_t bytes, std::string_view what) {
    require(offset, bytes, what);
    std::string result(bytes, '\0');
    read(offset, {reinterpret_cast<unsigned char*>(result.data()), bytes});
    return result;
  }

  /// A little-endian number.
  template <class T>
  T number(std::uint64_t offset, std::string_view what) {
    const std::string bytes = text(offset, sizeof(T), what);
    return load_stored<T>(reinterpret_cast<const unsigned char*>(bytes.data()),
                          std::endian::little);
  }

  bool is_zip() { return size() >= 4 && text(0, 4, "the signature") == "PK\3\4"; }

  /// Fills `into` with converted elements. Returns why one does not fit `type`, or an empty string.
  /// Any `hash` is given all the stored bytes, a chunk at a time while that is in the cache.
  template <class T>
  std::string elements(std::uint64_t offset, const Dtype& dtype, std::endian order,
                       std::span<T> into, std::string_view type, Xxh64* hash = nullptr) {
    require(offset, into.size() * dtype.bytes, "the data");
    std::string misfit;
    for (std::size_t done = 0; done < into.size() && (misfit.empty() || hash != nullptr);) {
      const std::size_t count = std::min(into.size() - done, file_chunk_bytes / dtype.bytes);
      const auto chunk = view(offset + done * dtype.bytes, count * dtype.bytes);
      visit_dtype(dtype, [&]<class Stored>(Stored /*zero*/) {
        if (hash != nullptr && std::is_same_v<Stored, T> && order == std::endian::native) {
          hash->update_and_copy(chunk, &into[done]);
          return;
        }
        if (hash != nullptr) hash->update(chunk);
        if (std::is_same_v<Stored, T> && order == std::endian::native) {
          std::memcpy(static_cast<void*>(&into[done]), chunk.data(), chunk.size());
          return;
        }
        if (!misfit.empty()) return;
        for (std::size_t i = 0; i < count; ++i) {
          const auto value = +load_stored<Stored>(&chunk[i * sizeof(Stored)], order);
          if (!fits_in<T>(value)) {
            misfit = misfit_text(done + i, value, type);
            return;
          }
          into[done + i] = static_cast<T>(+value);
        }
      });
      done += count;
    }
    return misfit;
  }

  [[noreturn]] void reject(const std::string& cause) const { fail_file(name(), cause); }

 private:
  void require(std::uint64_t offset, std::uint64_t bytes, std::string_view what) const {
    if (offset > size() || bytes > size() - offset) {
      reject("truncated: the file ends within " + std::string(what));
    }
  }

  void read(std::uint64_t offset, std::span<unsigned char> into) {
    if (file_) {
      file_->seek(offset);
      file_->read_exactly(into);
    } else {
      std::ranges::copy(memory_.subspan(std::size_t(offset), into.size()), into.begin());
    }
  }

  /// Good until the next call.
  std::span<const unsigned char> view(std::uint64_t offset, std::size_t bytes) {
    if (!file_) return memory_.subspan(std::size_t(offset), bytes);
    if (buffer_.size() < bytes) buffer_.resize(bytes);
    read(offset, {buffer_.data(), bytes});
    return {buffer_.data(), bytes};
  }

  std::unique_ptr<RawFile> file_;
  std::vector<unsigned char> buffer_;
  std::span<const unsigned char> memory_;
  std::string name_ = "<memory>";
};

}  // namespace TENON_NAMESPACE::detail
