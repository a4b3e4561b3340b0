#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <tenon/core/namespace.hpp>

// Users' text within Tenon's own.
namespace TENON_NAMESPACE::detail {

/// A name or a value, made fit for a message: short, and on one line.
inline std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 200;
  std::string shown(text.substr(0, longest));
  for (char& c : shown) c = static_cast<unsigned char>(c) < ' ' || c == 0x7f ? '?' : c;
  return text.size() > longest ? shown.append("...") : shown;
}

inline std::string in_quotes(std::string_view text) { return '\'' + excerpt(text) + '\''; }

/// All of `text`, with JSON's escapes, so that it is one line and holds no bare quote.
inline std::string escaped(std::string_view text) {
  constexpr std::string_view hex = "0123456789abcdef";
  std::string result;
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\' || c == '\n') {
      result.append({'\\', c == '\n' ? 'n' : c});
    } else if (code < ' ') {
      result.append("\\u00").append({hex[code / 16], hex[code % 16]});
    } else {
      result.push_back(c);
    }
  }
  return result;
}

}  // namespace TENON_NAMESPACE::detail
