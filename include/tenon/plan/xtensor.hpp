#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <tuple>
#include <xtensor/containers/xarray.hpp>
#include <xtensor/containers/xbuffer_adaptor.hpp>
#include <xtensor/containers/xtensor.hpp>

#include <tenon/core/view.hpp>

namespace TENON_NAMESPACE {
namespace detail {

template <class T>
using BorrowedBuffer = xt::xbuffer_adaptor<const T*, xt::no_ownership, std::allocator<T>>;

}  // namespace detail

/// A read-only xtensor over the view's memory. It copies nothing, and is good as long as the view.
template <class T, std::size_t Rank>
auto as_xtensor(const TensorView<T, Rank>& view) {
  // As xt::adapt does, whose header would lengthen the compilation of every program.
  using Buffer = detail::BorrowedBuffer<T>;
  const auto shape = view.shape();
  if constexpr (Rank == dynamic_rank) {
    using Lengths = xt::svector<std::size_t, detail::max_rank>;
    return xt::xarray_adaptor<Buffer, xt::layout_type::row_major, Lengths>(
        Buffer(view.data(), view.size()), Lengths(shape.begin(), shape.end()));
  } else {
    return xt::xtensor_adaptor<Buffer, Rank, xt::layout_type::row_major>(
        Buffer(view.data(), view.size()), shape);
  }
}

namespace detail {

template <class T, std::size_t Rank>
xt::xtensor<T, Rank> owning(const TensorView<T, Rank>& view) {
  auto copy = xt::xtensor<T, Rank>::from_shape(view.shape());
  std::copy(view.begin(), view.end(), copy.data());
  return copy;
}

template <class T>
xt::xarray<T> owning(const TensorView<T>& view) {
  return as_xtensor(view);
}

template <class... Views>
auto owning(const std::tuple<Views...>& views) {
  return std::apply([](const Views&... each) { return std::tuple{owning(each)...}; }, views);
}

}  // namespace detail
}  // namespace TENON_NAMESPACE
