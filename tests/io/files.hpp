#pragma once

#include <datasets/files.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <sstream>
#include <string>
#include <vector>

namespace tenon::testing {

inline std::filesystem::path fixture(const std::string& name) {
  return std::filesystem::path{TENON_SOURCE_DIR "/tests/io/data"} / name;
}

inline std::string content_of(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream{path, std::ios::binary}.rdbuf();
  return content.str();
}

inline std::span<const std::byte> in_memory(const std::string& content) {
  return std::as_bytes(std::span{content});
}

inline std::string little_endian(std::uint64_t number, int length) {
  std::string result;
  for (int i = 0; i < length; ++i) result += static_cast<char>(number >> (8 * i));
  return result;
}

inline std::string safetensors(const std::string& header, const std::string& data = "") {
  return little_endian(header.size(), 8) + header + data;
}

/// One member of a safetensors header.
inline std::string entry(const std::string& name, const std::string& dtype,
                         const std::string& shape, const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape +
         R"(],"data_offsets":[)" + offsets + "]}";
}

inline std::string npy(const std::string& header, const std::string& data = "") {
  return "\x93NUMPY" + bytes({2, 0}) + little_endian(header.size(), 4) + header + data;
}

inline std::string npy_dict(const std::string& descr, const std::string& shape) {
  return "{'descr': '" + descr + "', 'fortran_order': False, 'shape': (" + shape + "), }\n";
}

/// A bad file, and a part of the message that refuses it.
struct Case {
  std::string content;
  std::string cause;
};

inline std::vector<Case> failed_downloads() {
  return {{"version https://git-lfs.github.com/spec/v1\noid sha256:" + std::string(64, 'a') +
               "\nsize 12345\n",
           "Git LFS pointer"},
          {"\n\n<!DOCTYPE html>\n<html lang=\"en\"></html>", "web page"},
          {"\xef\xbb\xbf<HTML><BODY>404</BODY></HTML>", "web page"},
          {R"(<?xml version="1.0"?><Error>AccessDenied</Error>)", "web page"}};
}

template <class Tensor>
auto elements(const Tensor& tensor) {
  return std::vector<typename Tensor::value_type>(tensor.data(), tensor.data() + tensor.size());
}

}  // namespace tenon::testing
