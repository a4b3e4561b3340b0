#pragma once

#include <bit>
#include <string_view>

#include <tenon/ops/elementwise/bitwise.hpp>
#include <tenon/ops/matmul.hpp>
#include <tenon/ops/reduce.hpp>
#include <tenon/ops/summed_product.hpp>
#include <tenon/ops/window.hpp>

// Weights of fewer than 32 bits, and the CPU's routines that multiply by them as they are stored.
namespace TENON_NAMESPACE::detail::ops {

/// A routine that is given its "shape", and whose result has the element type `Element`.
template <int Arity, ElementType Element = ElementType::float32>
struct ShapedRoutine : TakingHalves<Routine<Arity>> {
  static constexpr TensorInfo infer(auto& s) { return {Element, s.shape()}; }
};

/// Dequantize on the CPU, of (codes, scales). Its setting is the bits.
struct Unpack : ShapedRoutine<2> {
  static constexpr std::string_view name = "unpack";
};

/// The product of x [..., depth] and a matrix of halves. Its settings tell whether that matrix
/// is [columns, depth], and not [depth, columns], and whether both factors were bfloat16.
struct HalfProduct : ShapedRoutine<2> {
  static constexpr std::string_view name = "half_product";
};

/// The same for a matrix that is given as (codes, scales). Its second setting is the bits.
struct QuantizedProduct : ShapedRoutine<3> {
  static constexpr std::string_view name = "quantized_product";
};

/// The same for `(bytes - zeros) * scales`, whose last two are both [rows, 1] or both [1, columns].
struct AffineProduct : ShapedRoutine<4> {
  static constexpr std::string_view name = "affine_product";
};

/// MatmulInteger by one matrix, of (a, b, an int32 zero for each row, one for each column).
struct IntegerProduct : ShapedRoutine<4, ElementType::int32> {
  static constexpr std::string_view name = "integer_product";
};

/// Floats from (codes, scales): `(code - 2^(bits - 1)) * scale`, with one scale for each group of
/// codes along the last axis. A byte holds one code of 8 "bits", or two of 4 with the first in its
/// low half. A row keeps its first "columns", or all.
struct Dequantize : TakingHalves<Composite<2>> {
  static constexpr std::string_view name = "dequantize";

  static constexpr TensorInfo infer(auto& s) {
    const Index bits = s.attributes.integer("bits", 8);
    Shape shape = s[0].shape;
    const Shape& scales = s[1].shape;
    const int last = shape.rank - 1;
    s.require(bits == 4 || bits == 8, "'bits' must be 4 or 8");
    s.require(s[0].element == ElementType::uint8, "the codes must be uint8");
    s.require(is_real(s[1].element) && s[1].element != ElementType::float64,
              "the scales must be float, bfloat16 or float16");
    constexpr std::string_view rule =
        "the codes must be [..., bytes] and the scales [..., groups], with whole bytes in a group";
    if (!s.require(last >= 0 && scales.rank == shape.rank, rule)) return {};
    s.agree(shape.without(1 << last), scales.without(1 << last), rule);
    s.require(shape.volume().is_valid(), intricate_length);
    if (!s.require(shape[last].is_static() && scales[last].is_static() && scales[last].fixed > 0 &&
                       shape[last].fixed % scales[last].fixed == 0,
                   rule)) {
      return {};
    }
    const Index all = shape[last].fixed * 8 / bits;
    const Index columns = s.attributes.integer("columns", all);
    s.require(columns > all - all / scales[last].fixed && columns <= all,
              "'columns' must end within the last group");
    shape[last] = columns;
    return {ElementType::float32, shape};
  }

