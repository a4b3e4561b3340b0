#pragma once

#include <tenon/ops/directives.hpp>
#include <tenon/ops/reduce.hpp>
#include <tenon/ops/window.hpp>

// Ops that address a tensor by the values of another.
namespace TENON_NAMESPACE::detail::ops {

/// Its first operand as an int64, once a call has made sure that it lies in [0, second operand).
struct CheckIndex : Elementwise<2, Domain::int64> {
  static constexpr std::string_view name = "check_index";
};

constexpr Symbol checked_index(Symbol index, const Extent& length) {
  const Symbol wide = cast_to(index, ElementType::int64);
  return emit<CheckIndex>(wide, length_of(index.builder(), length));
}

/// The elements of the first operand at the flat int64 offsets in the second, which are in range.
struct Take : TakingHalves<OfKind<OpKind::primitive, 2>> {
  static constexpr std::string_view name = "take";
  static constexpr TensorInfo infer(Signature& s) { return {s[0].element, s[1].shape}; }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int /*operand*/);
};

/// The first operand, which is floating, with the third added at the flat offsets in the second,
/// one by one in order.
struct AddAt : LikeFirst<OpKind::primitive, 3> {
  static constexpr std::string_view name = "add_at";
  static constexpr Symbol differentiate(const Call& call, Symbol g, int operand) {
    return operand == 0 ? g : emit<Take>(g, call[1]);
  }
};

constexpr Symbol Take::differentiate(const Call& call, Symbol g, int /*operand*/) {
  return emit<AddAt>(zeros_like(call[0]), call[1], g);
}

/// The first operand, with the third written at the flat offsets in the second, one by one in
/// order. Its gradient does not tell which elements a later one overwrites: IndexCopy does.
struct Put : TakingHalves<LikeFirst<OpKind::primitive, 3>> {
  static constexpr std::string_view name = "put";
  static constexpr Symbol differentiate(const Call& call, Symbol g, int operand) {
    return operand == 0 ? emit<Put>(g, call[1], zeros_like(call[2])) : emit<Take>(g, call[1]);
  }
};

/// Row-major offsets into `shape`, given the int64 `position(axis)` along each of its axes.
constexpr Symbol flat_offsets(Builder& builder, const Shape& shape, const auto& position) {
  Symbol offset = constant_of(builder, 0, ElementType::int64);
  for (int axis = 0; axis < shape.rank; ++axis) {
    const Symbol scaled = offset * length_of(builder, shape[axis]);
    offset = scaled + position(axis);
  }
  return offset;
}

/// An op whose second operand holds, for each element, a position along "axis" of the first.
struct IndexedByElement {
  static constexpr bool check_index(Signature& s) {
    const int axis = s.axis(0);
    s.require(is_integer(s[1].element), "the index must be of an integer type");
    if (!s.require(s[0].shape.rank == s[1].shape.rank, "the index must have the operand's rank")) {
      return false;
    }
    for (int other = 0; other < s[0].shape.rank; ++other) {
      if (other == axis) continue;
      s.require_at_least(s[0].shape[other], s[1].shape[other],
                         "the index cannot be longer than the operand on another axis");
    }
    return s.ok();
  }

  /// For a third operand with an element for each of the index.
  static constexpr void check_source(Signature& s) {
    s.require(s[2].shape.rank == s[1].shape.rank, "the source must have the operand's rank");
    for (int axis = 0; s.ok() && axis < s[1].shape.rank; ++axis) {
      s.require_at_least(s[2].shape[axis], s[1].shape[axis],
                         "the index cannot be longer than the source");
    }
  }

  static constexpr Symbol offsets(const Call& call) {
    const int axis = call.axis(0);
    const Shape from = call[0].shape();
    const Shape to = call[1].shape();
    return flat_offsets(call.builder, from, [&](int i) {
      return i == axis ? checked_index(call[1], from[i])
                       : broadcasted(index_along(call.builder, to, 1 << i), to);
    });
  }
};

struct Gather : Moving<2>, IndexedByElement {
  static constexpr std::string_view name = "gather";
  static constexpr TensorInfo infer(Signature& s) {
    check_index(s);
    return {s[0].element, s[1].shape};
  }
  static constexpr Symbol expand(const Call& call) { return emit<Take>(call[0], offsets(call)); }
};

