#pragma once

#include <algorithm>
#include <compare>
#include <cstddef>
#include <vector>

#include <tenon/core/config.hpp>

namespace TENON_NAMESPACE::detail::device {

/// A position among Blocks.
struct Place {
  std::size_t block = 0;
  Index offset = 0;

  Place operator+(Index bytes) const { return {block, offset + bytes}; }
  friend auto operator<=>(const Place&, const Place&) = default;
};

/// Lays tensors out in several allocations, since OpenCL limits the size of each. A tensor that is
/// itself over the limit gets one to itself, which the device will refuse.
class Blocks {
 public:
  explicit Blocks(Index limit) : limit_(limit) {}

  /// The first place, at or after `from`, where `bytes` fit in one block.
  Place add(Index bytes, Place from) {
    if (from.offset > 0 && from.offset + bytes > limit_) from = {from.block + 1, 0};
    sizes_.resize(std::max(sizes_.size(), from.block + 1));
    sizes_[from.block] = std::max(sizes_[from.block], from.offset + bytes);
    return from;
  }

  Place append(Index bytes) { return add(bytes, end()); }

  Place end() const { return sizes_.empty() ? Place{} : Place{sizes_.size() - 1, sizes_.back()}; }

  const std::vector<Index>& sizes() const { return sizes_; }

 private:
  Index limit_;
  std::vector<Index> sizes_;
};

}  // namespace TENON_NAMESPACE::detail::device
