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
namespace TENON_NAMESPACE::detail::device {

/// A product of Sizes, for which the schedule may have no slot.
class Count {
 public:
  Count(const Size& size = Size::of(1)) : factors_{size} {}

  Index at(Sizes n) const {
    Index product = 1;
    for (const Size& factor : factors_) product *= factor.at(n);
    return product;
  }

  bool is(Index value) const { return factors_.size() == 1 && factors_[0].is(value); }
  const std::vector<Size>& factors() const { return factors_; }

  friend Count operator*(Count a, const Count& b) {
    for (const Size& factor : b.factors_) {
      Size& first = a.factors_[0];
      if (factor.is_static()) {
        first = first * factor.fixed;
      } else if (first.is_static()) {
        first = factor * first.fixed;
      } else {
        a.factors_.push_back(factor);
      }
    }
    if (a.factors_[0].is(0)) a.factors_.resize(1);
    return a;
  }

 private:
  std::vector<Size> factors_;  // only a lone one can be static
};

/// Something to put into a pattern.
struct Piece {
  std::string text;

  Piece(std::string words) : text(std::move(words)) {}
  Piece(std::string_view words) : text(words) {}
  Piece(const char* words) : text(words) {}
  Piece(std::integral auto number) : text(std::to_string(number)) {}

  /// The type of a value, as the prelude names it.
  Piece(ElementType element) : text(traits_of(element).device_name) {}

  /// A function sees slot i as `n<i>`.
  Piece(const Size& size) : Piece(size.fixed) {
    if (size.is_static()) return;
    text = "(" + std::to_string(size.scale) + " * n" + std::to_string(size.slot) +
           (size.fixed == 0 ? "" : " + " + text) + ")";
  }

  Piece(const Count& count) {
    for (const Size& factor : count.factors())
      text += (text.empty() ? "" : " * ") + Piece(factor).text;
    if (count.factors().size() > 1) text = "(" + text + ")";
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

inline Count volume_of(std::span<const Digit> digits) {
  Count volume;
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
      const Count below = volume_of(digits.subspan(i + 1));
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

}  // namespace TENON_NAMESPACE::detail::device
