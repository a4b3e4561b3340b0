#pragma once

#include <filesystem>
#include <string>

#include <tenon/core/error.hpp>

namespace tenon::detail {

[[noreturn]] inline void fail_file(const std::filesystem::path& path, const std::string& cause) {
  fail<FileError>(path.string() + ": " + cause);
}

}  // namespace tenon::detail
