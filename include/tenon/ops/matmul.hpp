#pragma once

#include <tenon/ops/reshape.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// NumPy's matmul: a vector operand is a row on the left and a column on the right, and the axes
/// before the last two broadcast. A factor of 16 bits counts as float.
struct Matmul : TakingHalves<Composite<2>> {
  static constexpr std::string_view name = "matmul";

  static constexpr Shape batch_of(const Shape& shape) {
    return shape.without(~all_axes(shape.rank < 2 ? 0 : shape.rank - 2));
  }

  static constexpr ElementType element_of_sums(Signature& s) {
    const auto widened = [&](int i) {
      return is_half(s[i].element) ? ElementType::float32 : s[i].element;
    };
    for (int i = 1; i < s.arity(); ++i)
      s.require(widened(i) == widened(0), "element types must agree");
    s.require(is_real(s[0].element), "operands must be float or double");
    return widened(0);
  }

  static constexpr Shape shape_of_product(Signature& s) {
    const Shape& a = s[0].shape;
    const Shape& b = s[1].shape;
    if (!s.require(a.rank > 0 && b.rank > 0, "operands must have at least one axis")) return {};
    s.agree(a[a.rank - 1], b[b.rank < 2 ? 0 : b.rank - 2], "inner sizes must agree");
    Shape shape = batch_of(a);
    s.widen(shape, batch_of(b), "batch axes must broadcast together");
    if (a.rank > 1) shape.push(a[a.rank - 2]);
    if (b.rank > 1) shape.push(b[b.rank - 1]);
    return shape;
  }

  static constexpr TensorInfo infer(Signature& s) {
    return {element_of_sums(s), shape_of_product(s)};
  }

  static constexpr Symbol expand(const Call& call);
};

/// A matmul whose operands both have rank 2 or more.
struct Gemm : OfKind<OpKind::primitive, 2> {
  static constexpr std::string_view name = "gemm";
  static constexpr TensorInfo infer(Signature& s) { return Matmul::infer(s); }

  /// An operand that is a transposed tensor gets its gradient as a transposed product. The two
  /// transposes cancel, and the product lands in that tensor's own layout.
  static constexpr Symbol differentiate(const Call& call, Symbol g, int operand) {
    const Symbol other = call[1 - operand];
    if (call.builder.graph.is<Transpose>(call[operand].node())) {
      const Symbol flipped = matrix_transposed(g);
      return matrix_transposed(operand == 0 ? emit<Gemm>(other, flipped)
                                            : emit<Gemm>(flipped, other));
    }
    const Symbol flipped = matrix_transposed(other);
    return operand == 0 ? emit<Gemm>(g, flipped) : emit<Gemm>(flipped, g);
  }
};

constexpr Symbol Matmul::expand(const Call& call) {
  Symbol a = computable(call[0]);
  Symbol b = computable(call[1]);
  if (a.rank() == 2 && b.rank() == 2) return emit<Gemm>(a, b);
  const Shape left = a.shape();
  const Extent depth = left[left.rank - 1];
  if (b.rank() == 1) b = reshaped(b, Shape::of({depth, 1}));
  // Against one matrix, all of a's leading axes are rows of one product.
  const Extent rows = left.without(1 << (left.rank - 1)).volume();
  if ((b.rank() == 2 || left.rank == 1) && rows.is_valid()) {
    a = reshaped(a, Shape::of({rows, depth}));
  }
  return reshaped(emit<Gemm>(a, b), call.type().shape);
}

/// `x W^T + b`, with the weight in PyTorch's layout and the bias optional.
struct Linear : TakingHalves<Composite<2, 3>> {
  static constexpr std::string_view name = "linear";
  static constexpr TensorInfo infer(Signature& s) {
    Shape shape = s[0].shape;
    const Shape& weight = s[1].shape;
    const ElementType element = Matmul::element_of_sums(s);
    constexpr std::string_view rule = "the weight must be [out, in] for an input of [..., in]";
    if (!s.require(shape.rank > 0 && weight.rank == 2, rule)) return {};
    s.agree(weight[1], shape[shape.rank - 1], rule);
    if (s.arity() == 3) s.agree(s[2].shape, Shape::of({weight[0]}), "the bias must be [out]");
    shape[shape.rank - 1] = weight[0];
    return {element, shape};
  }
  static constexpr Symbol expand(const Call& call) {
    const Symbol product = emit<Matmul>(call[0], matrix_transposed(call[1]));
    return call.arity() == 3 ? product + computable(call[2]) : product;
  }
};

using MatmulOps = OpList<Matmul, Linear>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// The product of [..., m, k] and [..., k, n]. The leading axes broadcast, and either operand may
/// be a vector.
constexpr auto matmul(const TensorExpression auto& a, const TensorExpression auto& b) {
  return detail::emit<detail::ops::Matmul>(a, b);
}

}  // namespace TENON_NAMESPACE
