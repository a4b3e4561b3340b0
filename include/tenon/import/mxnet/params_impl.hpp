#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/import/mxnet/import.hpp>
#include <tenon/io/loader.hpp>

namespace TENON_NAMESPACE {
namespace detail::importing::mx {

/// Walks a .params file: a signature, a list of arrays, and a list of their names. It steps over
/// the elements, so a size that the file merely claims allocates nothing.
class ParamsReader {
 public:
  static Contents read(ByteSource source) { return ParamsReader{std::move(source)}.contents(); }

 private:
  static constexpr std::uint64_t signature = 0x112;
  static constexpr std::uint64_t most_arrays = std::uint64_t{1} << 20;
  static constexpr std::uint64_t longest_name = 4096;

  /// An array starts with one of these or, in the oldest form, with its rank.
  enum Form : std::uint32_t { wide_extents = 0xF993FAC8, with_storage, numpy_shapes };

  /// By MXNet's number for each.
  static constexpr std::array<std::string_view, 13> dtype_names{
      "F32", "F64", "F16", "U8", "I32", "I8", "I64", "BOOL", "I16", "U16", "U32", "U64", "BF16"};

  explicit ParamsReader(ByteSource source)
      : source_(std::make_shared<ByteSource>(std::move(source))) {}

  Contents contents() {
    if (source_->is_zip()) source_->reject("not a .params file but a zip, as MXNet 2 writes");
    if (next<std::uint64_t>() != signature) source_->reject("not a .params file: wrong signature");
    next<std::uint64_t>();  // reserved
    const auto count = next<std::uint64_t>();
    if (count > most_arrays) {
      reject("claims ", count, " arrays, and the limit is ", most_arrays);
    }
    std::vector<std::optional<StoredTensor>> arrays;
    while (arrays.size() < count) {
      place_ = "array " + std::to_string(arrays.size());
      arrays.push_back(array());
    }

    place_ = "the list of names";
    if (const auto names = next<std::uint64_t>(); names != count) {
      reject("has ", names, " names for ", count, " arrays");
    }
    Contents contents{source_->name(), {}, {}};
    for (std::optional<StoredTensor>& stored : arrays) {
      std::string name = next_name();
      const bool is_aux = name.starts_with("aux:");
      if (is_aux || name.starts_with("arg:")) name.erase(0, 4);
      if (name.empty()) reject("has an empty name");
      if (!stored) continue;
      if (is_aux) contents.stamp.roles[name] = Role::buffer;
      if (!contents.tensors.emplace(name, std::move(*stored)).second) {
        reject("has ", in_quotes(name), " twice");
      }
    }
    if (offset_ < source_->size()) source_->reject("trailing bytes after the last name");
    return contents;
  }

  /// Nothing, for an array that had no memory when it was saved.
  std::optional<StoredTensor> array() {
    const auto form = next<std::uint32_t>();
    const bool is_oldest = form < wide_extents || form > numpy_shapes;
    if (!is_oldest && form != wide_extents && next<std::int32_t>() != 0) {
      reject("is not dense, and Tenon reads no sparse arrays");
    }
    const std::uint32_t rank = is_oldest ? form : next<std::uint32_t>();
    if (rank == (form == numpy_shapes ? UINT32_MAX : 0)) return std::nullopt;
    if (rank > max_stored_rank) {
      reject("claims ", rank, " axes, and the limit is ", max_stored_rank);
    }
    StoredTensor stored;
    stored.source = source_;
    while (stored.shape.size() < rank) {
      const std::int64_t extent = is_oldest ? next<std::uint32_t>() : next<std::int64_t>();
      if (!std::in_range<std::size_t>(extent)) reject("has the extent ", extent);
      stored.shape.push_back(std::size_t(extent));
    }
    next<std::uint64_t>();  // the device that it was saved from
    const auto dtype = next<std::uint32_t>();
    if (dtype >= dtype_names.size()) reject("has the unknown element type ", dtype);
    stored.dtype = dtype_names[dtype];

    const auto volume = addressable_volume(stored.shape);
    if (!volume) reject("is too large to address: ", stored.type_text());
    const std::uint64_t bytes = *volume * find_dtype(&Dtype::safetensors, stored.dtype)->bytes;
    if (bytes > source_->size() - offset_) {
      source_->reject("truncated: the file ends within " + place_ + ", " + stored.type_text());
    }
    stored.offsets = {offset_, offset_ + bytes};
    offset_ += bytes;
    return stored;
  }

  std::string next_name() {
    const auto length = next<std::uint64_t>();
    if (length > longest_name) {
      reject("claims a name of ", length, " bytes, and the limit is ", longest_name);
    }
    return source_->text(std::exchange(offset_, offset_ + length), std::size_t(length), place_);
  }

  template <class T>
  T next() {
    return source_->number<T>(std::exchange(offset_, offset_ + sizeof(T)), place_);
  }

  [[noreturn]] void reject(const auto&... fault) const {
    source_->reject(spell(place_, " ", fault...));
  }

  std::shared_ptr<ByteSource> source_;
  std::uint64_t offset_ = 0;
  std::string place_ = "the header";  // for messages
};

}  // namespace detail::importing::mx

namespace mxnet {

TENON_IMPL void load_params(Workspace& ws, const std::filesystem::path& path,
                            const LoadOptions& options) {
  using namespace detail;
  Loader{ws, importing::mx::ParamsReader::read(ByteSource{path}), options}.run();
}

TENON_IMPL void load_params(Workspace& ws, std::span<const unsigned char> content,
                            const LoadOptions& options) {
  using namespace detail;
  Loader{ws, importing::mx::ParamsReader::read(ByteSource{content}), options}.run();
}

}  // namespace mxnet
}  // namespace TENON_NAMESPACE