struct ScatterAdd : Composite<3>, IndexedByElement {
  static constexpr std::string_view name = "scatter_add";
  static constexpr TensorInfo infer(Signature& s) {
    check_index(s);
    s.require(s[0].element == s[2].element, "element types must agree");
    s.require(s[0].element != ElementType::boolean, "operands must be numbers, not bool");
    check_source(s);
    return s[0];
  }
  static constexpr Symbol expand(const Call& call) {
    const Shape shape = call[1].shape();
    const Symbol at = offsets(call);
    return emit<AddAt>(call[0], at, window(call[2], Grid::whole(shape), shape));
  }
};

/// The flat offsets of the slices at `position`, which is int64 and in range, along an axis of this
/// `length`. The axes of `position` take the place of that one in `shape`.
constexpr Symbol slice_offsets(Symbol position, Symbol length, int axis, const Shape& shape) {
  Builder& builder = position.builder();
  const AxisSet before = all_axes(axis);
  const AxisSet after = all_axes(shape.rank) & ~all_axes(axis + position.rank());
  Symbol offset = reshaped(position, shape.collapsed(before | after));
  if (before != 0) offset = offset + index_along(builder, shape, before) * length;
  if (after != 0) {
    const Symbol first = offset * count_of(builder, shape, after);
    offset = first + index_along(builder, shape, after);
  }
  return offset;
}

/// The slices of `x` along `axis` at `index`, whose axes take the place of that one in `shape`.
constexpr Symbol selected(Symbol x, int axis, Symbol index, const Shape& shape) {
  const Extent length = x.shape()[axis];
  const Symbol position = checked_index(index, length);
  return emit<Take>(x, slice_offsets(position, length_of(x.builder(), length), axis, shape));
}

/// For each of the flat `offsets` into `shape`, whether no later one has its value. Only a gradient
/// needs this, so it costs a forward pass nothing.
constexpr Symbol is_last_use(Symbol offsets, const Shape& shape) {
  Builder& builder = offsets.builder();
  const Symbol position = index_along(builder, offsets.shape(), all_axes(offsets.rank()));
  const Symbol unset = source<Uninitialized>(builder, {ElementType::int64, shape});
  return emit<Take>(emit<Put>(unset, offsets, position), offsets) == position;
}

constexpr bool require_index_vector(Signature& s) {
  return s.require(is_integer(s[1].element) && s[1].shape.rank <= 1,
                   "the index must be an integer or a vector of them");
}

/// The shape of the rows of `whole`, along `axis`, that an index of rank 0 or 1 names.
constexpr Shape shape_of_rows(Shape whole, int axis, const Shape& index) {
  whole[axis] = index.rank == 0 ? Extent(1) : index[0];
  return whole;
}

struct IndexSelect : Moving<2> {
  static constexpr std::string_view name = "index_select";
  static constexpr TensorInfo infer(Signature& s) {
    const int axis = s.axis(0);
    if (!require_index_vector(s)) return {};
    return {s[0].element, shape_of_rows(s[0].shape, axis, s[1].shape)};
  }
  static constexpr Symbol expand(const Call& call) {
    const int axis = call.axis(0);
    const Shape shape = call.type().shape;
    return selected(call[0], axis, reshaped(call[1], Shape::of({shape[axis]})), shape);
  }
};

struct IndexCopy : Moving<3> {
  static constexpr std::string_view name = "index_copy";

  static constexpr TensorInfo infer(Signature& s) {
    const int axis = s.axis(0);
    require_index_vector(s);
    if (!s.require(s[2].element == s[0].element, "element types must agree")) return {};
    const bool is_one_row = s[1].shape.rank == 0 && s[2].shape.rank < s[0].shape.rank;
    s.agree(
        s[2].shape,
        is_one_row ? s[0].shape.without(1 << axis) : shape_of_rows(s[0].shape, axis, s[1].shape),
        "the source must have the operand's shape, with the index's length on the axis");
    return s[0];
  }

  static constexpr Symbol expand(const Call& call) {
    const int axis = call.axis(0);
    const Shape whole = call[0].shape();
    const Shape part = shape_of_rows(whole, axis, call[1].shape());
    const Shape of_index = part.collapsed(~(1 << axis));
    const Symbol offset = flat_offsets(call.builder, whole, [&](int i) {
      return i == axis ? reshaped(checked_index(call[1], whole[i]), of_index)
                       : index_along(call.builder, part, 1 << i);
    });
    Symbol source = reshaped(call[2], part);
    if (is_floating(source.element_type()) && part[axis] != 1) {
      const Symbol rows = checked_index(call[1], whole[axis]);
      const Symbol wins = reshaped(is_last_use(rows, Shape::of({whole[axis]})), of_index);
      source = where(wins, source, stop_gradient(source));
    }
    return emit<Put>(call[0], offset, source);
  }
};

