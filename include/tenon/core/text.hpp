#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <type_traits>
#include <utility>

#include <tenon/core/config.hpp>
#include <tenon/core/hash.hpp>
#include <tenon/core/vector.hpp>

namespace TENON_NAMESPACE::detail {

/// A string or an integer. Messages are made of these, so that they all share their code.
struct Phrase {
  constexpr Phrase(std::string_view string) : text(string) {}

  template <std::integral Integer>
  constexpr Phrase(Integer number) : has_digits(true), magnitude(std::uint64_t(number)) {
    if (std::cmp_less(number, 0)) {
      text = "-";
      magnitude = 0 - magnitude;
    }
  }

  std::string_view text;
  bool has_digits = false;  // after the text
  std::uint64_t magnitude = 0;
};

/// A string for constant evaluation, where std::string does not work with every library.
class Text {
 public:
  constexpr Text() = default;
  constexpr explicit Text(std::string_view text) { chars_.append(text); }

  constexpr std::string_view view() const { return {chars_.begin(), size()}; }
  constexpr operator std::string_view() const { return view(); }
  constexpr std::size_t size() const { return std::size_t(chars_.size()); }
  constexpr bool empty() const { return chars_.empty(); }
  constexpr Hash hash() const { return hash_of(view()); }

  constexpr Text& operator<<(std::string_view text) { return append(text); }
  constexpr Text& operator<<(std::integral auto number) { return append(number); }

  TENON_SETUP constexpr Text& append(const Phrase& phrase) {
    chars_.append(phrase.text);
    if (!phrase.has_digits) return *this;
    std::uint64_t power = 1;
    while (phrase.magnitude / power >= 10) power *= 10;
    for (; power > 0; power /= 10) chars_.push(char('0' + phrase.magnitude / power % 10));
    return *this;
  }

  constexpr bool is(std::string_view text) const {
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the sizes are equal
    return text.size() == size() && are_equal(chars_.data(), text.data(), chars_.size());
  }

  friend constexpr bool operator==(const Text& a, const Text& b) { return a.chars_ == b.chars_; }

 private:
  Vector<char> chars_;
};

TENON_SETUP constexpr Text join_phrases(std::initializer_list<Phrase> phrases) {
  Text text;
  for (const Phrase& phrase : phrases) text.append(phrase);
  return text;
}

/// Something that a Phrase can be made from. Literals of all lengths share the first.
TENON_INLINE constexpr std::string_view as_phrase(std::string_view text) { return text; }
TENON_INLINE constexpr auto as_phrase(std::integral auto number) { return number; }

template <class Part>
  requires std::is_class_v<Part> && (!std::is_convertible_v<const Part&, std::string_view>)
TENON_SETUP constexpr Text as_phrase(const Part& part) {
  Text text;
  text << part;
  return text;
}

/// Joins strings, integers and anything else with an operator<< for Text.
TENON_INLINE constexpr Text concatenate(const auto&... parts) {
  return join_phrases({Phrase(as_phrase(parts))...});
}

}  // namespace TENON_NAMESPACE::detail
