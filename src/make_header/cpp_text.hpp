#pragma once

#include <tenon/graph.hpp>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

// Names and numbers as C++. A model's own text reaches a header only through `string_literal` and
// Identifiers, so that it can never become code.
namespace TENON_NAMESPACE::detail::codegen {

using Texts = std::vector<std::string>;

inline std::string joined(const Texts& items, std::string_view separator = ", ") {
  std::string text;
  for (const std::string& item : items) text.append(text.empty() ? "" : separator).append(item);
  return text;
}

/// All but plain ASCII is escaped, in octal, since a hexadecimal escape takes the digits after it.
inline std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    if (code >= ' ' && code <= '~' && c != '"' && c != '\\' && c != '?') {
      literal.push_back(c);
    } else {
      literal.append({'\\', char('0' + code / 64), char('0' + code / 8 % 8), char('0' + code % 8)});
    }
  }
  return literal + '"';
}

/// Keywords, lower-case macros of common platforms, and the names that a header itself relies on.
inline bool is_reserved(const std::string& word) {
  constexpr std::string_view words =
      " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t "
      "char16_t char32_t class co_await co_return co_yield compl concept const const_cast "
      "consteval constexpr constinit continue decltype default delete do double dynamic_cast else "
      "enum explicit export extern false float for friend goto if inline int long mutable "
      "namespace new noexcept not not_eq nullptr operator or or_eq private protected public "
      "register reinterpret_cast requires return short signed sizeof static static_assert "
      "static_cast struct switch template this thread_local throw true try typedef typeid "
      "typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq "
      "emit errno far i386 interface linux math_errhandling near signals slots small stderr stdin "
      "stdout unix main max min std tenon ";
  return words.find(' ' + word + ' ') != std::string_view::npos;
}

/// The global functions of C and POSIX that a model's file might well be named after.
inline bool is_c_function(const std::string& word) {
  constexpr std::string_view words =
      " abs access alarm clock div exp gamma index link log pause pipe pow rand random read remove "
      "round select signal sin sleep sync system tanh time wait write y0 y1 ";
  return words.find(' ' + word + ' ') != std::string_view::npos;
}

/// Gives each name an identifier of its own, in lower case, which keeps it apart from most macros.
class Identifiers {
 public:
  std::string add(std::string_view name) {
    constexpr std::size_t longest = 80;
    std::string stem;
    for (const char c : name.substr(name.size() - std::min(name.size(), longest))) {
      if (c >= 'A' && c <= 'Z') {
        stem.push_back(char(c - 'A' + 'a'));
      } else if ((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9')) {
        stem.push_back(c);
      } else if (!stem.empty() && stem.back() != '_') {
        stem.push_back('_');
      }
    }
    if (stem.ends_with('_')) stem.pop_back();
    if (stem.empty() || stem[0] <= '9') stem.insert(0, "n");
    std::string identifier = is_reserved(stem) ? stem + '_' : stem;
    while (!taken_.insert(identifier).second) identifier = spell(stem, "_", ++repeats_[stem] + 1);
    return identifier;
  }

 private:
  std::set<std::string> taken_;
  std::map<std::string, int> repeats_;
};

inline std::string type_name(ElementType element) {
  return std::string(detail::traits_of(element).cpp_name);
}

inline std::string integer_literal(std::int64_t value) {
  // The digits of the least one are too many for a literal, whose sign is an operator.
  return value == std::numeric_limits<std::int64_t>::min() ? spell(value + 1, " - 1")
                                                           : spell(value);
}

inline std::string real_literal(double value, ElementType element = ElementType::float64) {
  const bool is_float = element == ElementType::float32;
  const std::string digits = is_float ? spell_real<float>(value) : spell_real(value);
  const std::string limits = "std::numeric_limits<" + type_name(element) + ">::";
  if (digits.starts_with("nan")) return limits + "quiet_NaN()";
  if (digits.ends_with("inf")) return (value < 0 ? "-" : "") + limits + "infinity()";
  return digits + (is_float ? "F" : "");
}

/// An expression of exactly that type.
inline std::string element_literal(ElementBits bits, ElementType element) {
  if (is_floating(element)) return real_literal(from_bits<double>(bits), element);
  if (is_half(element))
    return type_name(element) + "{" + real_literal(from_bits<double>(bits)) + "}";
  return type_name(element) + "{" + integer_literal(from_bits<Index>(bits)) + "}";
}

}  // namespace TENON_NAMESPACE::detail::codegen
