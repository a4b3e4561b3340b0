#pragma once

#include <concepts>
#include <string_view>

#include <tenon/core/config.hpp>
#include <tenon/core/error.hpp>
#include <tenon/core/formula_reader.hpp>
#include <tenon/core/hash.hpp>
#include <tenon/core/name.hpp>
#include <tenon/core/polynomial.hpp>
#include <tenon/core/text.hpp>

namespace TENON_NAMESPACE {

namespace detail {

/// What formulas call the size that has no name.
inline constexpr std::string_view unnamed_size = "upto";

}  // namespace detail

/// The length of one axis: a plain integer, or a formula of sizes that each call chooses, such as
/// `(upto<64, "h"> + 1) / 2`. Extents can be added, subtracted, multiplied and divided, which
/// rounds down. `==` tells whether two are sure to be equal.
struct Extent {
  // Its value is `fixed + scale * formula`. The rest is 0 for a static one, whose scale is 0.
  detail::Index fixed;
  detail::Index scale;
  detail::Index bound;  // the most that the formula can be
  detail::Hash id;      // of the formula, or 0 if that is just the size with no name
  // A Polynomial's text, unless the id is 0. It is kept in place, since no template argument can
  // own memory.
  char formula[detail::Polynomial::longest_text + 1];

  Extent() = default;

  /// A length that is known.
  template <std::integral Integer>
  constexpr Extent(Integer length)
      : fixed(detail::Index(length)), scale(0), bound(0), id(0), formula{} {}

  /// `factor * upto<limit> + fixed_part`, or the same of a formula whose largest value is `limit`.
  constexpr Extent(detail::Index fixed_part, detail::Index factor, detail::Index limit,
                   std::string_view text = {})
      : fixed(fixed_part),
        scale(factor),
        bound(factor == 0 ? 0 : limit),
        id(factor == 0 || text.empty() ? 0 : detail::hash_of(text)),
        formula{} {
    for (std::size_t i = 0; id != 0 && i < text.size(); ++i) formula[i] = text[i];
  }

  /// An invalid polynomial, or one whose text is too long, gives an Extent that no shape can have.
  static constexpr Extent of(const detail::Polynomial& whole) {
    if (whole.is_valid && whole.is_constant()) return whole.constant();
    const auto [low, high] = whole.range();
    if (!whole.is_valid || low == -detail::huge || high == detail::huge) return {0, 1, 0, "?"};
    const detail::Polynomial unit = (whole - whole.constant()).scaled_down(whole.content());
    const detail::Index most = unit.range().high;
    const detail::Text text = unit.text();
    if (text.size() > detail::Polynomial::longest_text) return {0, 1, 0, "?"};
    const bool is_unnamed = text == detail::concatenate(detail::unnamed_size, "<", most, ">");
    return {whole.constant(), whole.content(), most, is_unnamed ? "" : text.view()};
  }

  /// Its formula, in the form that arithmetic takes.
  constexpr detail::Polynomial polynomial() const {
    using detail::Polynomial;
    if (scale == 0) return fixed;
    if (id == 0) return Polynomial::size(detail::unnamed_size, bound) * scale + fixed;
    return Polynomial::parse(formula) * scale + fixed;
  }

  /// Whether it depends on no size.
  constexpr bool is_static() const { return scale == 0; }

  /// False for the result of arithmetic that has no formula.
  constexpr bool is_valid() const { return id == 0 || formula[0] != '?'; }

  /// Its value if its one size is `n`. Throws GraphError unless it is static or `a * size + b`.
  constexpr detail::Index at(detail::Index n) const {
    if (scale != 0 && size_name().empty())
      detail::fail<GraphError>("at: the length is no a * n + b");
    return scale * n + fixed;
  }

  /// No call makes it longer, and memory is planned for this.
  constexpr detail::Index largest() const { return scale * bound + fixed; }

  /// No call makes it shorter.
  constexpr detail::Index smallest() const {
    if (id == 0 || !size_name().empty()) return fixed;
    return polynomial().range().low;
  }

  /// If it is `a * size + b`, the name of that size, and else nothing. It points into this Extent.
  constexpr std::string_view size_name() const {
    if (id == 0) return scale == 0 ? "" : detail::unnamed_size;
    const std::string_view text(formula);
    std::size_t end = 0;
    while (end < text.size() && text[end] != '>') ++end;
    const std::size_t length = detail::length_of_name(text);
    return text.substr(0, end + 1 == text.size() && text[length] == '<' ? length : 0);
  }

  /// Equal extents have equal hashes.
  constexpr detail::Hash hash(detail::Hash seed = 0) const {
    return detail::mix(seed, fixed, scale, detail::Hash(bound) + id);
  }

  friend constexpr bool operator==(const Extent& a, const Extent& b) {
    return a.fixed == b.fixed && a.scale == b.scale && a.bound == b.bound && a.id == b.id;
  }

