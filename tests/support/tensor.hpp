#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <tenon/core/element.hpp>

namespace support {

using Dims = std::vector<std::int64_t>;

/// A row-major tensor of any element type, held as doubles.
struct Tensor {
  tenon::ElementType element{};
  Dims shape;
  std::vector<double> values;
};

using Tensors = std::map<std::string, Tensor, std::less<>>;

inline std::size_t volume(const Dims& shape) {
  std::size_t count = 1;
  for (const std::int64_t length : shape) count *= std::size_t(length);
  return count;
}

}  // namespace support
