#pragma once

#include <cstdint>
#include <string_view>

#include <tenon/core/config.hpp>
#include <tenon/core/text.hpp>
#include <tenon/core/vector.hpp>

// The algebra of lengths. Equal lengths come out in one form, so comparing them is comparing text.
//
// In constant evaluation g++ 12 destroys the result of `?:` twice, so no Polynomial or Text is one.
namespace TENON_NAMESPACE::detail {

/// Arithmetic on lengths saturates here, far above any that a tensor can have.
inline constexpr Index huge = Index{1} << 60;

constexpr Index saturated(Index value) {
  return value > huge ? huge : value < -huge ? -huge : value;
}

constexpr Index saturated_product(Index a, Index b) {
  if (a == 0 || b == 0) return 0;
  const bool overflows = (a < 0 ? -a : a) > huge / (b < 0 ? -b : b);
  return !overflows ? a * b : (a < 0) == (b < 0) ? huge : -huge;
}

constexpr Index floor_divide(Index a, Index b) { return a / b - (a % b < 0 ? 1 : 0); }

/// Holds every value that a length can take.
struct Range {
  Index low;
  Index high;

  constexpr Range operator*(const Range& other) const {
    Range product{huge, -huge};
    for (const Index a : {low, high}) {
      for (const Index b : {other.low, other.high}) {
        const Index corner = saturated_product(a, b);
        if (corner < product.low) product.low = corner;
        if (corner > product.high) product.high = corner;
      }
    }
    return product;
  }
};

/// A polynomial, with integer coefficients, in named sizes and in what is no polynomial of them.
class Polynomial {
 public:
  struct Factor {
    /// Written `name<bound>`, `left/right` and `min(left,right)`.
    enum Kind : std::uint8_t { size, quotient, minimum };

    Kind kind;
    Text text;
    std::size_t split;  // where its `<`, `/` or `,` is
    Range range;

    constexpr std::string_view left() const {
      const std::size_t first = kind == minimum ? 4 : 0;
      return text.view().substr(first, split - first);
    }
    constexpr std::string_view right() const {
      return text.view().substr(split + 1, text.size() - split - (kind == quotient ? 1 : 2));
    }
  };

  struct Term {
    Index coefficient;
    Vector<Factor> factors;  // in the order of their text
  };

  /// The most characters in the text of a factor, or of an Extent's formula.
  static constexpr std::size_t longest_text = 127;

  Vector<Term> terms;  // higher degrees first, so the constant is last; none has a coefficient of 0
  bool is_valid = true;  // or else it was ill-formed or grew too large, as will all made from it

  constexpr Polynomial(Index value = 0) { add({saturated(value), {}}); }
  constexpr explicit Polynomial(const Term& term) { add(term); }

  static constexpr Polynomial invalid() {
    Polynomial result;
    result.is_valid = false;
    return result;
  }

  static constexpr Polynomial size(std::string_view name, Index bound) {
    if (bound <= 0 || bound >= huge) return invalid();
    return of({Factor::size, concatenate(name, "<", bound, ">"), name.size(), {0, bound}});
  }

  /// The inverse of text(). It is defined in core/formula_reader.hpp.
  static constexpr Polynomial parse(std::string_view text);

  constexpr bool is_constant() const { return terms.empty() || terms[0].factors.empty(); }

  constexpr Index constant() const {
    return terms.empty() || !terms.end()[-1].factors.empty() ? 0 : terms.end()[-1].coefficient;
  }

  /// The greatest common divisor of `start` and the coefficients, but for the constant.
  constexpr Index content(Index start = 0) const {
    for (const Term& term : terms) {
      for (Index rest = term.factors.empty() ? 0 : term.coefficient; rest != 0;) {
        const Index next = start % rest;
        start = rest;
        rest = next;
      }
    }
    return start < 0 ? -start : start;
  }

  /// With each coefficient divided, and rounded down.
  constexpr Polynomial scaled_down(Index divisor) const {
    Polynomial result;
    for (const Term& term : terms)
      result.add({floor_divide(term.coefficient, divisor), term.factors});
    return result;
  }

