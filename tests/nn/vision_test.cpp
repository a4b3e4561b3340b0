#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <tenon/graph.hpp>

#include "support/fixture.hpp"
#include "support/oracle.hpp"

namespace {

using namespace tenon;
using Catch::Matchers::ContainsSubstring;
using support::Runner;
using support::Tensor;
using Values = std::vector<double>;
using Attributes = std::vector<NodeAttribute>;

const support::Fixture& pytorch() {
  static const support::Fixture fixture("vision");
  return fixture;
}

template <auto... Dims>
constexpr auto x_of = input<"x", double, Dims...>;

Tensor floats(const support::Dims& shape, const Values& values) {
  return {ElementType::float32, shape, values};
}

/// Applies an op by name to float inputs of the given shapes.
void apply(std::string_view op, const std::vector<std::vector<Extent>>& shapes,
           const Attributes& attributes = {}) {
  Graph graph;
  support::Symbols operands;
  for (const auto& shape : shapes) {
    operands.push_back(graph.input<float>(std::to_string(operands.size()), shape));
  }
  graph.apply(op, operands, attributes);
}

}  // namespace

TEST_CASE("convolutions and their gradients are PyTorch's") {
  pytorch()["conv1d"].check_named("conv1d", {{"padding", 1}}, 11);
  pytorch()["conv1d_unbatched"].check_named("conv1d", {{"stride", 3}, {"groups", 2}});
  pytorch()["conv1d_causal"].check_op(
      [](Symbol x, Symbol w, Symbol b) {
        return conv1d<nn::Conv{.padding = {4, 0}, .dilation = 2}>(x, w, b);
      },
      7);
  pytorch()["conv2d"].check_named("conv2d", {{"stride", 2}, {"padding", 1}}, 2);
  pytorch()["conv2d_uneven"].check_op([](Symbol x, Symbol w, Symbol b) {
    constexpr nn::Conv uneven{.stride = {1, 3}, .padding = {2, 0}, .dilation = {2, 1}, .groups = 2};
    return conv2d<uneven>(x, w, b);
  });
  pytorch()["conv2d_lopsided"].check_op([](Symbol x, Symbol w, Symbol b) {
    return conv2d<nn::Conv{.stride = 2, .padding = {{0, 1}, {3, 0}}}>(x, w, b);
  });
  pytorch()["conv2d_depthwise"].check_named("conv2d", {{"padding", 1}, {"groups", 3}}, 2);
  pytorch()["conv_transpose1d"].check_named(
      "conv_transpose1d", {{"stride", 2}, {"padding", 1}, {"output_padding", 1}}, 5);
  pytorch()["conv_transpose2d"].check_named(
      "conv_transpose2d",
      {{"stride", {2, 1}}, {"output_padding", {1, 2}}, {"dilation", {1, 3}}, {"groups", 2}});
}

TEST_CASE("convolution layers have PyTorch's parameters") {
  constexpr auto rows = upto<4>;
  pytorch()["Conv1d"].check(
      nn::conv1d<"layer", 2, 3, nn::Conv{.stride = 2, .groups = 2, .bias = false}>(
          x_of<rows, 4, 8>));
  pytorch()["Conv2d"].check(
      nn::conv2d<"layer", 3, nn::PerAxis{1, 3}, nn::Conv{.stride = 2, .padding = {0, 1}}>(
          x_of<rows, 2, 3, 4>));
  pytorch()["ConvTranspose1d"].check(
      nn::conv_transpose1d<"layer", 4, 3, nn::ConvTranspose{.stride = 2, .groups = 2}>(
          x_of<rows, 2, 4>));
  constexpr nn::ConvTranspose doubling{.stride = 2, .padding = 1, .output_padding = 1};
  pytorch()["ConvTranspose2d"].check(
      nn::conv_transpose2d<"layer", 1, 3, doubling>(x_of<rows, 2, 2, 3>));
}

TEST_CASE("a ReLU moves after its max-pool, unless something else reads it") {
  const Tensor pixels = floats({1, 2, 4}, {-1, -2, 3, 3, -3, -4, 1, -5});
  for (const bool is_read : {false, true}) {
    Graph graph;
    const Symbol x = graph.input<float>("x", {1, 2, 4});
    const Symbol rectified = relu(x);
    const Symbol y = nn::max_pool2d<2>(rectified);
    graph.add_output(y);
    graph.add_output(grad(sum(y * 2), is_read ? rectified : x));
    const auto results = Runner(graph)({{"x", pixels}});
    CHECK(results[0].values == Values{0, 3});
    CHECK(results[1].values == Values{is_read ? 2.0 : 0.0, 0, 2, 0, 0, 0, 0, 0});
  }
}

TEST_CASE("padding can fall on one side") {
  constexpr auto x = input<"x", float, 1, 1, 4>;
  constexpr auto box = ones<float, 1, 1, 3>;
  Runner plan(support::graph_of(conv1d<nn::Conv{.stride = 2, .padding = {0, 1}}>(x, box),
                                conv1d<nn::Conv{.stride = 2, .padding = 1}>(x, box)));
  const auto results = plan({{"x", floats({1, 1, 4}, {1, 2, 3, 4})}});
  CHECK(results[0].values == Values{6, 7});
  CHECK(results[1].values == Values{3, 9});
}

