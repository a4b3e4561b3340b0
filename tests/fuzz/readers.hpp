#pragma once

#include <tenon/datasets.hpp>
#include <tenon/io.hpp>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <random>
#include <span>
#include <stdexcept>
#include <string>

// Each function gives one reader arbitrary bytes, and returns whether it accepted them. A FileError
// is the only right way to refuse; anything else that is thrown is a finding.
namespace tenon::testing {

using Content = std::span<const unsigned char>;

bool accepts(auto read) {
  try {
    read();
    return true;
  } catch (const FileError&) {
    return false;
  }
}

inline bool feed_safetensors(Content content) {
  Workspace ws;
  if (!accepts([&] { load(ws, content); })) {
    if (!ws.tensors().empty()) throw std::logic_error("a failed load created variables");
    return false;
  }
  load(ws, content);  // now into variables that exist, which must suit it
  return true;
}

inline bool feed_npy(Content content) {
  accepts([&] { detail::parse_npy<std::int32_t>(detail::ByteSource{content}); });
  return accepts([&] { detail::parse_npy<float>(detail::ByteSource{content}); });
}

inline bool feed_idx(Content content) {
  static const auto path = std::filesystem::temp_directory_path() /
                           ("tenon-" + std::to_string(std::random_device{}()) + ".idx");
  std::ofstream{path, std::ios::binary}.write(reinterpret_cast<const char*>(content.data()),
                                              static_cast<std::streamsize>(content.size()));
  accepts([] { datasets::read_idx<std::int32_t>(path); });
  const bool accepted = accepts([] { datasets::read_idx<float>(path); });
  std::filesystem::remove(path);
  return accepted;
}

}  // namespace tenon::testing
