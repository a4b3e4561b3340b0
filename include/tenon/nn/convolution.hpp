#pragma once

#include <string_view>

#include <tenon/nn/linear.hpp>
#include <tenon/ops/convolution.hpp>

namespace TENON_NAMESPACE {
namespace detail {

/// A convolution or a transposed convolution over `Axes` spatial axes.
template <int Axes, int Out, nn::PerAxis Kernel, auto Options>
struct ConvolutionLayer {
  using Op = Convolving<Axes, Options>;
  static constexpr bool is_transposed = ConvWith<Axes, Options>::is_transposed;
  static constexpr int groups = Options.groups;
  static constexpr nn::PerAxis kernel = Kernel;

  static constexpr int kernel_along(int axis) {
    return kernel.values[kernel.count == 1 ? 0 : axis];
  }

  static constexpr int channel_axis(const TensorInfo& x) { return x.shape.rank - Axes - 1; }

  static constexpr Text fault(const TensorInfo& x) {
    const std::string_view op = OpTraits<Op>::Base::name;
    if (!can_size_by(x, channel_axis(x))) return channels_fault(op, x, channel_axis(x));
    for (int axis = 0; axis < Axes; ++axis) {
      if (kernel.count <= Axes && kernel_along(axis) > 0) continue;
      return input_fault(op, "the kernel must be one positive number, or one per axis", x);
    }
    const Index in = x.shape[channel_axis(x)].fixed;
    if (groups > 0 && Out > 0 && in % groups == 0 && Out % groups == 0) return {};
    return input_fault(op, "'groups' must divide the input and output channels", x);
  }

  static constexpr VariableSpec weight(const TensorInfo& x) {
    const Index in = x.shape[channel_axis(x)].fixed;
    const Index per_group = (is_transposed ? Out : in) / groups;
    Shape shape = Shape::of({is_transposed ? in : Out, per_group});
    for (int axis = 0; axis < Axes; ++axis) shape.push(kernel_along(axis));
    const Index fan_in = shape.without(1).largest_volume();
    return {Role::parameter, "weight", {x.element, shape}, default_uniform(fan_in)};
  }

  static constexpr VariableSpec bias(const TensorInfo& x) {
    return {Role::parameter, "bias", {x.element, Shape::of({Out})}, weight(x).start};
  }

  static constexpr auto forward(auto scope, const auto& x) {
    return emit_affine<Op, weight, bias>(scope, Static<bool(Options.bias)>{}, x, x);
  }
};

}  // namespace detail

namespace nn {

// The forms that take the caller's weights.
using tenon::conv1d;
using tenon::conv2d;
using tenon::conv3d;
using tenon::conv_transpose1d;
using tenon::conv_transpose2d;
using tenon::conv_transpose3d;

/// Convolves [batch, in, length] with `N.weight` [Out, in / groups, Kernel], and adds `N.bias`.
template <Name N, int Out, PerAxis Kernel, Conv Options = Conv{}>
constexpr auto conv1d(const TensorExpression auto& x) {
  return detail::apply_layer<N, detail::ConvolutionLayer<1, Out, Kernel, Options>>(x);
}

/// Convolves [batch, in, height, width] with `N.weight` [Out, in / groups, rows, columns], and adds
/// `N.bias`.
template <Name N, int Out, PerAxis Kernel, Conv Options = Conv{}>
constexpr auto conv2d(const TensorExpression auto& x) {
  return detail::apply_layer<N, detail::ConvolutionLayer<2, Out, Kernel, Options>>(x);
}

/// A convolution layer over [batch, in, depth, height, width], with a kernel of three axes.
template <Name N, int Out, PerAxis Kernel, Conv Options = Conv{}>
constexpr auto conv3d(const TensorExpression auto& x) {
  return detail::apply_layer<N, detail::ConvolutionLayer<3, Out, Kernel, Options>>(x);
}

/// The adjoint of `conv1d`, with `N.weight` [in, Out / groups, Kernel] and `N.bias` [Out].
template <Name N, int Out, PerAxis Kernel, ConvTranspose Options = ConvTranspose{}>
constexpr auto conv_transpose1d(const TensorExpression auto& x) {
  return detail::apply_layer<N, detail::ConvolutionLayer<1, Out, Kernel, Options>>(x);
}

/// The adjoint of `conv2d`, with `N.weight` [in, Out / groups, rows, columns] and `N.bias` [Out].
template <Name N, int Out, PerAxis Kernel, ConvTranspose Options = ConvTranspose{}>
constexpr auto conv_transpose2d(const TensorExpression auto& x) {
  return detail::apply_layer<N, detail::ConvolutionLayer<2, Out, Kernel, Options>>(x);
}

/// The adjoint of `conv3d`, with `N.weight` [in, Out / groups, planes, rows, columns] and `N.bias`.
template <Name N, int Out, PerAxis Kernel, ConvTranspose Options = ConvTranspose{}>
constexpr auto conv_transpose3d(const TensorExpression auto& x) {
  return detail::apply_layer<N, detail::ConvolutionLayer<3, Out, Kernel, Options>>(x);
}

}  // namespace nn
}  // namespace TENON_NAMESPACE
