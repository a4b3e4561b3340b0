#pragma once

#include <string_view>

#include <tenon/ir/builder.hpp>
#include <tenon/ops/kinds.hpp>

// Ops that read no other node. Their type comes with them, so they have no type rule.
namespace TENON_NAMESPACE::detail::ops {

template <Role R>
struct Leaf : OfKind<OpKind::leaf, 0> {
  static constexpr std::string_view name = name_of(R);
};

using Source = OfKind<OpKind::source, 0>;

/// One number, of rank 0.
struct Constant : Source {
  static constexpr std::string_view name = "constant";
};

/// A tensor with all its elements spelt out.
struct Literal : Source {
  static constexpr std::string_view name = "literal";
};

/// Each element is its own row-major index, as an int32 or an int64.
struct Iota : Source {
  static constexpr std::string_view name = "iota";
};

/// The attribute "extent" in this call, as an int64 of rank 0.
struct Length : Source {
  static constexpr std::string_view name = "length";
};

/// Memory that is about to be overwritten whole.
struct Uninitialized : Source {
  static constexpr std::string_view name = "uninitialized";
};

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE::detail {

constexpr const OpDef& leaf_op(Role role) {
  switch (role) {
    case Role::input: return op_def<ops::Leaf<Role::input>>;
    case Role::parameter: return op_def<ops::Leaf<Role::parameter>>;
    case Role::buffer: return op_def<ops::Leaf<Role::buffer>>;
    default: return op_def<ops::Leaf<Role::state>>;
  }
}

/// The rule that a leaf breaks, or an empty string.
constexpr std::string_view leaf_fault(Role role, std::string_view name, const TensorInfo& type,
                                      const Initializer& start) {
  if (name.empty()) return "a name cannot be empty";
  if (const std::string_view fault = shape_fault(type.shape); !fault.empty()) return fault;
  if (role != Role::input && !type.shape.is_static()) {
    return "only an input can have an upto<N> extent";
  }
  if (!can_fill(start, type.element)) return "the initialiser does not suit the element type";
  if (start.fill == Fill::padded_normal &&
      !(type.shape.rank == 2 && start.first >= 0 && start.first < double(type.shape[0].fixed))) {
    return "padded_normal needs the number of a row of a matrix";
  }
  return "";
}

constexpr Symbol leaf(Builder& builder, Role role, std::string_view name, const TensorInfo& type,
                      const Initializer& initializer) {
  const int type_id = builder.intern(type);
  return {builder, builder.named(leaf_op(role), type_id, builder.label(name, role, initializer))};
}

template <class Op>
constexpr Symbol source(Builder& builder, const TensorInfo& type, int attributes = no_attributes) {
  return {builder, builder.add({&op_def<Op>, nullptr, 0, builder.intern(type), attributes, none})};
}

constexpr Symbol constant_of_bits(Builder& builder, ElementBits bits, ElementType element) {
  HashMap& known = builder.graph.tables.constants;
  const Hash key = mix(bits, is_real(element));
  int attributes = known.find(key);
  if (attributes == none) {
    attributes = known.insert(key, builder.intern(Attributes::of_elements({&bits, 1}, element)));
  }
  return source<ops::Constant>(builder, {element, {}}, attributes);
}

template <class Number>
constexpr Symbol constant_of(Builder& builder, Number value, ElementType element) {
  if (!fits(value, element)) {
    fail<GraphError>(
        concatenate("a scalar must fit the tensor's element type, ", name_of(element)));
  }
  return constant_of_bits(builder, to_bits(value, element), element);
}

constexpr Symbol length_of(Builder& builder, const Extent& extent) {
  if (extent.is_static()) return constant_of(builder, extent.fixed, ElementType::int64);
  builder.mention(extent);
  return source<ops::Length>(builder, {ElementType::int64, {}},
                             builder.intern(Attributes{{"extent", extent}}));
}

}  // namespace TENON_NAMESPACE::detail
