#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/files/zip_archive.hpp>
#include <tenon/io/contents.hpp>
#include <tenon/io/npy_header.hpp>
#include <tenon/io/state_dict.hpp>

// Weights in a zip file: a state dict of torch.save, or the arrays of NumPy's savez.
namespace TENON_NAMESPACE::detail {

class ArchiveReader {
 public:
  static Contents contents(const ByteSource& source, bool ignore_checksum) {
    ArchiveReader reader(source, ignore_checksum);
    const auto& members = reader.zip_.members();
    const auto pickle = std::ranges::find_if(members, [](const auto& member) {
      const std::size_t slash = member.first.find('/');
      return slash != std::string::npos && member.first.substr(slash) == "/data.pkl";
    });
    if (pickle != members.end()) {
      reader.read_state_dict(pickle->first.substr(0, pickle->first.find('/') + 1));
    } else {
      for (const auto& member : members) reader.read_array(member.first);
    }
    if (reader.contents_.tensors.empty()) source.reject("it holds no tensors");
    return std::move(reader.contents_);
  }

 private:
  ArchiveReader(const ByteSource& source, bool ignore_checksum)
      : source_(&source), zip_(source, ignore_checksum) {}

  /// Compression, views and a stride of 0 can all make much of little.
  void spend(std::uint64_t bytes) {
    if (bytes > budget_) source_->reject("unpacked, it passes 512 MiB and 64 times its own size");
    budget_ -= bytes;
  }

  const std::shared_ptr<ByteSource>& unpacked(const std::string& name) {
    std::shared_ptr<ByteSource>& member = unpacked_[name];
    if (!member) {
      spend(zip_.member(name).bytes);
      member =
          std::make_shared<ByteSource>(zip_.read(name), source_->name() + ": " + excerpt(name));
    }
    return member;
  }

  std::string_view text_of(const std::string& name) {
    const auto bytes = unpacked(name)->memory();
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  void read_state_dict(const std::string& folder) {
    const bool is_big_endian =
        zip_.members().contains(folder + "byteorder") && text_of(folder + "byteorder") == "big";
    for (auto& [name, tensor] :
         StateDictReader::read(text_of(folder + "data.pkl"), source_->name())) {
      tensor.member.insert(0, folder + "data/");
      add(name, tensor, 0, is_big_endian);
    }
  }

  void read_array(const std::string& member) {
    constexpr std::string_view suffix = ".npy";
    if (!member.ends_with(suffix)) {
      source_->reject("a zip file, but not of torch.save or numpy.savez: it holds " +
                      in_quotes(member));
    }
    const NpyHeader header = read_npy_header(*unpacked(member));
    add(member.substr(0, member.size() - suffix.size()),
        {member, header.dtype, 0, header.shape, header.strides()}, std::size_t(header.data_offset),
        header.order == std::endian::big);
  }

  /// Whether every element is among the first `length`. Requires that there is one.
  static bool fits(const StridedTensor& tensor, std::size_t length) {
    if (tensor.offset >= length) return false;
    std::size_t room = length - 1 - tensor.offset;
    for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
      const std::size_t steps = tensor.shape[axis] - 1;
      if (steps > 0 && tensor.strides[axis] > room / steps) return false;
      room -= steps * tensor.strides[axis];
    }
    return true;
  }

  static bool is_row_major(const StridedTensor& tensor) {
    for (std::size_t axis = tensor.shape.size(), stride = 1; axis-- > 0;) {
      if (tensor.shape[axis] > 1 && tensor.strides[axis] != stride) return false;
      stride *= tensor.shape[axis];
    }
    return true;
  }

  /// The member's elements start at byte `start`.
  void add(const std::string& name, const StridedTensor& tensor, std::size_t start, bool swaps) {
    const std::size_t width = tensor.dtype->bytes;
    std::shared_ptr<ByteSource> bytes = unpacked(tensor.member);
    const auto volume = addressable_volume(tensor.shape);
    if (!volume || (*volume > 0 && !fits(tensor, (bytes->memory().size() - start) / width))) {
      source_->reject("the tensor " + in_quotes(name) + " reaches beyond its storage");
    }
    spend(*volume * width);
    start = *volume == 0 ? 0 : start + tensor.offset * width;
    if (swaps || !is_row_major(tensor)) {
      std::vector<unsigned char> ordered(*volume * width);
      const unsigned char* const from = bytes->memory().data() + std::exchange(start, 0);
      unsigned char* to = ordered.data();
      for_each_offset(tensor.shape, tensor.strides, [&](std::size_t offset) {
        const unsigned char* const element = from + offset * width;
        to = swaps ? std::reverse_copy(element, element + width, to)
                   : std::copy_n(element, width, to);
      });
      bytes = std::make_shared<ByteSource>(std::move(ordered), bytes->name());
    }
    contents_.tensors[name] = {std::string(tensor.dtype->safetensors),
                               tensor.shape,
                               {start, start + *volume * width},
                               std::move(bytes),
                               {}};
  }

  const ByteSource* source_;
  ZipArchive zip_;
  std::uint64_t budget_ = (std::uint64_t{512} << 20) + 64 * source_->size();
  std::map<std::string, std::shared_ptr<ByteSource>> unpacked_;
  Contents contents_{source_->name(), {}, {}};
};

}  // namespace TENON_NAMESPACE::detail
