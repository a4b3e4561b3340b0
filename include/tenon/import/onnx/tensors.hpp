#pragma once

#include <tenon/files/byte_source.hpp>
#include <tenon/files/dtype.hpp>
#include <tenon/files/paths.hpp>
#include <tenon/import/common/symbols.hpp>
#include <tenon/import/onnx/model.hpp>
#include <tenon/import/onnx/outline.hpp>
#include <tenon/import/onnx/reader.hpp>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace TENON_NAMESPACE::detail::importing::onnx {

/// The elements of an int4 or uint4 tensor, two to a byte with the first in its low half.
struct Nibbles {
  std::vector<std::uint8_t> bytes;
  int bias;  // which makes the lowest value 0

  int code(Index i) const { return (bytes[std::size_t(i / 2)] >> i % 2 * 4 & 15) ^ bias; }
  int value(Index i) const { return code(i) - bias; }
};

/// Reads the elements of a model's tensors, from its own bytes or from the files beside it.
class TensorData {
 public:
  /// External data is looked for in the first of `folders`, and must really lie within one of them.
  TensorData(Outline& model, std::vector<std::filesystem::path> folders)
      : model_(&model), folders_(std::move(folders)) {}

  /// Throws FileError unless the files hold that many elements, so that it is safe to allocate.
  TensorInfo checked_type(const TensorProto& tensor) {
    const ElementType element = holder_of(tensor.type);
    require(tensor.dims.size() <= max_rank, "a tensor has at most 6 axes");
    const Extents lengths = extents_of(tensor.dims);
    if (!shape_fault(lengths).empty()) reject(tensor, shape_fault(lengths));
    const TensorInfo type{element, Shape::of(lengths)};
    const TensorInfo stored = stored_type(tensor, type);
    const auto bytes = std::uint64_t(stored.largest_bytes());
    if (tensor.is_external) {
      check_external(tensor, bytes);
    } else if (tensor.raw ? model_->place_of(*tensor.raw).size != bytes
                          : std::cmp_not_equal(tensor.typed_count, stored.shape.largest_volume())) {
      reject(tensor, "its data is not that of ", type,
             has_four_bits(tensor.type) ? " in 4 bits" : "");
    }
    return type;
  }

  /// Of a tensor that has been checked.
  void read(const TensorProto& tensor, const TensorInfo& type, void* into) {
    if (!has_four_bits(tensor.type)) {
      read_stored(tensor, type, into);
      return;
    }
    const Nibbles all = nibbles(tensor, type);
    for (Index i = 0, volume = type.shape.largest_volume(); i < volume; ++i)
      static_cast<std::uint8_t*>(into)[i] = std::uint8_t(all.value(i));
  }

  Nibbles nibbles(const TensorProto& tensor, const TensorInfo& type) {
    const TensorInfo stored = stored_type(tensor, type);
    Nibbles all{std::vector<std::uint8_t>(std::size_t(stored.largest_bytes())),
                tensor.type == int4_type ? 8 : 0};
    read_stored(tensor, stored, all.bytes.data());
    return all;
  }

  /// The elements of a small one, as literals hold their elements.
  std::vector<ElementBits> bits(const TensorProto& tensor, const TensorInfo& type) {
    std::vector<ElementBits> all(std::size_t(type.shape.largest_volume()));
    visit_element(type.element, [&]<class T>(T /*zero*/) {
      const auto elements = std::make_unique<T[]>(all.size());
      read(tensor, type, elements.get());
      for (std::size_t i = 0; i < all.size(); ++i) all[i] = to_bits(elements[i], type.element);
    });
    return all;
  }

 private:
  [[noreturn]] static void reject(const TensorProto& tensor, const auto&... cause) {
    malformed("tensor ", in_quotes(tensor.name), ": ", cause...);
  }

  static TensorInfo stored_type(const TensorProto& tensor, const TensorInfo& type) {
    if (!has_four_bits(tensor.type)) return type;
    return {ElementType::uint8, Shape::of({(type.shape.largest_volume() + 1) / 2})};
  }

