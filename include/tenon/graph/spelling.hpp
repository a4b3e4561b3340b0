#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include <tenon/core/initializer.hpp>
#include <tenon/core/real_from_chars.hpp>
#include <tenon/core/real_to_chars.hpp>
#include <tenon/ir/attributes.hpp>

// Attributes, types and initialisers as text, and back. Graph files hold these spellings, so what
// is read today must be read for good. Each `parse` takes the whole text or gives nothing.
namespace TENON_NAMESPACE::detail {

/// Reads tokens from left to right, and skips the spaces between them.
class Scanner {
 public:
  explicit Scanner(std::string_view text)
      : rest_(text), may_have_sizes_(text.find('<') != std::string_view::npos) {}

  bool at_end() {
    skip_spaces();
    return rest_.empty();
  }

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  template <class Number>
  std::optional<Number> number(auto... base) {
    skip_spaces();
    Number value{};
    const char* const first = rest_.data();
    const auto [end, error] = from_chars(first, first + rest_.size(), value, base...);
    if (error != std::errc{}) return {};
    rest_.remove_prefix(std::size_t(end - first));
    return value;
  }

  /// Python 2 wrote 3 as "3L".
  std::optional<Index> integer() {
    if (take("True") || take("true")) return 1;
    if (take("False") || take("false")) return 0;
    const auto value = number<Index>();
    if (value) take("L");
    return value;
  }

  /// A NaN may have its bits, as those of a double, in brackets.
  template <std::floating_point Real>
  std::optional<double> real() {
    if (!take("nan(0x")) return number<Real>();
    const auto bits = number<ElementBits>(16);
    constexpr ElementBits infinity = ElementBits{0x7ff} << 52;  // -ffast-math has no std::isnan
    if (!bits || !take(")") || *bits << 1 <= infinity << 1) return {};
    return from_bits<double>(*bits);
  }

  /// "3", or a formula with a size in it, such as "2 * upto<8> - 1" or "(h<64> + 1) / 2".
  std::optional<Extent> extent() {
    if (const auto length = formula()) return length;
    return integer();
  }

  std::optional<Extent> formula() {
    if (!may_have_sizes_) return {};
    FormulaReader reader{rest_};
    const Extent length = Extent::of(reader.sum());
    if (!length.is_valid() || reader.sizes.empty()) return {};
    rest_ = reader.rest;
    return length;
  }

  /// "(a, b)", "(a,)" or "[a, b]", where `item()` reads one.
  template <class T>
  std::optional<std::vector<T>> tuple(auto item) {
    const std::string_view close = take("(") ? ")" : take("[") ? "]" : "";
    if (close.empty()) return {};
    std::vector<T> items;
    for (bool may_go_on = true; !take(close); may_go_on = take(",")) {
      const std::optional<T> next = may_go_on ? item() : std::nullopt;
      if (!next) return {};
      items.push_back(*next);
    }
    return items;
  }

  /// A tuple, or one item on its own.
  template <class T>
  std::optional<std::vector<T>> one_or_more(auto item) {
    skip_spaces();
    if (rest_.starts_with('(') || rest_.starts_with('[')) return tuple<T>(item);
    const std::optional<T> only = item();
    if (!only) return {};
    return std::vector<T>{*only};
  }

  /// `result`, if nothing follows it.
  template <class T>
  std::optional<T> whole(std::optional<T> result) {
    if (!at_end()) return {};
    return result;
  }

