#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <type_traits>

#include <tenon/datasets/data_set.hpp>
#include <tenon/io/npy.hpp>

namespace TENON_NAMESPACE::detail {

/// A .npy file of rows, of which only the header has been read.
class NpyRows {
 public:
  explicit NpyRows(const std::filesystem::path& path)
      : name_(utf8_of(path.filename())), source_(path), header_(read_npy_header(source_)) {
    if (header_.shape.empty()) source_.reject("expected rows, found a single number");
  }

  void require_as_many_rows_as(const NpyRows& other) const {
    if (header_.shape[0] != other.header_.shape[0]) reject("number of rows", other);
  }

  void require_rows_like(const NpyRows& other) const {
    if (!std::ranges::equal(row_shape(), other.row_shape())) reject("shape of a row", other);
  }

  template <class T>
  auto read() {
    return read_npy_data<T>(source_, header_);
  }

 private:
  std::span<const std::size_t> row_shape() const { return std::span(header_.shape).subspan(1); }

  [[noreturn]] void reject(const std::string& what, const NpyRows& other) const {
    source_.reject("the " + what + " in " + text_of_shape(header_.shape) +
                   " differs from that of " + other.name_ + ", " +
                   text_of_shape(other.header_.shape));
  }

  std::string name_;
  ByteSource source_;
  NpyHeader header_;
};

}  // namespace TENON_NAMESPACE::detail

namespace TENON_NAMESPACE::datasets {

/// Loads `x_train.npy`, `y_train.npy`, `x_test.npy` and `y_test.npy`, converting as read_npy does.
///
/// Throws FileError if a file is missing or malformed, or disagrees with the others. All four
/// headers are checked before any tensor is allocated.
template <class Input = float, class Label = std::int32_t>
  requires(std::is_arithmetic_v<Input> && std::is_arithmetic_v<Label>)
DataSet<Input, Label> load_npy(const std::filesystem::path& folder) {
  detail::require_folder(folder);
  detail::NpyRows x_train{folder / "x_train.npy"};
  detail::NpyRows y_train{folder / "y_train.npy"};
  detail::NpyRows x_test{folder / "x_test.npy"};
  detail::NpyRows y_test{folder / "y_test.npy"};
  y_train.require_as_many_rows_as(x_train);
  y_test.require_as_many_rows_as(x_test);
  x_test.require_rows_like(x_train);
  y_test.require_rows_like(y_train);
  return {{x_train.read<Input>(), y_train.read<Label>()},
          {x_test.read<Input>(), y_test.read<Label>()}};
}

}  // namespace TENON_NAMESPACE::datasets
