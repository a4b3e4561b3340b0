#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include <tenon/core/hash.hpp>
#include <tenon/files/xxh64.hpp>
#include <tenon/io/contents.hpp>

// The checksums in the metadata of a safetensors file, as docs/formats.md defines them. The header
// has one and each tensor has its own, so a load need not read the tensors that it skips. None
// depends on where a tensor lies, so another writer may lay the file out anew.
namespace TENON_NAMESPACE::detail {

inline constexpr std::string_view checksums_key = "tenon.checksums";
inline constexpr std::string_view checksums_tag = "xxh64";
inline constexpr std::string_view package_graph_key = "tenon.graph";
inline constexpr std::string_view package_checksum_key = "tenon.checksum";

[[noreturn]] inline void reject_damaged(const ByteSource& source, const std::string& part) {
  source.reject("damaged: " + part +
                " does not match its checksum. If the file was edited on purpose, load it with "
                "{.ignore_checksum = true}");
}

inline constexpr std::size_t checksum_text_bytes = 17;

/// A space and 16 hexadecimal digits.
inline std::string checksum_text(std::uint64_t checksum) {
  std::string text(checksum_text_bytes, ' ');
  for (std::size_t at = text.size() - 1; at > 0; --at, checksum >>= 4) {
    text[at] = "0123456789abcdef"[checksum & 15];
  }
  return text;
}

/// How the value of checksums_key begins: the tag, and the checksum of the header.
inline std::string header_checksum(const Metadata& metadata, const StoredTensors& tensors) {
  std::string fields;
  const auto add = [&fields](std::string_view field) {
    fields.append(std::to_string(field.size())).append(":").append(field);
  };
  for (const auto& [key, value] : metadata) {
    if (!key.starts_with("tenon.") || key == checksums_key) continue;
    add(key);
    add(value);
  }
  for (const auto& [name, tensor] : tensors) {
    add(name);
    add(tensor.dtype + text_of_shape(tensor.shape));
  }
  return std::string(checksums_tag) + checksum_text(Xxh64::of(fields.data(), fields.size()));
}

/// Every tensor must have its checksum.
inline void add_checksums(Metadata& metadata, const StoredTensors& tensors) {
  std::string text = header_checksum(metadata, tensors);
  for (const auto& entry : tensors) text += checksum_text(*entry.second.checksum);
  metadata.emplace(checksums_key, text);
}

/// The checksum that every model package has, of its graph and its tensors (docs/formats.md).
class PackageChecksum {
 public:
  explicit PackageChecksum(std::string_view graph) : sum_(hash_of(graph)) {}

  /// Tensors are added in the order of their names.
  void add(std::string_view name, std::string_view bytes) {
    sum_ = mix(sum_, hash_of(name), hash_of(bytes));
  }

  std::string text() const { return std::to_string(sum_); }

 private:
  Hash sum_;
};

/// For a file without checksums_key: that key may itself be damaged, or the file may be a package.
inline void check_without_checksums(const ByteSource& source, const Metadata& metadata,
                                    const StoredTensors& tensors) {
  if (!metadata.contains(version_key) && !metadata.contains(package_graph_key)) return;
  for (const auto& entry : metadata) {
    if (entry.second.starts_with(std::string(checksums_tag) + ' ')) {
      reject_damaged(source, "the header");
    }
  }
  const auto expected = metadata.find(package_checksum_key);
  if (expected == metadata.end()) return;
  const auto graph = metadata.find(package_graph_key);
  if (graph == metadata.end() || !metadata.contains(version_key)) {
    reject_damaged(source, "the header");
  }
  PackageChecksum found(graph->second);
  for (const auto& [name, tensor] : tensors) found.add(name, tensor.bytes());
  if (found.text() != expected->second) reject_damaged(source, "the model package");
}

/// Checks the header, and gives each tensor the checksum to check when its bytes are read.
inline void read_checksums(const ByteSource& source, const Metadata& metadata,
                           StoredTensors& tensors) {
  const auto found = metadata.find(checksums_key);
  if (found == metadata.end()) {
    check_without_checksums(source, metadata, tensors);
    return;
  }
  const std::string& text = found->second;
  const std::string start = header_checksum(metadata, tensors);
  if (!text.starts_with(start) ||
      text.size() != start.size() + tensors.size() * checksum_text_bytes) {
    reject_damaged(source, "the header");
  }
  const char* at = text.data() + start.size();
  for (auto& entry : tensors) {
    std::uint64_t& checksum = entry.second.checksum.emplace();
    std::from_chars(at + 1, at + checksum_text_bytes, checksum, 16);
    if (checksum_text(checksum) != std::string_view(at, checksum_text_bytes)) {
      reject_damaged(source, "the header");
    }
    at += checksum_text_bytes;
  }
}

}  // namespace TENON_NAMESPACE::detail
