#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <tenon/files/atomic_file.hpp>
#include <tenon/io/checksum.hpp>
#include <tenon/io/safetensors_parser.hpp>
#include <tenon/workspace/variable.hpp>

// The layout of a safetensors file: the header's length in 8 bytes, the header, and then the data,
// which the tensors cover with no gap and no overlap.
namespace TENON_NAMESPACE::detail {

inline constexpr std::uint64_t max_safetensors_header_bytes = std::uint64_t{16} << 20;

inline void check_stored_size(const ByteSource& source, const std::string& name,
                              const StoredTensor& tensor) {
  const auto reject = [&](const std::string& fault) {
    source.reject("tensor " + in_quotes(name) + ", " + tensor.type_text() + ", " + fault);
  };
  const auto volume = addressable_volume(tensor.shape);
  if (!volume) reject("is too large to address");
  if (tensor.offsets[1] < tensor.offsets[0]) reject("ends before it begins");
  const std::uint64_t given = tensor.offsets[1] - tensor.offsets[0];
  const Dtype* dtype = find_dtype(&Dtype::safetensors, tensor.dtype);
  if (dtype != nullptr && *volume * dtype->bytes != given) {
    reject("needs " + std::to_string(*volume * dtype->bytes) + " bytes, but its offsets span " +
           std::to_string(given));
  }
}

inline void check_layout(const ByteSource& source, const SafetensorsHeader& header) {
  std::vector<std::tuple<std::uint64_t, std::uint64_t, const std::string*>> spans;
  for (const auto& [name, tensor] : header.tensors) {
    check_stored_size(source, name, tensor);
    spans.emplace_back(tensor.offsets[0], tensor.offsets[1], &name);
  }
  std::ranges::sort(spans);
  const std::uint64_t data_bytes = source.size() - header.data_offset;
  std::uint64_t covered = 0;
  const std::string* previous = nullptr;
  for (const auto& [begin, end, name] : spans) {
    if (end > data_bytes) {
      source.reject("truncated: tensor " + in_quotes(*name) + " ends at byte " +
                    std::to_string(end) + " of data that has " + std::to_string(data_bytes));
    }
    if (begin < covered) {
      source.reject("tensors " + in_quotes(*previous) + " and " + in_quotes(*name) + " overlap");
    }
    if (begin > covered) source.reject("unused bytes before tensor " + in_quotes(*name));
    covered = end;
    previous = name;
  }
  if (covered < data_bytes) source.reject("trailing bytes after the last tensor");
}

/// A header whose tensors all lie within the file.
inline SafetensorsHeader read_safetensors_header(ByteSource& source) {
  const auto length = source.number<std::uint64_t>(0, "the header's length");
  if (length > max_safetensors_header_bytes) {
    source.reject("not a safetensors file, or a corrupt one: it claims a header of " +
                  std::to_string(length) + " bytes, and the limit is " +
                  std::to_string(max_safetensors_header_bytes));
  }
  SafetensorsHeader header = SafetensorsParser::parse(
      source.text(sizeof length, std::size_t(length), "the header"), source);
  header.data_offset = sizeof length + length;
  check_layout(source, header);
  return header;
}

inline Contents safetensors_contents(const std::shared_ptr<ByteSource>& source,
                                     SafetensorsHeader header, bool ignore_checksum) {
  for (auto& entry : header.tensors) {
    entry.second.source = source;
    for (std::uint64_t& offset : entry.second.offsets) offset += header.data_offset;
  }
  if (!ignore_checksum) read_checksums(*source, header.metadata, header.tensors);
  return {source->name(), std::move(header.tensors), Stamp::of(header.metadata, *source)};
}

inline Contents safetensors_contents(ByteSource file, bool ignore_checksum) {
  const auto source = std::make_shared<ByteSource>(std::move(file));
  return safetensors_contents(source, read_safetensors_header(*source), ignore_checksum);
}

/// What the header will say of a variable, but for its offsets.
inline StoredTensor stored_form(const Variable& variable) {
  StoredTensor stored;
  stored.dtype = dtype_of(variable.type.element).safetensors;
  for (const Extent& extent : variable.type.shape)
    stored.shape.push_back(std::size_t(extent.fixed));
  stored.checksum = Xxh64::of(variable.read(), std::size_t(variable.bytes));
  return stored;
}

/// Adds the checksums to `metadata`, writes the whole file and commits it.
inline void write_safetensors(AtomicFile& file, Metadata metadata,
                              std::vector<const Variable*> variables) {
  StoredTensors stored;
  for (const Variable* variable : variables) {
    if (variable->lacks_value())
      file.reject("the weight " + in_quotes(variable->name) + " was never loaded or set");
    stored.emplace(variable->name, stored_form(*variable));
  }
  add_checksums(metadata, stored);

  const auto quote = [&file](std::string_view text) {
    using Json = nlohmann::json;
    const Json value = text;
    std::string quoted = value.dump(-1, ' ', false, Json::error_handler_t::replace);
    if (quoted != value.dump(-1, ' ', false, Json::error_handler_t::ignore)) {
      file.reject("names must be UTF-8, and " + quoted + " is not");
    }
    return quoted;
  };
  // With the widest elements first, every tensor is aligned for readers that map the file.
  std::ranges::sort(variables, {}, [](const Variable* each) {
    return std::pair{-bytes_of(each->type.element), std::string_view{each->name}};
  });

  std::string header = '{' + quote(metadata_key) + ":{";
  for (const auto& [key, value] : metadata) {
    if (!header.ends_with('{')) header += ',';
    header += quote(key) + ':' + quote(value);
  }
  header += '}';
  Index offset = 0;
  for (const Variable* variable : variables) {
    if (variable->name == metadata_key) {
      file.reject("the format reserves the name " + in_quotes(metadata_key));
    }
    header += concatenate(",", quote(variable->name), R"(:{"dtype":")",
                          dtype_of(variable->type.element).safetensors, R"(","shape":)",
                          variable->type.shape, R"(,"data_offsets":[)", offset, ",",
                          offset + variable->bytes, "]}")
                  .view();
    offset += variable->bytes;
  }
  header += '}';
  header.resize(std::size_t(round_up(Index(header.size()), 8)), ' ');
  const std::uint64_t length = header.size();
  if (length > max_safetensors_header_bytes) file.reject("the header would be too long to load");

  file.write(&length, sizeof length);
  file.write(header);
  for (const Variable* variable : variables) {
    file.write(variable->read(), std::size_t(variable->bytes));
  }
  file.commit();
}

}  // namespace TENON_NAMESPACE::detail
