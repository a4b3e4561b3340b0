#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <random>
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

using Pair = std::array<std::int64_t, 2>;

/// A conv2d of `groups` groups, each from `inputs` channels to `outputs`.
struct Geometry {
  std::int64_t batch;
  std::int64_t inputs;
  std::int64_t outputs;
  Pair size;
  Pair kernel;
  Pair stride{1, 1};
  Pair before{};
  Pair after{};
  Pair dilation{1, 1};
  std::int64_t groups = 1;

  std::int64_t places(std::size_t axis) const {
    const auto span = dilation[axis] * (kernel[axis] - 1) + 1;
    return (size[axis] + before[axis] + after[axis] - span) / stride[axis] + 1;
  }

  /// Those of the image, the filter and the response.
  std::array<support::Dims, 3> shapes() const {
    return {{{batch, groups * inputs, size[0], size[1]},
             {groups * outputs, inputs, kernel[0], kernel[1]},
             {batch, groups * outputs, places(0), places(1)}}};
  }

  Symbol apply(Graph& graph, Symbol x, Symbol w) const {
    return graph.apply("conv2d", {x, w},
                       {{"stride", {stride[0], stride[1]}},
                        {"padding", {before[0], after[0], before[1], after[1]}},
                        {"dilation", {dilation[0], dilation[1]}},
                        {"groups", groups}});
  }

  /// Each of the three from the other two, by the definition.
  std::array<Values, 3> passes(const Values& x, const Values& w, const Values& y) const {
    std::array made{Values(x.size()), Values(w.size()), Values(y.size())};
    const auto taps = kernel[0] * kernel[1];
    for (std::int64_t at = 0; at < std::ssize(y); ++at) {
      const auto plane = at / (places(0) * places(1));
      const auto top = at / places(1) % places(0) * stride[0] - before[0];
      const auto left = at % places(1) * stride[1] - before[1];
      for (std::int64_t k = 0; k < inputs * taps; ++k) {
        const auto row = top + k % taps / kernel[1] * dilation[0];
        const auto column = left + k % kernel[1] * dilation[1];
        if (row < 0 || row >= size[0] || column < 0 || column >= size[1]) continue;
        const auto channel = plane / outputs * inputs + k / taps;
        const auto pixel = std::size_t((channel * size[0] + row) * size[1] + column);
        const auto weight = std::size_t(plane % (groups * outputs) * inputs * taps + k);
        made[0][pixel] += w[weight] * y[std::size_t(at)];
        made[1][weight] += x[pixel] * y[std::size_t(at)];
        made[2][std::size_t(at)] += x[pixel] * w[weight];
      }
    }
    return made;
  }
};

/// Elements are small integers, so every sum is exact. Each pass has an epilogue, which adds one
/// number to the whole result or, if `tilted`, one to each column, and so has to go row by row.
void check_passes(const Geometry& g, ElementType element, bool tilted, std::mt19937& random,
                  int threads = 1) {
  const auto shapes = g.shapes();
  CAPTURE(shapes, g.stride, g.before, g.dilation, g.groups, tilted, threads);
  Graph graph;
  support::Tensors inputs;
  const auto add_input = [&](const std::string& name, const support::Dims& dims, bool batched) {
    std::vector<Extent> shape(dims.begin(), dims.end());
    if (batched) shape[0] = Extent(0, 1, g.batch + 1);
    Values values(support::volume(dims));
    for (double& value : values) value = double(random() % 5) - 2;
    inputs[name] = {element, dims, values};
    return support::add_input(graph, name, element, shape);
  };
  const Symbol x = add_input("x", shapes[0], true);
  const Symbol w = add_input("w", shapes[1], false);
  const Symbol y = g.apply(graph, x, w);
  const Symbol total = sum(y * add_input("y", shapes[2], true));
  const std::array passes{grad(total, x), grad(total, w), y};
  auto expected = g.passes(inputs["x"].values, inputs["w"].values, inputs["y"].values);
  for (std::size_t i = 0; i < 3; ++i) {
    const std::string name = std::to_string(i);
    graph.add_output(passes[i] + add_input(name, {tilted ? shapes[i][3] : 1}, false));
    const Values& added = inputs[name].values;
    for (std::size_t at = 0; at < expected[i].size(); ++at) {
      expected[i][at] += added[at % added.size()];
    }
  }
  const auto results =
      threads == 1 ? Runner(graph)(inputs) : Runner(graph, Cpu{.threads = threads})(inputs);
  // cuDNN may go through a Fourier transform, in which no sum is exact. A wrong term is off by 1.
  const bool is_by_cudnn = threads == 1 && support::default_device() == "cuda-libraries";
  for (std::size_t i = 0; i < 3; ++i) {
    CAPTURE(i);
    support::check_values(results[i], expected[i], is_by_cudnn ? 0.01 : 0);
  }
}

