#pragma once

#include <zip.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <tenon/files/byte_source.hpp>

namespace TENON_NAMESPACE::detail {

/// The members of a zip file, through libzip.
class ZipArchive {
 public:
  /// `source` must outlive it.
  ZipArchive(const ByteSource& source, bool ignores_checksums)
      : source_(&source), ignores_checksums_(ignores_checksums) {
    zip_error_t error;
    zip_error_init(&error);
    const std::unique_ptr<zip_error_t, void (*)(zip_error_t*)> ending(&error, zip_error_fini);
    const std::string path = utf8_of(source.path());
    zip_source_t* const bytes =
        path.empty() ? zip_source_buffer_create(source.memory().data(), source.size(), 0, &error)
                     : zip_source_file_create(path.c_str(), 0, -1, &error);
    if (bytes != nullptr) archive_.reset(zip_open_from_source(bytes, ZIP_RDONLY, &error));
    if (!archive_) {
      zip_source_free(bytes);
      source.reject(std::string("a truncated or damaged zip file: ") + zip_error_strerror(&error));
    }
    for (zip_uint64_t i = 0; std::cmp_less(i, zip_get_num_entries(archive_.get(), 0)); ++i) {
      zip_stat_t entry;
      if (zip_stat_index(archive_.get(), i, 0, &entry) != 0) reject(zip_strerror(archive_.get()));
      if (!members_.emplace(entry.name, Member{i, entry.size}).second) {
        reject("it has " + in_quotes(entry.name) + " twice");
      }
    }
  }

  struct Member {
    zip_uint64_t index;
    zip_uint64_t bytes;  // as the file claims
  };

  const std::map<std::string, Member>& members() const { return members_; }

  const Member& member(const std::string& name) const {
    const auto found = members_.find(name);
    if (found == members_.end()) reject("it lacks " + in_quotes(name));
    return found->second;
  }

  /// Makes room for as many bytes as the member claims.
  std::vector<unsigned char> read(const std::string& name) const {
    const auto [index, claimed] = member(name);
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
        zip_fopen_index(archive_.get(), index, 0), zip_fclose);
    if (!file) reject(in_quotes(name) + ": " + zip_strerror(archive_.get()));
    std::vector<unsigned char> content(static_cast<std::size_t>(claimed));
    unsigned char beyond = 0;
    // libzip tests the CRC when it is asked for more.
    if (std::cmp_not_equal(zip_fread(file.get(), content.data(), claimed), claimed) ||
        (!ignores_checksums_ && zip_fread(file.get(), &beyond, 1) != 0)) {
      zip_error_t* const error = zip_file_get_error(file.get());
      const int code = zip_error_code_zip(error);
      reject(in_quotes(name) + " is damaged: " +
             (code == ZIP_ER_CRC  ? "it does not match its CRC. If it was edited on purpose, load "
                                    "it with {.ignore_checksum = true}"
              : code == ZIP_ER_OK ? "its length is wrong"
                                  : zip_error_strerror(error)));
    }
    return content;
  }

 private:
  [[noreturn]] void reject(const std::string& cause) const { source_->reject(cause); }

  const ByteSource* source_;
  bool ignores_checksums_;
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive_{nullptr, zip_discard};
  std::map<std::string, Member> members_;
};

}  // namespace TENON_NAMESPACE::detail
