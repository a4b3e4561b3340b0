#pragma once

#include <tenon/ops/adaptive_pooling.hpp>
#include <tenon/ops/pooling.hpp>

// Layers with no variables, which take Symbols as well as typed expressions.
namespace TENON_NAMESPACE {
namespace nn {

struct Pool {
  PerAxis stride{};  // by default the kernel
  PerAxis padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;  // of an average
};

}  // namespace nn

namespace detail {

template <int Axes, nn::PerAxis Kernel, nn::Pool Options>
struct PoolsWith {
  static constexpr nn::PerAxis kernel = Kernel;
  static constexpr nn::PerAxis stride = Options.stride;
  static constexpr nn::PerAxis padding = Options.padding;

  template <class Op, class... Extra>
  using Configured =
      With<Op, AxisSettings<"kernel", kernel>, AxisSettings<"stride", stride>,
           AxisSettings<"padding", padding>, Setting<"ceil_mode", Options.ceil_mode>, Extra...>;

  using Max = Configured<ops::MaxPool<Axes>>;
  using Avg =
      Configured<ops::AvgPool<Axes>, Setting<"count_include_pad", Options.count_include_pad>>;
};

template <int Axes, bool Max, nn::PerAxis Size>
using AdaptivelyPooling = With<ops::AdaptivePool<Axes, Max>, AxisSettings<"size", per_axis<Size>>>;

}  // namespace detail

namespace nn {

/// NaN wins and padding never does. The first of tied elements gets the gradient.
template <PerAxis Kernel, Pool Options = Pool{}>
constexpr auto max_pool1d(const TensorExpression auto& x) {
  return detail::emit<typename detail::PoolsWith<1, Kernel, Options>::Max>(x);
}

/// The maximum of each window of [batch, channels, height, width].
template <PerAxis Kernel, Pool Options = Pool{}>
constexpr auto max_pool2d(const TensorExpression auto& x) {
  return detail::emit<typename detail::PoolsWith<2, Kernel, Options>::Max>(x);
}

/// The maximum of each window of [batch, channels, depth, height, width].
template <PerAxis Kernel, Pool Options = Pool{}>
constexpr auto max_pool3d(const TensorExpression auto& x) {
  return detail::emit<typename detail::PoolsWith<3, Kernel, Options>::Max>(x);
}

/// The mean of each window of [batch, channels, length].
template <PerAxis Kernel, Pool Options = Pool{}>
constexpr auto avg_pool1d(const TensorExpression auto& x) {
  return detail::emit<typename detail::PoolsWith<1, Kernel, Options>::Avg>(x);
}

/// The mean of each window of [batch, channels, height, width].
template <PerAxis Kernel, Pool Options = Pool{}>
constexpr auto avg_pool2d(const TensorExpression auto& x) {
  return detail::emit<typename detail::PoolsWith<2, Kernel, Options>::Avg>(x);
}

/// The mean of each window of [batch, channels, depth, height, width].
template <PerAxis Kernel, Pool Options = Pool{}>
constexpr auto avg_pool3d(const TensorExpression auto& x) {
  return detail::emit<typename detail::PoolsWith<3, Kernel, Options>::Avg>(x);
}

/// The mean of each of `Size` windows, as even as can be, that cover the last axis.
template <PerAxis Size>
constexpr auto adaptive_avg_pool1d(const TensorExpression auto& x) {
  return detail::emit<detail::AdaptivelyPooling<1, false, Size>>(x);
}

/// The mean of each of `Size` windows that cover the last two axes.
template <PerAxis Size>
constexpr auto adaptive_avg_pool2d(const TensorExpression auto& x) {
  return detail::emit<detail::AdaptivelyPooling<2, false, Size>>(x);
}

/// The mean of each of `Size` windows that cover the last three axes.
template <PerAxis Size>
constexpr auto adaptive_avg_pool3d(const TensorExpression auto& x) {
  return detail::emit<detail::AdaptivelyPooling<3, false, Size>>(x);
}

/// The maximum of each of `Size` windows, as even as can be, that cover the last axis.
template <PerAxis Size>
constexpr auto adaptive_max_pool1d(const TensorExpression auto& x) {
  return detail::emit<detail::AdaptivelyPooling<1, true, Size>>(x);
}

/// The maximum of each of `Size` windows that cover the last two axes.
template <PerAxis Size>
constexpr auto adaptive_max_pool2d(const TensorExpression auto& x) {
  return detail::emit<detail::AdaptivelyPooling<2, true, Size>>(x);
}

/// The maximum of each of `Size` windows that cover the last three axes.
template <PerAxis Size>
constexpr auto adaptive_max_pool3d(const TensorExpression auto& x) {
  return detail::emit<detail::AdaptivelyPooling<3, true, Size>>(x);
}

/// Over every axis after the batch and the channels. They are kept, with length 1.
constexpr auto global_max_pool(const TensorExpression auto& x) {
  return detail::emit<detail::ops::GlobalMaxPool>(x);
}

/// The mean over every axis after the batch and the channels. They are kept, with length 1.
constexpr auto global_avg_pool(const TensorExpression auto& x) {
  return detail::emit<detail::ops::GlobalAvgPool>(x);
}

/// Joins the axes from `Axis` on into one.
template <int Axis = 1>
constexpr auto flatten(const TensorExpression auto& x) {
  return detail::emit<detail::Along<detail::ops::Flatten, Axis>>(x);
}

}  // namespace nn
}  // namespace TENON_NAMESPACE