Tensor normal_floats(const support::Dims& shape, std::mt19937& random) {
  std::normal_distribution<float> normal;
  Values values(support::volume(shape));
  for (double& value : values) value = double(normal(random));
  return floats(shape, values);
}

/// The three passes of floats, from inputs "x" and "y" and a parameter or an input "w".
Graph graph_of_passes(const Geometry& g, bool is_parameter) {
  const auto extents = [shapes = g.shapes()](std::size_t part) {
    return std::vector<Extent>(shapes[part].begin(), shapes[part].end());
  };
  Graph graph;
  const Symbol x = graph.input<float>("x", extents(0));
  const Symbol w =
      is_parameter ? graph.parameter<float>("w", extents(1)) : graph.input<float>("w", extents(1));
  const Symbol y = g.apply(graph, x, w);
  const Symbol total = sum(y * graph.input<float>("y", extents(2)));
  for (const Symbol& pass : {grad(total, x), grad(total, w), y}) graph.add_output(pass);
  return graph;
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

TEST_CASE("the three passes of a convolution are exact across the kernel's blocks") {
  const Geometry cases[] = {
      {2, 3, 7, {23, 37}, {3, 3}, {1, 1}, {1, 1}, {1, 1}},  // an image in several pieces
      {1, 2, 5, {41, 70}, {5, 4}, {2, 2}, {2, 1}, {2, 3}},
      {37, 2, 3, {3, 3}, {3, 3}, {1, 1}, {1, 1}, {1, 1}},    // several images in a piece
      {3, 31, 270, {2, 3}, {3, 3}, {1, 1}, {1, 1}, {1, 1}},  // many rows on both sides
      {2, 270, 5, {17, 17}, {1, 1}},                         // in place
      {5, 6, 9, {4, 5}, {1, 1}},
      {1, 2, 2, {1, 340}, {1, 300}},  // more taps than a block has rows
      {1, 40, 9, {1, 7}, {1, 7}},     // one place
      {2, 1, 1, {25, 35}, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}, 11},  // depthwise
      {2, 1, 2, {9, 69}, {3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}, 9},
      {0, 2, 3, {4, 4}, {3, 3}},  // empty
      {2, 0, 3, {4, 4}, {3, 3}},
  };
  std::mt19937 random(1);
  for (const Geometry& geometry : cases) {
    for (const bool tilted : {false, true}) {
      check_passes(geometry, ElementType::float32, tilted, random);
    }
    check_passes(geometry, ElementType::float64, false, random);
  }
}

