#pragma once

#include <tenon/nn/convolution.hpp>
#include <tenon/nn/linear.hpp>
#include <tenon/nn/normalization.hpp>
#include <tenon/nn/pooling.hpp>

namespace TENON_NAMESPACE {
namespace detail {

/// Keeps the size of the image, apart from the stride. A batch norm follows, so it has no bias.
template <Name N, int Out, int Kernel, int Stride = 1>
constexpr auto residual_conv(const auto& x) {
  constexpr nn::Conv same{.stride = Stride, .padding = Kernel / 2, .bias = false};
  return nn::conv2d<N, Out, Kernel, same>(x);
}

template <Name N, int Out, int Stride>
constexpr auto basic_block(const auto& x) {
  const auto inner = relu(nn::batch_norm<N / "bn1">(residual_conv<N / "conv1", Out, 3, Stride>(x)));
  const auto branch = nn::batch_norm<N / "bn2">(residual_conv<N / "conv2", Out, 3>(inner));
  if constexpr (Stride == 1) {
    return relu(branch + x);
  } else {
    const auto skip = residual_conv<N / "downsample.0", Out, 1, Stride>(x);
    return relu(branch + nn::batch_norm<N / "downsample.1">(skip));
  }
}

template <Name N, int Out, int Stride>
constexpr auto resnet_stage(const auto& x) {
  return basic_block<N / "1", Out, 1>(basic_block<N / "0", Out, Stride>(x));
}

}  // namespace detail

namespace models {

struct ResNet {
  int num_classes = 1000;
  int base_channels = 64;
};

/// The logits for images [batch, channels, height, width], under the parameter names of
/// torchvision and timm, within `Scope`.
template <ResNet Config = ResNet{}, Name Scope = "">
constexpr auto resnet18(const TensorExpression auto& images) {
  constexpr int base = Config.base_channels;
  const auto stem = detail::residual_conv<Scope / "conv1", base, 7, 2>(images);
  const auto pooled = nn::max_pool2d<3, nn::Pool{.stride = 2, .padding = 1}>(
      relu(nn::batch_norm<Scope / "bn1">(stem)));
  const auto first = detail::resnet_stage<Scope / "layer1", base, 1>(pooled);
  const auto second = detail::resnet_stage<Scope / "layer2", 2 * base, 2>(first);
  const auto third = detail::resnet_stage<Scope / "layer3", 4 * base, 2>(second);
  const auto fourth = detail::resnet_stage<Scope / "layer4", 8 * base, 2>(third);
  return nn::linear<Scope / "fc", Config.num_classes>(nn::flatten(nn::global_avg_pool(fourth)));
}

}  // namespace models
}  // namespace TENON_NAMESPACE