  void read_stored(const TensorProto& tensor, const TensorInfo& type, void* into) {
    visit_element(type.element, [&]<class T>(T /*zero*/) {
      const std::span elements(static_cast<T*>(into), std::size_t(type.shape.largest_volume()));
      if (!tensor.is_external && !tensor.raw) return read_typed(tensor, elements);
      const Outline::Place place =
          tensor.is_external ? Outline::Place{&opened(tensor), number(tensor, tensor.offset)}
                             : model_->place_of(*tensor.raw);
      const std::string misfit =
          place.source->elements(place.offset, dtype_of(type.element), std::endian::little,
                                 elements, name_of(type.element));
      if (!misfit.empty()) reject(tensor, misfit);
    });
  }

  template <class T>
  static void read_typed(const TensorProto& tensor, std::span<T> into) {
    auto next = into.begin();
    const auto store = [&](auto value) {
      using Written = std::conditional_t<HalfFloat<T>, std::uint16_t, T>;  // a half is its bits
      if (!fits_in<Written>(value)) reject(tensor, "an element does not fit its type");
      *next++ = std::bit_cast<T>(static_cast<Written>(value));
    };
    for (Fields field(tensor.message); field.next();) {
      if (!read_typed_field(field, store)) field.skip();
    }
  }

  static std::uint64_t number(const TensorProto& tensor, std::string_view text) {
    Scanner in(text.empty() ? "0" : text);
    const auto value = in.whole(in.number<std::uint64_t>());
    if (!value) reject(tensor, in_quotes(text), " is no offset or length");
    return *value;
  }

  void check_external(const TensorProto& tensor, std::uint64_t bytes) {
    const std::uint64_t size = opened(tensor).size();
    const std::uint64_t offset = number(tensor, tensor.offset);
    if (!tensor.length.empty() && number(tensor, tensor.length) != bytes) {
      reject(tensor, "its external data must be of ", bytes, " bytes");
    }
    if (offset > size || bytes > size - offset) {
      reject(tensor, "its data runs past the end of ", in_quotes(tensor.location));
    }
    claimed_[open_path_] += bytes;
    if (claimed_[open_path_] > limits::external_reuse * size) {
      reject(tensor, "the tensors in ", in_quotes(tensor.location), " overlap too much");
    }
  }

  /// One file is open at a time, since a model may have one for each tensor.
  ByteSource& opened(const TensorProto& tensor) {
    if (!open_ || tensor.location != open_location_) {
      open_path_ = real_path(tensor);
      open_ = std::make_unique<ByteSource>(open_path_);
      open_location_ = tensor.location;
    }
    return *open_;
  }

  std::filesystem::path real_path(const TensorProto& tensor) const {
    namespace fs = std::filesystem;
    const std::string where = "its external data " + in_quotes(tensor.location);
    if (folders_.empty()) reject(tensor, where, " needs the option data_folder");
    const fs::path relative = path_from_utf8(tensor.location).value_or("");
    if (relative.has_root_path() || std::ranges::count(relative, fs::path("..")) > 0 ||
        tensor.location.find('\0') != std::string_view::npos) {
      reject(tensor, where, " lies outside the model's folder");
    }
    std::error_code error;
    fs::path path = canonical_path(folders_[0] / relative, error);
    if (error || !fs::is_regular_file(path, error))
      reject(tensor, where, " is not a file in ", utf8_of(folders_[0]));
    for (const fs::path& folder : folders_) {
      const fs::path root = canonical_path(folder, error);
      if (!error && std::ranges::mismatch(root, path).in1 == root.end()) return path;
    }
    reject(tensor, where, " is a link that leads outside the model's folder");
  }

  Outline* model_;
  std::vector<std::filesystem::path> folders_;
  std::unique_ptr<ByteSource> open_;
  std::string_view open_location_;
  std::filesystem::path open_path_;
  std::map<std::filesystem::path, std::uint64_t> claimed_;  // bytes, by file
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
