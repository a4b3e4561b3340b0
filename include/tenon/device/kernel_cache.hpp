#pragma once

#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>

#include <tenon/device/source/writer.hpp>
#include <tenon/files/atomic_file.hpp>
#include <tenon/files/paths.hpp>

namespace TENON_NAMESPACE::detail::device {

/// The compiled form of one source for one compiler, kept on disk. The file holds a line with the
/// hash of the rest, then the key in full, then the binary. A cache that cannot be read or written
/// only costs time.
class CacheEntry {
 public:
  CacheEntry(const std::filesystem::path& folder, std::string_view compiler,
             std::string_view source)
      : key_(fill("$\n$\n$", {compiler, source.size(), source})) {
    if (!folder.empty()) path_ = folder / fill("$.kernels", {hash_of(key_)});
  }

  /// Nothing if the file is absent, is damaged, or is another source's.
  std::optional<std::string> read() const {
    std::error_code error;
    if (file_size(path_, error) > largest_file || error) return {};
    std::ostringstream content;
    content << std::ifstream(path_, std::ios::binary).rdbuf();
    const std::string text = std::move(content).str();
    const std::size_t line_end = text.find('\n');
    if (line_end == std::string::npos) return {};
    const std::string_view rest = std::string_view(text).substr(line_end + 1);
    if (!text.starts_with(seal(rest)) || !rest.starts_with(key_)) return {};
    return std::string(rest.substr(key_.size()));
  }

  void write(std::string_view binary) const {
    std::error_code error;
    if (path_.empty()) return;
    create_directories(path_.parent_path(), error);
    try {
      const std::string rest = key_ + std::string(binary);
      AtomicFile file(path_);
      file.write(seal(rest));
      file.write(rest);
      file.commit();
    } catch (const FileError&) {  // NOLINT(bugprone-empty-catch)
    }
  }

 private:
  static constexpr std::uintmax_t largest_file = std::uintmax_t{1} << 30;

  static std::string seal(std::string_view content) {
    return fill("tenon kernels $\n", {hash_of(content)});
  }

  std::string key_;
  std::filesystem::path path_;
};

/// Where kernels are kept unless a device says otherwise. Empty for nowhere.
inline std::filesystem::path default_cache_folder() {
  if (const auto folder = path_in_environment("TENON_CACHE_DIR")) return *folder;
  const auto absolute_in = [](const char* variable) {
    const auto folder = path_in_environment(variable);
    return folder && folder->is_absolute() ? folder : std::nullopt;
  };
  if (const auto folder = absolute_in("XDG_CACHE_HOME")) return *folder / "tenon";
  if (const auto folder = absolute_in("LOCALAPPDATA")) return *folder / "tenon";
  if (const auto home = absolute_in("HOME")) return *home / ".cache" / "tenon";
  return {};
}

}  // namespace TENON_NAMESPACE::detail::device
