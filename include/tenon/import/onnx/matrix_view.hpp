#pragma once

#include <algorithm>
#include <cstdint>
#include <tenon/import/onnx/tensors.hpp>
#include <utility>

namespace TENON_NAMESPACE::detail::importing::onnx {

/// A tensor as a matrix whose columns are all its axes but the first, or as the transpose of that.
/// A vector is one row. It must have some elements.
class MatrixView {
 public:
  MatrixView(const Shape& shape, bool transposes)
      : rows_(shape.rank > 1 ? shape[0].fixed : 1),
        columns_(shape.largest_volume() / rows_),
        transposes_(transposes) {
    if (transposes) std::swap(rows_, columns_);
  }

  Index rows() const { return rows_; }
  Index columns() const { return columns_; }

  /// Writes the matrix, given the tensor's elements of `size` bytes.
  void copy(const std::uint8_t* from, Index size, std::uint8_t* into) const {
    for_each([&](Index row, Index column, Index offset) {
      std::copy_n(from + offset * size, size, into + (row * columns_ + column) * size);
    });
  }

  /// Writes it as codes for `dequantize`. Those that stand for 0 fill up each row.
  void pack(const Nibbles& from, Index row_bytes, std::uint8_t* into) const {
    std::fill_n(into, rows_ * row_bytes, 0x88);
    for_each([&](Index row, Index column, Index offset) {
      into[row * row_bytes + column / 2] ^= std::uint8_t((from.code(offset) ^ 8) << column % 2 * 4);
    });
  }

 private:
  /// Calls `visit(row, column, offset in the tensor)`.
  void for_each(const auto& visit) const {
    const Index band = transposes_ ? 64 : columns_;  // the tensor's rows that stay in the cache
    for (Index first = 0; first < columns_; first += band) {
      for (Index row = 0; row < rows_; ++row) {
        for (Index column = first; column < std::min(first + band, columns_); ++column)
          visit(row, column, transposes_ ? column * rows_ + row : row * columns_ + column);
      }
    }
  }

  Index rows_;
  Index columns_;
  bool transposes_;
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
