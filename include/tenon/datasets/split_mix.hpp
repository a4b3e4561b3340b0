#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <tenon/core/namespace.hpp>

namespace TENON_NAMESPACE::detail {

/// SplitMix64. std::shuffle and the standard distributions differ between standard libraries.
class SplitMix {
 public:
  explicit constexpr SplitMix(std::uint64_t seed) : state_(seed) {}

  /// Uniform in [0, bound): the lowest 2^64 mod bound draws would bias it, and are drawn again.
  constexpr std::size_t below(std::uint64_t bound) {
    const std::uint64_t surplus = (0 - bound) % bound;
    std::uint64_t bits = next();
    while (bits < surplus) bits = next();
    return static_cast<std::size_t>(bits % bound);
  }

  /// Fisher and Yates's.
  constexpr void shuffle(std::span<std::size_t> items) {
    for (std::size_t left = items.size(); left > 1; --left) {
      std::swap(items[left - 1], items[below(left)]);
    }
  }

 private:
  constexpr std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  std::uint64_t state_;
};

}  // namespace TENON_NAMESPACE::detail
