#pragma once

#include <tenon/ops/check.hpp>

namespace TENON_NAMESPACE::detail::ops {

/// Which steps of padded sequences lie within their lengths, which are the second operand. The
/// first has time on "axis", an optional batch, and features. The result has one feature.
struct SequenceMask : Composite<2> {
  static constexpr std::string_view name = "sequence_mask";

  static constexpr TensorInfo infer(auto& s) {
    const Shape& shape = s[0].shape;
    const int axis = s.axis(0);
    s.require(is_integer(s[1].element), "the lengths must be of an integer type");
    if (!s.require(axis < shape.rank - 1, "the last axis must hold features")) return {};
    const AxisSet features = 1 << (shape.rank - 1);
    s.agree(s[1].shape, shape.without(features | 1 << axis), "each sequence must have one length");
    return {ElementType::boolean, shape.collapsed(features)};
  }

  static constexpr Symbol expand(const auto& call) {
    const int axis = call.axis(0);
    const auto shape = call.type().shape;
    const auto given = cast_to(call[1], ElementType::int64);
    const auto is_nonnegative = given >= 0;
    const auto is_valid = is_nonnegative && given <= length_of(call.builder, shape[axis]);
    const auto lengths =
        reshaped(checked(given, is_valid, DataRule::sequence_length), shape.collapsed(1 << axis));
    return index_along(call.builder, shape, 1 << axis) < lengths;
  }
};

using SequenceMaskOps = OpList<SequenceMask>;

}  // namespace TENON_NAMESPACE::detail::ops
