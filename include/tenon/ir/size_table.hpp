#pragma once

#include <cstdint>
#include <string_view>

#include <tenon/core/error.hpp>
#include <tenon/core/extent.hpp>
#include <tenon/core/hash.hpp>
#include <tenon/core/size.hpp>
#include <tenon/core/vector.hpp>

namespace TENON_NAMESPACE::detail {

/// A set of the sizes that a call chooses: bit i stands for the ith among a schedule's slots.
using SizeSet = std::uint32_t;

/// How a call finds the value of one slot: it is chosen, or follows from earlier slots. A size that
/// a kernel computes would be one more Kind.
struct SizeRule {
  enum Kind : std::uint8_t { chosen, sum, product, quotient, minimum };

  Kind kind;
  bool never_falls;  // as any size grows
  Size left;
  Size right;
  SizeSet uses;
  Index least;    // of one that is chosen
  Extent extent;  // invalid if its formula is too long, which only a stride's or a volume's can be

  /// Of one that is not chosen.
  constexpr Index at(Sizes n) const {
    const Index a = left.at(n);
    const Index b = right.at(n);
    if (kind == quotient) return b > 0 ? floor_divide(a, b) : 0;
    return kind == sum ? a + b : kind == product ? a * b : a < b ? a : b;
  }
};

/// The Extent that a Size stands for, given the rules of its slots. Its scale must not be negative.
TENON_SETUP constexpr Extent extent_of(const Size& size, const SizeRule* rules) {
  return size.is_static() ? Extent(size.fixed)
                          : rules[size.slot].extent.with(size.fixed, size.scale);
}

TENON_SETUP constexpr TensorInfo declared_type(const SizedType& type, const SizeRule* rules) {
  TensorInfo declared{type.element, {}};
  for (const Size& length : type.shape) declared.shape.push(extent_of(length, rules));
  return declared;
}

/// The slot of the size with this name, or `none`.
TENON_SETUP constexpr int slot_of_size(const auto& rules, std::string_view name) {
  for (int slot = 0; slot < rules.size(); ++slot) {
    if (rules[slot].kind == SizeRule::chosen && rules[slot].extent.size_name() == name) return slot;
  }
  return none;
}

/// Gives each formula a slot, so that equal lengths are equal Sizes.
class SizeTable {
 public:
  Vector<SizeRule> rules;  // by slot
  Vector<Index> bounds;    // likewise: the most that each can be

  constexpr Size of(const Extent& extent) {
    if (extent.is_static()) return Size::of(extent.fixed);
    const Hash key = mix(extent.id, extent.bound);
    int slot = slots_.find(key);
    if (slot == none) {
      const Extent unit = extent.with(0, 1);
      slot = unit.size_name().empty()
                 ? of(unit.polynomial()).slot
                 : add({SizeRule::chosen, true, {}, {}, SizeSet{1} << chosen_++, 0, unit},
                       unit.bound, {});
      slots_.insert(key, slot);
    }
    return {extent.fixed, extent.scale, slot};
  }

  constexpr SizedShape of(const Shape& shape) {
    SizedShape sized{shape.rank, {}, shape.largest_volume()};
    for (int axis = 0; axis < shape.rank; ++axis) sized.lengths[axis] = of(shape[axis]);
    return sized;
  }

  constexpr SizedType of(const TensorInfo& type) { return {type.element, of(type.shape)}; }

  constexpr Size sum(const Size& a, const Size& b) {
    if (a.scale != 0 && b.scale != 0 && a.slot != b.slot) return combined(a, b, false);
    const Index scale = a.scale + b.scale;
    return {a.fixed + b.fixed, scale, scale == 0 ? 0 : a.scale == 0 ? b.slot : a.slot};
  }

  constexpr Size product(const Size& a, const Size& b) {
    if (a.scale == 0) return b * a.fixed;
    return b.scale == 0 ? a * b.fixed : combined(a, b, true);
  }

 private:
  using Factor = Polynomial::Factor;

  /// `text` is the formula of a slot that is not chosen.
  constexpr int add(const SizeRule& rule, Index bound, const Text& text) {
    bounds.push(bound);
    texts_.push(text);
    return rules.push(rule);
  }

  constexpr Polynomial polynomial(const Size& size) const {
    const SizeRule& rule = rules[size.slot];
    if (rule.kind == SizeRule::chosen) return rule.extent.polynomial() * size.scale + size.fixed;
    return Polynomial::parse(texts_[size.slot]) * size.scale + size.fixed;
  }

  constexpr Size combined(const Size& a, const Size& b, bool multiplies) {
    const Hash key = mix(a.hash(), b.hash(), multiplies);
    int known = combinations_.find(key);
    if (known == none) {
      Polynomial result = polynomial(a);
      if (multiplies) result = result * polynomial(b);
      if (!multiplies) result = result + polynomial(b);
      const Size size = of(result);
      known = combinations_.insert(key, combined_.push(size));
    }
    return combined_[known];
  }

  constexpr Size of(const Polynomial& whole) {
    if (!whole.is_valid || whole.range().high == huge) fail<GraphError>(intricate_length);
    if (whole.is_constant()) return Size::of(whole.constant());
    const Polynomial unit = (whole - whole.constant()).scaled_down(whole.content());
    const Text text = unit.text();
    int slot = slots_.find(text.hash());
    if (slot == none) slot = slots_.insert(text.hash(), new_slot(unit, text));
    return {whole.constant(), whole.content(), slot};
  }

  constexpr int new_slot(const Polynomial& unit, const Text& text) {
    const Extent extent = Extent::of(unit);
    if (!extent.size_name().empty()) return of(extent).slot;
    SizeRule rule{SizeRule::product, true, {}, {}, 0, 0, extent};
    Polynomial left;
    Polynomial right;
    Polynomial::Term term = unit.terms[0];
    if (unit.terms.size() > 1) {
      rule.kind = SizeRule::sum;
      for (int i = 0; 2 * i < unit.terms.size(); ++i) left = left + Polynomial(unit.terms[i]);
      right = unit - left;
    } else if (term.factors.size() > 1 || term.coefficient != 1) {
      right = Polynomial(Polynomial::Term{1, {term.factors.pop()}});
      left = Polynomial(term);
    } else {
      const Factor& factor = term.factors[0];
      rule.kind = factor.kind == Factor::quotient ? SizeRule::quotient : SizeRule::minimum;
      left = Polynomial::parse(factor.left());
      right = Polynomial::parse(factor.right());
    }
    rule.left = of(left);
    rule.right = of(right);
    for (const Size& part : {rule.left, rule.right}) {
      if (part.fixed < 0 || part.scale < 0) rule.never_falls = false;
      if (part.is_static()) continue;
      rule.uses |= rules[part.slot].uses;
      rule.never_falls = rule.never_falls && rules[part.slot].never_falls;
    }
    if (rule.kind == SizeRule::quotient && !rule.right.is_static()) rule.never_falls = false;
    return add(rule, unit.range().high, text);
  }

  int chosen_ = 0;
  Vector<Text> texts_;
  HashMap slots_;
  HashMap combinations_;
  Vector<Size> combined_;
};

}  // namespace TENON_NAMESPACE::detail
