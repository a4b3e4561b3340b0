#pragma once

#include <cstddef>

#include <tenon/core/name.hpp>
#include <tenon/core/text.hpp>

namespace TENON_NAMESPACE::detail {

/// A message carried out of constant evaluation. Empty means that nothing is wrong.
struct Verdict {
  static constexpr std::size_t capacity = 400;

  std::size_t length = 0;
  char chars[capacity]{};

  constexpr Verdict() = default;
  constexpr explicit Verdict(std::string_view message)
      : length(message.size() < capacity ? message.size() : capacity) {
    for (std::size_t i = 0; i < length; ++i) chars[i] = message[i];
  }

  constexpr bool ok() const { return length == 0; }
  constexpr std::size_t size() const { return length; }
  constexpr const char* data() const { return chars; }
  constexpr std::string_view view() const { return {chars, length}; }
};

/// Naming `CompileError<message>` as a complete type stops the build, with the message in the
/// first error. Before C++26 the only computed text a compiler prints is a template argument.
#if __cpp_static_assert >= 202306L
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wc++26-extensions"
#endif
template <const Verdict& Message>
struct CompileError {
  static_assert(Message.ok(), Message);
};
#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif
#elif defined(__clang__)
/// clang cuts short any longer string in a template argument, so a message is wrapped into lines.
inline constexpr std::size_t line_width = 36;

/// The length of the first line of `text`. It ends at a space, outside a shape if it can.
constexpr std::size_t first_line(std::string_view text) {
  if (text.size() <= line_width) return text.size();
  std::size_t length = line_width;
  bool in_shape = false;
  for (std::size_t i = 1; i <= line_width; ++i) {
    in_shape = text[i] == '[' || (in_shape && text[i] != ']');
    if (text[i] == ' ' && !in_shape) length = i;
  }
  return length;
}

/// Visits each line with its number, and returns how many there are.
constexpr std::size_t wrap(const Verdict& message, auto visit) {
  std::size_t count = 0;
  for (std::string_view rest = message.view(); !rest.empty();) {
    const std::size_t length = first_line(rest);
    visit(count++, rest.substr(0, length));
    rest.remove_prefix(length);
    if (rest.starts_with(' ')) rest.remove_prefix(1);
  }
  return count;
}

template <std::size_t Count>
struct Lines {
  char lines[Count][line_width + 1];
};

template <std::size_t Count>
constexpr Lines<Count> lines_of(const Verdict& message) {
  Lines<Count> padded{};
  wrap(message, [&padded](std::size_t number, std::string_view line) {
    for (std::size_t i = 0; i < line_width; ++i) {
      padded.lines[number][i] = i < line.size() ? line[i] : ' ';
    }
  });
  return padded;
}

constexpr std::size_t line_count(const Verdict& message) {
  return wrap(message, [](std::size_t /*number*/, std::string_view /*line*/) {});
}

template <auto Message>
struct error;

template <const Verdict& Message>
struct CompileError : error<lines_of<line_count(Message)>(Message)> {};
#else
template <Name Message>
struct error;

template <const Verdict& Message>
struct CompileError {
  static_assert(sizeof(error<Name<Message.length + 1>(Message.view())>) > 0);
};
#endif

}  // namespace TENON_NAMESPACE::detail
