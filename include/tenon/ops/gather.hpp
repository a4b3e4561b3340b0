#pragma once

#include <tenon/ops/directives.hpp>
#include <tenon/ops/reduce.hpp>
#include <tenon/ops/window.hpp>

// Ops that address a tensor by the values of another.
namespace tenon::detail::ops {

/// Its first operand as an int64, once a call has made sure that it lies in [0, second operand).
struct CheckIndex : Elementwise<2, Domain::int64> {
  static constexpr std::string_view name = "check_index";
};

constexpr Symbol checked_index(Symbol index, const Extent& length) {
  const Symbol wide = cast_to(index, ElementType::int64);
  return emit<CheckIndex>(wide, length_of(index.builder(), length));
}

/// The elements of the first operand at the flat int64 offsets in the second, which are in range.
struct Take {
  static constexpr std::string_view name = "take";
  static constexpr OpKind kind = OpKind::primitive;
  static constexpr int arity = 2;
  static constexpr TensorInfo infer(Signature& s) { return {s[0].element, s[1].shape}; }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int /*operand*/);
};

/// The first operand, which is floating, with the third added at the flat offsets in the second,
/// one by one in order.
struct AddAt {
  static constexpr std::string_view name = "add_at";
  static constexpr OpKind kind = OpKind::primitive;
  static constexpr int arity = 3;
  static constexpr TensorInfo infer(Signature& s) { return s[0]; }
  static constexpr Symbol differentiate(const Call& call, Symbol g, int operand) {
    return operand == 0 ? g : emit<Take>(g, call[1]);
  }
};

constexpr Symbol Take::differentiate(const Call& call, Symbol g, int /*operand*/) {
  return emit<AddAt>(zeros_like(call[0]), call[1], g);
}

/// An op whose second operand holds, for each element, a position along "axis" of the first.
struct IndexedByElement {
  static constexpr OpKind kind = OpKind::composite;

  static constexpr bool check_index(Signature& s) {
    const int axis = s.axis(0);
    s.require(is_integer(s[1].element), "the index must be of an integer type");
    if (!s.require(s[0].shape.rank == s[1].shape.rank, "the index must have the operand's rank")) {
      return false;
    }
    for (int other = 0; other < s[0].shape.rank; ++other) {
      if (other == axis) continue;
      s.require_nonnegative(s[0].shape[other] - s[1].shape[other],
                            "the index cannot be longer than the operand on another axis");
    }
    return s.ok();
  }

  static constexpr Symbol offsets(const Call& call) {
    const int axis = call.axis(0);
    const Shape from = call[0].shape();
    const Shape to = call[1].shape();
    Symbol offset = constant_of(call.builder, 0, ElementType::int64);
    for (int i = 0; i < from.rank; ++i) {
      const Symbol scaled = offset * length_of(call.builder, from[i]);
      offset = scaled + (i == axis ? checked_index(call[1], from[i])
                                   : broadcasted(index_along(call.builder, to, 1 << i), to));
    }
    return offset;
  }
};

struct Gather : IndexedByElement {
  static constexpr std::string_view name = "gather";
  static constexpr int arity = 2;
  static constexpr TensorInfo infer(Signature& s) {
    check_index(s);
    return {s[0].element, s[1].shape};
  }
  static constexpr Symbol expand(const Call& call) { return emit<Take>(call[0], offsets(call)); }
};

struct ScatterAdd : IndexedByElement {
  static constexpr std::string_view name = "scatter_add";
  static constexpr int arity = 3;
  static constexpr TensorInfo infer(Signature& s) {
    check_index(s);
    s.require(s[0].element == s[2].element, "element types must agree");
    s.require(s[0].element != ElementType::boolean, "operands must be numbers, not bool");
    s.require(s[2].shape.rank == s[1].shape.rank, "the source must have the operand's rank");
    for (int axis = 0; s.ok() && axis < s[1].shape.rank; ++axis) {
      s.require_nonnegative(s[2].shape[axis] - s[1].shape[axis],
                            "the index cannot be longer than the source");
    }
    return s[0];
  }
  static constexpr Symbol expand(const Call& call) {
    const Shape shape = call[1].shape();
    const Symbol at = offsets(call);
    return emit<AddAt>(call[0], at, window(call[2], Grid::whole(shape), shape));
  }
};

/// The slices of `x` along `axis` at `index`, whose axes take the place of that one in `shape`.
constexpr Symbol selected(Symbol x, int axis, Symbol index, const Shape& shape) {
  Builder& builder = x.builder();
  const Extent length = x.shape()[axis];
  const AxisSet before = all_axes(axis);
  const AxisSet after = all_axes(shape.rank) & ~all_axes(axis + index.rank());
  Symbol offset = reshaped(checked_index(index, length), shape.collapsed(before | after));
  if (before != 0) {
    const Symbol outer = index_along(builder, shape, before);
    offset = offset + outer * length_of(builder, length);
  }
  if (after != 0) {
    const Symbol first = offset * count_of(builder, shape, after);
    offset = first + index_along(builder, shape, after);
  }
  return emit<Take>(x, offset);
}

