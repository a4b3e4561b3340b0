#pragma once

#include <algorithm>
#include <array>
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

/// The xtensor types for dense row-major elements of a given rank.
template <class T, std::ptrdiff_t Rank>
struct DenseXtensor {
  static constexpr auto rank = static_cast<std::size_t>(Rank);
  using Shape = std::array<std::size_t, rank>;
  using Owner = xt::xtensor<T, rank, xt::layout_type::row_major>;
  using Adaptor = xt::xtensor_adaptor<BorrowedBuffer<T>, rank, xt::layout_type::row_major>;
};

/// The rank is known only at run time. Shapes of up to max_rank axes stay off the heap.
template <class T>
struct DenseXtensor<T, -1> {
  using Shape = xt::svector<std::size_t, max_rank>;
  using Owner = xt::xarray<T, xt::layout_type::row_major>;
  using Adaptor = xt::xarray_adaptor<BorrowedBuffer<T>, xt::layout_type::row_major, Shape>;
};

}  // namespace detail

/// A read-only xtensor over the view's memory. It copies nothing, and is good as long as the view.
template <class T, std::size_t Rank>
auto as_xtensor(const TensorView<T, Rank>& view) {
  // As xt::adapt does, whose header would lengthen the compilation of every program.
  using Dense = detail::DenseXtensor<T, Rank == dynamic_rank ? -1 : std::ptrdiff_t(Rank)>;
  const auto lengths = view.shape();
  typename Dense::Shape shape{};
  if constexpr (Rank == dynamic_rank) shape.resize(lengths.size());
  std::copy(lengths.begin(), lengths.end(), shape.begin());
  return typename Dense::Adaptor(detail::BorrowedBuffer<T>(view.data(), view.size()), shape);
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
