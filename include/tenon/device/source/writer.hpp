#pragma once

#include <concepts>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/core/element.hpp>
#include <tenon/core/size.hpp>

// Builds the text of device code.
namespace tenon::detail::device {

/// Something to put into a pattern.
struct Piece {
  std::string text;

  Piece(std::string words) : text(std::move(words)) {}
  Piece(std::string_view words) : text(words) {}
  Piece(const char* words) : text(words) {}
  Piece(std::integral auto number) : text(std::to_string(number)) {}

  /// The type of a value, as the prelude names it.
  Piece(ElementType element) : text(traits_of(element).device_name) {}

  /// A polynomial in the kernel's `n`.
  Piece(const Size& size) : Piece(size.terms[size.degree]) {
    for (int k = size.degree - 1; k >= 0; --k) {
      text = "(" + text + " * n" +
             (size.terms[k] == 0 ? "" : " + " + std::to_string(size.terms[k])) + ")";
    }
  }
};

using Pieces = std::initializer_list<Piece>;

/// `pattern`, with each `$` replaced by the next piece.
inline std::string fill(std::string_view pattern, Pieces pieces) {
  std::string text;
  for (const Piece& piece : pieces) {
    const std::size_t at = pattern.find('$');
    text.append(pattern.substr(0, at)).append(piece.text);
    pattern.remove_prefix(at + 1);
  }
  return text.append(pattern);
}

/// The type of an element in memory.
inline Piece stored(ElementType element) {
  return element == ElementType::boolean ? ElementType::uint8 : element;
}

/// One of the coordinates that a flat index stands for.
struct Digit {
  std::string name;
  Size extent;
};

using Digits = std::vector<Digit>;

inline Size volume_of(std::span<const Digit> digits) {
  Size volume = Size::of(1);
  for (const Digit& digit : digits) volume = volume * digit.extent;
  return volume;
}

/// The row-major index of the digits' values.
inline std::string flat_index(std::span<const Digit> digits) {
  std::string index;
  for (const Digit& digit : digits) {
    index = index.empty() ? fill("($)", {digit.name})
                          : fill("($ * $ + $)", {index, digit.extent, digit.name});
  }
  return index.empty() ? "0" : index;
}

class Writer {
 public:
  void line(std::string_view pattern, Pieces pieces = {}) {
    text_.append(2 * depth_, ' ').append(fill(pattern, pieces)).append("\n");
  }

  void open(std::string_view pattern = {}, Pieces pieces = {}) {
    line("$$", {fill(pattern, pieces), pattern.empty() ? "{" : " {"});
    ++depth_;
  }

  /// Opens a loop over `name` from 0 to a count that the device's compiler knows.
  void open_unrolled(std::string_view name, const Piece& count) {
    line("#pragma unroll");
    open("for (int $ = 0; $ < $; ++$)", {name, name, count, name});
  }

  void close(int blocks = 1) {
    for (; blocks > 0; --blocks) {
      --depth_;
      line("}");
    }
  }

  /// Defines the digits of `index`, which must be less than their volume.
  void split(std::string_view index, std::span<const Digit> digits) {
    for (std::size_t i = 0; i < digits.size(); ++i) {
      const Size below = volume_of(digits.subspan(i + 1));
      if (volume_of(digits).is(0) || digits[i].extent.is(1)) {
        line("const idx $ = 0;", {digits[i].name});
      } else if (i == 0) {
        line("const idx $ = (uidx)$ / $;", {digits[i].name, index, below});
      } else {
        line("const idx $ = (uidx)$ / $ % $;", {digits[i].name, index, below, digits[i].extent});
      }
    }
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::size_t depth_ = 1;
};

}  // namespace tenon::detail::device
