// Graphs with named sizes. The expected values are those of the same model at fixed sizes, which
// other tests check against PyTorch.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <string>
#include <tuple>
#include <vector>

#include <tenon/graph.hpp>

#include "support/checks.hpp"
#include "support/oracle.hpp"
#include "support/sizes.hpp"

using namespace tenon;
using enum ElementType;
using checks::ContainsSubstring;
using checks::message_of;
using support::check_values;
using support::Runner;
using support::SizeValues;
using support::Tensor;

namespace {

using Lengths = std::vector<Extent>;
using Operands = std::vector<Symbol>;
using Model = std::function<Symbol(const Operands&)>;

constexpr auto batch = upto<3, "batch">;
constexpr auto height = upto<23, "height">;
constexpr auto width = upto<37, "width">;

/// The model's result, and the gradient of its squares by each operand.
Graph with_gradients(const std::vector<Lengths>& shapes, const Model& model) {
  Graph graph;
  Operands operands;
  for (const Lengths& shape : shapes) {
    operands.push_back(graph.input<float>("x" + std::to_string(operands.size()), shape));
  }
  const Symbol y = model(operands);
  graph.add_output(y);
  const Symbol loss = sum(y * y);
  for (const Symbol x : operands) graph.add_output(grad(loss, x));
  return graph;
}

void check_at(const std::vector<SizeValues>& calls, const std::vector<Lengths>& shapes,
              const Model& model) {
  Runner plan(Graph::from_json(with_gradients(shapes, model).to_json()));
  for (const SizeValues& sizes : calls) {
    std::vector<Lengths> fixed;
    support::Tensors inputs;
    for (const Lengths& shape : shapes) {
      Tensor x{float32, {}, {}};
      for (const Extent& length : shape) x.shape.push_back(support::length_at(length, sizes));
      x.values.resize(support::volume(x.shape));
      for (auto at = double(fixed.size()); double& value : x.values) {
        value = double(float(std::sin(++at * 1.7)));
      }
      fixed.emplace_back(x.shape.begin(), x.shape.end());
      inputs.emplace("x" + std::to_string(inputs.size()), std::move(x));
    }
    CAPTURE(inputs.at("x0").shape);
    const auto actual = plan(inputs);
    const auto expected = Runner(with_gradients(fixed, model), "cpu")(inputs);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      CAPTURE(i);
      REQUIRE(actual[i].shape == expected[i].shape);
      double largest = 1;
      for (const double value : expected[i].values) largest = std::max(largest, std::abs(value));
      check_values(actual[i], expected[i].values, 1e-4 * largest);
    }
  }
}

void check_images(const std::vector<Lengths>& shapes, const Model& model) {
  std::vector<SizeValues> calls;
  for (const auto& [n, h, w] :
       {std::array{3, 23, 37}, {1, 22, 9}, {2, 8, 36}, {1, 9, 18}, {2, 11, 11}}) {
    calls.push_back({{"batch", n}, {"height", h}, {"width", w}});
  }
  check_at(calls, shapes, model);
}

}  // namespace

TEST_CASE("strided convolutions take images of any height and width, twice over") {
  static constexpr nn::Conv halving{.stride = 2, .padding = 1};
  for (const int channels : {2, 24}) {
    check_images(
        {{batch, channels, height, width}, {channels, channels, 3, 3}},
        [](const Operands& x) { return conv2d<halving>(conv2d<halving>(x[0], x[1]) / 8, x[1]); });
    check_images(
        {{batch, channels, height, width}, {channels, channels, 3, 3}}, [](const Operands& x) {
          const Symbol y =
              conv2d<nn::Conv{.stride = {3, 1}}>(conv2d<nn::Conv{.padding = 1}>(x[0], x[1]), x[1]);
          return conv_transpose2d<nn::ConvTranspose{.stride = 2}>(y / 64, x[1]);
        });
  }
  check_images({{batch, 4, height, width}, {4, 1, 3, 3}, {16, 4, 1, 1}}, [](const Operands& x) {
    const Symbol y = conv2d<nn::Conv{.stride = 2, .padding = 1, .groups = 4}>(x[0], x[1]);
    return conv2d<nn::Conv{.stride = 2}>(y, x[2]);
  });
}

