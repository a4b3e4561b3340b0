#pragma once

#include <string_view>
#include <utility>

#include <tenon/io/safetensors.hpp>

#ifdef TENON_WITH_LIBZIP
#include <tenon/io/archive.hpp>
#endif

namespace TENON_NAMESPACE::detail {

/// From one file of weights, whose first bytes tell its format.
inline Contents file_contents(ByteSource source, bool ignore_checksum) {
  if (source.is_zip()) {
#ifdef TENON_WITH_LIBZIP
    return ArchiveReader::contents(source, ignore_checksum);
#else
    source.reject(
        "a zip file, as torch.save and numpy.savez write, and Tenon was built without libzip");
#endif
  }
  constexpr std::string_view old_torch = "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46";
  if (source.size() >= old_torch.size() && source.text(0, old_torch.size(), "it") == old_torch) {
    source.reject("it is in the format of PyTorch before 1.6: load it there, and save it again");
  }
  return safetensors_contents(std::move(source), ignore_checksum);
}

}  // namespace TENON_NAMESPACE::detail
