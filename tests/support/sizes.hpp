#pragma once

// Lengths worked out term by term, with no use of a schedule's slots.

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>

#include <tenon/ir/value_graph.hpp>

namespace support {

/// The value of each size, by name.
using SizeValues = std::map<std::string, std::int64_t, std::less<>>;

inline std::int64_t length_at(const tenon::detail::Polynomial& length, const SizeValues& sizes) {
  using Polynomial = tenon::detail::Polynomial;
  const auto value_of = [&sizes](const Polynomial::Factor& factor) -> std::int64_t {
    if (factor.kind == Polynomial::Factor::size) return sizes.at(std::string(factor.left()));
    const std::int64_t left = length_at(Polynomial::parse(factor.left()), sizes);
    const std::int64_t right = length_at(Polynomial::parse(factor.right()), sizes);
    if (factor.kind == Polynomial::Factor::minimum) return std::min(left, right);
    return right > 0 ? (left - (left % right + right) % right) / right : 0;
  };
  std::int64_t total = 0;
  for (const auto& [coefficient, factors] : length.terms) {
    std::int64_t term = coefficient;
    for (const auto& factor : factors) term *= value_of(factor);
    total += term;
  }
  return total;
}

inline std::int64_t length_at(const tenon::Extent& length, const SizeValues& sizes) {
  return length.is_static() ? length.fixed : length_at(length.polynomial(), sizes);
}

/// Each size of the graph at `choose(its least value, its bound)`.
SizeValues sizes_of(const tenon::detail::ValueGraph& graph, const auto& choose) {
  SizeValues sizes;
  for (const auto& [name, bound, least] : graph.tables.sizes.sizes) {
    sizes.emplace(name.view(), choose(least, bound));
  }
  return sizes;
}

/// Whether a call of the graph may have these sizes.
inline bool suits(const tenon::detail::ValueGraph& graph, const SizeValues& sizes) {
  return std::ranges::all_of(graph.tables.sizes.all(), [&](const auto& condition) {
    const std::int64_t excess =
        length_at(condition.left, sizes) - length_at(condition.right, sizes);
    return condition.is_equality ? excess == 0 : excess >= 0;
  });
}

}  // namespace support
