#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <tenon/files/byte_source.hpp>
#include <tenon/io/stamp.hpp>

// What a reader of any format of weights hands to the Loader: the tensors' places, not their
// values.
namespace TENON_NAMESPACE::detail {

struct StoredTensor {
  std::string dtype;  // may be one that Tenon cannot read, which matters only if it is wanted
  std::vector<std::size_t> shape;
  std::vector<std::uint64_t> offsets;  // of its first byte and past its last
  std::shared_ptr<ByteSource> source;
  std::optional<std::uint64_t> checksum;  // the XXH64 that its bytes must have

  std::string type_text() const { return excerpt(dtype) + text_of_shape(shape); }

  std::string bytes() const {
    return source->text(offsets[0], std::size_t(offsets[1] - offsets[0]), "the data");
  }
};

using StoredTensors = std::map<std::string, StoredTensor>;

/// Every tensor lies within its source, and its offsets count from the start of that.
struct Contents {
  std::string file;  // for messages
  StoredTensors tensors;
  Stamp stamp;
};

}  // namespace TENON_NAMESPACE::detail
