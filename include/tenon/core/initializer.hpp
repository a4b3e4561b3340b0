#pragma once

#include <bit>
#include <cstdint>

#include <tenon/core/element.hpp>
#include <tenon/core/hash.hpp>

namespace tenon {
namespace detail {

enum class Fill : std::uint8_t {
  unspecified,  // zeros, unless another mention of the variable says more
  constant,
  uniform,
  normal,
  seed,        // the Workspace's seed
  draw_count,  // zero, and zero again at each new seed
};

}  // namespace detail

/// How a variable starts. Make one with a function of tenon::init.
struct Initializer {
  detail::Fill fill;
  double first;
  double second;

  constexpr detail::Hash hash() const {
    return detail::mix(detail::Hash(fill), std::bit_cast<detail::Hash>(first),
                       std::bit_cast<detail::Hash>(second));
  }
};

namespace init {

constexpr Initializer constant(double value) { return {detail::Fill::constant, value, 0}; }

constexpr Initializer uniform(double low, double high) {
  return {detail::Fill::uniform, low, high};
}

constexpr Initializer normal(double mean, double deviation) {
  return {detail::Fill::normal, mean, deviation};
}

}  // namespace init

namespace detail {

/// Random fills need a floating type, and a constant must be a value of the type.
constexpr bool can_fill(const Initializer& initializer, ElementType element) {
  if (is_floating(element)) return true;
  const double value = initializer.first;
  return initializer.fill != Fill::uniform && initializer.fill != Fill::normal &&
         value >= -0x1p63 && value < 0x1p63 && value == double(std::int64_t(value)) &&
         fits(std::int64_t(value), element);
}

/// What a leaf of a graph is. All but inputs are variables, and live in a Workspace.
enum class Role : std::uint8_t { input, parameter, buffer, state };

constexpr std::string_view name_of(Role role) {
  constexpr std::string_view names[] = {"input", "parameter", "buffer", "state"};
  return names[int(role)];
}

}  // namespace detail
}  // namespace tenon
