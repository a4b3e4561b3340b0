#pragma once

#include <tenon/ops/reduce.hpp>

// Composites that make a tensor from its type alone.
namespace TENON_NAMESPACE::detail::ops {

struct Arange : Composite<0> {
  static constexpr std::string_view name = "arange";
  static constexpr Symbol expand(const Call& call) {
    const TensorInfo type = call.type();
    const bool narrow =
        type.element != ElementType::int64 && type.shape.largest_volume() <= INT32_MAX;
    const ElementType counter = narrow ? ElementType::int32 : ElementType::int64;
    return cast_to(source<Iota>(call.builder, {counter, type.shape}), type.element);
  }
};

struct Eye : Composite<0> {
  static constexpr std::string_view name = "eye";
  static constexpr Symbol expand(const Call& call) {
    const TensorInfo type = call.type();
    const Symbol row = index_along(call.builder, type.shape, 1);
    return cast_to(row == index_along(call.builder, type.shape, 2), type.element);
  }
};

}  // namespace TENON_NAMESPACE::detail::ops
