#pragma once

#include <cstdint>
#include <functional>

#include <tenon/core/namespace.hpp>

namespace TENON_NAMESPACE::detail {

/// The first 64 bits of Philox4x32-10 (Salmon et al., 2011) for the counter (index, call) and
/// `key`, low words first. `Word` is std::uint64_t or a vector of it, and `multiply`
/// gives the full product of two words below 2^32.
template <class Word, class Multiply = std::multiplies<>>
constexpr Word philox(Word index, Word call, Word key, Multiply multiply = {}) {
  const auto word = [](std::uint64_t value) { return Word(value); };
  const Word low = word(0xffffffff);
  Word c0 = index & low;
  Word c1 = index >> 32;
  Word c2 = call & low;
  Word c3 = call >> 32;
  Word k0 = key & low;
  Word k1 = key >> 32;
  for (int round = 0; round < 10; ++round) {
    const Word p0 = multiply(c0, word(0xd2511f53));
    const Word p1 = multiply(c2, word(0xcd9e8d57));
    c0 = (p1 >> 32) ^ c1 ^ k0;
    c1 = p1 & low;
    c2 = (p0 >> 32) ^ c3 ^ k1;
    c3 = p0 & low;
    k0 = (k0 + word(0x9e3779b9)) & low;
    k1 = (k1 + word(0xbb67ae85)) & low;
  }
  return c0 | (c1 << 32);
}

}  // namespace TENON_NAMESPACE::detail
