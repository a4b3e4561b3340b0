#pragma once

#include <tenon/core/config.hpp>
#include <tenon/core/extent.hpp>
#include <tenon/core/hash.hpp>

namespace tenon::detail {

/// A volume, stride or offset: sums of products of extents, so a polynomial in n.
///
/// Loops here and in Shape are short and inlined everywhere, so unrolling them would only slow the
/// build.
struct Size {
  int degree;
  Index terms[max_rank + 1];  // terms[k] multiplies n^k; those past the degree are 0

  static constexpr Size of(Index value) { return {0, {value}}; }
  static constexpr Size of(const Extent& extent) {
    return {extent.scale == 0 ? 0 : 1, {extent.fixed, extent.scale}};
  }

  constexpr bool is(Index value) const { return degree == 0 && terms[0] == value; }

  constexpr Index at(Index n) const {
    Index value = terms[degree];
    TENON_UNROLL(1)
    for (int k = degree - 1; k >= 0; --k) value = value * n + terms[k];
    return value;
  }

  constexpr Hash hash() const {
    Hash hash = Hash(terms[0]);
    TENON_UNROLL(1)
    for (int k = 1; k <= degree; ++k) hash = mix(hash, terms[k], k);
    return hash;
  }

  friend constexpr bool operator==(const Size& a, const Size& b) {
    if (a.degree != b.degree) return false;
    for (int k = 0; k <= a.degree; ++k) {
      if (a.terms[k] != b.terms[k]) return false;
    }
    return true;
  }

  friend constexpr Size operator+(Size a, const Size& b) {
    for (int k = 0; k <= b.degree; ++k) a.terms[k] += b.terms[k];
    return a.trimmed(a.degree > b.degree ? a.degree : b.degree);
  }

  friend constexpr Size operator*(const Size& a, const Size& b) {
    if (a.degree + b.degree == 0) return {0, {a.terms[0] * b.terms[0]}};
    Size product{};
    TENON_UNROLL(1)
    for (int i = 0; i <= a.degree; ++i) {
      TENON_UNROLL(1)
      for (int j = 0; j <= b.degree; ++j) product.terms[i + j] += a.terms[i] * b.terms[j];
    }
    return product.trimmed(a.degree + b.degree);
  }

 private:
  constexpr Size trimmed(int highest) {
    for (degree = highest; degree > 0 && terms[degree] == 0;) --degree;
    return *this;
  }
};

}  // namespace tenon::detail
