#pragma once

#include <string_view>

#include <tenon/core/argument.hpp>

// Tensors whose types are given at run time.
namespace TENON_NAMESPACE::detail {

/// Throws DataError if the tensor called `name` cannot have this shape.
inline TensorInfo checked_type(std::string_view name, ElementType element,
                               ListView<Extent> extents) {
  const std::string_view fault = shape_fault(extents);
  if (!fault.empty()) fail<DataError>(concatenate("tensor '", name, "': ", fault));
  return {element, Shape::of(extents)};
}

/// Host memory that holds a tensor of this shape.
inline Argument dense_argument(const void* data, ElementType element, const Dims& dims) {
  Argument argument{data, element, dims.volume(), dims.rank, {}, true, false};
  for (int axis = 0; axis < dims.rank; ++axis) argument.shape[axis] = dims[axis];
  return argument;
}

}  // namespace TENON_NAMESPACE::detail
