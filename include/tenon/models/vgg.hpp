#pragma once

#include <tenon/nn/convolution.hpp>
#include <tenon/nn/dropout.hpp>
#include <tenon/nn/linear.hpp>
#include <tenon/nn/normalization.hpp>
#include <tenon/nn/pooling.hpp>

namespace TENON_NAMESPACE {
namespace models {

struct Vgg {
  int num_classes = 1000;
  bool batch_norm = false;
  int hidden_size = 4096;  // of the classifier
  double dropout = 0.5;
  int base_channels = 64;
};

}  // namespace models

namespace detail {

template <models::Vgg Config, Name Scope>
class VggLayers {
 public:
  /// Five stages: two of two convolutions, then three of `Deep` each.
  template <int Deep>
  static constexpr auto logits(const auto& images) {
    constexpr int base = Config.base_channels;
    constexpr int shallow = 2 * modules_per_conv + 1;
    constexpr int deep = Deep * modules_per_conv + 1;
    const auto first = stage<0, 2, base>(images);
    const auto second = stage<shallow, 2, 2 * base>(first);
    const auto third = stage<2 * shallow, Deep, 4 * base>(second);
    const auto fourth = stage<2 * shallow + deep, Deep, 8 * base>(third);
    const auto fifth = stage<2 * shallow + 2 * deep, Deep, 8 * base>(fourth);
    return nn::linear<Scope / "classifier.6", Config.num_classes>(
        dense<3>(dense<0>(nn::flatten(fifth))));
  }

 private:
  /// Names are positions in a Sequential, where activations and pools take a place too.
  static constexpr int modules_per_conv = Config.batch_norm ? 3 : 2;

  template <int At, int Convs, int Out>
  static constexpr auto stage(const auto& x) {
    if constexpr (Convs == 0) {
      return nn::max_pool2d<2>(x);
    } else {
      const auto y =
          nn::conv2d<Scope / "features" / to_name<At>, Out, 3, nn::Conv{.padding = 1}>(x);
      return stage<At + modules_per_conv, Convs - 1, Out>(relu(normalized<At + 1>(y)));
    }
  }

  template <int At>
  static constexpr auto normalized(const auto& x) {
    if constexpr (Config.batch_norm) {
      return nn::batch_norm<Scope / "features" / to_name<At>>(x);
    } else {
      return x;
    }
  }

  template <int At>
  static constexpr auto dense(const auto& x) {
    const auto y = relu(nn::linear<Scope / "classifier" / to_name<At>, Config.hidden_size>(x));
    return nn::dropout<Scope / "classifier" / to_name<At + 2>, Config.dropout>(y);
  }
};

}  // namespace detail

namespace models {

/// The logits for images [batch, channels, height, width] of at least 32 x 32, under torchvision's
/// parameter names, within `Scope`. The classifier is sized by the image, so torchvision's weights
/// take 224 x 224.
template <Vgg Config = Vgg{}, Name Scope = "">
constexpr auto vgg16(const TensorExpression auto& images) {
  return detail::VggLayers<Config, Scope>::template logits<3>(images);
}

/// The logits of VGG-19, which is `vgg16` with a fourth convolution in its last three stages.
template <Vgg Config = Vgg{}, Name Scope = "">
constexpr auto vgg19(const TensorExpression auto& images) {
  return detail::VggLayers<Config, Scope>::template logits<4>(images);
}

}  // namespace models
}  // namespace TENON_NAMESPACE
