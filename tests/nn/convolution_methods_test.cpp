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

#include <tenon/graph.hpp>

#include "support/oracle.hpp"

namespace {

using namespace tenon;
using support::Runner;
using support::Tensor;
using Values = std::vector<double>;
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
    // This runs unoptimised, so the inner loop calls nothing.
    const auto [height, width] = size;
    const auto taps = kernel[0] * kernel[1];
    const auto image_step = height * width;
    for (std::int64_t at = 0; at < std::ssize(y); ++at) {
      const auto plane = at / (places(0) * places(1));
      const auto top = at / places(1) % places(0) * stride[0] - before[0];
      const auto left = at % places(1) * stride[1] - before[1];
      const double response = y[std::size_t(at)];
      double sum = 0;
      for (std::int64_t tap = 0; inputs > 0 && tap < taps; ++tap) {
        const auto row = top + tap / kernel[1] * dilation[0];
        const auto column = left + tap % kernel[1] * dilation[1];
        if (row < 0 || row >= height || column < 0 || column >= width) continue;
        const auto pixel = plane / outputs * inputs * image_step + row * width + column;
        const auto weight = plane % (groups * outputs) * inputs * taps + tap;
        const double* const pixels = x.data() + pixel;
        const double* const weights = w.data() + weight;
        double* const of_pixels = made[0].data() + pixel;
        double* const of_weights = made[1].data() + weight;
        for (std::int64_t channel = 0; channel < inputs; ++channel) {
          of_pixels[channel * image_step] += weights[channel * taps] * response;
          of_weights[channel * taps] += pixels[channel * image_step] * response;
          sum += pixels[channel * image_step] * weights[channel * taps];
        }
      }
      made[2][std::size_t(at)] = sum;
    }
    return made;
  }
};

/// What is added to each pass.
enum class Epilogue : std::uint8_t {
  level,     // one number
  tilted,    // one for each column, so that it has to go row by row
  biased,    // one for each channel
  rectified  // the same, and then a ReLU
};

/// Elements are small integers, so every sum is exact.
void check_passes(const Geometry& g, ElementType element, Epilogue epilogue, std::mt19937& random,
                  int threads = 1) {
  const auto shapes = g.shapes();
  CAPTURE(shapes, g.stride, g.before, g.dilation, g.groups, epilogue, threads);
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
    const support::Dims& shape = shapes[i];
    const bool by_channel = epilogue >= Epilogue::biased;
    const Symbol total_of_pass =
        passes[i] +
        add_input(name, {by_channel ? shape[1] : 1, 1, epilogue == Epilogue::tilted ? shape[3] : 1},
                  false);
    graph.add_output(epilogue == Epilogue::rectified ? relu(total_of_pass) : total_of_pass);
    const Values& added = inputs[name].values;
    const auto run = std::size_t(by_channel ? shape[2] * shape[3] : 1);
    for (std::size_t at = 0; at < expected[i].size(); ++at) {
      expected[i][at] += added[at / run % added.size()];
      if (epilogue == Epilogue::rectified) expected[i][at] = std::max(expected[i][at], 0.0);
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
  return {ElementType::float32, shape, values};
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
    for (const Epilogue epilogue : {Epilogue::level, Epilogue::tilted}) {
      check_passes(geometry, ElementType::float32, epilogue, random);
    }
    check_passes(geometry, ElementType::float64, Epilogue::rectified, random);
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
      {2, 2, 3, {330, 64}, {3, 3}, {1, 1}, {1, 1}, {1, 1}},  // patches that share their zeros
      {1, 2, 1, {1, 4099}, {1, 9}, {1, 1}, {}, {}, {1, 1}, 3},
      // Channelwise.
      {2, 1, 1, {37, 41}, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}, 37},
      {5, 1, 1, {15, 13}, {5, 3}, {2, 2}, {2, 1}, {2, 1}, {1, 2}, 50},
      // By columns: rows shorter than a vector, several bands, and each padding.
      {3, 1, 1, {7, 7}, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}, 90},
      {2, 1, 1, {1, 13}, {3, 3}, {1, 1}, {1, 2}, {1, 0}, {1, 1}, 5},
      {1, 1, 1, {70, 133}, {3, 3}, {1, 1}, {0, 0}, {2, 2}, {1, 1}, 4},
      {1, 1, 1, {19, 1024}, {3, 3}, {1, 1}, {2, 1}, {0, 3}, {1, 1}, 4},
      {2, 1, 1, {14, 19}, {3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}, 23},
      {1, 1, 1, {71, 130}, {3, 3}, {2, 2}, {0, 2}, {1, 0}, {1, 1}, 5},
      // By tiles: short rows, several planes at a time, and several bands.
      {2, 1, 1, {5, 7}, {5, 5}, {1, 1}, {2, 2}, {2, 2}, {1, 1}, 40},
      {1, 1, 1, {23, 210}, {7, 3}, {1, 1}, {0, 2}, {4, 1}, {1, 1}, 2},
      {1, 1, 1, {14, 13}, {7, 7}, {1, 1}, {3, 3}, {3, 3}, {1, 1}, 3},
      {2, 1, 1, {13, 15}, {5, 5}, {2, 2}, {2, 2}, {2, 2}, {1, 1}, 21},
      {1, 1, 1, {37, 161}, {5, 4}, {2, 2}, {1, 3}, {2, 0}, {1, 1}, 2},
      // A filter that tiles the image, so that each patch makes rows of it.
      {2, 5, 6, {48, 64}, {2, 2}, {2, 2}},
      {1, 4, 5, {63, 42}, {3, 2}, {3, 2}},
      // Matrix products.
      {2, 50, 30, {19, 21}, {1, 1}},
      {1, 520, 13, {9, 15}, {1, 1}},  // deeper than a slab
      {2, 3, 7, {27, 41}, {1, 1}, {1, 1}, {}, {}, {1, 1}, 2},
  };
  std::mt19937 random(3);
  for (const Geometry& geometry : cases) {
    for (const int threads : {1, 3}) {
      for (const Epilogue epilogue :
           {Epilogue::tilted, threads == 1 ? Epilogue::biased : Epilogue::rectified}) {
        check_passes(geometry, ElementType::float32, epilogue, random, threads);
      }
    }
  }
}

