#pragma once

#include <concepts>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <iterator>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>
#include <xtensor/containers/xarray.hpp>

#include <tenon/files/atomic_file.hpp>
#include <tenon/io/npy_header.hpp>

namespace TENON_NAMESPACE {
namespace detail {

template <class T>
concept NpyElement = (std::is_arithmetic_v<T> && !std::same_as<T, long double>) || HalfFloat<T>;

template <class T>
xt::xarray<T, xt::layout_type::row_major> read_npy_data(ByteSource& source,
                                                        const NpyHeader& header) {
  auto tensor = xt::xarray<T, xt::layout_type::row_major>::from_shape(header.shape);
  xt::uvector<T> columns(header.is_column_major ? tensor.size() : 0);
  const std::span<T> stored{header.is_column_major ? columns.data() : tensor.data(), tensor.size()};
  const std::string misfit = source.elements(header.data_offset, *header.dtype, header.order,
                                             stored, "the requested type");
  if (!misfit.empty()) source.reject(misfit);
  if (header.is_column_major) {
    T* to = tensor.data();
    for_each_offset(header.shape, header.strides(), [&](std::size_t at) { *to++ = columns[at]; });
  }
  return tensor;
}

template <class T>
xt::xarray<T, xt::layout_type::row_major> parse_npy(ByteSource source) {
  return read_npy_data<T>(source, read_npy_header(source));
}

}  // namespace detail

/// Reads a .npy file of booleans, integers or real numbers, converting its elements to T.
///
/// Throws FileError if the file is missing or malformed or holds a value that does not fit: an
/// integer T must hold it exactly, a floating T may round it.
template <class T>
  requires std::is_arithmetic_v<T> || detail::HalfFloat<T>
xt::xarray<T> read_npy(const std::filesystem::path& path) {
  return detail::parse_npy<T>(detail::ByteSource{path});
}

/// Writes a TensorView or any xtensor expression as a .npy file. A span, vector or array has one
/// axis. NumPy has no bfloat16, which is written as float.
///
/// If it throws FileError, or the process dies, whatever was at `path` is left whole.
template <class Tensor>
  requires detail::NpyElement<typename Tensor::value_type>
void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  using Given = std::remove_const_t<typename Tensor::value_type>;
  using T = std::conditional_t<std::same_as<Given, bfloat16>, float, Given>;
  std::vector<std::size_t> shape;
  if constexpr (requires { tensor.shape(); }) {
    for (const auto extent : tensor.shape()) shape.push_back(static_cast<std::size_t>(extent));
  } else {
    shape.push_back(std::size(tensor));
  }
  constexpr char kind = std::same_as<T, bool> ? 'b'
                        : !std::integral<T>   ? 'f'
                        : std::is_signed_v<T> ? 'i'
                                              : 'u';

  detail::AtomicFile file{path};
  if (shape.size() > detail::max_stored_rank) file.reject("more axes than NumPy allows");
  if constexpr (requires { tensor.storage().empty(); }) {
    if (tensor.storage().empty() && detail::addressable_volume(shape) != 0) {
      file.reject("the tensor was moved from");
    }
  }
  file.write(detail::npy_preamble(kind, sizeof(T), shape));
  std::vector<unsigned char> chunk(detail::file_chunk_bytes);
  std::size_t filled = 0;
  for (const T value : tensor) {
    std::memcpy(&chunk[filled], &value, sizeof(T));
    filled += sizeof(T);
    if (filled == chunk.size()) file.write(chunk.data(), std::exchange(filled, 0));
  }
  file.write(chunk.data(), filled);
  file.commit();
}

}  // namespace TENON_NAMESPACE
