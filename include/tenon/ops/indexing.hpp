#pragma once

#include <tenon/ops/gather.hpp>

// Indexing by several tensors at once, and the ops that overwrite single elements.
namespace TENON_NAMESPACE::detail::ops {

/// `x` with `values` written at the flat `offsets`, to whose shape they broadcast. Of the values
/// for one element the last wins, and alone gets a gradient.
constexpr Symbol written_at(auto x, Symbol offsets, auto values) {
  if (is_floating(x.element_type())) {
    values = where(is_last_use(offsets, x.shape()), values, stop_gradient(values));
  }
  return emit<Put>(x, offsets, broadcasted(values, offsets.shape()));
}

/// ScatterAdd, but it overwrites, and its source may also have rank 0.
struct Scatter : Composite<3>, IndexedByElement {
  static constexpr std::string_view name = "scatter";

  static constexpr TensorInfo infer(auto& s) {
    check_index(s);
    s.require(s[0].element == s[2].element, "element types must agree");
    if (s[2].shape.rank != 0) check_source(s);
    return s[0];
  }

  static constexpr Symbol expand(const auto& call) {
    const auto shape = call[1].shape();
    const auto values = call[2].rank() == 0 ? call[2] : window(call[2], Grid::whole(shape), shape);
    return written_at(call[0], offsets(call), values);
  }
};

/// An op whose operands 1 to `count` index as many axes of the first, from "axis" on. They
/// broadcast together, and their shape takes the place of those axes.
struct IndexedByTensors {
  /// The shape of the elements that they name.
  static constexpr Shape checked_shape(auto& s, int count) {
    const int axis = s.axis(0);
    const auto& whole = s[0].shape;
    if (!s.require(axis + count <= whole.rank, "there are more indices than axes")) return {};
    Shape common{};
    for (int i = 1; i <= count; ++i) {
      s.require(is_integer(s[i].element), "an index must be of an integer type");
      s.widen(common, s[i].shape, "the indices must broadcast together");
    }
    if (!s.require(whole.rank - count + common.rank <= max_rank, "a tensor has at most 6 axes")) {
      return {};
    }
    return replaced(whole, axis, count, common);
  }

  /// The flat offsets of those elements.
  static constexpr Symbol offsets(const auto& call, int count) {
    const int axis = call.axis(0);
    const auto whole = call[0].shape();
    auto flat = checked_from_either_end(call[1], whole[axis]);
    for (int i = 1; i < count; ++i) {
      const auto scaled = flat * length_of(call.builder, whole[axis + i]);
      flat = scaled + checked_from_either_end(call[1 + i], whole[axis + i]);
    }
    const auto length = count_of(call.builder, whole, all_axes(count) << axis);
    return slice_offsets(flat, length, axis, replaced(whole, axis, count, flat.shape()));
  }

 private:
  static constexpr Shape replaced(const auto& whole, int axis, int count, const Shape& by) {
    auto shape = whole.without(~all_axes(axis));
    for (const Extent& length : by) shape.push(length);
    for (int i = axis + count; i < whole.rank; ++i) shape.push(whole[i]);
    return shape;
  }

  /// An index below `-length` is left as it is, so that the error names it.
  static constexpr Symbol checked_from_either_end(auto index, const Extent& length) {
    const auto wide = cast_to(index, ElementType::int64);
    const auto wrapped = minimum(wide, 0) + length_of(index.builder(), length);
    const auto counts_back = wide < 0;
    return checked_index(where(counts_back, where(wrapped < 0, wide, wrapped), wide), length);
  }
};

/// `(x, indices...)`
struct IndexByTensors : Moving<2, 1 + max_rank>, IndexedByTensors {
  static constexpr std::string_view name = "index";

  static constexpr TensorInfo infer(auto& s) {
    return {s[0].element, checked_shape(s, s.arity() - 1)};
  }

  static constexpr Symbol expand(const auto& call) {
    return emit<Take>(call[0], offsets(call, call.arity() - 1));
  }
};

/// `(x, indices..., values)`. It adds the values if "accumulate" is set, and else writes them.
struct IndexPut : Composite<3, 2 + max_rank>, IndexedByTensors {
  static constexpr std::string_view name = "index_put";

  static constexpr TensorInfo infer(auto& s) {
    const auto& values = s[s.arity() - 1];
    const auto named = checked_shape(s, s.arity() - 2);
    s.require(values.element == s[0].element, "element types must agree");
    s.require(s.attributes.integer("accumulate") == 0 || values.element != ElementType::boolean,
              "operands must be numbers, not bool");
    s.require_broadcast(values.shape, named, "the values must broadcast to the indexed elements");
    return s[0];
  }

  static constexpr Symbol expand(const auto& call) {
    const bool adds = call.attributes().integer("accumulate") != 0;
    const auto at = offsets(call, call.arity() - 2);
    const auto values = broadcasted(call[call.arity() - 1], at.shape());
    return adds ? emit<AddAt>(call[0], at, values) : written_at(call[0], at, values);
  }
};

using IndexingOps = OpList<Scatter, IndexByTensors, IndexPut>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

/// With `Axis` 1, `x` after `x[i][index[i][j]] = source[i][j]` for each element of the index.
/// `source` may be a scalar. Of repeated indices the last wins. A call throws DataError if an index
/// is negative or too large.
template <int Axis>
constexpr auto scatter(const TensorExpression auto& x, const TensorExpression auto& index,
                       const detail::Operand auto& source) {
  return detail::emit<detail::Along<detail::ops::Scatter, Axis>>(x, index, source);
}

/// PyTorch's `x[i, j]`, or with `Axis` 1 its `x[:, i, j]`. The indices broadcast together, and a
/// negative one counts from the end. A call throws DataError if one is out of range.
template <int Axis = 0>
constexpr auto index(const TensorExpression auto& x, const TensorExpression auto&... indices) {
  return detail::emit<detail::Along<detail::ops::IndexByTensors, Axis>>(x, indices...);
}

/// An option of `index_put`.
inline constexpr detail::Option<"accumulate", true> with_accumulate{};

/// `index_put(x, i, j, values)` is `x` after `x[i, j] = values`, with the indices of `index`. Of
/// repeated indices the last wins, or `with_accumulate` all values are added to `x`.
template <int Axis = 0, detail::OptionFor<"accumulate"> auto... Options>
constexpr auto index_put(const TensorExpression auto& x, const TensorExpression auto& first_index,
                         const detail::Operand auto&... rest) {
  using namespace detail;
  return emit<With<ops::IndexPut, Setting<"axis", Axis>, decltype(setting_of(Options))...>>(
      x, first_index, rest...);
}

}  // namespace TENON_NAMESPACE