// The inputs of the max pools are negative and full of ties, so they show who wins.
TEST_CASE("pools and their gradients are PyTorch's") {
  const auto check = [](const std::string& name, Attributes attributes) {
    pytorch()["max_" + name].check_named("max_pool2d", attributes, 2);
    pytorch()["avg_" + name].check_named("avg_pool2d", attributes, 2);
    attributes.emplace_back("count_include_pad", 0);
    pytorch()["exclusive_" + name].check_named("avg_pool2d", attributes, 2);
  };
  check("tiles", {{"kernel", 2}});
  check("overlapping", {{"kernel", 3}, {"stride", 2}, {"padding", 1}});
  check("dense", {{"kernel", {2, 3}}, {"stride", 1}, {"padding", {0, 1}}});
  check("sparse", {{"kernel", {1, 2}}, {"stride", 3}});
  check("ceil", {{"kernel", 3}, {"stride", 2}, {"padding", {1, 0}}, {"ceil_mode", 1}});
  check("ceil_in_padding", {{"kernel", 2}, {"padding", 1}, {"ceil_mode", 1}});
  check("large", {{"kernel", {5, 4}}, {"stride", {2, 3}}, {"padding", {2, 1}}, {"ceil_mode", 1}});
  check("large_tiles", {{"kernel", {3, 4}}});

  pytorch()["max_lopsided"].check_op([](Symbol x) {
    return nn::max_pool2d<3, nn::Pool{.stride = 2, .padding = {{0, 1}, {2, 0}}}>(x);
  });
  static constexpr nn::Pool same{.stride = 1, .padding = 1, .count_include_pad = false};
  pytorch()["max_pool1d"].check_op([](Symbol x) { return nn::max_pool1d<3, same>(x); }, 7);
  pytorch()["avg_pool1d"].check_op([](Symbol x) { return nn::avg_pool1d<3, same>(x); }, 7);
  pytorch()["global_max_pool"].check_op([](Symbol x) { return nn::global_max_pool(x); }, 5);
  pytorch()["global_avg_pool"].check_op([](Symbol x) { return nn::global_avg_pool(x); }, 7);
  pytorch()["flatten"].check_op([](Symbol x) { return nn::flatten(x); }, 2);
}

TEST_CASE("NaN wins a max pool, and padding loses even to minus infinity") {
  for (const char* name : {"max_nan", "max_infinite"}) {
    pytorch()[name].check_named("max_pool2d", {{"kernel", 3}, {"stride", 2}, {"padding", 1}});
  }
}

TEST_CASE("batch norm has PyTorch's values, gradients and running statistics in both modes") {
  const auto check = [](const std::string& name, const auto& y) {
    pytorch()[name + "_training"].check(training(y));
    pytorch()[name + "_inference"].check(y);
  };
  constexpr nn::BatchNorm plain{.eps = 0.01, .momentum = 0.3, .affine = false};
  check("BatchNorm2", nn::batch_norm<"layer">(x_of<upto<8>, 3>));
  check("BatchNorm3", nn::batch_norm<"layer", plain>(x_of<2, 3, upto<8>>));
  check("BatchNorm4", nn::batch_norm<"layer">(x_of<3, 2, 2, 3>));
}

TEST_CASE("batch norm keeps the unbiased variance, and trains on no fewer than two values") {
  constexpr auto y = nn::batch_norm<"bn">(input<"x", float, upto<4>, 1>);
  Runner train(support::graph_of(training(y)));
  CHECK_THROWS_AS(train({{"x", floats({1, 1}, {1})}}), DataError);
  train({{"x", floats({4, 1}, {1, 2, 3, 4})}});
  support::check_close(train.value("bn.running_mean", ElementType::float32), floats({1}, {0.25}));
  support::check_close(train.value("bn.running_var", ElementType::float32),
                       floats({1}, {1.066667}));
  CHECK(train.value("bn.num_batches_tracked", ElementType::int64).values == Values{1});

  constexpr auto lone = nn::batch_norm<"bn">(input<"x", float, 1, 1>);
  CHECK_THROWS_WITH(Runner(support::graph_of(training(lone))),
                    ContainsSubstring("more than one value for each channel"));
  support::check_close(Runner(support::graph_of(lone))({{"x", floats({1, 1}, {2})}})[0],
                       floats({1, 1}, {1.99999}));
}

