#pragma once

#include <tenon/ops/gather.hpp>

namespace tenon::detail::ops {

/// The first operand, with the third written at the flat offsets in the second, one by one in
/// order. Its gradient does not tell which elements a later one overwrites: IndexCopy does.
struct Put {
  static constexpr std::string_view name = "put";
  static constexpr OpKind kind = OpKind::primitive;
  static constexpr int arity = 3;
  static constexpr TensorInfo infer(Signature& s) { return s[0]; }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int operand) {
    return operand == 0 ? emit<Put>(g, call[1], zeros_like(call[2])) : emit<Take>(g, call[1]);
  }
};

struct IndexCopy {
  static constexpr std::string_view name = "index_copy";
  static constexpr OpKind kind = OpKind::composite;
  static constexpr int arity = 3;

  static constexpr TensorInfo infer(Signature& s) {
    const int axis = s.axis(0);
    s.require(is_integer(s[1].element) && s[1].shape.rank <= 1,
              "the index must be an integer or a vector of them");
    if (!s.require(s[2].element == s[0].element, "element types must agree")) return {};
    const bool is_one_row = s[1].shape.rank == 0 && s[2].shape == s[0].shape.without(1 << axis);
    s.require(is_one_row || s[2].shape == part_of(s[0].shape, axis, s[1].shape),
              "the source must have the operand's shape, with the index's length on the axis");
    return s[0];
  }

  static constexpr Symbol expand(const Call& call) {
    const int axis = call.axis(0);
    const Shape whole = call[0].shape();
    const Shape part = part_of(whole, axis, call[1].shape());
    Symbol offset = constant_of(call.builder, 0, ElementType::int64);
    for (int i = 0; i < whole.rank; ++i) {
      const Symbol scaled = offset * length_of(call.builder, whole[i]);
      offset = scaled +
               (i == axis ? reshaped(checked_index(call[1], whole[i]), part.collapsed(~(1 << axis)))
                          : index_along(call.builder, part, 1 << i));
    }
    Symbol source = reshaped(call[2], part);
    if (is_floating(source.element_type()) && part[axis] != 1) {
      const Symbol wins = reshaped(is_last_use(call[1], whole[axis]), part.collapsed(~(1 << axis)));
      source = where(wins, source, stop_gradient(source));
    }
    return emit<Put>(call[0], offset, source);
  }

 private:
  /// For each element of a vector of indices, whether no later one has its value. Only a gradient
  /// needs this, so it costs a forward pass nothing.
  static constexpr Symbol is_last_use(Symbol index, const Extent& length) {
    Builder& builder = index.builder();
    const Symbol rows = checked_index(index, length);
    const Symbol position = index_along(builder, index.shape(), 1);
    const Symbol unset = source<Uninitialized>(builder, {ElementType::int64, Shape::of({length})});
    return emit<Take>(emit<Put>(unset, rows, position), rows) == position;
  }

  static constexpr Shape part_of(Shape whole, int axis, const Shape& index) {
    whole[axis] = index.rank == 0 ? Extent(1) : index[0];
    return whole;
  }
};

using IndexCopyOps = OpList<IndexCopy>;

}  // namespace tenon::detail::ops

namespace tenon {

/// `x`, with row `index[i]` along `Axis` replaced by row i of `source`. Of repeated indices the
/// last wins. With an index of rank 0, `source` may lack that axis. A call throws DataError if an
/// index is negative or too large.
template <int Axis>
constexpr auto index_copy(const TensorExpression auto& x, const TensorExpression auto& index,
                          const TensorExpression auto& source) {
  using namespace detail;
  return emit<With<ops::IndexCopy, Setting<"axis", Axis>>>(x, index, source);
}

}  // namespace tenon