TEST_CASE("pools take images of any height and width, twice over") {
  for (const char* op : {"max_pool2d", "avg_pool2d"}) {
    for (const auto& sizes :
         {std::array{2, 2, 0, 0}, {3, 2, 1, 0}, {3, 2, 1, 1}, {2, 3, 0, 1}, {4, 4, 0, 0}}) {
      CAPTURE(op, sizes);
      const detail::Attributes settings{{"kernel", sizes[0]},
                                        {"stride", sizes[1]},
                                        {"padding", sizes[2]},
                                        {"ceil_mode", sizes[3]}};
      check_images({{batch, 2, height, width}}, [&](const Operands& x) {
        const auto pooled = [&](Symbol y) {
          detail::Builder& builder = y.builder();
          const int node = y.node();
          return Symbol(builder, builder.apply(*detail::ops::find_op(op), &node, 1,
                                               builder.intern(settings)));
        };
        return nn::flatten(sizes[0] < 4 ? pooled(pooled(x[0])) : pooled(x[0]));
      });
    }
  }
}

TEST_CASE("attention over a cache, and a scan, take a batch of sequences") {
  constexpr auto past = upto<7, "past">;
  constexpr auto fresh = upto<5, "fresh">;
  const std::vector<SizeValues> calls{{{"batch", 3}, {"past", 7}, {"fresh", 5}},
                                      {{"batch", 2}, {"past", 0}, {"fresh", 3}},
                                      {{"batch", 1}, {"past", 4}, {"fresh", 1}}};
  const std::vector<Lengths> shapes{{batch, fresh, 8}, {batch, past, 8}, {8, 8}};
  check_at(calls, shapes, [](const Operands& x) {
    const Symbol keys = concat<1>(x[1], nn::linear(x[0], x[2]));
    return reshape<-1, 4>(scaled_dot_product_attention(x[0], keys, keys));
  });
  check_at(calls, shapes, [](const Operands& x) {
    const auto step = [&](Symbol hidden, Symbol row) {
      const Symbol next = tanh(nn::linear(hidden, x[2]) / 4 + row);
      return std::tuple{next, next};
    };
    return scan<1>(step, mean<1>(x[0]), concat<1>(x[1], flip<1>(x[0]))).outputs;
  });
}

TEST_CASE("a batch of sequences goes through linear as one product") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {batch, width, 8});
  graph.add_output(relu(nn::linear<"fc", 4>(x)));
  const Runner plan(graph);
  CHECK(plan.kernel_count() == 1);
  CHECK_THAT(plan.explain(), ContainsSubstring("111x4 / 8"));
}

TEST_CASE("a graph has a dozen sizes, each with one bound") {
  Graph graph;
  support::Tensors inputs;
  Symbol total = graph.add(zeros<float>);
  Operands parts;
  for (int i = 0; i < 12; ++i) {
    const std::string name = "s" + std::to_string(i);
    parts.push_back(graph.input<float>("x" + name, {named_size(name, 20)}));
    inputs["x" + name] = {float32, {i}, std::vector(std::size_t(i), 2.0)};
    total = total + sum(parts.back());
  }
  graph.add_output(total);
  graph.add_output(graph.apply("concat", parts));
  const auto outputs = Runner(graph)(inputs);
  check_values(outputs[0], {132});
  check_values(outputs[1], std::vector(66, 2.0));
  CHECK_THAT(message_of<GraphError>([&] { graph.input<float>("y", {upto<21, "s3">}); }),
             ContainsSubstring("a size has one bound; got s3<20> and s3<21>"));
  const Symbol y = graph.input<float>("z", {named_size(std::string(100, 'y'), 2)});
  CHECK_THAT(message_of<GraphError>([&] { concat(y, graph.symbol(graph.outputs()[1])); }),
             ContainsSubstring("a formula of over 127 characters"));
}

TEST_CASE("a size that no input settles is given as a number") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {width / 2});
  graph.add_output(graph.add(arange<float, width>) + sum(x));
  Runner plan(graph);
  const Tensor two{float32, {2}, {10, 20}};
  check_values(plan({{"x", two}, {"width", {int32, {}, {5}}}})[0], {30, 31, 32, 33, 34});
  const auto fault = [&](const support::Tensors& inputs) {
    return message_of<DataError>([&] { plan(inputs); });
  };
  CHECK(fault({{"x", two}}) ==
        "no input settles the size 'width'; give it to the call as a number");
  CHECK(fault({{"x", two}, {"width", {float32, {}, {5}}}}) == "size 'width' takes one integer");
  CHECK(fault({{"x", two}, {"width", {int64, {}, {6}}}}) ==
        "input 'x' is float[width<37> / 2] with width = 6, but was given float[2]");
}

TEST_CASE("a file of version 2 opens, and its bounds can be changed one by one") {
  const Graph graph = load_graph(TENON_SOURCE_DIR "/tests/graph/data/version2.json");
  CHECK_THAT(graph.to_json(), ContainsSubstring(R"("tenon_version": ["int", 2])"));
  CHECK(graph.bounds() == decltype(graph.bounds()){{"past", 4}, {"seq", 2}});
  CHECK_THROWS_AS(graph.with_bound(5), GraphError);
  CHECK_THROWS_AS(graph.with_bound("other", 5), GraphError);
  // It joins a and b, keeps the first half, rounded up, and adds the length of a.
  const support::Tensors inputs{{"a", {float32, {2}, {1, 2}}}, {"b", {float32, {3}, {3, 4, 5}}}};
  CHECK_THROWS_AS(Runner(graph)(inputs), DataError);
  check_values(Runner(graph.with_bound("seq", 3))(inputs)[0], {3, 4, 5});
}

