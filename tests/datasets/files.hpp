#pragma once

#include <tenon/core/error.hpp>

#include <support/scratch_folder.hpp>

#include <catch2/catch_test_macros.hpp>

#ifdef TENON_WITH_ZLIB
#include <zlib.h>
#endif

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

namespace tenon::testing {

inline std::string bytes(std::initializer_list<int> values) {
  std::string result;
  for (const int value : values) result += static_cast<char>(value);
  return result;
}

inline std::string idx(int type, const std::vector<std::uint32_t>& shape, const std::string& body) {
  std::string result = bytes({0, 0, type, static_cast<int>(shape.size())});
  for (const std::uint32_t extent : shape)
    for (const int shift : {24, 16, 8, 0}) result += static_cast<char>(extent >> shift);
  return result + body;
}

#ifdef TENON_WITH_ZLIB
inline std::string gzip(std::string content, int level = Z_BEST_COMPRESSION) {
  std::string result(content.size() * 2 + 64, '\0');
  z_stream stream{};
  REQUIRE(deflateInit2(&stream, level, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) == Z_OK);
  stream.next_in = reinterpret_cast<Bytef*>(content.data());
  stream.avail_in = static_cast<uInt>(content.size());
  stream.next_out = reinterpret_cast<Bytef*>(result.data());
  stream.avail_out = static_cast<uInt>(result.size());
  REQUIRE(deflate(&stream, Z_FINISH) == Z_STREAM_END);
  result.resize(stream.total_out);
  deflateEnd(&stream);
  return result;
}
#endif

/// The message of the FileError that the call throws.
std::string file_error_of(auto call) {
  try {
    call();
  } catch (const FileError& error) {
    return error.what();
  }
  return "nothing was thrown";
}

}  // namespace tenon::testing
