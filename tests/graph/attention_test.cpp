// The CPU's routine for attention, against the reference, which runs each op as it was written.

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <tenon/graph.hpp>

#include "support/oracle.hpp"

using namespace tenon;
using support::Runner;
using support::Tensor;

namespace {

using Lengths = std::vector<Extent>;
using Form = std::function<Symbol(Symbol query, Symbol key, Symbol value, Symbol bias)>;

Symbol scores(Symbol query, Symbol key) { return matmul(query, transpose<-2, -1>(key)); }

Symbol plain(Symbol query, Symbol key, Symbol value, Symbol bias) {
  return matmul(softmax(scores(query, key) / 3 + bias), value);
}

/// As PyTorch exports scaled_dot_product_attention.
Symbol exported(Symbol query, Symbol key, Symbol value, Symbol bias) {
  const Symbol weights = softmax(bias + scores(query * 0.5, key * 0.5));
  // NOLINTNEXTLINE(misc-redundant-expression): it is isnan, which the reference lacks
  return matmul(where(weights != weights, 0, weights), value);
}

Symbol safe(Symbol query, Symbol key, Symbol value, Symbol bias) {
  return scaled_dot_product_attention(query, key, value, bias);
}

struct Shapes {
  Lengths query;
  Lengths key;
  Lengths value;
  Lengths bias;
};

Graph graph_of(const Form& form, const Shapes& shapes) {
  Graph graph;
  graph.add_output(form(graph.input<float>("q", shapes.query), graph.input<float>("k", shapes.key),
                        graph.input<float>("v", shapes.value),
                        graph.input<float>("bias", shapes.bias)));
  return graph;
}

bool is_fused(const Graph& graph) {
  return Runner(graph, Cpu{}).explain().find("attend") != std::string::npos;
}

Tensor random_floats(const support::Dims& shape, std::mt19937& random) {
  Tensor tensor{ElementType::float32, shape, std::vector<double>(support::volume(shape))};
  for (double& value : tensor.values) value = double(random() % 65) / 8 - 4;
  return tensor;
}

}  // namespace

TEST_CASE("attention is one routine however it is written, and agrees with its ops") {
  const Extent queries = upto<70, "queries">;
  const Extent keys = upto<65, "keys">;
  const Shapes cases[] = {
      {{67, 5}, {130, 5}, {130, 11}, {67, 130}},  // several blocks and chunks
      {{2, 2, 9, 8}, {2, 1, 7, 8}, {1, 2, 7, 3}, {2, 1, 1, 7}},
      {{8, 1}, {3, 2, 1}, {2, 2}, {8, 1}},
      {{8, 2}, {2, 2}, {3, 2, 17}, {}},
      {{queries, 3}, {keys + 1, 3}, {keys + 1, 2}, {queries, keys + 1}},
  };
  for (const Shapes& shapes : cases) {
    const bool fuses = shapes.query.back() != 1;  // a product of depth 1 is a map
    CHECK(is_fused(graph_of(safe, shapes)) == fuses);
    for (const auto form : {plain, exported}) {
      const Graph graph = graph_of(form, shapes);
      CHECK(is_fused(graph) == fuses);
      support::check_graph(graph);
    }
  }
}

TEST_CASE("attention reads and writes heads where a projection leaves them") {
  const Extent length = upto<67>;
  for (const auto form : {plain, exported}) {
    // A bit for each of the query, the key and the value that has a token's heads side by side.
    for (const int by_token : {1, 2, 4, 7}) {
      CAPTURE(by_token);
      Graph graph;
      const auto heads = [&](const char* name, int bit, Extent count, Extent rows, Extent width) {
        return (by_token & bit) != 0
                   ? transpose<1, 2>(graph.input<float>(name, {2, rows, count, width}))
                   : graph.input<float>(name, {2, count, rows, width});
      };
      const Symbol result = form(heads("q", 1, 3, length, 5), heads("k", 2, 3, 61, 5),
                                 heads("v", 4, 1, 61, 9), graph.input<float>("bias", {61}));
      graph.add_output(transpose<1, 2>(result));
      CHECK(is_fused(graph));
      support::check_graph(graph);
    }
  }
  Graph graph;
  const Symbol x = transpose<0, 1>(graph.input<float>("x", {9, 2, 4}));
  const Symbol bias = graph.input<float>("bias", {9});
  graph.add_output(relu(transpose<0, 1>(matmul(softmax(scores(x, x) + bias), x))));
  const std::string kernels = Runner(graph, Cpu{}).explain();
  CAPTURE(kernels);
  CHECK(kernels.find("copy") == kernels.rfind("copy"));  // the one of the number of keys
}

TEST_CASE("fused attention treats masks, NaN and no keys as its ops do, on any number of threads") {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  constexpr std::int64_t most_keys = 150;
  const Extent length = upto<most_keys>;
  const Shapes shapes{{4, 70, 8}, {4, length, 8}, {4, length, 8}, {70, length}};
  std::mt19937 random(1);
  for (const Form& form : {Form(plain), Form(exported), Form(safe)}) {
    const Graph graph = graph_of(form, shapes);
    // Doubles are never fused.
    const Graph unfused =
        graph_of([&](auto... floats) { return form(cast<double>(floats)...); }, shapes);
    for (const std::int64_t keys : {most_keys, std::int64_t{0}}) {
      support::Tensors inputs{{"q", random_floats({4, 70, 8}, random)},
                              {"k", random_floats({4, keys, 8}, random)},
                              {"v", random_floats({4, keys, 8}, random)},
                              {"bias", random_floats({70, keys}, random)}};
      for (std::int64_t key = 0; key < keys; ++key) {
        const auto bias = [&](std::int64_t query) -> double& {
          return inputs["bias"].values[std::size_t(query * keys + key)];
        };
        bias(0) = -infinity;
        bias(1) = key < 100 ? -infinity : 0;
        bias(2) = double(std::numeric_limits<float>::lowest());
        bias(3) = key == 70 ? std::nan("") : 0;
        bias(4) = key == 5 ? infinity : 0;
        bias(5) = double(key);  // each chunk has a new largest score
      }
      const Tensor actual = Runner(graph, Cpu{})(inputs)[0];
      support::check_values(actual, Runner(unfused, Cpu{})(inputs)[0].values, 1e-4);
      support::check_values(Runner(graph, Cpu{.threads = 3})(inputs)[0], actual.values);
    }
  }
}

TEST_CASE("fused attention averages values near the largest float without overflow") {
  const Graph graph = graph_of(plain, {{8, 2}, {100, 2}, {100, 2}, {}});
  REQUIRE(is_fused(graph));
  const auto filled = [](const support::Dims& shape, double value) {
    return Tensor{ElementType::float32, shape, std::vector<double>(support::volume(shape), value)};
  };
  const Tensor mean = Runner(graph, Cpu{})({{"q", filled({8, 2}, 0)},
                                            {"k", filled({100, 2}, 1)},
                                            {"v", filled({100, 2}, 3e38)},
                                            {"bias", filled({}, 0)}})[0];
  support::check_values(mean, filled({8, 2}, 3e38).values, 3e33);
}

TEST_CASE("attention over long sequences has no arena for its scores, unless gradients need them") {
  Graph graph = graph_of(plain, {{2000, 4}, {2000, 4}, {2000, 4}, {2000}});
  CHECK(Runner(graph, Cpu{}).arena_bytes() < 200'000);
  graph.add_output(
      grad(sum(graph.symbol(graph.outputs()[0])), graph.symbol(*graph.find_node("q"))));
  CHECK(!is_fused(graph));
}
