#pragma once

#include <tenon/files/byte_reader.hpp>
#include <tenon/files/stored.hpp>

#include <xtensor/containers/xarray.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace TENON_NAMESPACE::detail {

/// An IDX file whose header has been read and found plausible.
class IdxFile {
 public:
  explicit IdxFile(const std::filesystem::path& path) : bytes_(path) {
    const std::uint32_t magic = read_header_word();
    if (magic >> 16 != 0) {
      const std::string fault = failed_download_in(bytes_);
      reject("not an IDX file: " +
             (fault.empty() ? "it does not begin with two zero bytes" : fault));
    }
    type_code_ = magic >> 8;
    shape_.resize(magic & 0xff);
    for (std::size_t& extent : shape_) extent = read_header_word();
    with_stored_type([&]<class Stored>(Stored) { count_elements(sizeof(Stored)); });
  }

  const std::vector<std::size_t>& shape() const { return shape_; }

  std::string shape_text() const { return text_of_shape(shape_); }

  /// The elements, as a row-major Tensor of a shape with the file's volume. The file is read twice,
  /// so that nothing is allocated on the word of a header: first to check it, then to keep it.
  template <class Tensor>
  Tensor read(const typename Tensor::shape_type& shape) {
    static_assert(Tensor::static_layout == xt::layout_type::row_major);
    using T = typename Tensor::value_type;
    for_each_element<T>([](std::size_t, T) {});
    auto tensor = Tensor::from_shape(shape);
    for_each_element<T>([out = tensor.data()](std::size_t i, T value) { out[i] = value; });
    return tensor;
  }

  [[noreturn]] void reject(const std::string& cause) const { bytes_.reject(cause); }

 private:
  template <class Function>
  void with_stored_type(Function function) const {
    switch (type_code_) {
      case 0x08: return function(std::uint8_t{});
      case 0x09: return function(std::int8_t{});
      case 0x0b: return function(std::int16_t{});
      case 0x0c: return function(std::int32_t{});
      case 0x0d: return function(float{});
      case 0x0e: return function(double{});
      default: reject("not an IDX file: unknown element type " + std::to_string(type_code_));
    }
  }

  std::uint32_t read_header_word() {
    std::array<unsigned char, 4> word{};
    if (bytes_.read(word) < word.size()) reject("truncated: the IDX header is incomplete");
    return load_stored<std::uint32_t>(word.data(), std::endian::big);
  }

  std::size_t header_bytes() const { return 4 * (1 + shape_.size()); }

  void count_elements(std::size_t element_bytes) {
    const auto count = addressable_volume(shape_);
    if (!count) reject("the header's shape " + shape_text() + " is too large to address");
    count_ = *count;
    if (!bytes_.could_hold(header_bytes() + count_ * element_bytes)) reject_truncated();
  }

  template <class T, class Sink>
  void for_each_element(Sink sink) {
    std::vector<unsigned char> chunk(file_chunk_bytes);
    bytes_.rewind();
    bytes_.read({chunk.data(), header_bytes()});
    with_stored_type([&]<class Stored>(Stored) { decode<T, Stored>(chunk, sink); });
    if (bytes_.read({chunk.data(), 1}) > 0) {
      reject("trailing bytes after the elements of shape " + shape_text());
    }
  }

  template <class T, class Stored, class Sink>
  void decode(std::span<unsigned char> chunk, Sink sink) {
    for (std::size_t done = 0; done < count_;) {
      const std::size_t count = std::min(count_ - done, chunk.size() / sizeof(Stored));
      const auto bytes = chunk.first(count * sizeof(Stored));
      if (bytes_.read(bytes) < bytes.size()) reject_truncated();
      for (std::size_t i = 0; i < count; ++i) {
        const auto value = load_stored<Stored>(&bytes[i * sizeof(Stored)], std::endian::big);
        if (!fits_in<T>(value)) reject(misfit_text(done + i, value, "the requested type"));
        sink(done + i, static_cast<T>(value));
      }
      done += count;
    }
  }

  [[noreturn]] void reject_truncated() const {
    reject("truncated: too few bytes for the header's shape " + shape_text());
  }

  ByteReader bytes_;
  std::uint32_t type_code_ = 0;
  std::vector<std::size_t> shape_;
  std::size_t count_ = 1;
};

}  // namespace TENON_NAMESPACE::detail

namespace TENON_NAMESPACE::datasets {

/// Reads an IDX file of any element type, plain or gzip, converting its elements to T.
///
/// Throws FileError, before allocating the result, if the file is missing or malformed or holds a
/// value that does not fit: an integer T must hold it exactly, a floating T may round it.
template <class T>
  requires std::is_arithmetic_v<T>
xt::xarray<T> read_idx(const std::filesystem::path& path) {
  detail::IdxFile file{path};
  return file.read<xt::xarray<T, xt::layout_type::row_major>>(file.shape());
}

}  // namespace TENON_NAMESPACE::datasets
