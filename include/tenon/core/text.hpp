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

  TENON_SETUP constexpr Text& operator<<(std::string_view text) {
    chars_.append(text);
    return *this;
  }

  TENON_SETUP constexpr Text& operator<<(const char* text) {
    return *this << std::string_view(text);
  }

  TENON_SETUP constexpr Text& operator<<(std::integral auto number) {
    auto magnitude = std::uint64_t(number);
    if (std::cmp_less(number, 0)) {
      chars_.push('-');
      magnitude = 0 - magnitude;
    }
    return append_digits(magnitude);
  }

  constexpr bool is(std::string_view text) const {
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the sizes are equal
    return text.size() == size() && are_equal(chars_.data(), text.data(), chars_.size());
  }

  friend constexpr bool operator==(const Text& a, const Text& b) { return a.chars_ == b.chars_; }

 private:
  TENON_SETUP constexpr Text& append_digits(std::uint64_t number) {
    if (number >= 10) append_digits(number / 10);
    chars_.push(char('0' + number % 10));
    return *this;
  }

  Vector<char> chars_;
};

/// One part of a message. Every program compiles dozens of messages, so each only points at its
/// parts, and all share the code that spells them.
class Phrase {
 public:
  constexpr virtual void append_to(Text& text) const = 0;

 protected:
  ~Phrase() = default;
};

template <class Part>
class PhraseOf final : public Phrase {
 public:
  TENON_INLINE constexpr explicit PhraseOf(Part part) : part_(part) {}
  TENON_LIGHT constexpr void append_to(Text& text) const override { text << part_; }
  TENON_INLINE constexpr const Phrase* address() const { return this; }

 private:
  Part part_;
};

TENON_SETUP constexpr Text join_phrases(std::initializer_list<const Phrase*> phrases) {
  Text text;
  for (const Phrase* phrase : phrases) phrase->append_to(text);
  return text;
}

/// Joins strings, integers and anything else with an operator<< for Text.
template <class... Parts>
TENON_INLINE constexpr Text concatenate(const Parts&... parts) {
  // Literals of all lengths are one type.
  return join_phrases(
      {PhraseOf<std::conditional_t<std::is_array_v<Parts>, const char*, const Parts&>>(parts)
           .address()...});
}

}  // namespace TENON_NAMESPACE::detail