TEST_CASE("each method for floats is exact across its patches, on any number of threads") {
  const Geometry cases[] = {
      // Direct: several patches, chunks and panels; a narrow last panel; parts of a long row.
      {1, 35, 37, {41, 43}, {3, 3}, {2, 2}, {1, 1}, {1, 1}},
      {9, 20, 18, {5, 7}, {2, 3}, {1, 3}, {0, 2}, {1, 0}, {2, 1}, 2},
      {1, 30, 16, {1, 900}, {1, 3}, {1, 1}, {0, 4}, {}, {1, 2}},
      {1, 16, 16, {2, 1300}, {2, 2}, {1, 3}},
      {2, 40, 24, {9, 9}, {1, 1}, {2, 2}},
      {40, 2, 6, {20, 20}, {3, 3}},  // threads share the patches of a small filter
      // Winograd's tiles of 2 x 2, whose constants are all halves.
      {1, 140, 40, {6, 10}, {3, 3}, {1, 1}, {1, 1}, {1, 1}},
      // By rows, with even and odd columns apart at stride 2.
      {2, 9, 3, {70, 75}, {3, 3}, {1, 1}, {1, 3}, {0, 1}},
      {1, 3, 8, {67, 127}, {3, 5}, {2, 2}, {1, 2}, {1, 2}},
      {1, 2, 1, {1, 4099}, {1, 9}, {1, 1}, {}, {}, {1, 1}, 3},
      // Channelwise.
      {2, 1, 1, {37, 41}, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}, 37},
      {5, 1, 1, {15, 13}, {5, 3}, {2, 2}, {2, 1}, {2, 1}, {1, 2}, 50},
      // Matrix products.
      {2, 50, 30, {19, 21}, {1, 1}},
  };
  std::mt19937 random(3);
  for (const Geometry& geometry : cases) {
    for (const int threads : {1, 3}) {
      for (const bool tilted : {false, true}) {
        check_passes(geometry, ElementType::float32, tilted, random, threads);
      }
    }
  }
}

TEST_CASE("Winograd's convolutions are as accurate as the manual says") {
  struct Case {
    Geometry geometry;
    double error;  // the largest, over the root mean square of the result
  };
  const Case cases[] = {
      {{1, 512, 32, {7, 7}, {3, 3}, {1, 1}, {1, 1}, {1, 1}}, 2e-5},
      {{1, 140, 40, {6, 10}, {3, 3}, {1, 1}, {1, 1}, {1, 1}}, 2e-5},
      {{2, 64, 35, {27, 30}, {3, 3}, {1, 1}, {1, 1}, {1, 1}}, 2e-5},
      {{1, 17, 16, {5, 283}, {3, 3}, {1, 1}, {2, 0}, {1, 3}, {1, 1}, 2}, 2e-5},
      {{19, 32, 32, {12, 12}, {5, 5}}, 6e-5},
      {{1, 130, 20, {15, 18}, {5, 5}, {1, 1}, {2, 2}, {2, 2}}, 6e-5},
  };
  std::mt19937 random(4);
  for (const auto& [geometry, error] : cases) {
    const auto shapes = geometry.shapes();
    const Tensor x = normal_floats(shapes[0], random);
    const Tensor w = normal_floats(shapes[1], random);
    const Tensor y = normal_floats(shapes[2], random);
    const auto expected = geometry.passes(x.values, w.values, y.values);
    for (const int threads : {1, 2}) {
      const auto results = Runner(graph_of_passes(geometry, false),
                                  Cpu{.threads = threads})({{"x", x}, {"w", w}, {"y", y}});
      for (std::size_t pass = 0; pass < 3; ++pass) {
        CAPTURE(shapes, threads, pass);
        const Values& exact = expected[pass];
        const double squares = std::inner_product(exact.begin(), exact.end(), exact.begin(), 0.0);
        support::check_values(results[pass], exact,
                              error * std::sqrt(squares / double(exact.size())));
      }
    }
  }
}

