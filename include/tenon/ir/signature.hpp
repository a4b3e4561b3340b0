#pragma once

#include <string_view>

#include <tenon/core/shape.hpp>
#include <tenon/core/text.hpp>
#include <tenon/ir/attributes.hpp>
#include <tenon/ir/size_conditions.hpp>

namespace TENON_NAMESPACE::detail {

struct ValueGraph;

/// Counts a negative axis from the end.
constexpr int wrap_axis(Index axis, int rank) { return int(axis < 0 ? axis + rank : axis); }

/// The axes that a list names. An empty list names them all.
constexpr AxisSet axis_set(ListView<Extent> axes, int rank) {
  AxisSet set = axes.empty() ? all_axes(rank) : 0;
  for (const Extent& axis : axes) set |= 1 << wrap_axis(axis.fixed, rank);
  return set;
}

using Keys = Vector<std::string_view>;

/// A node's attributes as its type rule reads them. It notices a value of the wrong kind. An op has
/// the attributes whose values its rule asks for, so a rule asks even for those that it leaves to
/// the op's expansion.
class CheckedAttributes {
 public:
  /// The keys that are asked for go to `asked`, unless it is null.
  constexpr CheckedAttributes(const Attributes& all, Keys* asked = nullptr)
      : all_(all), asked_(asked) {}
  constexpr operator const Attributes&() const { return all_; }

  constexpr bool has(std::string_view key) const { return all_.has(key); }

  constexpr std::string_view text(std::string_view key) {
    if (asked_ != nullptr) asked_->push(key);
    return all_.text(key);
  }

  constexpr ListView<Extent> integers(std::string_view key) {
    if (!text(key).empty() || all_.is_real(key)) misread_ = key;
    return all_.integers(key);
  }

  constexpr Index integer(std::string_view key, Index otherwise = 0) {
    const auto values = integers(key);
    if (values.size() > 1 || (!values.empty() && !values[0].is_static())) misread_ = key;
    return all_.integer(key, otherwise);
  }

  constexpr double real(std::string_view key, double otherwise) {
    if (asked_ != nullptr) asked_->push(key);
    if (!all_.is_real(key)) integer(key);
    return all_.real(key, otherwise);
  }

  /// The key of such a value, or nothing.
  constexpr std::string_view misread() const { return misread_; }

 private:
  const Attributes& all_;
  Keys* asked_;
  std::string_view misread_;
};

/// What a type rule is asked about, and where it says what is wrong.
struct Signature {
  ListView<TensorInfo> inputs;
  CheckedAttributes attributes;
  const ValueGraph* subgraph = nullptr;
  int output = 0;  // which of the node's outputs is asked for

  int output_count = 1;
  Vector<Condition> conditions{};  // that each call must meet
  std::string_view broken_rule{};

  constexpr const TensorInfo& operator[](int i) const { return inputs[i]; }
  constexpr int arity() const { return inputs.size(); }
  constexpr bool ok() const { return broken_rule.empty(); }

  /// Records the first rule that does not hold. Returns whether all have held so far.
  constexpr bool require(bool holds, std::string_view rule) {
    if (!holds && ok()) broken_rule = rule;
    return ok();
  }

  /// Requires `a >= b`: now if that can be told, else of each call.
  constexpr bool require_at_least(const Extent& a, const Extent& b, std::string_view rule) {
    const Extent excess = a - b;
    if (!require(excess.is_valid(), intricate_length) || !require(excess.largest() >= 0, rule)) {
      return false;
    }
    if (excess.smallest() < 0) conditions.push({a, b, false, rule});
    return true;
  }

  constexpr bool require_nonnegative(const Extent& extent, std::string_view rule) {
    return require_at_least(extent, 0, rule);
  }

  /// Requires `a == b`, likewise. Two lengths that are `a * n + b` in the size with no name must be
  /// the same, since they could agree for one n at most.
  constexpr bool require_equal(const Extent& a, const Extent& b, std::string_view rule) {
    if (!require(a.is_valid() && b.is_valid(), intricate_length)) return false;
    if (a == b || !require(a.id != 0 || b.id != 0, rule)) return ok();
    const Extent excess = a - b;
    require(!excess.is_valid() || (excess.smallest() <= 0 && excess.largest() >= 0), rule);
    if (ok()) conditions.push({a, b, true, rule});
    return ok();
  }