/// The shape that has a vector of this length for each of the integers in the first operand.
constexpr Shape vector_for_each_index(Signature& s, const Extent& length) {
  Shape shape = s[0].shape;
  s.require(is_integer(s[0].element), "the index must be of an integer type");
  if (s.require(shape.rank < max_rank, "a tensor has at most 6 axes")) shape.push(length);
  return shape;
}

/// The rows of the second operand. The row "padding_idx" gets no gradient.
struct Embedding : Moving<2> {
  static constexpr std::string_view name = "embedding";
  static constexpr TensorInfo infer(Signature& s) {
    const Shape& table = s[1].shape;
    s.require(table.rank == 2, "the weight must be [count, features]");
    if (s.attributes.has("padding_idx")) {
      const Index row = s.attributes.integer("padding_idx");
      s.require(table[0].is_static() && row >= -table[0].fixed && row < table[0].fixed,
                "'padding_idx' must be one of the weight's rows");
    }
    return {s[1].element, vector_for_each_index(s, table[1])};
  }
  static constexpr Symbol expand(const Call& call) {
    const bool is_padded = call.attributes().has("padding_idx");
    const Index padding = call.attributes().integer("padding_idx");
    const Symbol rows = selected(call[1], 0, call[0], call.type().shape);
    if (!is_padded) return rows;
    const Symbol is_padding = unsqueezed(cast_to(call[0], ElementType::int64), call[0].rank()) ==
                              (padding < 0 ? padding + call[1].shape()[0].fixed : padding);
    return where(is_padding, stop_gradient(rows), rows);
  }
};

struct OneHot : Composite<1> {
  static constexpr std::string_view name = "one_hot";
  static constexpr TensorInfo infer(Signature& s) {
    const Index classes = s.attributes.integer("num_classes");
    s.require(classes > 0, "'num_classes' must be positive");
    return {ElementType::int64, vector_for_each_index(s, classes)};
  }
  static constexpr Symbol expand(const Call& call) {
    const Shape shape = call.type().shape;
    const int last = shape.rank - 1;
    const Symbol index = unsqueezed(checked_index(call[0], shape[last]), last);
    return cast_to(index == index_along(call.builder, shape, 1 << last), ElementType::int64);
  }
};

using GatherOps = OpList<Gather, ScatterAdd, IndexSelect, IndexCopy, Embedding, OneHot>;

}  // namespace TENON_NAMESPACE::detail::ops

// With each of these, a call throws DataError if an index is negative or too large.
namespace TENON_NAMESPACE {

/// With `Axis` 1, `result[i][j] = x[i][index[i][j]]`.
template <int Axis>
constexpr auto gather(const TensorExpression auto& x, const TensorExpression auto& index) {
  return detail::emit<detail::Along<detail::ops::Gather, Axis>>(x, index);
}

/// With `Axis` 1, `x` after `x[i][index[i][j]] += source[i][j]` for each element of the index.
template <int Axis>
constexpr auto scatter_add(const TensorExpression auto& x, const TensorExpression auto& index,
                           const TensorExpression auto& source) {
  return detail::emit<detail::Along<detail::ops::ScatterAdd, Axis>>(x, index, source);
}

/// With `Axis` 1, `result[i][j] = x[i][index[j]]`.
template <int Axis>
constexpr auto index_select(const TensorExpression auto& x, const TensorExpression auto& index) {
  return detail::emit<detail::Along<detail::ops::IndexSelect, Axis>>(x, index);
}

/// `x`, with row `index[i]` along `Axis` replaced by row i of `source`. Of repeated indices the
/// last wins. With an index of rank 0, `source` may lack that axis. A call throws DataError if an
/// index is negative or too large.
template <int Axis>
constexpr auto index_copy(const TensorExpression auto& x, const TensorExpression auto& index,
                          const TensorExpression auto& source) {
  return detail::emit<detail::Along<detail::ops::IndexCopy, Axis>>(x, index, source);
}

/// Zeros and ones, as int64, along a new last axis.
template <int Classes>
constexpr auto one_hot(const TensorExpression auto& index) {
  using namespace detail;
  return emit<With<ops::OneHot, Setting<"num_classes", Classes>>>(index);
}

}  // namespace TENON_NAMESPACE
