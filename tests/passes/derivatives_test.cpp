// Derivatives of tensors and through scans, and the kernels that they take.

#include <cstdint>
#include <functional>
#include <sstream>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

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

namespace {

Symbol recurrence(Symbol h, Symbol xs, Symbol w) {
  const auto step = [w](Symbol carry, Symbol x) {
    return std::pair{tanh(matmul(w, carry) + x), std::tuple{}};
  };
  return scan(step, h, xs).carry;
}

}  // namespace

TEST_CASE("jacobian, hessian, jvp and vjp give PyTorch's values and gradients") {
  const support::Fixture fixture("loops");
  const auto layer = [](Symbol x, Symbol w) { return softmax(matmul(x, w)) * sin(matmul(x, w)); };
  fixture["layer_jacobian"].check_op([&](Symbol x, Symbol w) { return jacobian(layer(x, w), x); },
                                     2);
  fixture["layer_hessian"].check_op(
      [&](Symbol x, Symbol w) { return hessian(sum(layer(x, w)), x); }, 2);
  fixture["layer_jvp"].check_op(
      [&](Symbol v, Symbol x, Symbol w) { return jvp(layer(x, w), x, v); }, 2);
  fixture["layer_vjp"].check_op(
      [&](Symbol v, Symbol x, Symbol w) { return vjp(layer(x, w), x, v); }, 2);

  fixture["scan_jacobian"].check_op(
      [](Symbol h, Symbol xs, Symbol w) { return jacobian(recurrence(h, xs, w), h); }, 5);
  fixture["scan_hessian"].check_op(
      [](Symbol h, Symbol xs, Symbol w) { return hessian(sum(recurrence(h, xs, w)), h); }, 5);
  fixture["scan_jvp"].check_op(
      [](Symbol v, Symbol h, Symbol xs, Symbol w) { return jvp(recurrence(h, xs, w), h, v); }, 5);
  fixture["scan_vjp"].check_op(
      [](Symbol v, Symbol h, Symbol xs, Symbol w) { return vjp(recurrence(h, xs, w), h, v); }, 5);
}

TEST_CASE("derivatives take inner values, a y that is x, and a y that does not vary") {
  constexpr auto x = input<"x", float, 2>;
  constexpr auto inner = x * 3.F;
  Runner plan(graph_of(jacobian(inner * inner, inner), jacobian(x, x), jvp(x, x, inner),
                       jvp(stop_gradient(x), x, x), jacobian(sum(inner), x), vjp(inner, x, x)));
  const auto results = plan({{"x", {float32, {2}, {1, 2}}}});
  check_values(results[0], {6, 0, 0, 12});
  check_values(results[1], {1, 0, 0, 1});
  check_values(results[2], {3, 6});
  check_values(results[3], {0, 0});
  check_values(results[4], {3, 3});
  check_values(results[5], {3, 6});
  CHECK_THROWS_WITH(Runner(graph_of(jacobian(x, inner))),
                    ContainsSubstring("jacobian: the first operand must use the second"));
}

TEST_CASE("the length of an axis, and positions along it, are constants to every derivative") {
  constexpr auto x = input<"x", float, upto<4>>;
  constexpr auto y = sum(x * x) / cast<float>(size_along<0>(x));
  const auto results = Runner(graph_of(grad(y, x), jvp(y, x, x)))({{"x", {float32, {2}, {3, 5}}}});
  check_values(results[0], {3, 5});
  check_values(results[1], {34});
  CHECK(evaluate<grad(y, x)>(x = {3, 5})(1) == 5);
  constexpr auto weighted = sum(x * cast<float>(nn::positions<0>(x)));
  check_values(Runner(graph_of(grad(weighted, x)))({{"x", {float32, {3}, {3, 5, 7}}}})[0],
               {0, 1, 2});
}

TEST_CASE("the gradient of an embedding in a body is gathered once, after the loop") {
  Graph graph;
  const Symbol table = graph.parameter<double>("table", {1000, 2}, init::normal(0, 1));
  const Symbol words = graph.input<int>("words", {upto<7>});
  const Symbol start = graph.add(ones<double, 2>);
  const auto step = [](Symbol h, Symbol row) { return std::pair{sin(h * row), std::tuple{}}; };
  const auto look_up = [&](Symbol h, Symbol word) { return step(h, nn::embedding(word, table)); };
  const auto plan_for = [&](Symbol last) {
    const Symbol slope = grad(sum(last), table);
    graph.set_outputs({graph.entry(slope), graph.entry(grad(sum(slope * slope), table))});
    return Runner(graph);
  };
  Runner inside = plan_for(scan(look_up, start, words).carry);
  Runner ahead = plan_for(scan(step, start, nn::embedding(words, table)).carry);
  for (const Tensor& given : {Tensor{int32, {4}, {5, 999, 5, 0}}, Tensor{int32, {0}, {}}}) {
    const auto actual = inside({{"words", given}});
    const auto expected = ahead({{"words", given}});
    for (const std::size_t i : {0U, 1U}) check_close(actual[i], expected[i], 1e-12);
  }
  std::istringstream lines(inside.explain());
  for (std::string line; std::getline(lines, line);) {
    CHECK_THAT(line, !(ContainsSubstring(" x7 ") && ContainsSubstring(" 2000 ")));
  }
}

TEST_CASE("a scan's kernels do not depend on its length, and only what varies is in the loop") {
  const auto plan_for = [](std::int64_t length) {
    Graph graph;
    const Symbol w = graph.parameter<float>("w", {8, 8});
    const Symbol h =
        recurrence(graph.input<float>("h", {8}), graph.input<float>("x", {length, 8}), exp(w));
    graph.add_output(grad(sum(h), w));
    const Runner plan(graph);
    return std::pair{plan.kernel_count(), plan.explain()};
  };
  const std::string table = plan_for(1000).second;
  INFO(table);
  CHECK(plan_for(1000).first == plan_for(2).first);
  const auto line_with = [&table](std::string_view text) {
    const std::size_t at = table.find(text);
    const std::size_t start = table.rfind('\n', at);
    return table.substr(start, table.find('\n', at) - start);
  };
  CHECK_THAT(line_with("exp"), !ContainsSubstring("x1000"));
  CHECK_THAT(line_with("tanh"), ContainsSubstring("x1000"));
  // The weight's gradient is one product over all steps.
  CHECK_THAT(line_with("8x8 / 1000"), !ContainsSubstring("x1000"));
}

TEST_CASE("the gradients of parts that lie apart share one tensor, and overlapping ones add up") {
  const auto gradient_of = [](const std::function<Symbol(Symbol)>& function) {
    Graph graph;
    const Symbol x = graph.input<float>("x", {2, upto<6> + 4});
    graph.add_output(grad(function(x), x));
    support::check_graph(graph);
    return Runner(graph).explain();
  };
  CHECK_THAT(gradient_of([](Symbol x) { return sum(sin(slice<1, 0, 2>(x)) * slice<1, 2, 4>(x)); }),
             !ContainsSubstring("add"));
  gradient_of([](Symbol x) { return sum(sin(slice<1, 0, 3, 2>(x)) * slice<1, 2, 4>(x)); });
  gradient_of([](Symbol x) { return sum(sin(slice<1, 1, 3>(x)) * slice<1, -2>(x)); });
}
