#pragma once

#include <tenon/core/config.hpp>
#include <tenon/cpu/gemm/row_bias.hpp>
#include <tenon/cpu/loop/lookahead.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// A read-only matrix. Strides count elements and may be anything, zero and negative included.
template <class T>
struct MatrixRef {
  const T* data;
  Index row_stride;
  Index column_stride;

  /// The part that starts at the given element.
  TENON_INLINE constexpr MatrixRef from(Index row, Index column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }

  TENON_INLINE constexpr MatrixRef transposed() const { return {data, column_stride, row_stride}; }
};

/// Where a product goes. The elements of a row are adjacent.
template <class T>
struct MatrixTarget {
  T* data;
  Index row_stride;
  bool accumulate = false;  // add to what is there
};

/// The product of a rows x depth matrix and a depth x columns one.
struct GemmSizes {
  Index rows;
  Index columns;
  Index depth;
};

/// c = a * b, or c += a * b.
template <class T>
struct GemmOperands {
  GemmSizes sizes;
  MatrixRef<T> a;
  MatrixRef<T> b;
  MatrixTarget<T> c;
  const T* packed_b = nullptr;  // all of b as `pack_whole` writes it, which changes only the speed
  RowBias<T> bias{};            // applied last, unless the depth is 0
};

/// A rectangle of the result, as two half-open ranges.
struct Block {
  Index row_begin;
  Index row_end;
  Index column_begin;
  Index column_end;
};

/// Work to do on each finished block of the result while it is still in cache.
struct Epilogue {
  void (*run)(void* context, const Block&) = nullptr;
  void* context = nullptr;
  void (*look_ahead)(void* context, const Block&, Lookahead&) = nullptr;  // at what `run` will use

  TENON_INLINE void operator()(const Block& block) const {
    if (run != nullptr) run(context, block);
  }
};

}  // namespace TENON_NAMESPACE::detail::cpu