struct IndexSelect {
  static constexpr std::string_view name = "index_select";
  static constexpr OpKind kind = OpKind::composite;
  static constexpr int arity = 2;
  static constexpr TensorInfo infer(Signature& s) {
    const int axis = s.axis(0);
    if (!s.require(is_integer(s[1].element) && s[1].shape.rank <= 1,
                   "the index must be an integer or a vector of them")) {
      return {};
    }
    TensorInfo type = s[0];
    type.shape[axis] = s[1].shape.rank == 0 ? 1 : s[1].shape[0];
    return type;
  }
  static constexpr Symbol expand(const Call& call) {
    const int axis = call.axis(0);
    const Shape shape = call.type().shape;
    return selected(call[0], axis, reshaped(call[1], Shape::of({shape[axis]})), shape);
  }
};

/// An op that gives a vector for each of the integers in its first operand.
struct VectorForEachIndex {
  static constexpr OpKind kind = OpKind::composite;
  static constexpr Shape shape(Signature& s, const Extent& length) {
    Shape shape = s[0].shape;
    s.require(is_integer(s[0].element), "the index must be of an integer type");
    if (s.require(shape.rank < max_rank, "a tensor has at most 6 axes")) shape.push(length);
    return shape;
  }
  static constexpr Symbol as_column(Symbol index) {
    Shape shape = index.shape();
    shape.push(1);
    return reshaped(index, shape);
  }
};

/// The rows of the second operand. The row "padding_idx" gets no gradient.
struct Embedding : VectorForEachIndex {
  static constexpr std::string_view name = "embedding";
  static constexpr int arity = 2;
  static constexpr TensorInfo infer(Signature& s) {
    const Shape& table = s[1].shape;
    s.require(table.rank == 2, "the weight must be [count, features]");
    if (s.attributes.has("padding_idx")) {
      const Index row = s.attributes.integer("padding_idx");
      s.require(table[0].is_static() && row >= -table[0].fixed && row < table[0].fixed,
                "'padding_idx' must be one of the weight's rows");
    }
    return {s[1].element, shape(s, table[1])};
  }
  static constexpr Symbol expand(const Call& call) {
    const bool is_padded = call.attributes().has("padding_idx");
    const Index padding = call.attributes().integer("padding_idx");
    const Symbol rows = selected(call[1], 0, call[0], call.type().shape);
    if (!is_padded) return rows;
    const Symbol is_padding = as_column(cast_to(call[0], ElementType::int64)) ==
                              (padding < 0 ? padding + call[1].shape()[0].fixed : padding);
    return where(is_padding, stop_gradient(rows), rows);
  }
};

struct OneHot : VectorForEachIndex {
  static constexpr std::string_view name = "one_hot";
  static constexpr int arity = 1;
  static constexpr TensorInfo infer(Signature& s) {
    const Index classes = s.attributes.integer("num_classes");
    s.require(classes > 0, "'num_classes' must be positive");
    return {ElementType::int64, shape(s, classes)};
  }
  static constexpr Symbol expand(const Call& call) {
    const Shape shape = call.type().shape;
    const int last = shape.rank - 1;
    const Symbol index = as_column(checked_index(call[0], shape[last]));
    return cast_to(index == index_along(call.builder, shape, 1 << last), ElementType::int64);
  }
};

using GatherOps = OpList<Gather, ScatterAdd, IndexSelect, Embedding, OneHot>;

}  // namespace tenon::detail::ops

// With each of these, a call throws DataError if an index is negative or too large.
namespace tenon {

/// With `Axis` 1, `result[i][j] = x[i][index[i][j]]`.
template <int Axis>
constexpr auto gather(const TensorExpression auto& x, const TensorExpression auto& index) {
  return detail::emit<detail::With<detail::ops::Gather, detail::Setting<"axis", Axis>>>(x, index);
}

/// With `Axis` 1, `x` after `x[i][index[i][j]] += source[i][j]` for each element of the index.
template <int Axis>
constexpr auto scatter_add(const TensorExpression auto& x, const TensorExpression auto& index,
                           const TensorExpression auto& source) {
  using namespace detail;
  return emit<With<ops::ScatterAdd, Setting<"axis", Axis>>>(x, index, source);
}

/// With `Axis` 1, `result[i][j] = x[i][index[j]]`.
template <int Axis>
constexpr auto index_select(const TensorExpression auto& x, const TensorExpression auto& index) {
  using namespace detail;
  return emit<With<ops::IndexSelect, Setting<"axis", Axis>>>(x, index);
}

/// Zeros and ones, as int64, along a new last axis.
template <int Classes>
constexpr auto one_hot(const TensorExpression auto& index) {
  using namespace detail;
  return emit<With<ops::OneHot, Setting<"num_classes", Classes>>>(index);
}

}  // namespace tenon
