#pragma once

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include <tenon/core/config.hpp>
#include <tenon/files/byte_source.hpp>

// A .npy file begins with a signature, a version in two bytes, a length, and a Python dict of that
// length: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
namespace TENON_NAMESPACE::detail {

inline constexpr std::string_view npy_signature = "\x93NUMPY";
inline constexpr std::size_t max_npy_header_bytes = std::size_t{1} << 20;

struct NpyHeader {
  const Dtype* dtype = nullptr;
  std::endian order = std::endian::native;
  bool is_column_major = false;
  std::vector<std::size_t> shape;
  std::uint64_t data_offset = 0;

  std::vector<std::size_t> strides() const {
    std::vector<std::size_t> all(shape.size());
    for (std::size_t i = 0, stride = 1; i < all.size(); ++i) {
      const std::size_t axis = is_column_major ? i : all.size() - 1 - i;
      all[axis] = stride;
      stride *= shape[axis];
    }
    return all;
  }
};

class NpyParser {
 public:
  NpyParser(std::string_view dict, const ByteSource& source) : rest_(dict), source_(&source) {}

  NpyHeader parse() {
    std::set<std::string_view> keys;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = string();
      if (!keys.insert(key).second) source_->reject("the header has " + in_quotes(key) + " twice");
      expect(":");
      value(key);
      if (!at("}")) expect(",");
    }
    skip_space();
    if (!rest_.empty()) expected("its end");
    if (keys.size() != 3) source_->reject("the header needs descr, fortran_order and shape");
    return header_;
  }

 private:
  void value(std::string_view key) {
    if (key == "descr") {
      descriptor();
    } else if (key == "shape") {
      shape();
    } else if (key == "fortran_order") {
      header_.is_column_major = accept("True");
      if (!header_.is_column_major && !accept("False")) expected("True or False");
    } else {
      source_->reject("the header has the unknown key " + in_quotes(key));
    }
  }

  void descriptor() {
    if (at("[")) source_->reject("structured arrays are not supported");
    const std::string_view text = string();
    if (text.starts_with('<')) header_.order = std::endian::little;
    if (text.starts_with('>')) header_.order = std::endian::big;
    header_.dtype = find_dtype(&Dtype::numpy, text.substr(text.find_first_of("<>|=") == 0 ? 1 : 0));
    if (header_.dtype == nullptr) {
      source_->reject("the element type " + in_quotes(text) + " is not supported");
    }
  }

  void shape() {
    expect("(");
    while (!accept(")")) {
      if (header_.shape.size() == max_stored_rank) {
        source_->reject("the header's shape has more than " + std::to_string(max_stored_rank) +
                        " axes");
      }
      std::size_t& extent = header_.shape.emplace_back();
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc{}) expected("an extent");
      rest_.remove_prefix(std::size_t(end - rest_.data()));
      accept("L");  // Python 2's long integers
      if (!at(")")) expect(",");
    }
  }

  std::string_view string() {
    const std::size_t end = at("'") || at("\"") ? rest_.find(rest_[0], 1) : std::string_view::npos;
    if (end == std::string_view::npos) expected("a string");
    const std::string_view text = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return text;
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool at(std::string_view token) {
    skip_space();
    return rest_.starts_with(token);
  }

  bool accept(std::string_view token) {
    if (!at(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) expected(in_quotes(token));
  }

  [[noreturn]] void expected(const std::string& what) const {
    source_->reject("malformed header: expected " + what + " at " + in_quotes(rest_.substr(0, 24)));
  }

  std::string_view rest_;
  const ByteSource* source_;
  NpyHeader header_;
};

/// A header that describes exactly the bytes that follow it.
inline NpyHeader read_npy_header(ByteSource& source) {
  if (source.is_zip())
    source.reject("not a .npy file but a zip: give a .npz to load, or unpack it");
  if (source.text(0, npy_signature.size(), "the signature") != npy_signature) {
    source.reject("not a .npy file: it lacks NumPy's signature");
  }
  const int first = source.number<std::uint8_t>(6, "the version");
  const int second = source.number<std::uint8_t>(7, "the version");
  if (first < 1 || first > 3 || second != 0) {
    source.reject("unknown .npy version " + std::to_string(first) + "." + std::to_string(second));
  }
  const std::size_t start = first == 1 ? 10 : 12;
  const std::size_t length = first == 1 ? source.number<std::uint16_t>(8, "the header's length")
                                        : source.number<std::uint32_t>(8, "the header's length");
  if (length > max_npy_header_bytes) {
    source.reject("it claims a header of " + std::to_string(length) + " bytes, and the limit is " +
                  std::to_string(max_npy_header_bytes));
  }
  NpyHeader header = NpyParser{source.text(start, length, "the header"), source}.parse();
  header.data_offset = start + length;

  const std::string shape = text_of_shape(header.shape);
  const auto volume = addressable_volume(header.shape);
  if (!volume) source.reject("the header's shape " + shape + " is too large to address");
  const std::uint64_t end = header.data_offset + *volume * header.dtype->bytes;
  if (end > source.size()) {
    source.reject("truncated: too few bytes for the header's shape " + shape);
  }
  if (end < source.size()) source.reject("trailing bytes after the elements of shape " + shape);
  return header;
}

/// All that comes before row-major, little-endian elements, in version 1. `kind` is NumPy's letter.
inline std::string npy_preamble(char kind, std::size_t bytes, std::span<const std::size_t> shape) {
  const std::string list = text_of_shape(shape);
  std::string dict = std::string("{'descr': '") + (bytes == 1 ? '|' : '<') + kind +
                     std::to_string(bytes) + "', 'fortran_order': False, 'shape': (" +
                     list.substr(1, list.size() - 2) + (shape.size() == 1 ? ",), }" : "), }");
  constexpr Index start = 10;
  constexpr Index alignment = 64;
  dict.resize(std::size_t(round_up(start + Index(dict.size()) + 1, alignment) - start), ' ');
  dict.back() = '\n';
  return std::string(npy_signature) + '\1' + '\0' + char(dict.size()) + char(dict.size() >> 8) +
         dict;
}

}  // namespace TENON_NAMESPACE::detail