 private:
  template <class T>
  static auto from_chars(const char* first, const char* last, T& value, auto... base) {
#ifndef __cpp_lib_to_chars
    if constexpr (std::floating_point<T>) {
      return real_from_chars(first, last, value);
    } else
#endif
      return std::from_chars(first, last, value, base...);
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  std::string_view rest_;
  bool may_have_sizes_;
};

inline std::string spell(const auto&... parts) { return std::string(concatenate(parts...).view()); }

/// The shortest text that gives the same bits, and cannot be taken for an integer.
template <std::floating_point Real = double>
std::string spell_real(double value) {
  std::array<char, 32> digits{};
  const auto written = [&digits](auto... what) {
    char* const first = digits.data();
    return std::string(first, std::to_chars(first, first + digits.size(), what...).ptr);
  };
  // By its bits, which -ffast-math cannot assume away.
  constexpr auto infinity = std::bit_cast<ElementBits>(infinite);
  constexpr auto plain_nan = infinity | ElementBits{1} << 51;
  const auto bits = std::bit_cast<ElementBits>(value);
  if (bits << 1 > infinity << 1)
    return bits == plain_nan ? "nan" : "nan(0x" + written(bits, 16) + ")";
#ifdef __cpp_lib_to_chars
  const std::string text = written(Real(value));
#else
  const std::string text = shortest_real(Real(value));
#endif
  return text.find_first_of(".ef") == std::string::npos ? text + ".0" : text;
}

/// As Python writes one: "()", "(3,)" or "(3, 3)".
inline std::string spell_tuple(std::size_t count, const auto& spell_item) {
  std::string text = "(";
  for (std::size_t i = 0; i < count; ++i) text.append(i == 0 ? "" : ", ").append(spell_item(i));
  return text.append(count == 1 ? ",)" : ")");
}

inline std::string spell_extents(ListView<Extent> extents) {
  return spell_tuple(std::size_t(extents.size()),
                     [&](std::size_t i) { return spell(extents[int(i)]); });
}

inline std::optional<std::vector<Extent>> parse_extents(std::string_view text) {
  // A formula may start with a bracket, as a tuple does.
  if (Scanner in(text); const auto only = in.whole(in.formula())) return std::vector{*only};
  Scanner in(text);
  return in.whole(in.one_or_more<Extent>([&in] { return in.extent(); }));
}

inline std::optional<double> parse_real(std::string_view text) {
  Scanner in(text);
  return in.whole(in.real<double>());
}

/// Gives a tuple of integers its one spelling, and leaves any other text as it is.
inline std::string normalized(std::string_view text) {
  Scanner in(text);
  const bool has_flags = text.find('<') == std::string_view::npos &&
                         text.find('e') != std::string_view::npos;  // True and False stay words
  const auto tuple = in.whole(in.tuple<Extent>([&in] { return in.extent(); }));
  return tuple && !has_flags ? spell_extents(*tuple) : std::string(text);
}

inline std::string spell_attribute(const Attributes& attributes, std::string_view key) {
  if (attributes.is_real(key)) return spell_real(attributes.real(key, 0));
  if (!attributes.text(key).empty()) return std::string(attributes.text(key));
  const auto values = attributes.integers(key);
  return values.size() == 1 ? spell(values[0]) : spell_extents(values);
}

/// Integers if the text is such, else a number if it is one, else a string.
inline NodeAttribute parse_attribute(std::string_view key, std::string_view text) {
  if (const auto extents = parse_extents(text)) return {key, std::span(*extents)};
  if (const auto real = parse_real(text)) return {key, *real};
  return {key, text};
}

/// The value of a constant or a literal.
inline std::string spell_elements(const Attributes& attributes, const TensorInfo& type) {
  const auto element = [&](std::size_t i) {
    const ElementBits bits = attributes.element(int(i));
    if (!is_real(type.element)) return spell(from_bits<Index>(bits));
    const auto value = from_bits<double>(bits);
    return visit_floating(type.element,
                          [value]<class T>(T /*zero*/) { return spell_real<T>(value); });
  };
  if (type.shape.rank == 0) return element(0);
  return spell_tuple(std::size_t(type.shape.largest_volume()), element);
}

inline std::optional<std::vector<ElementBits>> parse_elements(std::string_view text,
                                                              ElementType type) {
  Scanner in(text);
  return in.whole(in.one_or_more<ElementBits>([&]() -> std::optional<ElementBits> {
    if (is_real(type)) {
      const auto real = visit_floating(type, [&in]<class T>(T /*zero*/) { return in.real<T>(); });
      if (real) return to_bits(*real, type);
    } else if (const auto integer = in.integer(); integer && fits(*integer, type)) {
      return to_bits(*integer, type);
    }
    return {};
  }));
}

/// As in "float[upto<8>, 3]". The shape may yet have a fault.
inline std::optional<TensorInfo> parse_type(std::string_view text) {
  for (int element = 0; element < element_type_count; ++element) {
    Scanner in(text);
    if (!in.take(name_of(ElementType(element)))) continue;
    const auto extents = in.whole(in.tuple<Extent>([&in] { return in.extent(); }));
    if (!extents || extents->size() > max_rank) continue;  // one name may start another
    return TensorInfo{ElementType(element), Shape::of(*extents)};
  }
  return {};
}

/// Calls `visit(Extent&)` for each run-time length in the text of an attribute. Returns the text
/// with what it made of them, or nothing if there were none.
std::optional<std::string> visit_lengths(std::string_view text, const auto& visit) {
  if (text.find('<') == std::string_view::npos) return {};
  const auto visit_all = [&visit](std::span<Extent> extents) {
    for (Extent& extent : extents) {
      if (!extent.is_static()) visit(extent);
    }
  };
  if (auto type = parse_type(text)) {
    visit_all(type->shape.extents);
    return spell(*type);
  }
  auto extents = parse_extents(text);
  if (!extents) return {};
  visit_all(*extents);
  return extents->size() == 1 ? spell(extents->front()) : spell_extents(*extents);
}

struct FillSpelling {
  Fill fill;
  std::string_view name;
  std::size_t numbers;
};

inline constexpr FillSpelling fill_spellings[] = {
    {Fill::constant, "constant", 1},     {Fill::uniform, "uniform", 2},
    {Fill::normal, "normal", 2},         {Fill::fan_uniform, "fan_uniform", 2},
    {Fill::fan_normal, "fan_normal", 2}, {Fill::padded_normal, "padded_normal", 1}};

/// As in "uniform(-0.5, 0.5)". Empty if the initialiser is unspecified.
inline std::string spell_initializer(const Initializer& start) {
  for (const auto& [fill, name, numbers] : fill_spellings) {
    if (fill != start.fill) continue;
    return spell(name, "(", spell_real(start.first),
                 numbers == 2 ? ", " + spell_real(start.second) : "", ")");
  }
  return "";
}

inline std::optional<Initializer> parse_initializer(std::string_view text) {
  Scanner in(text);
  for (const auto& [fill, name, numbers] : fill_spellings) {
    if (!in.take(name)) continue;
    const auto values = in.whole(in.tuple<double>([&in] { return in.real<double>(); }));
    if (!values || values->size() != numbers) return {};
    return Initializer{fill, values->front(), numbers == 2 ? values->back() : 0};
  }
  return {};
}

}  // namespace TENON_NAMESPACE::detail