  constexpr Range range() const {
    Range total{0, 0};
    for (const Term& term : terms) {
      Range part{term.coefficient, term.coefficient};
      for (const Factor& factor : term.factors) part = part * factor.range;
      // A saturated end says nothing, so it must not cancel against another.
      if (part.low == -huge || part.high == huge) return {-huge, huge};
      total = {saturated(total.low + part.low), saturated(total.high + part.high)};
    }
    return total;
  }

  /// Whether its form alone, whatever the bounds, shows that it is never negative.
  constexpr bool has_no_negative_part() const {
    for (const Term& term : terms) {
      if (term.coefficient < 0) return false;
      for (const Factor& factor : term.factors) {
        if (factor.range.low < 0) return false;
      }
    }
    return true;
  }

  /// With no spaces, as in `2*batch<16>*((h<64>+1)/2)-1`.
  constexpr Text text() const {
    Text text;
    for (const Term& term : terms) {
      const Index magnitude = term.coefficient < 0 ? -term.coefficient : term.coefficient;
      text << (term.coefficient < 0 ? "-" : text.empty() ? "" : "+");
      const bool is_alone = magnitude == 1 && term.factors.size() == 1;
      bool follows = magnitude != 1 || term.factors.empty();
      if (follows) text << magnitude;
      for (const Factor& factor : term.factors) {
        const bool is_bare = is_alone || factor.kind != Factor::quotient;
        text << (follows ? "*" : "") << (is_bare ? "" : "(") << factor.text << (is_bare ? "" : ")");
        follows = true;
      }
    }
    if (text.empty()) text << "0";
    return text;
  }

  friend constexpr Polynomial operator+(Polynomial a, const Polynomial& b) {
    a.is_valid = a.is_valid && b.is_valid;
    for (const Term& term : b.terms) a.add(term);
    return a;
  }

  friend constexpr Polynomial operator-(const Polynomial& a, const Polynomial& b) {
    return a + b * -1;
  }

  friend constexpr Polynomial operator*(const Polynomial& a, const Polynomial& b) {
    Polynomial product;
    product.is_valid = a.is_valid && b.is_valid;
    for (const Term& left : a.terms) {
      for (const Term& right : b.terms) {
        if (product.is_valid) product.add(times(left, right));
      }
    }
    return product;
  }

  /// Rounds down. A divisor that varies gives 0 wherever it is not positive, unless it cancels.
  friend constexpr Polynomial operator/(const Polynomial& a, const Polynomial& b) {
    if (!a.is_valid || !b.is_valid || (b.is_constant() && b.constant() <= 0)) return invalid();
    if (b.is_constant()) return a.over_constant(b.constant());
    if (Polynomial exact = a.over_exactly(b); exact.is_valid) return exact;
    return floored(a, b, a.range() * Range{0, 1});
  }

  /// It simplifies only by what holds for any bounds, since those of a Graph can be changed.
  static constexpr Polynomial least(const Polynomial& a, const Polynomial& b) {
    Polynomial excess = a - b;
    if (!excess.is_valid) return excess;
    if (excess.has_no_negative_part()) return b;
    if ((b - a).has_no_negative_part()) return a;
    const Text left = a.text();
    const Text right = b.text();
    if (right.view() < left.view()) return least(b, a);
    const Range x = a.range();
    const Range y = b.range();
    return of({Factor::minimum,
               concatenate("min(", left, ",", right, ")"),
               4 + left.size(),
               {x.low < y.low ? x.low : y.low, x.high < y.high ? x.high : y.high}});
  }

 private:
  static constexpr int most_terms = 128;
  static constexpr int highest_degree = 16;

  static constexpr Polynomial of(const Factor& factor) {
    if (factor.text.size() > longest_text) return invalid();
    return Polynomial(Term{1, {factor}});
  }

  /// Negative if `a` comes first, and 0 if they differ only in their coefficients.
  static constexpr int order(const Term& a, const Term& b) {
    int difference = b.factors.size() - a.factors.size();
    for (int i = 0; difference == 0 && i < a.factors.size(); ++i) {
      difference = a.factors[i].text.view().compare(b.factors[i].text.view());
    }
    return difference;
  }

