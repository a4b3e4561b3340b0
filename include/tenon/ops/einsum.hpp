#pragma once

#include <utility>

#include <tenon/ops/equation.hpp>
#include <tenon/ops/gather.hpp>
#include <tenon/ops/matmul.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// An operand of an einsum or a product of some, with no axis of length 1 and no label twice.
/// `Value` is Symbol: as a template, this costs nothing to compile in a program with no einsum.
template <class Value>
struct Factor {
  Value value;
  Labels labels;

  /// Drops the axes of length 1, and takes the diagonal where a label is repeated.
  static constexpr Factor of(Value x, const Labels& all, const Equation& equation) {
    const auto from = x.shape();
    Labels labels;
    for (int axis = 0; axis < from.rank; ++axis) {
      if (from[axis] != 1 && (set_of(labels) & label_bit(all[axis])) == 0) labels.push(all[axis]);
    }
    const Shape shape = equation.shape_of(labels);
    if (shape.rank == from.squeezed().rank) return {reshaped(x, shape), labels};
    const Factor diagonal{x, labels};
    const auto position = [&](int axis) {
      return index_along(x.builder(), shape, diagonal.axes_of(label_bit(all[axis])));
    };
    return {emit<Take>(x, flat_offsets(x.builder(), from, position)), labels};
  }

  constexpr LabelSet set() const { return set_of(labels); }

  constexpr AxisSet axes_of(LabelSet wanted) const {
    AxisSet axes = 0;
    for (int axis = 0; axis < labels.size(); ++axis) {
      if ((wanted & label_bit(labels[axis])) != 0) axes |= 1 << axis;
    }
    return axes;
  }

  constexpr bool ends_in(LabelSet wanted) const {
    return contains(axes_of(wanted), value.rank() - 1);
  }

  /// Sums over the labels that are not `kept`.
  constexpr Factor summed_to(LabelSet kept) const {
    const AxisSet over = axes_of(~kept);
    const auto sum = reduced<ReduceSum>(value, over);
    return {reshaped(sum, value.shape().without(over)), among(labels, kept)};
  }

  /// Its axes in the order of `wanted`, with one of length 1 for each label that it lacks.
  constexpr Value arranged(const Labels& wanted) const {
    Transpose::Order order{};
    Shape shape{};
    for (const int label : wanted) {
      const AxisSet axis = axes_of(label_bit(label));
      if (axis != 0) order.from[order.rank++] = std::countr_zero(unsigned(axis));
      shape.push(axis == 0 ? Extent(1) : value.shape()[order.from[order.rank - 1]]);
    }
    return reshaped(permuted(value, order), shape);
  }

  /// As [batch..., rows, columns], which is a view if each of the two groups lies in order.
  constexpr Value as_matrices(const Labels& batch, const Labels& rows,
                              const Labels& columns) const {
    if (ends_in(set_of(rows))) return matrix_transposed(as_matrices(batch, columns, rows));
    const auto whole = value.shape();
    const auto x = arranged(in_sequence(batch, rows, columns));
    auto shape = x.shape().without(~all_axes(batch.size()));
    // The product of integers needs three more axes.
    if (shape.rank + 3 > max_rank) shape = Shape::of({shape.volume()});
    shape.push(whole.without(~axes_of(set_of(rows))).volume());
    shape.push(whole.without(~axes_of(set_of(columns))).volume());
    return reshaped(x, shape);
  }

  /// The product with `other`, summed over the labels that are not `kept`. Each of those must be in
  /// both.
  constexpr Factor times(const Factor& other, LabelSet kept, const Equation& equation) const {
    const Labels inner = among(labels, ~kept);
    const Labels batch = among(labels, kept & other.set());
    const Labels left = among(labels, ~other.set());
    const Labels right = among(other.labels, ~set());
    const Labels result = in_sequence(batch, left, right);
    if (inner.empty()) {
      const auto a = arranged(result);
      return {a * other.arranged(result), result};
    }
    const auto a = as_matrices(batch, left, inner);
    const auto b = other.as_matrices(batch, inner, right);
    return {reshaped(matrix_product(a, b), equation.shape_of(result)), result};
  }

 private:
  static constexpr Labels in_sequence(Labels first, const Labels& second, const Labels& third) {
    first.append(second);
    first.append(third);
    return first;
  }

  /// Matmul takes no integers.
  static constexpr Value matrix_product(Value a, Value b) {
    if (is_floating(a.element_type())) return emit<Matmul>(a, b);
    const int rank = a.rank();
    a = unsqueezed(a, rank);
    b = unsqueezed(b, rank - 2);
    return reduced<ReduceSum>(a * b, 1 << (rank - 1));
  }
};

/// The sum of products that "equation" describes, as matmuls of two operands at a time.
struct Einsum : Composite<1, 64> {
  static constexpr std::string_view name = "einsum";

  static constexpr TensorInfo infer(auto& s) {
    s.require_same_element();
    s.require(s[0].element != ElementType::boolean, "operands must be numbers, not bool");
    const Equation equation(s);
    return s.ok() ? TensorInfo{s[0].element, equation.shape_of(equation.output)} : TensorInfo{};
  }

  static constexpr Symbol expand(const auto& call) {
    using Part = Factor<decltype(call[0])>;
    const auto equation = equation_of(call);
    Vector<Part> parts;
    for (int i = 0; i < call.arity(); ++i) {
      parts.push(Part::of(OverAxes::widened(call[i]), equation.operands[i], equation));
    }
    const Labels& output = equation.output;
    const LabelSet last = output.empty() ? 0 : label_bit(output[output.size() - 1]);
    for (const auto& [first, second, kept] : equation.steps) {
      auto a = parts[first].summed_to(kept | parts[second].set());
      auto b = parts[second].summed_to(kept | a.set());
      // The output's last axis should be the product's, or it would be written with a stride.
      if ((a.set() & ~b.set() & last) != 0) std::swap(a, b);
      parts[first] = a.times(b, kept, equation);
    }
    return cast_to(parts[0].summed_to(set_of(output)).arranged(output), call.type().element);
  }

 private:
  static constexpr Equation equation_of(const auto& call) {
    Vector<TensorInfo> types;
    for (int i = 0; i < call.arity(); ++i) types.push({call[i].element_type(), call[i].shape()});
    Signature s{types, call.attributes()};
    return Equation(s);
  }
};

using EinsumOps = OpList<Einsum>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// Sums products of elements, in Einstein's notation: `einsum<"bij,bjk->bik">(a, b)`. A subscript
/// that the output lacks is summed over, one that an operand repeats takes its diagonal, and `...`
/// stands for the remaining axes. With no `->`, the output has those and then the subscripts that
/// occur once, in alphabetical order.
template <Name Equation>
constexpr auto einsum(const TensorExpression auto& first, const TensorExpression auto&... rest) {
  using namespace detail;
  return emit<With<ops::Einsum, Setting<"equation", Equation>>>(first, rest...);
}

}  // namespace TENON_NAMESPACE
