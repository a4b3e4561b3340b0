#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <memory_resource>
#include <numbers>
#include <string>

#include <tenon/core/initializer.hpp>
#include <tenon/core/philox.hpp>
#include <tenon/core/shape.hpp>

namespace tenon::detail {

/// Aligned memory from a resource. It starts zeroed, so its pages are mapped before any call.
class Allocation {
 public:
  Allocation() = default;
  Allocation(Index bytes, std::pmr::memory_resource& resource)
      : bytes_(static_cast<std::byte*>(resource.allocate(nonzero(bytes), memory_alignment)),
               {&resource, nonzero(bytes)}) {
    std::memset(data(), 0, nonzero(bytes));
  }

  std::byte* data() const { return bytes_.get(); }

 private:
  struct Release {
    std::pmr::memory_resource* resource;
    std::size_t size;
    void operator()(std::byte* bytes) const { resource->deallocate(bytes, size, memory_alignment); }
  };

  static std::size_t nonzero(Index bytes) { return std::size_t(bytes > 0 ? bytes : 1); }

  std::unique_ptr<std::byte, Release> bytes_;
};

/// A range of bytes, for finding aliases.
struct Region {
  const void* data;
  Index bytes;

  bool overlaps(const Region& other) const {
    const auto mine = reinterpret_cast<std::uintptr_t>(data);
    const auto theirs = reinterpret_cast<std::uintptr_t>(other.data);
    return bytes > 0 && other.bytes > 0 && mine < theirs + std::uintptr_t(other.bytes) &&
           theirs < mine + std::uintptr_t(bytes);
  }

  void copy_to(void* target) const {
    if (bytes > 0) std::memmove(target, data, std::size_t(bytes));
  }
};

/// A named tensor of a Workspace. Plans share its ownership, so it outlives whichever goes first.
struct Variable {
  std::string name;
  Role role;
  TensorInfo type;
  Index bytes;
  Initializer initializer;
  std::uint64_t seed;  // of its Workspace when it was made
  Allocation owned;
  void* data;  // `owned`, or the caller's memory

  Region region() const { return {data, bytes}; }

  /// Gives it its first value, which depends only on its name and seed.
  TENON_NOINLINE void initialize() const {
    if (initializer.fill == Fill::seed) {
      Region{&seed, sizeof seed}.copy_to(data);
      return;
    }
    const std::uint64_t key = seed + hash_of(name);
    visit_element(type.element, [&]<class T>(T /*zero*/) {
      T* const values = static_cast<T*>(data);
      const Index count = bytes / Index(sizeof(T));
      for (Index i = 0; i < count; ++i) values[i] = T(first_value(std::uint64_t(i), key));
    });
  }

 private:
  TENON_NOINLINE static double uniform(std::uint64_t index, std::uint64_t key, int bits) {
    constexpr std::uint64_t never_a_call_count = ~std::uint64_t{};
    return double(philox(index, never_a_call_count, key) >> (64 - bits)) /
           double(std::uint64_t{1} << bits);
  }

  TENON_NOINLINE double first_value(std::uint64_t index, std::uint64_t key) const {
    const auto [fill, first, second] = initializer;
    if (fill == Fill::uniform) {
      const double unit = uniform(index, key, type.element == ElementType::float32 ? 24 : 53);
      return std::fma(unit, second - first, first);
    }
    if (fill == Fill::normal) {
      const double radius = std::sqrt(-2 * std::log(1 - uniform(2 * index, key, 53)));
      return first +
             second * radius * std::cos(2 * std::numbers::pi * uniform(2 * index + 1, key, 53));
    }
    return first;
  }
};

}  // namespace tenon::detail
