#pragma once

// Checks that attributes are of the kind their op reads, since one of another kind would be taken
// for an absent one.

#include <initializer_list>
#include <string_view>

#include <tenon/graph/signature.hpp>

namespace tenon::detail::ops {

/// An attribute's key, and the rule that is broken if its value is of the wrong kind.
struct Key {
  std::string_view name;
  bool is_list;
  std::string_view rule;
};

namespace keys {
inline constexpr Key axis{"axis", false, "'axis' must be one integer"};
inline constexpr Key keepdim{"keepdim", false, "'keepdim' must be one integer"};
inline constexpr Key sections{"sections", false, "'sections' must be one integer"};
inline constexpr Key start{"start", false, "'start' must be one integer"};
inline constexpr Key step{"step", false, "'step' must be one integer"};
inline constexpr Key stop{"stop", false, "'stop' must be one integer"};
inline constexpr Key axes{"axes", true, "'axes' must be a list of integers"};
inline constexpr Key repeats{"repeats", true, "'repeats' must be a list of integers"};
inline constexpr Key shape{"shape", true, "'shape' must be a list of extents"};
inline constexpr Key widths{"widths", true, "'widths' must be a list of integers"};
}  // namespace keys

/// Whether the attribute holds a real number: only then is the fallback not returned.
constexpr bool is_real(const Attributes& attributes, std::string_view key) {
  return attributes.real(key, 0) != 0 || attributes.real(key, 1) != 1;
}

/// Requires each of these attributes, if it is given, to hold integers.
constexpr bool require_integers(Signature& s, std::initializer_list<Key> expected) {
  for (const Key& key : expected) {
    if (!s.attributes.has(key.name)) continue;
    const auto values = s.attributes.integers(key.name);
    const bool is_list = !values.empty() ||
                         (s.attributes.text(key.name).empty() && !is_real(s.attributes, key.name));
    s.require(key.is_list ? is_list : values.size() == 1 && values[0].is_static(), key.rule);
  }
  return s.ok();
}

/// A real attribute, which may be written as an integer. It is `invalid` if it is not a number.
constexpr double number(const Attributes& attributes, std::string_view key, double otherwise,
                        double invalid) {
  if (!attributes.has(key)) return otherwise;
  const auto values = attributes.integers(key);
  if (values.size() == 1 && values[0].is_static()) return double(values[0].fixed);
  return attributes.real(key, invalid);
}

}  // namespace tenon::detail::ops