  /// Requires that two axes have one length. A static 1 is set apart, since it broadcasts.
  constexpr bool agree(const Extent& a, const Extent& b, std::string_view rule) {
    return a == b ? ok() : require(a != 1 && b != 1, rule) && require_equal(a, b, rule);
  }

  constexpr bool agree(const Shape& a, const Shape& b, std::string_view rule) {
    require(a.rank == b.rank, rule);
    for (int axis = 0; ok() && axis < a.rank; ++axis) agree(a[axis], b[axis], rule);
    return ok();
  }

  constexpr bool agree(const TensorInfo& a, const TensorInfo& b, std::string_view rule) {
    return require(a.element == b.element, rule) && agree(a.shape, b.shape, rule);
  }

  /// Widens `shape` to cover `other`, and requires that they broadcast together.
  constexpr bool widen(Shape& shape, const Shape& other, std::string_view rule) {
    const auto may_agree = [&](const Extent& a, const Extent& b) { return agree(a, b, rule); };
    return require(broadcast_into(shape, other, may_agree), rule);
  }

  constexpr bool require_broadcast(const Shape& from, const Shape& to, std::string_view rule) {
    require(from.rank <= to.rank, rule);
    for (int axis = 0; ok() && axis < from.rank; ++axis) {
      if (from[axis] != 1) agree(from[axis], to[to.rank - from.rank + axis], rule);
    }
    return ok();
  }

  constexpr bool require_floating() {
    return require(is_floating(inputs[0].element), "operands must be float or double");
  }

  constexpr bool require_same_element(int first = 0) {
    for (const TensorInfo& input : inputs.after(first)) {
      require(input.element == inputs.back().element, "element types must agree");
    }
    return ok();
  }

  constexpr bool require_axis(const Extent& axis, int rank) {
    return require(axis.is_static() && axis.fixed >= -rank && axis.fixed < rank,
                   "the axis must be one of the operand's");
  }

  /// The attribute "axis" as an axis of the first operand, or `none` if it is not one.
  constexpr int axis(Index otherwise) {
    require(!attributes.has("axes"), "it takes 'axis', not 'axes'");
    const Index axis = attributes.integer("axis", otherwise);
    const int rank = inputs[0].shape.rank;
    return require_axis(axis, rank) ? wrap_axis(axis, rank) : none;
  }

  /// The attribute "axes" as axes of the first operand.
  constexpr AxisSet axes() {
    require(!attributes.has("axis"), "it takes 'axes', not 'axis'");
    const auto list = attributes.integers("axes");
    const int rank = inputs[0].shape.rank;
    for (const Extent& axis : list) {
      if (!require_axis(axis, rank)) return 0;
    }
    const AxisSet set = axis_set(list, rank);
    require(list.empty() || std::popcount(unsigned(set)) == list.size(),
            "an axis cannot be repeated");
    return set;
  }

  /// The attribute "shape".
  constexpr Shape shape() {
    const auto list = attributes.integers("shape");
    return require(list.size() <= max_rank, "a tensor has at most 6 axes") ? Shape::of(list)
                                                                           : Shape{};
  }

  /// The shape that all operands broadcast to.
  constexpr Shape broadcast() {
    Shape shape{};
    for (const TensorInfo& input : inputs)
      widen(shape, input.shape, "shapes must broadcast together");
    return shape;
  }

  /// For example "matmul: inner sizes must agree; got float[4, 8] and float[7, 2]".
  constexpr Text complaint(std::string_view op) const {
    Text text = concatenate(op, ": ", broken_rule);
    if (!attributes.misread().empty()) {
      text = concatenate(op, ": '", attributes.misread(), "' has the wrong kind of value");
    }
    for (int i = 0; i < arity(); ++i) {
      text << (i == 0 ? "; got " : i + 1 == arity() ? " and " : ", ") << (*this)[i];
    }
    Text settings;
    static_cast<const Attributes&>(attributes).describe(settings);
    if (!settings.empty()) text << " with " << settings;
    return text;
  }
};

}  // namespace TENON_NAMESPACE::detail
