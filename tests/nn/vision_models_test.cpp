#include <vector>

#include <catch2/catch_test_macros.hpp>

#include <tenon/io.hpp>
#include <tenon/models.hpp>
#include <tenon/tenon.hpp>

#include "support/fixture.hpp"

namespace {

using namespace tenon;

const support::Fixture& pytorch() {
  static const support::Fixture fixture("vision_models");
  return fixture;
}

}  // namespace

TEST_CASE("ResNet-18 is PyTorch's") {
  constexpr auto x = input<"x", double, upto<2>, 3, 33, 35>;
  constexpr models::ResNet narrow{.num_classes = 5, .base_channels = 2};
  pytorch()["resnet18"].check(models::resnet18<narrow>(x));
}

TEST_CASE("a training pass of a WideResNet is PyTorch's") {
  constexpr auto x = input<"x", double, upto<4>, 3, 8, 8>;
  constexpr models::WideResNet narrow{.num_classes = 5, .base_channels = 1};
  pytorch()["wide_resnet"].check(training(models::wide_resnet<16, 2, narrow, "net">(x)));
}

TEST_CASE("VGG is PyTorch's, with and without batch norm") {
  constexpr auto x = input<"x", double, 1, 1, 32, 32>;
  constexpr models::Vgg plain{.num_classes = 5, .hidden_size = 8, .base_channels = 2};
  constexpr models::Vgg normalised{
      .num_classes = 5, .batch_norm = true, .hidden_size = 8, .base_channels = 1};
  pytorch()["vgg16"].check(models::vgg16<plain>(x));
  pytorch()["vgg19"].check(models::vgg19<normalised>(x));
}

TEST_CASE("a state dict from elsewhere loads as it is, and gives its published output") {
  constexpr auto x = input<"x", float, 1, 3, 8, 8>;
  constexpr auto features = nn::conv2d<"conv1", 4, 3, nn::Conv{.padding = 1}>(x);
  constexpr auto y = nn::linear<"fc1", 16>(nn::flatten(relu(nn::batch_norm<"norm1">(features))));
  Workspace ws;
  auto plan = compile<y>(ws);
  load(ws, support::outside_file("models/multi_layer.safetensors"));
  const support::Tensor published{
      ElementType::float32,
      {1, 16},
      {0.04971555, -0.16849735, 0.05182848, -0.18032673, 0.23138367, 0.05041867, 0.13005908,
       -0.32202929, -0.07915690, -0.03232457, -0.19790289, -0.17476529, -0.19627589, -0.21757686,
       -0.31376451, 0.08377837}};
  const std::vector<float> white(x.volume(), 1);
  support::check_close(support::tensor_of(plan(x = white)), published, 1e-6);
}