  static constexpr Symbol expand(const auto& call) {
    const Index bits = call.attributes().integer("bits", 8);
    const Shape shape = call.type().shape;
    const int last = shape.rank - 1;
    const Index groups = call[1].shape()[last].fixed;
    const Index bytes = call[0].shape()[last].fixed / groups;
    const Index group = bytes * 8 / bits;
    if (call.builder.graph.tables.is_for_cpu && group >= 16 && group <= 256 &&
        std::has_single_bit(std::uint64_t(group))) {
      return add_op<Unpack>({{"shape", shape}, {"settings", bits}}, call[0], call[1]);
    }
    const Extent rows = shape.without(1 << last).volume();
    auto codes = reshaped(call[0], Shape::of({rows, groups, bytes, 1}));
    if (bits == 4) {  // before the cast, which would be stored if both halves read it
      const auto half = index_along(call.builder, Shape::of({2}), 1, ElementType::int32);
      codes = emit<CommonBits>(emit<ShiftRight>(codes, cast_to(half * 4, ElementType::uint8)), 15);
    }
    codes = cast_to(codes, ElementType::int32);
    const auto scales = computable(reshaped(call[1], Shape::of({rows, groups, 1, 1})));
    const auto values = cast_to(codes - (1 << (bits - 1)), ElementType::float32) * scales;
    const auto whole = reshaped(values, Shape::of({rows, groups * group}));
    return reshaped(narrowed(whole, 1, 0, shape[last]), shape);
  }

  static constexpr Symbol differentiate(const auto& call, Symbol g, int /*operand*/) {
    call.builder.graph.reject(Text("grad: the scales of dequantize cannot be trained"));
    return g;
  }
};

/// The int32 matmul of `a - a_zero` and `b - b_zero`, all four of which are int8 or uint8. A zero
/// is the same along the axis that is summed. The sums wrap around.
struct MatmulInteger : Composite<4> {
  static constexpr std::string_view name = "matmul_integer";

  static constexpr TensorInfo infer(auto& s) {
    for (int i = 0; i < 2; ++i) {
      const Shape& factor = s[i].shape;
      s.require(is_integer(s[i].element) && bytes_of(s[i].element) == 1 &&
                    s[i + 2].element == s[i].element,
                "a factor and its zero must both be int8, or both uint8");
      if (!s.require(factor.rank >= 2, "the factors must have at least two axes")) return {};
      s.require_broadcast(s[i + 2].shape, factor.collapsed(1 << (factor.rank - 1 - i)),
                          "a zero must broadcast to its factor, and not vary along the sum");
    }
    return {ElementType::int32, Matmul::shape_of_product(s)};
  }

  static constexpr Symbol expand(const auto& call) {
    const auto wide = [&](int i) { return cast_to(call[i], ElementType::int32); };
    const Shape a = call[0].shape();
    const Shape b = call[1].shape();
    if (call.builder.graph.tables.is_for_cpu && b.rank == 2) {
      const auto row_zeros = broadcasted(wide(2), a.collapsed(1 << (a.rank - 1)));
      const auto column_zeros = broadcasted(wide(3), b.collapsed(1));
      return add_op<IntegerProduct>({{"shape", call.type().shape}}, call[0], call[1], row_zeros,
                                    column_zeros);
    }
    if (call.builder.graph.tables.saves_memory) {
      return summed_product(wide(0) - wide(2), wide(1) - wide(3), call.type().shape);
    }
    const auto left = cast_to(wide(0) - wide(2), ElementType::float64);
    const auto right = cast_to(wide(1) - wide(3), ElementType::float64);
    return cast_to(cast_to(emit<Matmul>(left, right), ElementType::int64), ElementType::int32);
  }
};

using QuantizedOps = OpList<Dequantize, MatmulInteger>;
using QuantizedRoutines =
    OpList<Unpack, HalfProduct, QuantizedProduct, AffineProduct, IntegerProduct>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// The floats that `codes` of 4 or 8 bits stand for, given a scale for each group of them along the
/// last axis. On the CPU, a product reads the codes of such a matrix where they are.
template <int Bits>
constexpr auto dequantize(const TensorExpression auto& codes, const TensorExpression auto& scales) {
  using namespace detail;
  return emit<With<ops::Dequantize, Setting<"bits", Bits>>>(codes, scales);
}

/// `matmul(a - a_zero, b - b_zero)` of int8 or uint8 tensors, exactly, as int32.
constexpr auto matmul_integer(const TensorExpression auto& a, const TensorExpression auto& b,
                              const TensorExpression auto& a_zero,
                              const TensorExpression auto& b_zero) {
  return detail::emit<detail::ops::MatmulInteger>(a, b, a_zero, b_zero);
}

}  // namespace TENON_NAMESPACE
