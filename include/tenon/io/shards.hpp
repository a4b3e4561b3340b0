#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <system_error>
#include <utility>

#include <tenon/io/formats.hpp>

// A sharded model is several files of weights, and an index that says which holds each tensor:
// {"weight_map": {"fc.weight": "model-00001-of-00002.safetensors", ...}}
namespace TENON_NAMESPACE::detail {

/// Follows the events of nlohmann's parser, and keeps only the weight_map.
class ShardIndexParser {
 public:
  /// From each tensor's name to that of its shard.
  static std::map<std::string, std::string> parse(ByteSource& source) {
    if (source.size() > most_bytes) source.reject("an index of shards is at most 64 MiB long");
    const std::string json = source.text(0, std::size_t(source.size()), "the index");
    // The JSON library would take a NUL for the end of the text.
    if (json.find('\0') != std::string::npos) {
      source.reject("the index is not valid JSON: it holds a zero byte, and must be text in UTF-8");
    }
    ShardIndexParser parser{source};
    nlohmann::json::sax_parse(json, &parser);
    if (parser.shards_.empty()) {
      source.reject("not an index of shards: it has no 'weight_map' that names a tensor");
    }
    return std::move(parser.shards_);
  }

  bool start_object(std::size_t /*size*/) {
    if (depth_ > 1) other_value();
    ++depth_;
    return true;
  }

  bool start_array(std::size_t size) { return other_value() && start_object(size); }

  bool end_object() {
    --depth_;
    return true;
  }

  bool end_array() { return end_object(); }

  bool key(const std::string& text) {
    key_ = text;
    if (depth_ > 1) return true;
    in_map_ = text == "weight_map";
    if (in_map_ && std::exchange(has_map_, true)) source_->reject("the index has two weight_maps");
    return true;
  }

  bool string(const std::string& text) {
    if (!in_map_ || depth_ != 2) return other_value();
    if (shards_.emplace(key_, text).second) return true;
    source_->reject("the index lists " + in_quotes(key_) + " twice");
  }

  bool null() const { return other_value(); }
  bool boolean(bool /*value*/) const { return other_value(); }
  bool number_integer(std::int64_t /*number*/) const { return other_value(); }
  bool number_unsigned(std::uint64_t /*number*/) const { return other_value(); }
  bool number_float(double /*number*/, const std::string& /*text*/) const { return other_value(); }
  bool binary(const nlohmann::json::binary_t& /*bytes*/) const { return other_value(); }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const std::exception& error) const {
    source_->reject("the index is not valid JSON: " + excerpt(error.what()));
  }

 private:
  static constexpr std::uint64_t most_bytes = std::uint64_t{64} << 20;

  explicit ShardIndexParser(const ByteSource& source) : source_(&source) {}

  /// Skips a value outside the weight_map, and refuses one within it.
  bool other_value() const {
    if (!in_map_) return true;
    source_->reject("the 'weight_map' must be an object of file names; see " + in_quotes(key_));
  }

  const ByteSource* source_;
  std::map<std::string, std::string> shards_;
  std::string key_;  // the latest
  std::size_t depth_ = 0;
  bool in_map_ = false;
  bool has_map_ = false;
};

/// Refuses a name that would lead out of `folder` on any platform. The shard itself may be a link,
/// as it is in Hugging Face's cache, but a name may not pass through a link to another folder.
inline std::filesystem::path shard_path(const ByteSource& index,
                                        const std::filesystem::path& folder,
                                        const std::string& name) {
  const auto reject = [&] {
    index.reject("the shard " + in_quotes(name) + " is not a file within the index's folder");
  };
  const auto is_barred = [](unsigned char c) { return c < ' ' || c == '\\' || c == ':'; };
  const auto given = path_from_utf8(name).value_or("");
  if (given.empty() || name.starts_with('/') || std::ranges::any_of(name, is_barred)) reject();
  std::filesystem::path path;
  for (const auto& part : given) {
    std::error_code ignored;
    if (part == ".." || (!path.empty() && is_link(folder / path, ignored))) reject();
    if (part != ".") path /= part;
  }
  return folder / path;
}

inline Contents sharded_contents(const std::filesystem::path& path, bool ignore_checksum) {
  ByteSource index{path};
  // By shard, the tensors that it must hold. Every name is checked before any shard is opened.
  std::map<std::string, std::set<std::string>> by_name;
  for (const auto& [tensor, shard] : ShardIndexParser::parse(index)) by_name[shard].insert(tensor);
  std::map<std::filesystem::path, std::set<std::string>> listed;
  for (auto& [shard, names] : by_name) {
    listed[shard_path(index, path.parent_path(), shard)].merge(names);
  }

  Contents all{index.name(), {}, {}};
  for (const auto& [shard_file, names] : listed) {
    Contents shard = file_contents(ByteSource{shard_file}, ignore_checksum);
    const std::string title = "the shard " + in_quotes(utf8_of(shard_file.filename()));
    for (const std::string& name : names) {
      if (shard.tensors.contains(name)) continue;
      index.reject(title + " lacks " + in_quotes(name) + ", which the index places there");
    }
    for (const auto& entry : shard.tensors) {
      if (names.contains(entry.first)) continue;
      index.reject(title + " holds " + in_quotes(entry.first) +
                   ", which the index does not place there");
    }
    if (!all.tensors.empty() && (shard.stamp.is_checkpoint != all.stamp.is_checkpoint ||
                                 shard.stamp.seed != all.stamp.seed)) {
      index.reject(title + " is not of the same checkpoint as those before it");
    }
    all.stamp.is_checkpoint = shard.stamp.is_checkpoint;
    all.stamp.seed = shard.stamp.seed;
    all.stamp.roles.merge(shard.stamp.roles);
    all.stamp.own_seeds.merge(shard.stamp.own_seeds);
    all.stamp.foldings.merge(shard.stamp.foldings);
    all.tensors.merge(shard.tensors);
  }
  return all;
}

/// The index, or the single file, that a model's folder holds under Hugging Face's names.
inline std::filesystem::path model_in_folder(const std::filesystem::path& folder) {
  const auto whole = folder / "model.safetensors";
  const auto index = folder / "model.safetensors.index.json";
  std::error_code ignored;
  const bool has_index = exists(symlink_status(index, ignored));
  if (has_index != exists(symlink_status(whole, ignored))) return has_index ? index : whole;
  fail_file(folder, has_index ? "the folder has both model.safetensors and "
                                "model.safetensors.index.json: give the path of the one to load"
                              : "the folder has neither model.safetensors nor "
                                "model.safetensors.index.json");
}

/// From a file of weights, an index of shards, or a folder with either.
inline Contents model_contents(std::filesystem::path path, bool ignore_checksum) {
  if (std::error_code ignored; is_directory(path, ignored)) path = model_in_folder(path);
  if (path.extension() == ".json") return sharded_contents(path, ignore_checksum);
  return file_contents(ByteSource{path}, ignore_checksum);
}

}  // namespace TENON_NAMESPACE::detail
