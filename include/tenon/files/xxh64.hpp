#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include <tenon/core/namespace.hpp>

namespace TENON_NAMESPACE::detail {

/// XXH64 with the seed 0, of bytes that may come in several pieces. The host is little-endian.
class Xxh64 {
 public:
  static std::uint64_t of(const void* data, std::size_t bytes) {
    Xxh64 hash;
    hash.update({static_cast<const unsigned char*>(data), bytes});
    return hash.digest();
  }

  void update(std::span<const unsigned char> bytes) { take<false>(bytes, nullptr); }

  /// Faster than the two apart, since the arithmetic is done while the copy waits for memory.
  void update_and_copy(std::span<const unsigned char> bytes, void* target) {
    take<true>(bytes, static_cast<unsigned char*>(target));
  }

  std::uint64_t digest() const {
    std::uint64_t hash = prime5;
    if (length_ >= stripe_bytes) {
      hash = std::rotl(lanes_[0], 1) + std::rotl(lanes_[1], 7) + std::rotl(lanes_[2], 12) +
             std::rotl(lanes_[3], 18);
      for (const std::uint64_t lane : lanes_) hash = (hash ^ round(0, lane)) * prime1 + prime4;
    }
    hash += length_;
    const unsigned char* at = tail_.data();
    const unsigned char* const end = at + length_ % stripe_bytes;
    for (; end - at >= 8; at += 8) {
      hash = std::rotl(hash ^ round(0, word<std::uint64_t>(at)), 27) * prime1 + prime4;
    }
    for (; end - at >= 4; at += 4) {
      hash = std::rotl(hash ^ (word<std::uint32_t>(at) * prime1), 23) * prime2 + prime3;
    }
    for (; at != end; ++at) hash = std::rotl(hash ^ (*at * prime5), 11) * prime1;
    hash = (hash ^ hash >> 33) * prime2;
    hash = (hash ^ hash >> 29) * prime3;
    return hash ^ hash >> 32;
  }

 private:
  static constexpr std::uint64_t prime1 = 0x9e3779b185ebca87;
  static constexpr std::uint64_t prime2 = 0xc2b2ae3d27d4eb4f;
  static constexpr std::uint64_t prime3 = 0x165667b19e3779f9;
  static constexpr std::uint64_t prime4 = 0x85ebca77c2b2ae63;
  static constexpr std::uint64_t prime5 = 0x27d4eb2f165667c5;
  static constexpr std::size_t stripe_bytes = 32;

  template <class T>
  static std::uint64_t word(const unsigned char* bytes) {
    T value = 0;
    std::memcpy(&value, bytes, sizeof value);
    return value;
  }

  static std::uint64_t round(std::uint64_t lane, std::uint64_t input) {
    return std::rotl(lane + input * prime2, 31) * prime1;
  }

  template <bool Copies>
  void take(std::span<const unsigned char> bytes, unsigned char* target) {
    for (std::size_t at = 0; at < bytes.size();) {
      const std::size_t filled = length_ % stripe_bytes;
      const std::size_t left = bytes.size() - at;
      std::size_t count = left - left % stripe_bytes;
      if (filled == 0 && count > 0) {
        absorb<Copies>(&bytes[at], count / stripe_bytes, Copies ? target + at : nullptr);
      } else {
        count = std::min(left, stripe_bytes - filled);
        std::memcpy(&tail_[filled], &bytes[at], count);
        if constexpr (Copies) std::memcpy(target + at, &bytes[at], count);
        if (filled + count == stripe_bytes) absorb<false>(tail_.data(), 1, nullptr);
      }
      at += count;
      length_ += count;
    }
  }

  /// The lanes are copied to locals, or each store to them could change the bytes being read.
  template <bool Copies>
  void absorb(const unsigned char* bytes, std::size_t stripes,
              [[maybe_unused]] unsigned char* target) {
    auto [a, b, c, d] = lanes_;
    for (; stripes > 0; --stripes, bytes += stripe_bytes) {
      a = round(a, word<std::uint64_t>(bytes));
      b = round(b, word<std::uint64_t>(bytes + 8));
      c = round(c, word<std::uint64_t>(bytes + 16));
      d = round(d, word<std::uint64_t>(bytes + 24));
#if defined(__GNUC__) && defined(__x86_64__)
      // Stops the lanes from being joined in a vector, whose 64-bit multiply is much slower.
      __asm__("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d));
#endif
      if constexpr (Copies) {
        std::memcpy(target, bytes, stripe_bytes);
        target += stripe_bytes;
      }
    }
    lanes_ = {a, b, c, d};
  }

  std::array<std::uint64_t, 4> lanes_{prime1 + prime2, prime2, 0, 0 - prime1};
  std::array<unsigned char, stripe_bytes> tail_{};  // the bytes after the last whole stripe
  std::uint64_t length_ = 0;
};

}  // namespace TENON_NAMESPACE::detail