  static constexpr Term times(const Term& a, const Term& b) {
    Term product{saturated_product(a.coefficient, b.coefficient), {}};
    const Factor* other = b.factors.begin();
    for (const Factor& factor : a.factors) {
      for (; other != b.factors.end() && other->text.view() < factor.text.view(); ++other) {
        product.factors.push(*other);
      }
      product.factors.push(factor);
    }
    for (; other != b.factors.end(); ++other) product.factors.push(*other);
    return product;
  }

  constexpr void add(const Term& term) {
    if (term.coefficient == 0 || !is_valid) return;
    int at = 0;
    while (at < terms.size() && order(terms[at], term) < 0) ++at;
    if (at == terms.size() || order(terms[at], term) > 0) terms.insert(at, {0, term.factors});
    const Index sum = terms[at].coefficient += term.coefficient;
    if (sum == 0) terms.erase(at);
    is_valid = term.coefficient > -huge && term.coefficient < huge && sum > -huge && sum < huge &&
               terms.size() <= most_terms && term.factors.size() <= highest_degree;
  }

  /// Its text as one side of a quotient. A bare minus sign would negate the whole quotient.
  constexpr Text operand_text() const {
    const bool is_bare = is_constant() ? constant() >= 0
                                       : terms.size() == 1 && terms[0].coefficient == 1 &&
                                             terms[0].factors.size() == 1 &&
                                             terms[0].factors[0].kind != Factor::quotient;
    if (is_bare) return text();
    return concatenate("(", text(), ")");
  }

  static constexpr Polynomial floored(const Polynomial& a, const Polynomial& b, Range range) {
    const Text left = a.operand_text();
    return of({Factor::quotient, concatenate(left, "/", b.operand_text()), left.size(), range});
  }

  /// What stays under the bar has coefficients from 0 to `divisor` - 1, in lowest terms, and no
  /// quotient that could join this one: halving twice is dividing by 4.
  constexpr Polynomial over_constant(Index divisor) const {
    const Polynomial whole = scaled_down(divisor);
    const Polynomial rest = *this - whole * divisor;
    if (!rest.is_valid) return invalid();
    if (rest.is_constant()) return scaled_down(divisor);
    if (const Index common = rest.content(divisor); common > 1) {
      return whole + rest.scaled_down(common) / (divisor / common);
    }
    for (const Term& term : rest.terms) {
      if (term.coefficient != 1 || term.factors.size() != 1) continue;
      const Factor& inner = term.factors[0];
      if (inner.kind != Factor::quotient) continue;
      if (const Polynomial by = parse(inner.right()); by.is_constant()) {
        return whole + ((rest - Polynomial(term)) * by + parse(inner.left())) / (by * divisor);
      }
    }
    const auto [low, high] = rest.range();
    if (high == huge) return invalid();
    return whole +
           floored(rest, divisor, {floor_divide(low, divisor), floor_divide(high, divisor)});
  }

  /// Long division. The result is invalid if there is a remainder.
  constexpr Polynomial over_exactly(const Polynomial& divisor) const {
    const Term& lead = divisor.terms[0];
    Polynomial quotient;
    for (Polynomial rest = *this; !rest.terms.empty();) {
      const Term& first = rest.terms[0];
      Term part{first.coefficient / lead.coefficient, {}};
      const Factor* wanted = lead.factors.begin();
      for (const Factor& factor : first.factors) {
        if (wanted != lead.factors.end() && wanted->text == factor.text) {
          ++wanted;
        } else {
          part.factors.push(factor);
        }
      }
      if (wanted != lead.factors.end() || first.coefficient % lead.coefficient != 0)
        return invalid();
      quotient.add(part);
      rest = rest - Polynomial(part) * divisor;
      if (!rest.is_valid || !quotient.is_valid) return invalid();
    }
    return quotient;
  }
};

}  // namespace TENON_NAMESPACE::detail
