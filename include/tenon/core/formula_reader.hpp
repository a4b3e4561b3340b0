#pragma once

#include <string_view>

#include <tenon/core/polynomial.hpp>

namespace TENON_NAMESPACE::detail {

/// The length of the name of a size at the start of `text`. A name is an ASCII identifier.
constexpr std::size_t length_of_name(std::string_view text) {
  std::size_t length = 0;
  for (const char c : text) {
    const bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
    if (!is_letter && (length == 0 || c < '0' || c > '9')) break;
    ++length;
  }
  return length;
}

/// Reads a length such as `2 * batch<16> * ((h<64> + 1) / 2) - 1` from the start of any text. What
/// is ill-formed gives an invalid Polynomial.
struct FormulaReader {
  std::string_view rest;       // that it has not read
  std::string_view rebound{};  // the name of a size that is to have `new_bound` in place of its own
  Index new_bound = 0;
  Vector<Polynomial::Factor> sizes{};  // each that it has met

  constexpr Polynomial sum(int depth = 0) {
    const bool is_negated = take('-');
    Polynomial total = product(depth);
    if (is_negated) total = total * -1;
    while (total.is_valid) {
      if (take('+')) {
        total = total + product(depth);
      } else if (take('-')) {
        total = total - product(depth);
      } else {
        break;
      }
    }
    return total;
  }

 private:
  static constexpr int deepest = 16;

  constexpr void skip_spaces() {
    while (!rest.empty() && (rest[0] == ' ' || (rest[0] >= '\t' && rest[0] <= '\r'))) {
      rest.remove_prefix(1);
    }
  }

  constexpr bool take(char token) {
    skip_spaces();
    if (rest.empty() || rest[0] != token) return false;
    rest.remove_prefix(1);
    return true;
  }

  /// `huge` if there are no digits.
  constexpr Index number() {
    skip_spaces();
    const std::size_t before = rest.size();
    Index value = 0;
    for (; !rest.empty() && rest[0] >= '0' && rest[0] <= '9'; rest.remove_prefix(1)) {
      value = saturated(saturated_product(value, 10) + (rest[0] - '0'));
    }
    return rest.size() == before ? huge : value;
  }

  constexpr Polynomial product(int depth) {
    Polynomial total = operand(depth);
    while (total.is_valid) {
      if (take('*')) {
        total = total * operand(depth);
      } else if (take('/')) {
        total = total / operand(depth);
      } else {
        break;
      }
    }
    return total;
  }

  constexpr Polynomial sum_before(char close, int depth) {
    if (depth == deepest) return Polynomial::invalid();
    Polynomial inner = sum(depth + 1);
    if (!take(close)) inner.is_valid = false;
    return inner;
  }

  constexpr Polynomial operand(int depth) {
    if (take('(')) return sum_before(')', depth);
    const std::string_view name = rest.substr(0, length_of_name(rest));
    if (name.empty()) return number();
    rest.remove_prefix(name.size());
    if (name == "min" && take('(')) {
      const Polynomial left = sum_before(',', depth);
      if (!left.is_valid) return Polynomial::invalid();
      return Polynomial::least(left, sum_before(')', depth));
    }
    const Index bound = take('<') ? number() : 0;
    if (!take('>')) return Polynomial::invalid();
    Polynomial size = Polynomial::size(name, name == rebound ? new_bound : bound);
    if (size.is_valid) sizes.push(size.terms[0].factors[0]);
    return size;
  }
};

constexpr Polynomial Polynomial::parse(std::string_view text) { return FormulaReader{text}.sum(); }

}  // namespace TENON_NAMESPACE::detail
