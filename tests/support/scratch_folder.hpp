#pragma once

#include <filesystem>
#include <fstream>
#include <random>
#include <stdexcept>
#include <string>
#include <system_error>

namespace tenon::testing {

/// A new folder that is removed with this object.
class ScratchFolder {
 public:
  ScratchFolder() {
    if (!create_directory(path_)) throw std::runtime_error(path_.string() + " exists");
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

  std::filesystem::path write(const std::string& name, const std::string& content) const {
    remove(path_ / name);  // some file systems flush a file that is overwritten, which is slow
    std::ofstream{path_ / name, std::ios::binary} << content;
    return path_ / name;
  }

 private:
  std::filesystem::path path_ =
      std::filesystem::temp_directory_path() / ("tenon-" + std::to_string(std::random_device{}()));
};

}  // namespace tenon::testing
