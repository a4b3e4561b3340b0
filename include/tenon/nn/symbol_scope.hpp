#pragma once

#include <string_view>

#include <tenon/ops/leaves.hpp>

namespace tenon::detail {

/// Where a layer over Symbols declares its variables: in the graph of its input `like`, with that
/// one's element type, and under the layer's name.
struct SymbolScope {
  std::string_view name;
  Symbol like;

  Symbol declare(Role role, std::string_view inner, const Shape& shape,
                 const Initializer& start = {}) const {
    const Text whole = concatenate(name, name.empty() ? "" : ".", inner);
    if (const std::string_view fault = shape_fault(shape); !fault.empty()) {
      fail<GraphError>(concatenate(name_of(role), " '", whole, "': ", fault));
    }
    return leaf(like.builder(), role, whole, {like.element_type(), shape}, start);
  }
};

}  // namespace tenon::detail
