// Sorting against PyTorch and the standard library, and sampling against its distribution.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "support/checks.hpp"
#include "support/fixture.hpp"
#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using checks::ContainsSubstring;
using checks::message_of;
using support::check_values;
using support::Runner;
using support::Symbols;
using support::Tensor;

namespace {

support::Case order_case(const std::string& name) {
  static const support::Fixture fixture("linalg");
  return fixture[name];
}

/// The first `count` positions of `values` in stable order.
std::vector<double> stable_order(const std::vector<double>& values, bool descends,
                                 std::size_t count) {
  std::vector<double> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](double at) {
    return std::pair{descends ? -values[std::size_t(at)] : values[std::size_t(at)], at};
  });
  order.resize(count);
  return order;
}

}  // namespace

TEST_CASE("sort, argsort and topk take any axis and any elements") {
  constexpr std::int64_t length = 5;
  for (const int down : {0, 1}) {
    const std::string suffix = "_" + std::to_string(down);
    for (const std::string name : {"odd", "int64", "int32", "uint8", "bool"}) {
      order_case(("sort_" + name).append(suffix))
          .check_named("sort", {{"descending", down}}, length);
    }
    for (int axis = 0; axis < 3; ++axis) {
      const std::string name = std::to_string(axis) + suffix;
      order_case("sort_" + name)
          .check_named("sort", {{"axis", axis}, {"descending", down}}, length);
      order_case("topk_" + name)
          .check_named("topk", {{"k", 2}, {"axis", axis}, {"largest", down}}, length);
    }
  }
  order_case("argsort").check_op([](Symbol x) { return argsort<0, descending>(x); }, length);
  order_case("sort_empty").check_named("sort", {}, length);
  order_case("sort_single").check_named("sort", {}, length);
  order_case("topk_none").check_named("topk", {{"k", 0}}, length);
}

TEST_CASE("long rows are ordered stably, whatever order they come in") {
  for (const ElementType element : {float32, float64, int32, int64}) {
    Graph graph;
    const Symbol x = support::add_input(graph, "x", element, {upto<3000, "length">});
    for (const Symbol y : {argsort(x), sort<descending>(x).indices, topk<3>(x).indices,
                           topk<40, with_largest<false>>(x).indices}) {
      graph.add_output(y);
    }
    Runner plan(Graph::from_json(graph.to_json()));
    std::mt19937 random(1);
    for (const std::size_t length : {40U, 49U, 97U, 2999U}) {
      for (const int trend : {-1, 0, 1}) {
        for (const unsigned spread : {1U, 9U, 1U << 20U}) {
          CAPTURE(element, length, trend, spread);
          std::vector<double> values(length);
          for (std::size_t i = 0; i < length; ++i) {
            values[i] = double(random() % spread) - (spread >> 1U) + trend * double(i);
          }
          const auto y = plan({{"x", {element, {std::ssize(values)}, values}}});
          CHECK(y[0].values == stable_order(values, false, length));
          CHECK(y[1].values == stable_order(values, true, length));
          CHECK(y[2].values == stable_order(values, true, 3));
          CHECK(y[3].values == stable_order(values, false, 40));
        }
      }
    }
    CHECK_THAT(message_of<DataError>([&] { plan({{"x", {element, {2}, {1, 2}}}}); }),
               ContainsSubstring("length"));
  }
}

TEST_CASE("multinomial draws in proportion to the weights") {
  constexpr std::size_t rows = 20'000;
  const std::vector<double> weights{1, 0, 4, 2, 3};
  Graph graph;
  const Symbol w =
      broadcast_to<rows, upto<9, "classes">>(graph.input<float>("w", {upto<9, "classes">}));
  graph.add_output(multinomial<"with", 2, with_replacement>(w));
  graph.add_output(multinomial<"without", 2>(w));
  Runner plan(Graph::from_json(graph.to_json()));
  const support::Tensors inputs{{"w", {float32, {5}, weights}}};
  plan.seed(1);
  const auto y = plan(inputs);
  for (const bool replaces : {true, false}) {
    const std::vector<double>& pairs = y[replaces ? 0 : 1].values;
    std::vector<double> counts(25);
    for (std::size_t row = 0; row < rows; ++row) {
      ++counts.at(std::size_t(5 * pairs[2 * row] + pairs[2 * row + 1]));
    }
    for (std::size_t pair = 0; pair < 25; ++pair) {
      const double first = weights[pair / 5];
      const double second = !replaces && pair / 5 == pair % 5 ? 0 : weights[pair % 5];
      const double expected = rows * first / 10 * second / (replaces ? 10 : 10 - first);
      CAPTURE(replaces, pair, expected);
      CHECK(std::abs(counts[pair] - expected) <= 4 * std::sqrt(expected));
    }
  }
  CHECK(plan(inputs)[0].values != y[0].values);
}

TEST_CASE("multinomial refuses weights that are no distribution") {
  Graph graph;
  graph.add_output(multinomial<"draw", 2>(graph.input<double>("w", {2, 3})));
  Runner plan(graph);
  const auto refusal = [&](double a, double b) {
    return message_of<DataError>([&] { plan({{"w", {float64, {2, 3}, {1, 1, 1, a, b, 0}}}}); });
  };
  CHECK_THAT(refusal(-1, 2), ContainsSubstring("row 1 has a weight that is negative or NaN"));
  CHECK_THAT(refusal(std::nan(""), 2), ContainsSubstring("negative or NaN"));
  CHECK_THAT(refusal(std::numeric_limits<double>::infinity(), 2), ContainsSubstring("infinite"));
  CHECK_THAT(refusal(0, 0), ContainsSubstring("too few positive weights"));
  CHECK_THAT(refusal(0, 1), ContainsSubstring("too few positive weights"));
  const Tensor chosen = plan({{"w", {float64, {2, 3}, {1e-300, 0, 1, 0, 1, 1e-300}}}})[0];
  check_values(chosen, {2, 0, 1, 2});
}

TEST_CASE("topk and multinomial refuse counts that the axis cannot give") {
  Graph graph;
  const Symbol x = graph.input<float>("x", {2, 3});
  const auto refusal = [](const auto& call) { return message_of<GraphError>(call); };
  CHECK_THAT(refusal([&] { topk<4>(x); }), ContainsSubstring("'k' must be from 0"));
  CHECK_THAT(refusal([&] { topk<-1>(x); }), ContainsSubstring("'k' must be from 0"));
  CHECK_THAT(refusal([&] { graph.apply_all("topk", {x}); }), ContainsSubstring("'k'"));
  CHECK_THAT(refusal([&] { sort<2>(x); }), ContainsSubstring("the axis must be"));
  CHECK_THAT(refusal([&] { multinomial<"draw", 4>(x); }), ContainsSubstring("more samples"));
  CHECK_THAT(refusal([&] { multinomial<"draw">(sum(x)); }), ContainsSubstring("needs an axis"));
}
