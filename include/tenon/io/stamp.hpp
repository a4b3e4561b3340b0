#pragma once

#include <charconv>
#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <tenon/core/initializer.hpp>
#include <tenon/files/byte_source.hpp>
#include <tenon/workspace/folded_weight.hpp>

// What Tenon records in the __metadata__ of a safetensors file. docs/formats.md defines the format,
// and files that are already written must stay readable.
namespace TENON_NAMESPACE::detail {

using Metadata = std::map<std::string, std::string, std::less<>>;

inline constexpr std::uint64_t format_version = 1;
inline constexpr std::string_view version_key = "tenon.version";

inline std::uint64_t metadata_number(const ByteSource& source, std::string_view key,
                                     std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) {
    source.reject("the metadata " + in_quotes(key) + " is " + in_quotes(text) + ", not a number");
  }
  return number;
}

inline void require_known_version(const ByteSource& source, std::string_view text) {
  const std::uint64_t version = metadata_number(source, version_key, text);
  if (version <= format_version) return;
  source.reject("written in Tenon's format version " + std::to_string(version) +
                ", and this release reads up to version " + std::to_string(format_version));
}

/// A file from elsewhere has the default Stamp: weights, with no roles.
struct Stamp {
  bool is_checkpoint = false;
  std::uint64_t seed = 0;
  std::map<std::string, Role> roles;
  std::map<std::string, std::uint64_t> own_seeds;  // of state that reset() draws from another seed
  std::map<std::string, Folding> foldings{};       // of the copies that follow other weights

  Role role_of(const std::string& name) const {
    const auto found = roles.find(name);
    return found == roles.end() ? Role::parameter : found->second;
  }

  std::uint64_t seed_of(const std::string& name) const {
    const auto found = own_seeds.find(name);
    return found == own_seeds.end() ? seed : found->second;
  }

  void record(const std::string& name, Role role, std::uint64_t own_seed) {
    roles[name] = role;
    if (role == Role::state && own_seed != seed) own_seeds[name] = own_seed;
  }

  Metadata to_metadata() const {
    Metadata metadata;
    metadata.emplace(version_key, std::to_string(format_version));
    metadata.emplace(kind_key, is_checkpoint ? "checkpoint" : "weights");
    if (is_checkpoint) metadata.emplace(seed_key, std::to_string(seed));
    for (const auto& [name, role] : roles) {
      metadata.emplace(std::string(role_prefix) + name, name_of(role));
    }
    for (const auto& [name, own] : own_seeds) {
      metadata.emplace(std::string(seed_prefix) + name, std::to_string(own));
    }
    for (const auto& [name, folding] : foldings) {
      metadata.emplace(std::string(fold_prefix) + name, text_of(folding));
    }
    return metadata;
  }

  static Stamp of(const Metadata& metadata, const ByteSource& source) {
    Stamp stamp;
    if (!metadata.contains(version_key)) return stamp;
    const auto required = [&](std::string_view key) -> std::string_view {
      const auto found = metadata.find(key);
      if (found == metadata.end()) source.reject("the metadata lacks " + in_quotes(key));
      return found->second;
    };
    const std::string_view kind = required(kind_key);
    stamp.is_checkpoint = kind == "checkpoint";
    if (stamp.is_checkpoint) {
      stamp.seed = metadata_number(source, seed_key, required(seed_key));
    } else if (kind != "weights") {
      source.reject("the metadata gives the unknown kind " + in_quotes(kind));
    }
    for (const auto& [key, value] : metadata) {
      if (key.starts_with(role_prefix)) {
        stamp.roles.emplace_hint(stamp.roles.end(), key.substr(role_prefix.size()),
                                 role_named(value, source));
      }
      if (key.starts_with(seed_prefix)) {
        stamp.own_seeds[key.substr(seed_prefix.size())] = metadata_number(source, key, value);
      }
      if (key.starts_with(fold_prefix)) {
        stamp.foldings[key.substr(fold_prefix.size())] = folding_in(value);
      }
    }
    return stamp;
  }

 private:
  static constexpr std::string_view kind_key = "tenon.kind";
  static constexpr std::string_view seed_key = "tenon.seed";
  static constexpr std::string_view seed_prefix = "tenon.seed.";
  static constexpr std::string_view role_prefix = "tenon.role.";
  static constexpr std::string_view fold_prefix = "tenon.fold.";

  static std::string text_of(const Folding& folding) {
    using Json = nlohmann::json;
    Json list = Json::array({folding.groups});
    for (const auto& [name, number] : folding.operands)
      list.push_back(name.empty() ? Json(number) : Json(name));
    return list.dump(-1, ' ', false, Json::error_handler_t::replace);
  }

  /// A malformed one has no operands, and so suits no tensor.
  static Folding folding_in(std::string_view text) {
    const auto list = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!list.is_array() || list.empty() || !list[0].is_number_integer()) return {};
    Folding folding{list[0].get<Index>(), {}};
    for (std::size_t at = 1; at < list.size(); ++at) {
      const auto& item = list[at];
      std::string name = item.is_string() ? item.get<std::string>() : "";
      // JSON has null for a number that is not finite.
      if (name.empty() && !item.is_number() && !item.is_null()) return {};
      folding.operands.push_back(
          {std::move(name), item.is_number() ? item.get<double>() : std::nan("")});
    }
    return folding;
  }

  static Role role_named(std::string_view name, const ByteSource& source) {
    for (const Role role : {Role::parameter, Role::buffer, Role::state}) {
      if (name == name_of(role)) return role;
    }
    source.reject("the metadata gives the unknown role " + in_quotes(name));
  }
};

}  // namespace TENON_NAMESPACE::detail