TEST_CASE("a check of lengths outlives the node that asked for it") {
  const auto check = [](const auto& make) {
    Graph graph;
    const Symbol a = graph.input<float>("a", {upto<9, "n">});
    const Symbol b = graph.input<float>("b", {upto<9, "m">});
    graph.add_output(make(graph, a, b));
    graph.add_output(sum(a) + sum(b));
    Runner plan(graph);
    const Tensor four{float32, {4}, {1, 2, 3, 4}};
    check_values(plan({{"a", four}, {"b", four}})[0], {1, 2, 3, 4});
    CHECK_THROWS_AS(plan({{"a", four}, {"b", {float32, {2}, {1, 2}}}}), DataError);
  };
  check(
      [](Graph& graph, Symbol /*a*/, Symbol b) { return assign(graph.state<float>("s", {4}), b); });
  check([](Graph& /*graph*/, Symbol a, Symbol b) { return if_training(a, b); });
  check([](Graph& graph, Symbol /*a*/, Symbol b) {
    return 4 - graph.apply_all("topk", {b}, {{"k", 4}}).at(1);
  });
  check([](Graph& graph, Symbol a, Symbol b) {
    return graph.apply_all("split", {concat(b, a)}, {{"sizes", {4, a.shape()[0]}}}).at(1);
  });
}

TEST_CASE("formulas that are too long are never taken for equal") {
  const auto size = [](char letter) { return named_size(std::string(64, letter), 2); };
  Graph graph;
  const Symbol x = graph.input<float>("x", {size('a'), size('b')});
  CHECK_THROWS_AS(graph.apply("reshape", {x}, {{"shape", {size('c'), size('d')}}}), GraphError);
}

TEST_CASE("a slice means the same at any bound") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {width});
  graph.add_output(slice<0, width - 1>(x));
  graph.add_output(slice<0, -width>(x));
  for (const std::size_t bound : {1U, 6U}) {
    const auto outputs = Runner(graph.with_bound(bound))({{"x", {float32, {1}, {7}}}});
    check_values(outputs[0], {7});
    check_values(outputs[1], {7});
  }
}

TEST_CASE("a backward slice refuses a limit whose formula comes to -1") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {width});
  graph.add_output(slice<0, width - 1, width - 3, -1>(x));
  Runner plan(graph);
  check_values(plan({{"x", {float32, {3}, {7, 8, 9}}}})[0], {9, 8});
  // To Python, x[1:-1:-1] is empty, and not the whole of x.
  CHECK_THROWS_AS(plan({{"x", {float32, {2}, {7, 8}}}}), DataError);
}

TEST_CASE("a training step refuses the sizes that would leave it nothing to average") {
  Graph graph;
  const Symbol x =
      graph.input<float>("x", {upto<32, "batch_size">, 2, upto<512, "height">, upto<512, "width">});
  const Symbol features =
      nn::batch_norm<"norm">(nn::conv2d<"conv", 2, 3, nn::Conv{.stride = 2}>(x));
  graph.add_output(optim::sgd<optim::Sgd{.lr = 0.1}>(mean(slice<3, 1>(features))));
  Runner plan(graph.with_bound("height", 16).with_bound("width", 16));
  const auto call = [&plan](const support::Dims& shape) {
    return message_of<DataError>(
        [&] { plan({{"x", {float32, shape, std::vector(support::volume(shape), 1.0)}}}); });
  };
  CHECK(call({1, 2, 3, 5}) == "nothing was thrown");
  CHECK_THAT(call({1, 2, 3, 3}), ContainsSubstring("more than one value for each channel"));
  CHECK_THAT(call({2, 2, 3, 3}), ContainsSubstring("cannot average over nothing"));
}

TEST_CASE("memory for the result at the bounds serves any call") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {upto<8, "h">, upto<8, "w">});
  graph.add_output(reshape<-1>(slice<0, 2>(slice<1, 2>(x))));
  Workspace ws;
  auto plan = compile(graph, ws);
  const std::vector<float> ones(25, 1);
  std::vector<float> room(36);
  CHECK(plan({{"x", TensorView<float>(ones, {5, 5})}}, into(room)).get<float>().size() == 9);
  CHECK(std::ranges::count(room, 1.F) == 9);
}
