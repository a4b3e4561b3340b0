#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numbers>
#include <string_view>

#include <tenon/core/initializer.hpp>
#include <tenon/core/philox.hpp>
#include <tenon/core/pmr.hpp>
#include <tenon/core/shape.hpp>
#include <tenon/workspace/residence.hpp>

namespace TENON_NAMESPACE::detail {

TENON_SETUP inline Allocation allocate_tensor(std::string_view name, const TensorInfo& type,
                                              pmr::memory_resource& resource,
                                              Zeroed zeroed = Zeroed::yes) {
  return allocate_for([&] { return concatenate("'", name, "', ", type); }, type.largest_bytes(),
                      resource, zeroed);
}

/// A named tensor of a Workspace. Plans share its ownership, so it outlives whichever goes first.
struct Variable : Residence {
  TENON_SETUP Variable(std::string_view own_name, Role own_role, const TensorInfo& own_type,
                       const Initializer& start, std::uint64_t own_seed,
                       pmr::memory_resource& resource, Zeroed zeroed = Zeroed::yes)
      : Residence(own_name, allocate_tensor(own_name, own_type, resource, zeroed),
                  own_type.largest_bytes()),
        role(own_role),
        type(own_type),
        initializer(start),
        seed(own_seed),
        needs_value(start.fill == Fill::required) {}

  TENON_SETUP ~Variable() {}  // NOLINT(modernize-use-equals-default)

  Role role;
  TensorInfo type;
  Initializer initializer;
  std::uint64_t seed;                   // of its Workspace when it was made
  std::atomic<bool> is_shared = false;  // with another Workspace or its plans, so never a state
  bool is_followed = false;             // by another's Formula, so that it can have none itself
  std::atomic<bool> needs_value;        // since its first one means nothing
  Hash constants = 0;                   // of the imported graph that it belongs with, or 0
  std::uint64_t digest = 0;             // by which ranks compare it, as mpi/drift_guard.hpp tells
  std::uint64_t digested_version = 0;

  /// Whether the two have the same type and bytes.
  bool equals(const Variable& other) const {
    return type == other.type && std::memcmp(read(), other.read(), std::size_t(bytes)) == 0;
  }

  /// Gives it its first value, which depends only on its name and seed.
  TENON_SETUP void initialize() {
    if (initializer.fill == Fill::seed) {
      write(&seed);
      return;
    }
    void* const data = overwrite();
    const std::uint64_t key = seed + hash_of(name);
    const Index width = bytes_of(type.element);
    const bool is_constant = !is_random(initializer.fill);
    for (Index i = 0; i < (is_constant ? Index{bytes > 0} : bytes / width); ++i) {
      const double value = first_value(std::uint64_t(i), key);
      visit_element(type.element,
                    [&]<class T>(T /*zero*/) { static_cast<T*>(data)[i] = T(value); });
    }
    for (Index done = width; is_constant && done < bytes; done *= 2) {
      Region{data, (std::min)(done, bytes - done)}.copy_to(static_cast<std::byte*>(data) + done);
    }
    publish();
    initial_version_ = version();
    is_initialized_ = true;
  }

  /// Whether nothing has been set, loaded or computed into it.
  bool has_first_value() const { return version() == initial_version_; }

  /// Whether `initialize` would undo a write, and nothing else could tell that there had been one.
  bool can_start_again() const {
    return is_initialized_ && has_first_value() && role != Role::state && !is_shared &&
           !is_followed && !has_formula() && !is_borrowed();
  }

  /// Whether its value means nothing yet.
  bool lacks_value() const {
    if (has_formula()) return formula()->lacks_a_source() && is_computed();
    return needs_value && has_first_value() && !is_borrowed();
  }

 private:
  TENON_NOINLINE static double uniform(std::uint64_t index, std::uint64_t key, int bits) {
    constexpr std::uint64_t never_a_call_count = ~std::uint64_t{};
    return double(philox(index, never_a_call_count, key) >> (64 - bits)) /
           double(std::uint64_t{1} << bits);
  }

  TENON_NOINLINE double first_value(std::uint64_t index, std::uint64_t key) const {
    if (initializer.leaves_zero(index, type.shape)) return 0;
    const auto [fill, first, second] = initializer.for_shape(type.shape);
    if (fill == Fill::uniform) {
      const int bits = visit_floating(
          type.element, []<class T>(T /*zero*/) { return std::numeric_limits<T>::digits; });
      const double unit = uniform(index, key, bits);
      return std::fma(unit, second - first, first);
    }
    if (fill == Fill::normal) {
      const double radius = std::sqrt(-2 * std::log(1 - uniform(2 * index, key, 53)));
      return first +
             second * radius * std::cos(2 * std::numbers::pi * uniform(2 * index + 1, key, 53));
    }
    return first;
  }

  std::uint64_t initial_version_ = version();
  bool is_initialized_ = false;
};

}  // namespace TENON_NAMESPACE::detail