TEST_CASE("a row far shorter than its bound is right, and nothing is written past the result",
          "[cpu]") {
  constexpr std::int64_t bound = 40;
  std::mt19937 random(7);
  for (const auto [channels, groups] : {Pair{1, 4}, Pair{1, 1}, Pair{17, 1}}) {
    Geometry g{1, channels, channels, {4, bound}, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}, groups};
    Graph graph;
    graph.add_output(g.apply(graph, graph.input<float>("x", {1, channels * groups, 4, upto<bound>}),
                             graph.input<float>("w", {channels * groups, channels, 3, 3})));
    Workspace ws;
    auto plan = compile(graph, ws);
    const auto length = [&g](std::size_t part) { return support::volume(g.shapes()[part]); };
    std::vector<float> x(length(0));
    std::vector<float> w(length(1));
    for (float& value : x) value = float(random() % 5) - 2;
    for (float& value : w) value = float(random() % 5) - 2;

    // The result of the widest call stands behind that of each narrower one.
    std::vector<float> behind;
    for (const std::int64_t width : {40, 9, 7, 3, 2, 1}) {
      CAPTURE(channels, groups, width);
      g.size[1] = width;
      x.resize(length(0));
      const auto y = plan({{"x", x}, {"w", w}}).get<float>();
      const auto expected =
          g.passes(Values(x.begin(), x.end()), Values(w.begin(), w.end()), Values(length(2)))[2];
      const Tensor made{ElementType::float32, g.shapes()[2], Values(y.begin(), y.end())};
      support::check_values(made, expected, channels < 16 ? 0 : 1e-3);
      if (behind.empty()) behind = y.to_vector();
      CHECK(std::equal(behind.begin() + std::ssize(y), behind.end(), y.end()));
      std::ranges::copy(y, behind.begin());
    }
  }
}

TEST_CASE("Winograd's convolutions are as accurate as the manual says", "[cpu]") {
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

TEST_CASE("a packed filter gives the bits of one that is not, and follows its parameter", "[cpu]") {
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

TEST_CASE("a NaN reaches its own windows, and no place beyond their Winograd tiles", "[cpu]") {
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
    check_passes(g, trial % 3 == 0 ? ElementType::float64 : ElementType::float32,
                 Epilogue(trial % 4), random);
  }
}
