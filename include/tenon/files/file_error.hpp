#pragma once

#include <filesystem>
#include <string>

#include <tenon/core/error.hpp>
#include <tenon/files/paths.hpp>

namespace TENON_NAMESPACE::detail {

[[noreturn]] inline void fail_file(const std::string& name, const std::string& cause) {
  fail<FileError>(name + ": " + cause);
}

[[noreturn]] inline void fail_file(const std::filesystem::path& path, const std::string& cause) {
  fail_file(utf8_of(path), cause);
}

}  // namespace TENON_NAMESPACE::detail
