#pragma once

#include <cstddef>
#include <string_view>

#include <tenon/core/namespace.hpp>

namespace TENON_NAMESPACE {

/// A compile-time string that can be a template argument:
/// `template <Name N> constexpr auto block(auto x) { return nn::linear<N + ".fc", 8>(x); }`
template <std::size_t Size>
struct Name {
  char chars[Size]{};  // ends in a NUL

  constexpr Name() = default;

  /// From a string literal, whose length it takes.
  constexpr Name(const char (&literal)[Size]) : Name(std::string_view(literal, Size - 1)) {}

  /// From text of at most `Size - 1` characters.
  constexpr explicit Name(std::string_view text) {
    const char* const from = text.data();
    for (std::size_t i = 0, size = text.size(); i < size; ++i) chars[i] = from[i];
  }

  /// The text, without its final zero.
  constexpr std::string_view view() const { return {chars, Size - 1}; }
  constexpr operator std::string_view() const { return view(); }

  friend constexpr bool operator==(const Name& a, std::string_view b) { return a.view() == b; }
};

/// The two names joined, with nothing between them.
template <std::size_t A, std::size_t B>
constexpr Name<A + B - 1> operator+(const Name<A>& a, const Name<B>& b) {
  Name<A + B - 1> joined{a.view()};
  for (std::size_t i = 0; i < B; ++i) joined.chars[A - 1 + i] = b.chars[i];
  return joined;
}

/// The name with a suffix.
template <std::size_t A, std::size_t B>
constexpr auto operator+(const Name<A>& a, const char (&b)[B]) {
  return a + Name<B>(b);
}

/// The name with a prefix.
template <std::size_t A, std::size_t B>
constexpr auto operator+(const char (&a)[A], const Name<B>& b) {
  return Name<A>(a) + b;
}

/// A name within a scope: the two with a dot between them, or one alone if the other is empty.
template <std::size_t A, std::size_t B>
constexpr auto operator/(const Name<A>& scope, const Name<B>& name) {
  if constexpr (A == 1 || B == 1) {
    return scope + name;
  } else {
    Name<A + B> joined{scope.view()};
    joined.chars[A - 1] = '.';
    for (std::size_t i = 0; i < B; ++i) joined.chars[A + i] = name.chars[i];
    return joined;
  }
}

/// A literal name within a scope.
template <std::size_t A, std::size_t B>
constexpr auto operator/(const Name<A>& scope, const char (&name)[B]) {
  return scope / Name<B>(name);
}

/// A name within a literal scope.
template <std::size_t A, std::size_t B>
constexpr auto operator/(const char (&scope)[A], const Name<B>& name) {
  return Name<A>(scope) / name;
}

namespace detail {

template <std::size_t Number>
consteval auto digits_of() {
  const Name<2> last{std::string_view("0123456789").substr(Number % 10, 1)};
  if constexpr (Number < 10) {
    return last;
  } else {
    return digits_of<Number / 10>() + last;
  }
}

/// Whether `name` is `scope` or starts with it and a dot. An empty scope holds every name.
constexpr bool is_within(std::string_view name, std::string_view scope) {
  if (scope.empty() || name == scope) return true;
  return name.starts_with(scope) && (scope.ends_with('.') || name[scope.size()] == '.');
}

}  // namespace detail

/// A number as a Name: `"layers" / to_name<3>` is "layers.3", and `"fc" + to_name<2>` is "fc2".
template <std::size_t Number>
inline constexpr auto to_name = detail::digits_of<Number>();

}  // namespace TENON_NAMESPACE
