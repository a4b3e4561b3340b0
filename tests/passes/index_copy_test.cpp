// index_copy, and the caches that it updates in place.

#include <numeric>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "support/fixture.hpp"
#include "support/oracle.hpp"

using namespace tenon;
using enum ElementType;
using Catch::Matchers::ContainsSubstring;
using support::check_close;
using support::check_values;
using support::graph_of;
using support::Runner;
using support::Tensor;

TEST_CASE("index_copy gives PyTorch's values and gradients, and the last of a repeat wins") {
  support::Fixture("loops")["index_copy"].check_op(
      [](Symbol x, Symbol index, Symbol source) { return index_copy<1>(x, index, source); }, 3);
  Runner plan(graph_of(index_copy<0>(zeros<int, 3>, input<"at", int, 20>, arange<int, 20>)));
  Tensor at{int32, {20}, std::vector<double>(20, 2)};
  at.values[3] = at.values[4] = 0;
  check_values(plan({{"at", at}})[0], {4, 0, 19});
}

TEST_CASE("index_copy updates a cache in place, unless a check or a read of it comes later") {
  Graph graph;
  const Symbol cache = graph.state<float>("cache", {1000, 4}, init::constant(1));
  const Symbol row = graph.input<float>("row", {4});
  const Symbol updated = assign(cache, index_copy<0>(cache, graph.input<int>("at"), row));
  const auto check = [&](Symbol output, bool in_place, double expected) {
    graph.add_output(output);
    Runner plan(graph);
    INFO(plan.explain());
    CHECK_THAT(plan.explain(), ContainsSubstring("put"));
    CHECK((plan.explain().find(" 32000 ") == std::string::npos) == in_place);
    const auto call = [&plan](double at) {
      return plan({{"row", {float32, {4}, {2, 3, 4, 5}}}, {"at", {int32, {}, {at}}}})[0];
    };
    const auto total = [&plan] {
      const auto values = plan.value("cache", float32).values;
      return std::accumulate(values.begin(), values.end(), 0.0);
    };
    CHECK_THROWS_WITH(call(1000), ContainsSubstring("input 'at'"));
    CHECK(total() == 4000);
    check_values(call(999), {expected});
    call(0);
    CHECK(total() == 4020);
  };
  SECTION("the new value is read") { check(max(matmul(updated, row)), true, 54); }
  SECTION("the old value is read later") { check(sum(updated - cache), false, 10); }
  SECTION("a check comes later") {
    check(sum(gather<1>(updated, cast<int>(slice<0, -1>(updated)) - 2)), false, 4);
  }
}

TEST_CASE("a typed plan agrees with a Graph on a cache, a Hessian and a recurrent weight") {
  constexpr auto cache = state<"cache", float, 3, 2>;
  constexpr auto row = input<"row", float, 2>;
  constexpr auto rows = assign(cache, index_copy<0>(cache, input<"at", int>, row));
  constexpr auto w = parameter<"w", float, 2, 2, init::normal(0, 1)>;
  constexpr auto step = [=](auto h, auto x) {
    return std::pair{sin(matmul(w, h) + x), std::tuple{}};
  };
  constexpr auto slope = grad(sum(scan(step, ones<float, 2>, rows).carry), w);
  constexpr auto curvature = hessian(sum(square(cumsum<0>(row))), row);
  Workspace ws;
  auto plan = compile<slope, curvature>(ws);
  Runner runner(graph_of(slope));
  for (const int at : {2, 0}) {
    const auto [gradient, second] = plan(row = {1, 2}, input<"at", int> = at);
    check_close(support::tensor_of(gradient),
                runner({{"row", {float32, {2}, {1, 2}}}, {"at", {int32, {}, {double(at)}}}})[0]);
    check_values(support::tensor_of(second), {4, 2, 2, 2});
  }
  check_values(support::tensor_of(ws.value(cache)), {1, 2, 0, 0, 1, 2});
}