TEST_CASE("layer, RMS and group norms are PyTorch's") {
  constexpr auto rows = upto<4>;
  pytorch()["LayerNorm"].check(nn::layer_norm<"layer">(x_of<rows, 7>));
  pytorch()["LayerNorm_axes"].check(
      nn::layer_norm<"layer", nn::LayerNorm{.eps = 0.01, .axes = 2, .bias = false}>(
          x_of<rows, 2, 5>));
  pytorch()["RMSNorm"].check(nn::rms_norm<"layer">(x_of<rows, 7>));
  pytorch()["RMSNorm_axes"].check(
      nn::rms_norm<"layer", nn::RmsNorm{.eps = 0.01, .axes = 2}>(x_of<rows, 2, 5>));
  pytorch()["GroupNorm"].check(nn::group_norm<"layer", 2>(x_of<rows, 6, 2, 2>));
  pytorch()["rms_norm"].check_named("rms_norm", {{"eps", 0.01}}, 7);
  pytorch()["group_norm"].check_named("group_norm", {{"groups", 3}}, 5);
}

TEST_CASE("norms do not lose a small variance beside a large mean") {
  constexpr auto x = input<"x", float, 1, 1, 4>;
  Runner plan(support::graph_of(training(nn::batch_norm<"bn">(x)), group_norm<1>(x)));
  for (const Tensor& y : plan({{"x", floats({1, 1, 4}, {40000, 40001, 40002, 40003})}})) {
    support::check_close(y, floats({1, 1, 4}, {-1.341635, -0.447212, 0.447212, 1.341635}));
  }
}

TEST_CASE("the gradients of convolution, pools and norms can be differentiated again") {
  Graph graph;
  const Symbol x = graph.input<double>("x", {2, 2, 5, 5});
  const Symbol w = graph.input<double>("w", {2, 2, 3, 3});
  Symbol y = graph.apply("batch_norm_training", {conv2d<nn::Conv{.padding = 1}>(x, w)});
  y = nn::max_pool2d<3, nn::Pool{.stride = 2, .padding = 1}>(group_norm<1>(y));
  y = nn::avg_pool2d<2, nn::Pool{.stride = 1}>(y);
  pytorch()["second_derivative"].check(graph, {grad(sum(square(y)), x)});
}

TEST_CASE("a bad shape or option is refused with its cause") {
  const std::vector<Extent> images{2, 4, 5, 5};
  const std::vector<Extent> filter{6, 4, 3, 3};
  const auto refuses = [](const char* cause, std::string_view op,
                          const std::vector<std::vector<Extent>>& shapes,
                          const Attributes& attributes = {}) {
    CHECK_THROWS_WITH(apply(op, shapes, attributes), ContainsSubstring(cause));
  };
  refuses("[batch, channels, height, width]", "conv2d", {{5, 5}, filter});
  refuses("[out, in / groups, kernel...]", "conv2d", {images, filter}, {{"groups", 2}});
  refuses("'groups' must divide", "conv2d", {images, filter}, {{"groups", 0}});
  refuses("the bias must be [out]", "conv2d", {images, filter, {4}});
  refuses("must fit in the padded input", "conv2d", {images, filter}, {{"dilation", 3}});
  refuses("from 1 to 2^20", "conv2d", {images, filter}, {{"stride", 0}});
  refuses("from 0 to 2^20", "conv2d", {images, filter}, {{"padding", INT64_MAX}});
  refuses("one per axis", "conv2d", {images, filter}, {{"padding", {1, 1, 1}}});
  refuses("must fit in the padded input", "conv1d", {{1, 4, upto<2>}, {6, 4, 7}}, {{"stride", 2}});
  refuses("less than the stride", "conv_transpose2d", {images, {4, 1, 3, 3}},
          {{"output_padding", 1}});
  refuses("leave some output", "conv_transpose2d", {images, {4, 1, 3, 3}}, {{"padding", 4}});
  refuses("needs a 'kernel'", "max_pool2d", {images});
  refuses("less than the kernel", "max_pool2d", {images}, {{"kernel", 2}, {"padding", 2}});
  refuses("must fit in the padded input", "avg_pool2d", {images}, {{"kernel", 6}});
  refuses("cannot be empty", "global_max_pool", {{2, 4, 0}});
  refuses("must be [channels]", "batch_norm_inference", {images, {4}, {5}});
  refuses("'momentum' must be", "running_mean", {images, {4}}, {{"momentum", 2.0}});
  refuses("'groups' must divide", "group_norm", {images}, {{"groups", 3}});
}

TEST_CASE("layers fuse into few kernels") {
  constexpr auto x = input<"x", float, upto<8>, 4, 6, 6>;
  const auto kernels = [](const auto&... outputs) {
    const Runner plan(support::graph_of(outputs...));
    UNSCOPED_INFO(plan.explain());
    return plan.kernel_count();
  };
  CHECK(kernels(relu(nn::conv2d<"c", 4, 3, nn::Conv{.padding = 1}>(x) + x)) == 1);
  CHECK(kernels(relu(nn::group_norm<"gn", 2>(x))) == 1);
  CHECK(kernels(nn::max_pool2d<2>(x)) == 1);
  CHECK(kernels(grad(sum(square(nn::max_pool2d<2>(x))), x)) == 2);
  CHECK(kernels(relu(nn::batch_norm<"bn">(nn::conv2d<"c", 4, 3>(x)))) == 2);
  constexpr auto loss = training(sum(square(relu(nn::batch_norm<"bn">(x)))));
  CHECK(kernels(grad(loss, x)) == 2);
}
