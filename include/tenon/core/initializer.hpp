#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

#include <tenon/core/element.hpp>
#include <tenon/core/hash.hpp>
#include <tenon/core/shape.hpp>

namespace TENON_NAMESPACE {
namespace detail {

enum class Fill : std::uint8_t {
  unspecified,  // zeros, unless another mention of the variable says more
  constant,
  uniform,
  normal,
  seed,        // the Workspace's seed
  draw_count,  // zero, and zero again at each new seed
  // Of mean 0 and variance gain^2 / fan. The numbers are the gain, and fan-out's share of the fan.
  fan_uniform,
  fan_normal,
  padded_normal,  // standard normal, but for one row of zeros, whose index is the first number
  required,       // none: a value must be loaded or set
};

constexpr bool scales_by_fan(Fill fill) {
  return fill == Fill::fan_uniform || fill == Fill::fan_normal;
}

constexpr bool is_random(Fill fill) {
  return fill == Fill::uniform || fill == Fill::normal || fill == Fill::padded_normal ||
         scales_by_fan(fill);
}

/// A blend of the fans of a weight [out, in, taps...]. Both fans of a vector are its length.
constexpr double fan_of(const Shape& shape, double out_share) {
  const auto volume = double(shape.largest_volume());
  if (shape.rank < 2 || volume == 0) return volume;
  const double in = volume / double(shape[0].fixed);
  const double out = volume / double(shape[1].fixed);
  return (1 - out_share) * in + out_share * out;
}

}  // namespace detail

/// How a variable starts. Make one with a function of tenon::init.
struct Initializer {
  detail::Fill fill;
  double first;
  double second;

  /// Equal initialisers have equal hashes.
  constexpr detail::Hash hash() const {
    return detail::mix(detail::Hash(fill), std::bit_cast<detail::Hash>(first),
                       std::bit_cast<detail::Hash>(second));
  }

  /// The plain distribution that this stands for in a variable of that shape.
  Initializer for_shape(const detail::Shape& shape) const {
    if (fill == detail::Fill::padded_normal) return {detail::Fill::normal, 0, 1};
    if (!detail::scales_by_fan(fill)) return *this;
    const double fan = detail::fan_of(shape, second);
    if (fill == detail::Fill::fan_normal) return {detail::Fill::normal, 0, first / std::sqrt(fan)};
    const double bound = first * std::sqrt(3 / fan);
    return {detail::Fill::uniform, -bound, bound};
  }

  /// Whether an element is excepted from that distribution, and starts at zero.
  constexpr bool leaves_zero(std::uint64_t element, const detail::Shape& shape) const {
    return fill == detail::Fill::padded_normal &&
           element / std::uint64_t(shape[1].fixed) == std::uint64_t(first);
  }
};

namespace init {

/// Every element is `value`.
constexpr Initializer constant(double value) { return {detail::Fill::constant, value, 0}; }

/// No first value: a call or a save throws until the variable has been loaded or set.
constexpr Initializer required() { return {detail::Fill::required, 0, 0}; }

/// Uniform draws from [low, high).
constexpr Initializer uniform(double low, double high) {
  return {detail::Fill::uniform, low, high};
}

/// Normal draws with this mean and standard deviation.
constexpr Initializer normal(double mean, double deviation) {
  return {detail::Fill::normal, mean, deviation};
}

/// Glorot and Bengio's: the variance is gain^2 over the mean of fan-in and fan-out.
constexpr Initializer xavier_uniform(double gain = 1) {
  return {detail::Fill::fan_uniform, gain, 0.5};
}

/// Normal draws with the variance of xavier_uniform.
constexpr Initializer xavier_normal(double gain = 1) {
  return {detail::Fill::fan_normal, gain, 0.5};
}

enum class Fan : std::uint8_t { in, out };

/// He et al.'s: the variance is gain^2 over one fan. The default gain suits relu.
constexpr Initializer kaiming_uniform(Fan fan = Fan::in, double gain = std::numbers::sqrt2) {
  return {detail::Fill::fan_uniform, gain, fan == Fan::out ? 1.0 : 0.0};
}

/// Normal draws with the variance of kaiming_uniform.
constexpr Initializer kaiming_normal(Fan fan = Fan::in, double gain = std::numbers::sqrt2) {
  return {detail::Fill::fan_normal, gain, fan == Fan::out ? 1.0 : 0.0};
}

}  // namespace init

namespace detail {

/// Random fills need a real type, and a constant must be a value of the type.
constexpr bool can_fill(const Initializer& initializer, ElementType element) {
  if (is_real(element)) return true;
  const double value = initializer.first;
  return !is_random(initializer.fill) && value >= -0x1p63 && value < 0x1p63 &&
         value == double(std::int64_t(value)) && fits(std::int64_t(value), element);
}

/// What a leaf of a graph is. All but inputs are variables, and live in a Workspace.
enum class Role : std::uint8_t { input, parameter, buffer, state };

constexpr std::string_view name_of(Role role) {
  constexpr std::string_view names[] = {"input", "parameter", "buffer", "state"};
  return names[int(role)];
}

}  // namespace detail
}  // namespace TENON_NAMESPACE
