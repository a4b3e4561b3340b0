#pragma once

#include <concepts>

#include <tenon/core/config.hpp>
#include <tenon/core/text.hpp>

namespace tenon {

/// The length of one axis: `scale * n + fixed`, where n is chosen at each call from 0 to `bound`.
/// A plain integer converts to a static extent, whose scale and bound are 0.
struct Extent {
  detail::Index fixed;
  detail::Index scale;
  detail::Index bound;

  Extent() = default;
  template <std::integral Integer>
  constexpr Extent(Integer length) : fixed(detail::Index(length)), scale(0), bound(0) {}
  constexpr Extent(detail::Index fixed_part, detail::Index factor, detail::Index limit)
      : fixed(fixed_part), scale(factor), bound(factor == 0 ? 0 : limit) {}

  constexpr bool is_static() const { return scale == 0; }
  constexpr detail::Index at(detail::Index n) const { return scale * n + fixed; }
  constexpr detail::Index largest() const { return scale * bound + fixed; }

  friend constexpr bool operator==(const Extent&, const Extent&) = default;

  friend constexpr Extent operator+(const Extent& a, const Extent& b) {
    return {a.fixed + b.fixed, a.scale + b.scale, a.scale == 0 ? b.bound : a.bound};
  }
  friend constexpr Extent operator-(const Extent& a, const Extent& b) { return a + b * -1; }
  friend constexpr Extent operator*(const Extent& a, detail::Index factor) {
    return {a.fixed * factor, a.scale * factor, a.bound};
  }
  friend constexpr Extent operator*(detail::Index factor, const Extent& a) { return a * factor; }
};

/// A length from 0 to `Bound`, chosen at each call. Memory is planned for the bound.
template <detail::Index Bound>
  requires(Bound > 0)
inline constexpr Extent upto{0, 1, Bound};

namespace detail {

/// The smallest n at which an extent that grows with n is not negative.
constexpr Index least_size_for(const Extent& extent) {
  return extent.fixed >= 0 || extent.scale <= 0 ? 0
                                                : (extent.scale - 1 - extent.fixed) / extent.scale;
}

TENON_NOINLINE constexpr Text& operator<<(Text& text, const std::same_as<Extent> auto& extent) {
  if (extent.is_static()) return text << extent.fixed;
  if (extent.scale != 1) text << extent.scale << " * ";
  text << "upto<" << extent.bound << ">";
  if (extent.fixed > 0) text << " + " << extent.fixed;
  if (extent.fixed < 0) text << " - " << 0 - std::uint64_t(extent.fixed);
  return text;
}

}  // namespace detail
}  // namespace tenon