TEST_CASE("a packed filter gives the bits of one that is not, and follows its parameter") {
  const Geometry cases[] = {
      {1, 150, 40, {9, 10}, {3, 3}, {1, 1}, {1, 1}, {1, 1}},
      {2, 40, 30, {9, 10}, {3, 3}, {2, 2}, {}, {}, {1, 1}, 2},
      {2, 1, 1, {9, 10}, {3, 3}, {1, 1}, {}, {}, {1, 1}, 40},
  };
  std::mt19937 random(5);
  for (const Geometry& geometry : cases) {
    const auto shapes = geometry.shapes();
    const Tensor x = normal_floats(shapes[0], random);
    const Tensor y = normal_floats(shapes[2], random);
    Runner packed(graph_of_passes(geometry, true), Cpu{});
    Runner plain(graph_of_passes(geometry, false), Cpu{});
    for (int version = 0; version < 2; ++version) {
      CAPTURE(shapes, version);
      const Tensor w = normal_floats(shapes[1], random);
      packed.set("w", w);
      const auto results = packed({{"x", x}, {"y", y}});
      const auto expected = plain({{"x", x}, {"w", w}, {"y", y}});
      for (std::size_t i = 0; i < 3; ++i) support::check_values(results[i], expected[i].values);
    }
  }
}

TEST_CASE("a NaN reaches its own windows, and no place beyond their Winograd tiles") {
  const Geometry geometry{2, 32, 32, {16, 16}, {3, 3}, {1, 1}, {1, 1}, {1, 1}};
  const auto shapes = geometry.shapes();
  std::mt19937 random(6);
  Tensor x = normal_floats(shapes[0], random);
  x.values[7 * 16 + 7] = std::nan("");
  Runner plan(graph_of_passes(geometry, false), Cpu{});
  const Values made = plan({{"x", x}, {"w", normal_floats(shapes[1], random)}, {"y", x}})[2].values;
  int missed = 0;
  int strayed = 0;
  for (int at = 0; at < std::ssize(made); ++at) {
    const bool is_first_image = at < 32 * 256;
    const int distance = std::max(std::abs(at / 16 % 16 - 7), std::abs(at % 16 - 7));
    if (std::isnan(made[std::size_t(at)])) {
      strayed += is_first_image && distance <= 4 ? 0 : 1;
    } else {
      missed += is_first_image && distance <= 1 ? 1 : 0;
    }
  }
  CHECK(missed == 0);
  CHECK(strayed == 0);
}

TEST_CASE("the three passes of a convolution are exact for random options") {
  std::mt19937 random(2);
  const auto draw = [&random](std::int64_t least, std::int64_t most) {
    return least + std::int64_t(random()) % (most - least + 1);
  };
  const auto pair = [&draw](int least, int most) {
    return Pair{draw(least, most), draw(least, most)};
  };
  for (int trial = 0; trial < 60; ++trial) {
    Geometry g{draw(1, 3), draw(1, 3), draw(1, 7), {},         pair(1, 4),
               pair(1, 3), pair(0, 3), pair(0, 3), pair(1, 2), draw(1, 3)};
    for (const std::size_t axis : {0U, 1U}) {
      g.size[axis] = g.dilation[axis] * (g.kernel[axis] - 1) + draw(1, axis == 0 ? 6 : 40);
    }
    check_passes(g, trial % 3 == 0 ? ElementType::float64 : ElementType::float32, trial % 2 == 0,
                 random);
  }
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
  refuses("run-time part", "conv1d", {{1, 4, upto<8>}, {6, 4, 3}}, {{"stride", 2}});
  refuses("less than the stride", "conv_transpose2d", {images, {4, 1, 3, 3}},
          {{"output_padding", 1}});
  refuses("leave some output", "conv_transpose2d", {images, {4, 1, 3, 3}}, {{"padding", 4}});
  refuses("needs a 'kernel'", "max_pool2d", {images});
  refuses("less than the kernel", "max_pool2d", {images}, {{"kernel", 2}, {"padding", 2}});
  refuses("must fit in the padded input", "avg_pool2d", {images}, {{"kernel", 6}});
  refuses("cannot be empty", "global_max_pool", {{2, 4, 0}});
  refuses("run-time length", "flatten", {{2, upto<4>, upto<4>}});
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
