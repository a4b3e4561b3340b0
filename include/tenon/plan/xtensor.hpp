#pragma once

#include <algorithm>
#include <cstddef>
#include <tuple>
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xarray.hpp>
#include <xtensor/containers/xtensor.hpp>

#include <tenon/core/view.hpp>

namespace TENON_NAMESPACE {

/// A read-only xtensor over the view's memory. It copies nothing, and is good as long as the view.
template <class T, std::size_t Rank>
auto as_xtensor(const TensorView<T, Rank>& view) {
  const auto shape = view.shape();
  if constexpr (Rank == dynamic_rank) {
    return xt::adapt(view.data(), view.size(), xt::no_ownership(),
                     xt::svector<std::size_t, detail::max_rank>(shape.begin(), shape.end()));
  } else {
    return xt::adapt(view.data(), view.size(), xt::no_ownership(), shape);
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
