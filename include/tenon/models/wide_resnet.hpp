#pragma once

#include <tenon/models/resnet.hpp>
#include <tenon/nn/blocks.hpp>
#include <tenon/nn/dropout.hpp>

namespace TENON_NAMESPACE {
namespace detail {

/// A pre-activation block. If it changes the shape, its shortcut also starts from the activation.
template <Name N, int Out, int Stride, bool Projects, double Dropout>
constexpr auto wide_block(const auto& x) {
  const auto active = relu(nn::batch_norm<N / "bn1">(x));
  const auto inner =
      relu(nn::batch_norm<N / "bn2">(residual_conv<N / "conv1", Out, 3, Stride>(active)));
  const auto branch =
      residual_conv<N / "conv2", Out, 3>(nn::dropout<N / "dropout", Dropout>(inner));
  if constexpr (Projects) {
    return branch + residual_conv<N / "shortcut", Out, 1, Stride>(active);
  } else {
    return branch + x;
  }
}

template <Name Scope, int Blocks, int In, int Out, int Stride, double Dropout>
constexpr auto wide_group(const auto& x) {
  const auto block = []<Name N, int I>(const auto& y) {
    constexpr bool projects = I == 0 && (In != Out || Stride != 1);
    return wide_block<N, Out, projects ? Stride : 1, projects, Dropout>(y);
  };
  return nn::scope<Scope>(nn::repeat<Blocks>(block))(x);
}

}  // namespace detail

namespace models {

struct WideResNet {
  int num_classes = 10;
  double dropout = 0;  // between the two convolutions of each block
  int base_channels = 16;
};

/// The logits of Zagoruyko and Komodakis's WRN-Depth-Width for [batch, channels, height, width].
template <int Depth, int Width, WideResNet Config = WideResNet{}, Name Scope = "">
constexpr auto wide_resnet(const TensorExpression auto& images) {
  static_assert(Depth >= 10 && (Depth - 4) % 6 == 0,
                "tenon: wide_resnet: the depth must be 10, 16, 22, 28, ...");
  using detail::wide_group;
  constexpr int blocks = (Depth - 4) / 6;
  constexpr int base = Config.base_channels;
  constexpr int wide = base * Width;
  constexpr double p = Config.dropout;
  const auto stem = detail::residual_conv<Scope / "conv1", base, 3>(images);
  const auto first = wide_group<Scope / "layer1", blocks, base, wide, 1, p>(stem);
  const auto second = wide_group<Scope / "layer2", blocks, wide, 2 * wide, 2, p>(first);
  const auto third = wide_group<Scope / "layer3", blocks, 2 * wide, 4 * wide, 2, p>(second);
  const auto features = nn::global_avg_pool(relu(nn::batch_norm<Scope / "bn">(third)));
  return nn::linear<Scope / "fc", Config.num_classes>(nn::flatten(features));
}

}  // namespace models
}  // namespace TENON_NAMESPACE