  friend constexpr Extent operator+(const Extent& a, const Extent& b) {
    if (a.scale == 0) return b.with(a.fixed + b.fixed, b.scale);
    if (b.scale == 0 || a.is_like(b)) return a.with(a.fixed + b.fixed, a.scale + b.scale);
    return of(a.polynomial() + b.polynomial());
  }

  friend constexpr Extent operator-(const Extent& a, const Extent& b) {
    if (b.scale == 0 || (a.is_like(b) && a.scale >= b.scale)) {
      return a.with(a.fixed - b.fixed, a.scale - b.scale);
    }
    return of(a.polynomial() - b.polynomial());
  }

  friend constexpr Extent operator-(const Extent& a) { return Extent(0) - a; }

  friend constexpr Extent operator*(const Extent& a, const Extent& b) {
    if (a.scale == 0 && b.scale != 0) return b * a;
    if (b.scale == 0 && (a.scale == 0 || b.fixed >= 0)) {
      return a.with(a.fixed * b.fixed, a.scale * b.fixed);
    }
    return of(a.polynomial() * b.polynomial());
  }

  friend constexpr Extent operator/(const Extent& a, const Extent& b) {
    if (b.scale == 0 && b.fixed > 0 && a.scale % b.fixed == 0) {
      return a.with(detail::floor_divide(a.fixed, b.fixed), a.scale / b.fixed);
    }
    return of(a.polynomial() / b.polynomial());
  }

  friend constexpr Extent min(const Extent& a, const Extent& b) {
    if (a.is_like(b) && a.scale == b.scale) return a.fixed < b.fixed ? a : b;
    return of(detail::Polynomial::least(a.polynomial(), b.polynomial()));
  }

  friend constexpr Extent max(const Extent& a, const Extent& b) { return a + b - min(a, b); }

  /// Its formula, under another offset and scale.
  constexpr Extent with(detail::Index fixed_part, detail::Index factor) const {
    if (factor == 0 && is_valid()) return fixed_part;
    Extent other = *this;
    other.fixed = fixed_part;
    other.scale = factor == 0 ? 1 : factor;
    return other;
  }

 private:
  constexpr bool is_like(const Extent& other) const {
    return id == other.id && bound == other.bound;
  }
};

/// `upto<bound, name>`, for a Graph whose sizes are known only at run time. Throws GraphError
/// unless the bound is positive and the name is an identifier of at most 100 characters.
constexpr Extent named_size(std::string_view name, std::int64_t bound) {
  using namespace detail;
  if (name.empty() || name.size() > 100 || length_of_name(name) != name.size() || bound <= 0) {
    fail<GraphError>(
        "a size needs a positive bound, and a name that is an identifier of at most "
        "100 characters");
  }
  if (name == unnamed_size) return {0, 1, bound};
  return {0, 1, bound, concatenate(name, "<", bound, ">")};
}

namespace detail {

template <Index Bound, Name N>
consteval Extent size_upto() {
  static_assert(N.view().size() <= 100 && length_of_name(N) == N.view().size(),
                "tenon: the name of a size is an identifier of at most 100 characters");
  return named_size(N.view().empty() ? unnamed_size : N.view(), Bound);
}

/// An Extent made afresh. As template arguments, g++ 12 tells equal values apart by how they were
/// made.
constexpr Extent remade(const Extent& extent) {
  return {extent.fixed, extent.scale, extent.bound, extent.formula};
}

/// As FormulaReader reads it.
TENON_SETUP constexpr Text& operator<<(Text& text, const std::same_as<Extent> auto& extent) {
  if (extent.is_static()) return text << extent.fixed;
  const bool is_enclosed = extent.scale != 1 && extent.size_name().empty();
  if (extent.scale != 1) text << extent.scale << (is_enclosed ? " * (" : " * ");
  if (extent.id == 0) text << unnamed_size << "<" << extent.bound << ">";
  char last = '(';
  for (const char* c = extent.formula; *c != '\0'; last = *c++) {
    const bool is_binary =
        (*c == '+' || *c == '-' || *c == '*' || *c == '/') && last != '(' && last != ',';
    text << (is_binary ? " " : "") << std::string_view(c, 1) << (is_binary || *c == ',' ? " " : "");
  }
  if (is_enclosed) text << ")";
  if (extent.fixed > 0) text << " + " << extent.fixed;
  if (extent.fixed < 0) text << " - " << 0 - std::uint64_t(extent.fixed);
  return text;
}

}  // namespace detail

/// A size from 0 to `Bound`, chosen at each call. Memory is planned for the bound. A plan may have
/// one with no name, and others that differ in their names.
template <detail::Index Bound, Name N = "">
  requires(Bound > 0)
inline constexpr Extent upto = detail::remade(detail::size_upto<Bound, N>());

}  // namespace TENON_NAMESPACE
