#pragma once

#include <cstddef>

#include <tenon/core/name.hpp>
#include <tenon/core/text.hpp>

namespace tenon::detail {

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
};

/// Naming `CompileError<message>` as a complete type stops the build, with the message in the
/// first error. Before C++26 the only computed text a compiler prints is a template argument.
#if __cpp_static_assert >= 202306L
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wc++26-extensions"
template <const Verdict& Message>
struct CompileError {
  static_assert(Message.ok(), Message);
};
#pragma GCC diagnostic pop
#else
template <Name Message>
struct error;

template <const Verdict& Message>
struct CompileError {
  error<Name<Message.length + 1>(std::string_view(Message.chars, Message.length))> rejected;
};
#endif

}  // namespace tenon::detail
